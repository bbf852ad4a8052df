"""Where the ghost cells past a periodic or mirror boundary get their values. Geometry only.

Ghost cells have owners like any others, and are filled by copying, one axis after another so that
corners come out right. On a ring of owners a periodic copy crosses the seam and not the grid.
"""

from __future__ import annotations

from itertools import groupby
from typing import NamedTuple

from photomask.dialects import grid
from photomask.dialects.decomp import Decomposition, decomposition_of
from photomask.dialects.program import Box
from photomask.passes.decompose import span_of, with_span


class Fill(NamedTuple):
    """Ghost `cells`, all with one owner along `axis`, copy those `offset` further along it.

    These belong to the owner that is `distance` further along.
    """

    cells: Box
    axis: int
    offset: int
    distance: int


def real_cells(extend: grid.ExtendOp) -> Box:
    """What an extension takes from its operand."""
    cells, bounds = Box.of(extend.res.type), Box.of(extend.bounds)
    for axis, kind in enumerate(extend.kinds):
        if kind != grid.FIXED and not bounds.along([axis]).covers(cells.along([axis])):
            cells = with_span(cells, axis, span_of(bounds, axis))
    return cells


def fills_of(extend: grid.ExtendOp) -> list[list[Fill]]:
    """For each axis that has ghost cells, in the order in which they must be filled."""
    decomposition, known = decomposition_of(extend), real_cells(extend)
    fills: list[list[Fill]] = []
    for axis, kind in enumerate(extend.kinds):
        real, wanted = span_of(known, axis), span_of(Box.of(extend.res.type), axis)
        if real == wanted or real == span_of(decomposition.domain, axis):
            continue
        below = range(wanted.start, min(real.start, wanted.stop))
        above = range(max(real.stop, wanted.start), wanted.stop)
        planes = [
            (g, _trip(decomposition, axis, g, _image(g, real, kind))) for g in (*below, *above)
        ]
        fills.append([])
        for (_, offset, distance), alike in groupby(planes, lambda plane: plane[1]):
            ghosts = [ghost for ghost, _ in alike]
            cells = with_span(known, axis, range(ghosts[0], ghosts[-1] + 1))
            fills[-1].append(Fill(cells, axis, offset, distance))
        known = with_span(known, axis, wanted)
    return fills


def _image(ghost: int, real: range, kind: str) -> int:
    if kind == grid.PERIODIC:
        return real[(ghost - real.start) % len(real)]
    return 2 * (real[0] if ghost < real.start else real[-1]) - ghost


def _trip(
    decomposition: Decomposition, axis: int, ghost: int, image: int
) -> tuple[tuple[int, bool], int, int]:
    """The ghost's owner and side, and the offset and distance of the shortest way to its image."""
    start, tile = decomposition.domain.low[axis], decomposition.tile[axis]
    owner, offset = (ghost - start) // tile, image - ghost
    distance, parts = (image - start) // tile - owner, decomposition.parts[axis]
    laps = round(distance / parts) if axis in decomposition.rings else 0
    return (owner, offset > 0), offset - laps * parts * tile, distance - laps * parts
