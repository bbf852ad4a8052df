"""Refusing sources whose values would be lost, or would pile up in a boundary."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photomask.dialects.program import Box
from photomask.dsl.step import Step
from photomask.dsl.trace import Inject
from photomask.errors import PhotomaskError


def check_injections(step: Step, positions: Mapping[str, NDArray[Any]]) -> None:
    for statement in step.statements:
        if not isinstance(action := statement.action, Inject):
            continue
        corners = _corners(positions[action.points.name], step.shape)
        reached = _within(corners, step.cells_of(statement))
        kept = ~np.any([_within(corners, box) for box in step.free_cells(action.field)], axis=0)
        # One box cannot always leave out every kept cell: an updated face widens it.
        astray = (kept & _within(corners, statement.region)).all(axis=0)
        astray |= (kept & reached).any(axis=0)
        if astray.any():
            raise PhotomaskError(
                f"point {astray.argmax()} of this source is in the fixed boundary of "
                f"{step.fields[action.field].name}, whose cells keep their values",
                statement.location,
                "move it inward: the boundary is as deep as the update reaches",
            )


def _corners(positions: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """The cells that have some weight, as [corner, point, axis]."""
    sides = np.array(list(product((False, True), repeat=len(shape))))[:, None]
    return np.mod(np.where(sides, np.ceil(positions), np.floor(positions)), shape)


def _within(corners: NDArray[Any], box: Box) -> NDArray[Any]:
    return np.asarray(((corners >= box.low) & (corners < box.high)).all(axis=-1))
