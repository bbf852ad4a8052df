"""Cut the grid into tiles, one for each PE or rank."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import builtin, stencil

from photomask.dialects.decomp import MAPPING, Decomposition, MappingAttr
from photomask.dialects.program import Box


def touched_cells(module: builtin.ModuleOp) -> Box:
    """The box around all that is read, computed or written. The rest of a halo needs no owner."""
    boxes = [
        Box.of(op.results[0].type)
        for op in module.walk()
        if isinstance(op, stencil.LoadOp | stencil.ApplyOp)
    ]
    return Box.around(boxes) if boxes else Box((0,), (1,))


def decompose(
    module: builtin.ModuleOp, axes: Sequence[int], owners: Sequence[int], least: Sequence[int]
) -> None:
    """Give `module` the smallest tiles that need at most `owners[n]` along grid axis `axes[n]`.

    Along that axis a tile has at least `least[n]` cells. Other axes are not cut.
    """
    domain = touched_cells(module)
    tile = list(domain.shape)
    for axis, most, smallest in zip(axes, owners, least, strict=True):
        tile[axis] = min(tile[axis], max(smallest, -(-tile[axis] // most)))
    module.attributes[MAPPING] = MappingAttr(Decomposition(domain, tuple(tile), tuple(axes)))
