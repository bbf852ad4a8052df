"""Lay the grid on the fabric."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, builtin
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from photomask.backends.wafer.lowering.admit import machine_of
from photomask.backends.wafer.lowering.cursor import Cursor
from photomask.backends.wafer.lowering.layouts import CostModel
from photomask.dialects import fabric
from photomask.dialects.decomp import MAPPING, Decomposition, MappingAttr
from photomask.errors import PhotomaskError
from photomask.machine import Machine

_INDEX = builtin.IndexType()


@dataclass(frozen=True)
class MapGrid(ModulePass):
    """Give each PE a tile of the grid: by default, the one that the cost model prefers.

    `axes` are the grid's axes along the fabric's x and y, and `tile` the least extents there.
    """

    name = "wafer-map"

    fabric: tuple[int, ...] | None = None
    axes: tuple[int, ...] | None = None
    tile: tuple[int, ...] | None = None

    def apply(self, ctx: Context, op: builtin.ModuleOp) -> None:
        model = CostModel(op)
        rank = len(model.footprint.cells.shape)
        least = self.tile or (1,) * min(rank, 2)
        axes = self.axes or tuple(range(len(least)))
        if (self.fabric and len(self.fabric) != 2) or min([*(self.fabric or ()), *least]) < 1:
            raise PhotomaskError("a fabric has a width and a height, and no extent is below 1")
        if not len(set(axes) & set(range(rank))) == len(axes) == len(least) == min(rank, 2):
            raise PhotomaskError(f"name {min(rank, 2)} of the {rank} axes, and a tile for them")
        owners = usable_fabric(machine_of(op), self.fabric)
        if self.axes or self.tile:
            decomposition = model.footprint.cut(axes, owners[: len(axes)], least)
        else:
            decomposition = next(model.ranked(owners))
        op.attributes[MAPPING] = MappingAttr(decomposition)


def usable_fabric(machine: Machine, most: tuple[int, ...] | None) -> tuple[int, ...]:
    return tuple(map(min, machine.program_fabric, most or machine.program_fabric))


def rectangle_of(decomposition: Decomposition) -> tuple[int, int]:
    """The width and height in PEs."""
    width, height, *_ = *(decomposition.parts[axis] for axis in decomposition.axes), 1
    return width, height


def is_columnar(decomposition: Decomposition) -> bool:
    """Whether each PE holds one whole run of each field, and nothing else."""
    *across, along = decomposition.order
    return not decomposition.is_cut(along) and all(decomposition.tile[a] == 1 for a in across)


def owner_index(cursor: Cursor, decomposition: Decomposition, axis: int) -> SSAValue:
    """Which tile along `axis` this PE holds. `fold.py` shows how a ring lies on the fabric."""
    dimension = decomposition.axes.index(axis)
    position = cursor.value(fabric.PositionOp(dimension), f"pe_{'xy'[dimension]}")
    if axis not in decomposition.rings:
        return position
    one, two, last = (cursor.constant(n, _INDEX) for n in (1, 2, decomposition.parts[axis] - 1))
    is_odd = cursor.value(arith.CmpiOp(cursor.value(arith.AndIOp(position, one)), one, "eq"))
    outward = cursor.value(arith.DivSIOp(position, two), "pair")
    back = cursor.value(arith.SubiOp(last, outward))
    return cursor.value(arith.SelectOp(is_odd, back, outward), f"{'xyz'[axis]}_tile")


def tile_start(cursor: Cursor, decomposition: Decomposition, axis: int) -> SSAValue:
    """The grid coordinate of this PE's first cell."""
    start = owner_index(cursor, decomposition, axis)
    if (extent := decomposition.tile[axis]) > 1:
        start = cursor.value(arith.MuliOp(start, cursor.constant(extent, _INDEX)))
    origin = cursor.constant(decomposition.domain.low[axis], _INDEX)
    return cursor.value(arith.AddiOp(start, origin), f"{'xyz'[axis]}_origin")
