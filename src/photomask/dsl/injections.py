"""Refusing sources whose values would be lost, or would pile up in a boundary."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photomask.dialects.program import Box
from photomask.dsl.step import Step
from photomask.dsl.trace import Inject, Statement, Update
from photomask.errors import PhotomaskError


def check_injections(step: Step, positions: Mapping[str, NDArray[Any]]) -> None:
    for position, statement in enumerate(step.statements):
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
        if update := _overwriter(step, position, action.field, corners[reached]):
            name = step.fields[action.field].name
            raise PhotomaskError(
                f"this update of {name} overwrites what line {statement.location.line} injects",
                update.location,
                f"inject after assigning {name}.next",
            )


def _overwriter(step: Step, position: int, field: int, cells: NDArray[Any]) -> Statement | None:
    """The update that wipes out the last of the injected `cells` before anything reads them."""
    reads = (read for s in step.statements for read in step.reads(step.offsets_wanted(s.node)))
    versions_read = {version.updates for version, *_ in reads if version.field == field}
    changes = [
        (number, statement)
        for number, statement in enumerate(step.statements)
        if isinstance(statement.action, Update | Inject) and statement.action.field == field
    ]
    for version, (number, statement) in enumerate(changes):
        if number <= position:
            continue
        if version in versions_read or not len(cells):
            break
        if isinstance(statement.action, Update):
            cells = cells[~_within(cells, step.cells_of(statement))]
            if not len(cells):
                return statement
    return None


def _corners(positions: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """The cells that have some weight, as [corner, point, axis]."""
    sides = np.array(list(product((False, True), repeat=len(shape))))[:, None]
    return np.asarray(np.where(sides, np.ceil(positions), np.floor(positions)) % shape)


def _within(corners: NDArray[Any], box: Box) -> NDArray[Any]:
    return np.asarray(((corners >= box.low) & (corners < box.high)).all(axis=-1))
