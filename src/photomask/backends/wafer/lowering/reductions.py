"""From a reduction over the grid to one within each PE and one along each side of the fabric."""

from __future__ import annotations

from collections.abc import Callable
from math import inf

from xdsl.dialects import stencil
from xdsl.dialects.builtin import f32
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint

from photomask.backends.wafer.lowering.cursor import Cursor
from photomask.backends.wafer.lowering.mapping import rectangle_of
from photomask.dialects import grid, reduction, tile
from photomask.dialects.decomp import decomposition_of
from photomask.dialects.program import Box

_NEUTRAL = {"sum": 0.0, "min": inf, "max": -inf}

# Sweeps the cells of a box from one buffer into another.
Copy = Callable[[Cursor, SSAValue, SSAValue, Box], None]


def lower_reduction(op: grid.ReduceOp, home: SSAValue, copy: Copy) -> None:
    """A PE folds a whole buffer, in which the cells that take no part are neutral.

    So it matters neither how the grid is laid out, nor whether the PE owns any of the cells.
    """
    cursor, kind, cells = Cursor.before(op), op.kind.data, Box.of(op.bounds)
    decomposition = decomposition_of(op)
    is_expendable = (
        isinstance(op.temp.owner, stencil.ApplyOp)
        and op.temp.owner.parent is op.parent
        and op.temp.has_one_use()
        and Box.of(op.temp.type) == cells
    )
    terms = home
    if not is_expendable:
        terms = cursor.value(tile.AllocOp(decomposition.local(cells)), "terms")
        copy(cursor, home, terms, cells)
    assert isinstance(terms.owner, tile.AllocOp)
    ahead = Cursor(InsertPoint.after(terms.owner), op.location)
    ahead.add(reduction.FillOp(terms, ahead.constant(_NEUTRAL[kind], f32)))

    result = cursor.value(reduction.FoldOp(kind, terms), f"own_{kind}")
    for dimension, pes in enumerate(rectangle_of(decomposition)):
        if pes > 1:
            combine = reduction.CombineOp(kind, result, dimension)
            result = cursor.value(combine, f"{kind}_along_{'xy'[dimension]}")
    op.res.replace_all_uses_with(result)
