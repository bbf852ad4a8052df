"""Ghost cells as transfers and copies."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import f32
from xdsl.ir import SSAValue

from photomask.backends.wafer.lowering.cursor import Cursor
from photomask.backends.wafer.lowering.relays import heading_from
from photomask.dialects import tile
from photomask.dialects.decomp import Decomposition
from photomask.dialects.program import Box
from photomask.passes.ghosts import Fill


def fill_ghosts(
    cursor: Cursor, decomposition: Decomposition, buffer: SSAValue, fills: Sequence[Fill]
) -> None:
    """Fill those of one axis, the nearest first. Each slab is passed on hop by hop, once."""
    axis = fills[0].axis

    def moved(box: Box, cells: int) -> Box:
        return box.moved([cells * (a == axis) for a in range(len(box.low))])

    # The buffer that holds each box of another owner's cells.
    slabs: dict[Box, SSAValue] = {}
    for hops in range(max(abs(fill.distance) for fill in fills) + 1):
        due = []
        for fill in (fill for fill in fills if abs(fill.distance) >= hops):
            step = decomposition.tile[axis] * (1 if fill.distance > 0 else -1)
            hops_left = abs(fill.distance) - hops
            box = moved(decomposition.share(fill.cells), fill.offset - hops_left * step)
            if hops == 0:
                slabs[box] = buffer
            elif box not in slabs:
                slabs[box] = cursor.value(tile.AllocOp(box), buffer.name_hint)
                heading = heading_from(decomposition, axis, fill.distance)
                cursor.add(tile.TransferOp(heading, slabs[moved(box, -step)], slabs[box], box))
            due += [] if hops_left else [(fill, slabs[box])]
        for fill, slab in due:
            offset = [fill.offset * (a == axis) for a in range(len(fill.cells.low))]
            inner = cursor.inside(cursor.add(tile.SweepOp(fill.cells)).body.block)
            inner.add(tile.WriteOp(inner.value(tile.ReadOp(slab, offset, f32)), buffer))
