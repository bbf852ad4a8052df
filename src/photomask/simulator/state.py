"""A running wafer in the program's own terms: tasks, source lines, queues and routes."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from photomask.errors import Location, PhotomaskError
from photomask.isa.image import Direction, FabricImage, Program, TaskKind
from photomask.simulator._engine import Engine

if TYPE_CHECKING:
    from photomask.simulator._engine import _Report


class Wavelet(NamedTuple):
    payload: int
    color: int
    control: bool


class OperationState(NamedTuple):
    """A DSD operation that has started and not ended."""

    microthread: int | None  # None for a synchronous one.
    name: str
    location: Location | None
    length: int
    remaining: int | None  # None if endless.
    receives: list[int]  # Colours.
    sends: int | None
    uses_fifo: bool
    blocked: bool


class PeState(NamedTuple):
    task: str | None  # The one that has started and not ended.
    location: Location | None
    in_launch: bool  # It has not called unblock_cmd_stream() since the last launch.
    blocked_tasks: list[str]  # Those that would run if they were unblocked.
    clock: int
    operations: list[OperationState]
    output_queues: list[list[Wavelet]]


class RouterState(NamedTuple):
    """One colour of one router, at its switch's present position."""

    rx: Direction
    tx: Direction
    position: int
    teardown: bool
    host_inputs: Direction
    host_outputs: Direction
    queue: int | None
    queue_depth: int
    input_queue: list[Wavelet]
    waiting: dict[Direction, list[Wavelet]]  # By the side that they came from.


class Inspector:
    def __init__(self, image: FabricImage, engine: Engine) -> None:
        self.image = image
        self.engine = engine

    def contains(self, x: int, y: int) -> bool:
        return 0 <= x < self.image.width and 0 <= y < self.image.height

    def program(self, x: int, y: int) -> Program:
        if not self.contains(x, y):
            size = f"{self.image.width} by {self.image.height}"
            raise PhotomaskError(f"PE ({x}, {y}) is outside the program's {size} rectangle")
        return self.image.programs[int(self.image.program_of[y, x])]

    def location(self, x: int, y: int, word: int | None) -> Location | None:
        locations = self.program(x, y).locations
        return locations[word] if word is not None and word < len(locations) else None

    def pe(self, x: int, y: int) -> PeState:
        program = self.program(x, y)
        function, word, in_launch, activated, blocked, clock, operations, outputs = (
            self.engine.describe_pe(x, y)
        )
        return PeState(
            task=None if function is None else program.functions[function].name,
            location=self.location(x, y, word),
            in_launch=in_launch,
            blocked_tasks=[
                program.functions[task.function].name
                for task in program.tasks
                if task.kind == TaskKind.LOCAL and (activated & blocked) >> task.id & 1
            ],
            clock=clock,
            operations=[
                OperationState(thread, name, self.location(x, y, word), *rest)
                for thread, name, word, *rest in operations
            ],
            output_queues=[_wavelets(queue) for queue in outputs],
        )

    def router(self, x: int, y: int, color: int) -> RouterState:
        rx, tx, position, teardown, inputs, outputs, queue, depth, inbox, links = (
            self.engine.describe_router(x, y, color)
        )
        return RouterState(
            Direction(rx),
            Direction(tx),
            position,
            teardown,
            Direction(inputs),
            Direction(outputs),
            queue,
            depth,
            _wavelets(inbox),
            {side: _wavelets(link) for side, link in zip(Direction, links, strict=True) if link},
        )

    def commanded(self) -> NDArray[np.bool_]:
        marks = np.empty(self.image.program_of.shape, np.bool_)
        self.engine.mark_commanded(marks)
        return marks

    def waiting(self) -> NDArray[np.bool_]:
        marks = np.empty(self.image.program_of.shape, np.bool_)
        self.engine.mark_waiting(marks)
        return marks

    def explain(self, report: _Report) -> PhotomaskError:
        x, y, word, cause, remedy, other = report
        task = self.pe(x, y).task if word is not None else None
        notes = [f"on PE ({x}, {y})" + (f", in `{task}`" if task else "")]
        if other is not None:
            notes.append(f"the other operation is at {self.location(x, y, other)}")
        location = self.location(x, y, word) or Location(self.program(x, y).source)
        return PhotomaskError(cause, location, remedy or None, notes)


def _wavelets(rows: list[tuple[int, int, bool]]) -> list[Wavelet]:
    return [Wavelet(*row) for row in rows]
