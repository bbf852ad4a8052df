"""The same program on a smaller grid, for finding out what size would fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from xdsl.dialects import stencil
from xdsl.dialects.builtin import ModuleOp

from photomask.dialects.program import Box
from photomask.passes.decompose import touched_cells
from photomask.passes.exchanges import resize_temp


def updated_cells(module: ModuleOp) -> Box:
    stores = [op for op in module.walk() if isinstance(op, stencil.StoreOp)]
    return Box.around(Box.of(store.bounds) for store in stores) if stores else touched_cells(module)


def shrunk(module: ModuleOp, axes: Sequence[int], numerator: int, denominator: int) -> ModuleOp:
    """A copy of a checked module, scaled down along `axes`.

    The bounds that occur on an axis divide it into stretches. Short ones are halos, and keep
    their length; the others give up the cells. Only temps and stores change, as no pass depends
    on the bounds of a field.
    """
    module = module.clone()
    accesses = [op for op in module.walk() if isinstance(op, stencil.AccessOp)]
    boxes, updated = list(_boxes(module)), updated_cells(module)
    moves = {}
    for axis in axes:
        reach = max((abs(tuple(access.offset)[axis]) for access in accesses), default=0)
        marks = sorted({end[axis] for box in boxes for end in box})
        stretches = [high - low for low, high in pairwise(marks)]
        extent, long = updated.shape[axis], sum(n for n in stretches if n > 2 * reach)
        removed = extent - extent * numerator // denominator
        stretches = [
            n if n <= 2 * reach else max(1, n * (long - removed) // long) for n in stretches
        ]
        moves[axis] = dict(zip(marks, accumulate(stretches, initial=marks[0]), strict=True))

    def moved(box: Box) -> Box:
        low, high = (
            tuple(moves[axis][c] if axis in moves else c for axis, c in enumerate(end))
            for end in box
        )
        return Box(low, high)

    for op in module.walk():
        if isinstance(op, stencil.StoreOp):
            op.bounds = moved(Box.of(op.bounds)).as_bounds()
        elif isinstance(op, stencil.LoadOp | stencil.ApplyOp):
            for temp in op.results:
                resize_temp(temp, moved(Box.of(temp.type)))
    return module


def _boxes(module: ModuleOp) -> Iterator[Box]:
    for op in module.walk():
        if isinstance(op, stencil.StoreOp):
            yield Box.of(op.bounds)
        elif isinstance(op, stencil.LoadOp | stencil.ApplyOp):
            yield Box.of(op.results[0].type)
        elif isinstance(op, stencil.AccessOp):
            yield Box.of(op.get_apply().res[0].type).moved(tuple(op.offset))
