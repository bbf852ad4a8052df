"""From named colours and connected ports to real colours and a route in every router.

Ports that are connected share one colour. Each set of colours so joined is a net. A connection
takes a shortest path through routers that its net does not use yet, and nets that meet in a PE
get different real colours.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from itertools import product

from photomask.errors import PhotomaskError
from photomask.isa.image import Direction
from photomask.machine import Machine
from photomask.sdk.layout.elements import Color, IntVector, Position
from photomask.sdk.layout.region import CodeRegion, PortHandle

ColorKey = int | str
Routes = dict[IntVector, tuple[Position, ...]]

_STEPS = {
    Direction.EAST: (1, 0),
    Direction.WEST: (-1, 0),
    Direction.SOUTH: (0, 1),
    Direction.NORTH: (0, -1),
}
_SIDES = {step: side for side, step in _STEPS.items()}


@dataclass(eq=False)
class Net:
    keys: list[ColorKey]
    routes: Routes = field(default_factory=dict)
    # Every PE that routes it, or gets it as a parameter.
    pes: set[IntVector] = field(default_factory=set)
    color: int | None = None


def neighbour(pe: IntVector, side: Direction) -> IntVector:
    return IntVector(pe.x + _STEPS[side][0], pe.y + _STEPS[side][1])


def wire(
    regions: Sequence[CodeRegion],
    connections: Sequence[tuple[PortHandle, PortHandle]],
    machine: Machine,
) -> dict[ColorKey, Net]:
    nets = _paint(regions)
    for tx, rx in connections:
        _join(nets, tx, rx)
    landings: defaultdict[Net, set[IntVector]] = defaultdict(set)
    for tx, rx in connections:
        landings[nets[tx.color.key]].update(_outside(tx), _outside(rx))
    for tx, rx in connections:
        net = nets[tx.color.key]
        _connect(net, tx, rx, landings[net], machine)
    _allocate(list(dict.fromkeys(nets.values())), machine)
    return nets


def _paint(regions: Sequence[CodeRegion]) -> dict[ColorKey, Net]:
    nets: dict[ColorKey, Net] = {}

    def net_of(key: ColorKey) -> Net:
        if key not in nets:
            nets[key] = Net([key], color=key if isinstance(key, int) else None)
        return nets[key]

    for region in regions:
        for key, routes in region.routes.items():
            net_of(key).routes |= {region.absolute(pe): route for pe, route in routes.items()}
        for port in region.ports.values():
            net_of(port.color.key).routes |= dict.fromkeys(port.pes, port.positions)
        for pe, params in region.params.items():
            for value in params.values():
                if isinstance(value, Color):
                    net_of(value.key).pes.add(region.absolute(pe))
    for net in nets.values():
        net.pes.update(net.routes)
    return nets


def _join(nets: dict[ColorKey, Net], tx: PortHandle, rx: PortHandle) -> None:
    kept, merged = nets[tx.color.key], nets[rx.color.key]
    if kept is merged:
        return
    if kept.pes & merged.pes or None not in (kept.color, merged.color):
        raise PhotomaskError(
            f"connecting {tx.name} to {rx.name} would join colours that must differ",
            remedy="photomask gives both ends one colour: use colours scoped to their regions, "
            "and fix the value of at most one",
        )
    kept.keys += merged.keys
    kept.routes |= merged.routes
    kept.pes |= merged.pes
    kept.color = merged.color if kept.color is None else kept.color
    nets.update(dict.fromkeys(merged.keys, kept))


def _outside(port: PortHandle) -> list[IntVector]:
    return [neighbour(pe, port.edge.value) for pe in port.pes]


def _connect(
    net: Net, tx: PortHandle, rx: PortHandle, landings: set[IntVector], machine: Machine
) -> None:
    """Give each PE of `tx` its own path to the matching PE of `rx`."""
    lanes = [
        (source, first, last, target)
        for source, first, last, target in zip(
            tx.pes, _outside(tx), _outside(rx), rx.pes, strict=True
        )
        if (first, last) != (target, source)
    ]
    corners = [r.absolute(corner) for r in (tx.region, rx.region) for corner in r.whole]
    margin = len(lanes) + 2
    columns, rows = (
        range(max(0, min(axis) - margin), min(limit, max(axis) + margin))
        for axis, limit in zip(zip(*corners, strict=True), machine.fabric, strict=True)
    )
    # Lanes that turn must nest, which takes the right lane first and the right way to turn.
    for ordered, sides in product((lanes, lanes[::-1]), (list(_STEPS), list(_STEPS)[::-1])):
        taken, routes = set(net.pes), {}
        for source, first, last, target in ordered:
            path = None
            if first not in taken and last not in taken:
                avoid = (taken | landings) - {last}
                path = _shortest_path(first, last, avoid, columns, rows, sides)
            if path is None:
                break
            taken.update(path)
            for before, pe, after in zip([source, *path], path, [*path[1:], target], strict=False):
                routes[pe] = (Position(_side(pe, before), _side(pe, after)),)
        else:
            net.routes |= routes
            net.pes = taken
            return
    raise PhotomaskError(
        f"there is no free path from the port {tx.name} to the port {rx.name}",
        remedy="leave more room around their regions, or turn the ports to face each other",
    )


def _side(pe: IntVector, other: IntVector) -> Direction:
    return _SIDES[other.x - pe.x, other.y - pe.y]


def _shortest_path(
    first: IntVector,
    last: IntVector,
    avoid: Container[IntVector],
    columns: range,
    rows: range,
    sides: list[Direction],
) -> list[IntVector] | None:
    previous = {first: first}
    frontier = deque([first])
    while frontier:
        pe = frontier.popleft()
        if pe.x not in columns or pe.y not in rows:
            continue
        if pe == last:
            path = [pe]
            while path[-1] != first:
                path.append(previous[path[-1]])
            return path[::-1]
        for side in sides:
            if (step := neighbour(pe, side)) not in previous and step not in avoid:
                previous[step] = pe
                frontier.append(step)
    return None


def _allocate(nets: list[Net], machine: Machine) -> None:
    """Lowest first, because on WSE-2 the higher colours share their ids with local tasks."""
    used: defaultdict[int, set[IntVector]] = defaultdict(set)
    for net in sorted(nets, key=lambda net: (net.color is None, -len(net.pes))):
        if net.color is None:
            switches = any(len(positions) > 1 for positions in net.routes.values())
            allowed = sorted(machine.switchable_colors) if switches else range(machine.colors)
            net.color = next((c for c in allowed if used[c].isdisjoint(net.pes)), None)
            if net.color is None:
                raise PhotomaskError(
                    f"no colour is left for {net.keys[0]}",
                    remedy="place the regions so that fewer connections cross one PE",
                )
        elif shared := used[net.color] & net.pes:
            raise PhotomaskError(f"colour {net.color} is routed twice at {tuple(min(shared))}")
        used[net.color] |= net.pes
