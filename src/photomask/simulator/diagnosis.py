"""Why a fabric has stalled: who waits for whom, along which route, and where the data stopped."""

from __future__ import annotations

from typing import NamedTuple

from photomask.errors import Location, PhotomaskError, format_message
from photomask.isa.image import Direction, Program, TaskKind
from photomask.machine import Machine
from photomask.simulator.state import Inspector, OperationState, PeState, RouterState

_STEPS = {
    Direction.WEST: (-1, 0, Direction.EAST),
    Direction.EAST: (1, 0, Direction.WEST),
    Direction.SOUTH: (0, 1, Direction.NORTH),
    Direction.NORTH: (0, -1, Direction.SOUTH),
}
_MOST_LINKS = 200
_SHOWN_AT_EACH_END = 8
_MOST_LEFTOVERS = 5


class _Place(NamedTuple):
    x: int
    y: int

    def __str__(self) -> str:
        return f"PE ({self.x}, {self.y})"

    def beyond(self, side: Direction) -> tuple[_Place, Direction]:
        """The neighbour on that side, and its side that faces this one."""
        dx, dy, facing = _STEPS[side]
        return _Place(self.x + dx, self.y + dy), facing


class _Finding(NamedTuple):
    """Where a route was followed to. Either a PE is to blame, or the route itself."""

    note: str
    culprit: _Place | None = None
    remedy: str | None = None


def explain_stall(
    wafer: Inspector, machine: Machine, cause: str, x: int, y: int, idle_remedy: str
) -> PhotomaskError:
    """The chain of waits that starts at a PE which the host is waiting for."""
    tracer = _Tracer(wafer, machine)
    place: _Place | None = _Place(x, y)
    notes: list[str] = []
    seen: set[_Place] = set()
    location: Location | None = None
    remedy: str | None = idle_remedy
    color: int | None = None
    while place is not None and len(seen) < _MOST_LINKS:
        if place in seen:
            notes.append(f"that closes a cycle at {place}: a deadlock")
            remedy = "queues hold only a few wavelets: post the receive first, or send with .async"
            break
        seen.add(place)
        state = wafer.pe(*place)
        operation = _most_telling(state, color)
        if operation is None:
            notes += tracer.describe_idle(place, state)
            if state.blocked_tasks:
                remedy = f"see what should @unblock `{state.blocked_tasks[0]}`"
            location = location or _where_idle(wafer.program(*place), state)
            break
        location = location or operation.location
        notes.append(_describe_operation(place, state, operation))
        color, finding = tracer.follow(place, operation)
        notes.append(f"  {finding.note}")
        place, remedy = finding.culprit, finding.remedy
    if len(notes) > 2 * _SHOWN_AT_EACH_END + 2:
        hidden = len(notes) - 2 * _SHOWN_AT_EACH_END
        notes[_SHOWN_AT_EACH_END:-_SHOWN_AT_EACH_END] = [f"... {hidden} more lines ..."]
    location = location or Location(wafer.program(x, y).source)
    remedy = remedy or "check that both ends of this colour move the same number of wavelets"
    return PhotomaskError(f"the fabric has stalled: {cause}", location, remedy, notes)


def _where_idle(program: Program, state: PeState) -> Location | None:
    """Where to look on an idle PE: a blocked task, a data task, or the only function to launch."""
    functions = program.functions
    candidates = [routine for routine in functions if routine.name in state.blocked_tasks]
    candidates += [functions[t.function] for t in program.tasks if t.kind == TaskKind.DATA]
    if len(program.exported_functions) == 1:
        candidates += [functions[export.function] for export in program.exported_functions.values()]
    return program.locations[candidates[0].entry] if candidates else None


