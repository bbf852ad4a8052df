"""Lay a ring of owners on a line of PEs, so that no hop is long.

The owners go out on the even PEs and come back on the odd ones:

    PE      0  1  2  3  4  5  6
    owner   0  6  1  5  2  4  3

Turning a ring is reflecting it twice. First PEs 0 and 1, 2 and 3, ... swap their data, and then
PEs 1 and 2, 3 and 4, ...; a PE without a partner keeps what it has. That takes each owner's data
to the next owner, and the same swaps in the other order take it to the one before.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from photomask.backends.wafer.lowering.cursor import Cursor
from photomask.dialects import dsd, fabric, tile
from photomask.dialects.decomp import decomposition_of
from photomask.dialects.program import Box
from photomask.passes.scalars import constant_of


@dataclass(frozen=True)
class Fold(ModulePass):
    """Make each shift along a periodic axis two swaps between adjacent PEs.

    Before:  shift "east" a to b;  work;  await
    After:   shift "east" a to halfway swap;  work;  await;  shift "west" halfway to b swap;  await
    """

    name = "wafer-fold"

    def apply(self, ctx: Context, op: builtin.ModuleOp) -> None:
        decomposition = decomposition_of(op)
        folded = [decomposition.axes.index(axis) for axis in decomposition.rings]
        pending: list[fabric.ShiftOp] = []
        for inner in list(op.walk()):
            if isinstance(inner, fabric.ShiftOp):
                pending += [inner] * (tile.HEADINGS[inner.heading.data].dimension in folded)
            elif isinstance(inner, fabric.AwaitOp) and pending:
                cursor = Cursor(InsertPoint.after(inner), inner.location)
                for shift in pending:
                    _split(shift, cursor.at(shift))
                cursor.add(fabric.AwaitOp())
                pending = []


def _split(shift: fabric.ShiftOp, later: Cursor) -> None:
    """A view lasts no longer than its round, so the second swap gets new ones."""
    first, target = Cursor.before(shift), shift.target.owner
    assert isinstance(target, dsd.ViewOp | dsd.StridedViewOp)
    # A length that varies is that of a chunk, which lands in a buffer of its own.
    size = int(constant_of(shift.length) or tile.box_of(target.buffer).size)
    buffer = first.value(tile.AllocOp(Box((0,), (size,))), "halfway")

    def halfway(cursor: Cursor) -> SSAValue:
        if isinstance(target, dsd.ViewOp):
            return cursor.value(dsd.ViewOp(buffer, None, 0, shift.length), "halfway")
        extents = tuple(target.extents)
        strides = [prod(extents[n + 1 :]) for n in range(len(extents))]
        return cursor.value(dsd.StridedViewOp(buffer, 0, extents, strides), "halfway")

    shift.operands[1], shift.swap = halfway(first), builtin.UnitAttr()
    later.move(target)
    heading = tile.OPPOSITES[shift.heading.data]
    second = later.add(fabric.ShiftOp(heading, halfway(later), target.result, shift.length))
    second.swap = builtin.UnitAttr()
