"""How a halo reaches a PE when data moves only between adjacent PEs.

A box from further away is passed on hop by hop, first along x and then along y. Every PE does the
same, so what a PE passes on is simply the halo that it received one hop earlier: no route is
longer than one hop, and corners need none of their own.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from photomask.dialects.decomp import Decomposition, Neighbor
from photomask.dialects.program import Box
from photomask.dialects.tile import HEADINGS, Heading

_NAMES = {heading: name for name, heading in HEADINGS.items()}


class Hop(NamedTuple):
    """`box`, which `owner` owns, arrives along `heading`. The sender knows its owner as `via`."""

    owner: Neighbor
    via: Neighbor
    heading: str
    box: Box


def hops_for(decomposition: Decomposition, halo: Iterable[Box]) -> list[Hop]:
    """The hops that deliver `halo`, each after the one whose data it passes on."""
    axes = decomposition.axes

    def lateness(owner: Neighbor) -> tuple[int, ...]:
        return *(abs(owner[axis]) for axis in reversed(axes)), *owner

    wanted = dict(piece for box in halo for piece in decomposition.split(box))
    hops = []
    while wanted:
        owner = max(wanted, key=lateness)
        box = wanted.pop(owner)
        dimension = max(n for n, axis in enumerate(axes) if owner[axis])
        sign = -1 if owner[axes[dimension]] > 0 else 1
        shift = [sign * tile * (a == axes[dimension]) for a, tile in enumerate(decomposition.tile)]
        [(via, sent)] = decomposition.split(box.moved(shift))
        hops.append(Hop(owner, via, _NAMES[Heading(dimension, sign)], box))
        if any(via):
            wanted[via] = Box.around([wanted.get(via, sent), sent])
    return hops[::-1]


def heading_from(decomposition: Decomposition, axis: int, distance: int) -> str:
    """The way that data travels to reach us from an owner `distance` further along `axis`."""
    return _NAMES[Heading(decomposition.axes.index(axis), -1 if distance > 0 else 1)]


def landing_of(decomposition: Decomposition, offset: Iterable[int]) -> tuple[int, ...]:
    """Which buffer holds the cells at `offset`, or those of that neighbour. Zeros: the tile's own.

    A tile has a margin for its halo. Around a single column a margin would be mostly corners, so
    along an axis with one cell per PE each neighbour gets a buffer to itself.
    """
    return tuple(
        step if decomposition.is_cut(axis) and decomposition.tile[axis] == 1 else 0
        for axis, step in enumerate(offset)
    )