def leftover_warning(wafer: Inspector, machine: Machine) -> str | None:
    """Wavelets that were sent and never received."""
    occupied = wafer.engine.occupied_routers(1000)
    if not occupied:
        return None
    tracer = _Tracer(wafer, machine)
    notes: dict[str, None] = {}
    for x, y, color in occupied:
        router = wafer.router(x, y, color)
        if router.input_queue:
            notes[tracer.describe_unread(_Place(x, y), color, router)] = None
        for side in router.waiting:
            notes[tracer.downstream(_Place(x, y), color, side).note] = None
        if len(notes) >= _MOST_LEFTOVERS:
            break
    return format_message("warning", "wavelets are left in flight", notes=list(notes))


def _most_telling(state: PeState, color: int | None) -> OperationState | None:
    """One on the colour that led here, else the one that holds up the task, else a receive."""
    return min(
        state.operations,
        key=lambda operation: (
            not (operation.sends is not None and color in operation.receives),
            not (operation.receives and color is not None and operation.sends == color),
            operation.microthread is not None,
            operation.remaining is None,
            not operation.receives,
        ),
        default=None,
    )


def _describe_operation(place: _Place, state: PeState, operation: OperationState) -> str:
    who = (
        f"task `{state.task}`"
        if operation.microthread is None
        else f"microthread {operation.microthread}"
    )
    roles = [f"receiving on colour {color}" for color in operation.receives]
    if operation.sends is not None:
        roles.append(f"sending on colour {operation.sends}")
    progress = (
        "without end"
        if operation.remaining is None
        else f"with {operation.remaining} of {operation.length} elements to go"
    )
    doing = " and ".join(roles) or "using a FIFO"
    return f"{place}: {who} waits in @{operation.name} at {operation.location}, {doing}, {progress}"


def _names(directions: Direction) -> str:
    return " and ".join(str(direction.name) for direction in directions) or "nowhere"


def _count(wavelets: int) -> str:
    return "1 wavelet" if wavelets == 1 else f"{wavelets} wavelets"


