"""Lay the grid on the fabric."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.passes import ModulePass

from photomask.backends.wafer.lowering.admit import machine_of
from photomask.dialects.decomp import Decomposition
from photomask.errors import PhotomaskError
from photomask.machine import Machine
from photomask.passes.decompose import decompose, touched_cells

# By the grid's rank. Without a third axis, a tile must be long for vector instructions to pay.
_LEAST_TILES = {1: (64,), 2: (4, 32), 3: (1, 1)}


@dataclass(frozen=True)
class MapGrid(ModulePass):
    """Give each PE a tile of the grid: one z column, if the fabric has room.

    `axes` are the grid's axes along the fabric's x and y, and `tile` the least extents there.
    """

    name = "wafer-map"

    fabric: tuple[int, ...] | None = None
    axes: tuple[int, ...] | None = None
    tile: tuple[int, ...] | None = None

    def apply(self, ctx: Context, op: builtin.ModuleOp) -> None:
        rank = len(touched_cells(op).shape)
        least = self.tile or _LEAST_TILES[rank]
        axes = self.axes or tuple(range(len(least)))
        if (self.fabric and len(self.fabric) != 2) or min([*(self.fabric or ()), *least]) < 1:
            raise PhotomaskError("a fabric has a width and a height, and no extent is below 1")
        if not len(set(axes) & set(range(rank))) == len(axes) == len(least) == min(rank, 2):
            raise PhotomaskError(f"name {min(rank, 2)} of the {rank} axes, and a tile for them")
        decompose(op, axes, usable_fabric(machine_of(op), self.fabric)[: len(axes)], least)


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
