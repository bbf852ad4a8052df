"""All that decides a stencil's program, and which cells each of its statements can cover."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from photomask.dialects.grid import FIXED, MIRROR, PERIODIC
from photomask.dialects.program import Box
from photomask.dsl.trace import READ, SHIFT, Inject, Node, Offset, Statement, Update, Version
from photomask.errors import Location, PhotomaskError


class Layout(NamedTuple):
    """A field without its values."""

    name: str
    # The axes of the grid that it has, and its boundary along every axis of the grid.
    axes: tuple[int, ...]
    boundary: tuple[str, ...]
    # The fields that hold its earlier time levels, newest first.
    history: tuple[int, ...]


class Step(NamedTuple):
    """It is hashable, and holds no data."""

    name: str
    location: Location
    shape: tuple[int, ...]
    dtype: str
    fields: tuple[Layout, ...]
    scalars: tuple[str, ...]
    nodes: tuple[Node, ...]
    statements: tuple[Statement, ...]
    # The node that ends the run once it is small enough.
    residual: int | None

    @property
    def whole(self) -> Box:
        return Box((0,) * len(self.shape), self.shape)

    def offsets_wanted(self, root: int) -> dict[int, list[Offset]]:
        """The nodes under `root`, in order, and the offsets at which each is needed."""
        wanted: dict[int, dict[Offset, None]] = {root: {self.whole.low: None}}
        for position in range(root, -1, -1):
            node = self.nodes[position]
            for offset in wanted.get(position, ()):
                for operand in node.operands:
                    wanted.setdefault(operand, {})[offset_below(node, offset)] = None
        return {position: list(wanted[position]) for position in sorted(wanted)}

    def reads(self, wanted: Mapping[int, Sequence[Offset]]) -> Iterator[tuple[Version, int, int]]:
        """Each field that is read, with an axis of it and a distance along that axis."""
        for position, offsets in wanted.items():
            if (node := self.nodes[position]).operation == READ:
                for axis in self.fields[node.detail.field].axes:
                    yield from ((node.detail, axis, offset[axis]) for offset in offsets)

    def cells_of(self, statement: Statement) -> Box:
        """The cells that a statement covers. An injection leaves out its field's fixed boundary."""
        cells = self._in_reach(statement)
        if not isinstance(statement.action, Inject):
            return cells
        free = self.free_cells(statement.action.field)
        low = map(min, zip(*(box.low for box in free), strict=True))
        high = map(max, zip(*(box.high for box in free), strict=True))
        cells = Box(tuple(map(max, cells.low, low)), tuple(map(min, cells.high, high)))
        if min(cells.shape) < 1:
            cause = "this injects only into a fixed boundary, whose cells keep their values"
            raise PhotomaskError(cause, statement.location, "widen the region")
        return cells

    def free_cells(self, field: int) -> list[Box]:
        """Boxes that together hold every cell of a field but those that a fixed boundary keeps."""
        low, high, boxes = list(self.whole.low), list(self.shape), []
        for update in (s for s in self.statements if s.action == Update(field)):
            cells = self._in_reach(update)
            for axis in range(len(self.shape)):
                if cells.low[axis] > update.region.low[axis]:
                    low[axis] = max(low[axis], cells.low[axis])
                if cells.high[axis] < update.region.high[axis]:
                    high[axis] = min(high[axis], cells.high[axis])
            reads = self.reads(self.offsets_wanted(update.node))
            distances = {d for version, _, d in reads if version.field == field and version.updates}
            # Amending u.next cell by cell, as a sponge does, makes no boundary cell an inner one.
            if cells != update.region or distances != {0}:
                boxes.append(cells)
        inner = Box(tuple(low), tuple(high))
        return [*boxes, inner] if min(inner.shape) > 0 else boxes

    def _in_reach(self, statement: Statement) -> Box:
        """The statement's region, less the cells from which it would read past a fixed boundary."""
        action, region = statement.action, statement.region
        target = self.fields[action.field] if isinstance(action, Update) else None
        behind, ahead = [0] * len(self.shape), [0] * len(self.shape)
        for version, axis, distance in self.reads(self.offsets_wanted(statement.node)):
            source = self.fields[version.field]
            kind = (target or source).boundary[axis]
            if not self.leaves(region, axis, distance) or FIXED not in (
                kind,
                source.boundary[axis],
            ):
                continue
            if target and kind != FIXED:
                raise PhotomaskError(
                    f"{target.name} is {kind} along axis {axis}, "
                    f"but its update reads past the fixed boundary of {source.name}",
                    statement.location,
                    f"give {source.name} a boundary too: grid.field(..., boundary={kind!r})",
                )
            behind[axis], ahead[axis] = max(behind[axis], -distance), max(ahead[axis], distance)
        low = tuple(map(max, region.low, behind))
        high = tuple(map(min, region.high, (n - r for n, r in zip(self.shape, ahead, strict=True))))
        for axis, cells in enumerate(self.shape):
            if (span := behind[axis] + ahead[axis] + 1) > cells:
                raise PhotomaskError(
                    f"this update spans {span} cells along axis {axis}, which has only {cells}",
                    statement.location,
                    "enlarge the grid: its shape includes the boundary cells",
                )
            if low[axis] >= high[axis]:
                raise PhotomaskError(
                    f"from every cell of this region, this reads outside the grid on axis {axis}",
                    statement.location,
                    "on a face, read the neighbours on the inner side only",
                )
        return Box(low, high)

    def shortened(self, field: int, axis: int, distance: int) -> int:
        """`distance` without its whole laps of an axis along which the field repeats."""
        kind, cells = self.fields[field].boundary[axis], self.shape[axis]
        if kind == PERIODIC or (kind == MIRROR and cells == 1):
            return distance % (cells if distance > 0 else -cells)
        return distance

    def leaves(self, box: Box, axis: int, distance: int) -> bool:
        """Whether `box`, moved along `axis`, sticks out of the grid."""
        return box.low[axis] + distance < 0 or box.high[axis] + distance > self.shape[axis]


def offset_below(node: Node, offset: Offset) -> Offset:
    """Where the operands of `node` are needed, if it is needed at `offset`."""
    if node.operation != SHIFT:
        return offset
    return tuple(a + b for a, b in zip(offset, node.detail, strict=True))