class _Tracer:
    def __init__(self, wafer: Inspector, machine: Machine) -> None:
        self.wafer = wafer
        self.machine = machine

    def follow(self, place: _Place, operation: OperationState) -> tuple[int | None, _Finding]:
        if operation.blocked:
            return None, _Finding("its microthread is blocked", remedy="@unblock the microthread")
        if operation.sends is not None:
            router = self.wafer.router(*place, operation.sends)
            if Direction.RAMP in router.waiting:
                return operation.sends, self.downstream(place, operation.sends, Direction.RAMP)
        for color in operation.receives:
            if not self.wafer.router(*place, color).input_queue:
                return color, self.upstream(place, color)
        if operation.uses_fifo:
            return None, _Finding("nothing uses the other end of its FIFO")
        for queue in self.wafer.pe(*place).output_queues:
            if queue and queue[-1].color == operation.sends:
                return queue[0].color, self.downstream(place, queue[0].color, Direction.RAMP)
        return None, _Finding("its queues hold too little for it to go on")

    def upstream(self, place: _Place, color: int) -> _Finding:
        """Walk against a route, from a PE that waits for wavelets to where they should start."""
        exit_side = Direction.RAMP
        seen = set()
        while place not in seen:
            seen.add(place)
            router = self.wafer.router(*place, color)
            if halted := self._halted(place, color, router):
                return halted
            if exit_side not in router.tx:
                route = f"goes to {_names(router.tx)}, not {exit_side.name}"
                return self._misrouted(place, color, router, route)
            if router.waiting:
                side = max(router.waiting, key=lambda side: side in router.rx)
                return self.downstream(place, color, side)
            if not router.rx:
                return self._misrouted(place, color, router, "receives from nowhere")
            side = next(iter(router.rx))
            if side is Direction.RAMP:
                return _Finding(f"colour {color} comes from {place}, which has sent no more", place)
            if side in router.host_inputs or color in self.wafer.image.stream_in_colors:
                return _Finding(
                    f"colour {color} comes from the host, which has sent no more",
                    remedy="stream as many wavelets as the program receives",
                )
            if not self.wafer.contains(*place.beyond(side)[0]):
                return self._misrouted(place, color, router, "comes from outside the rectangle")
            place, exit_side = place.beyond(side)
        return _Finding(f"the route of colour {color} is a loop with no sender, through {place}")

    def downstream(self, place: _Place, color: int, side: Direction) -> _Finding:
        """Walk along a route, from wavelets that wait in a router to what holds them up."""
        seen = set()
        while (place, side) not in seen:
            seen.add((place, side))
            if not self.wafer.contains(*place):
                sender, exit_side = place.beyond(side)
                route = f"leaves the rectangle to the {exit_side.name}"
                return self._misrouted(sender, color, self.wafer.router(*sender, color), route)
            router = self.wafer.router(*place, color)
            if halted := self._halted(place, color, router):
                return halted
            if side not in router.rx:
                route = f"receives from {_names(router.rx)}, but wavelets wait on its {side.name}"
                return self._misrouted(place, color, router, route)
            if Direction.RAMP in router.tx and len(router.input_queue) >= router.queue_depth:
                return _Finding(self.describe_unread(place, color, router), place)
            onward = [place.beyond(out) for out in router.tx & ~Direction.RAMP]
            full = [link for link in onward if self._is_full(*link, color)]
            if not full:
                reader = "the host is not reading" if router.host_outputs else "nothing takes"
                return _Finding(f"{reader} colour {color} from {place}")
            place, side = full[0]
        return _Finding(f"the route of colour {color} is a full loop, through {place}")

    def describe_unread(self, place: _Place, color: int, router: RouterState) -> str:
        if not router.queue_depth:
            return f"colour {color} reaches {place}, where no input queue is bound to it"
        queue = "input queue" if router.queue is None else f"input queue {router.queue}"
        held = f"{place} has {_count(len(router.input_queue))} of colour {color} in its {queue}"
        if len(router.input_queue) >= router.queue_depth:
            held += " (full)"
        state, program = self.wafer.pe(*place), self.wafer.program(*place)
        if state.task or any(color in operation.receives for operation in state.operations):
            return held
        if router.input_queue[0].control:
            return f"{held}, and a control wavelet's task cannot start while that is blocked"
        task_id = router.queue if self.machine.queues_carry_colors else color
        for task in program.tasks:
            if (task.kind, task.id) == (TaskKind.DATA, task_id):
                return f"{held}, and its task `{program.functions[task.function].name}` is blocked"
        return f"{held}, and nothing reads it"

    def describe_idle(self, place: _Place, state: PeState) -> list[str]:
        notes = [f"{place}: no task is running and no operation is waiting"]
        notes += [f"  task `{name}` is activated but blocked" for name in state.blocked_tasks]
        program = self.wafer.program(*place)
        for task in program.tasks:
            by_queue = self.machine.queues_carry_colors
            color = program.input_colors.get(task.id) if by_queue else task.id
            if task.kind != TaskKind.DATA or color is None:
                continue
            router = self.wafer.router(*place, color)
            reason = (
                self.describe_unread(place, color, router)
                if router.input_queue
                else self.upstream(place, color).note
            )
            notes.append(f"  data task `{program.functions[task.function].name}`: {reason}")
        return notes

    def _is_full(self, place: _Place, side: Direction, color: int) -> bool:
        waiting = self.wafer.router(*place, color).waiting
        return len(waiting.get(side, ())) >= self.machine.router_depth

    @staticmethod
    def _halted(place: _Place, color: int, router: RouterState) -> _Finding | None:
        if router.teardown:
            return _Finding(f"colour {color} is in teardown at {place}", place)
        if router.rx or router.tx:
            return None
        return _Finding(
            f"{place} has no route for colour {color}", remedy="add one with @set_color_config"
        )

    @staticmethod
    def _misrouted(place: _Place, color: int, router: RouterState, route: str) -> _Finding:
        switch = f" (switch position {router.position})" if router.position else ""
        return _Finding(
            f"at {place}, the route of colour {color}{switch} {route}",
            remedy="check that colour's @set_color_config, and any switch that should have moved",
        )
