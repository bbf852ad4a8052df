"""What goes into a run and comes out of it besides fields: sources, receivers and so on."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from photomask.dialects.grid import PERIODIC
from photomask.dsl.expressions import Expression, Operand, Value, number_node, uniform_node
from photomask.dsl.grid import Field, real_array
from photomask.dsl.source import refuse
from photomask.dsl.trace import (
    SCALAR,
    Assign,
    Boundary,
    Inject,
    Output,
    Points,
    Sample,
    Snapshot,
    Trace,
)

# How far outside the grid rounding may leave a position, as a fraction of the grid's length.
_SLACK = 1e-6


class Sources:
    """Points, anywhere in the grid, that add a time series to a field.

    `positions` has a row for each point. `series` has a row for each step and a column for each
    point; one column serves them all. Both may be changed between runs.
    """

    def __init__(self, positions: ArrayLike, series: ArrayLike) -> None:
        self.positions = real_array(positions).astype(np.float64)
        self.series = real_array(series).copy()

    def inject(self, u: Field, scale: Operand = 1.0) -> None:
        """Add this step's values to `u.next`, times `scale` at the cells around each point."""
        if not isinstance(u, Field):
            refuse("a source is injected into a field", "write inject(u), which adds to u.next")
        trace = Trace.required()
        field = u._assignable()
        points, owners = _points(self, "sources", u._boundary)
        count = owners.max() + 1
        series = real_array(self.series)
        series = series[:, None] if series.ndim == 1 else series
        if series.ndim != 2 or series.shape[1] not in (1, count):
            cause = f"the series has shape {series.shape}, for {count} points"
            refuse(cause, "give it a row for each step, and a column for each point")
        table = trace.fresh(f"{trace.name_of(self)}_series")
        columns = trace.grid._convert(series)
        columns = columns[:, owners] if 1 < columns.shape[1] < points.size else columns
        trace.series[table] = np.broadcast_to(columns, (len(series), points.size))
        trace.state(Inject(field, points, table), number_node(scale))


class _Recorder:
    """`data` has the rows that the latest run recorded."""

    data: NDArray[Any]

    def _table(self, fallback: str, every: int, keep: Callable[[NDArray[Any]], None]) -> str:
        trace = Trace.required()
        name = trace.name_of(self, fallback)
        if name in trace.outputs:
            refuse(f"{name} records twice in one step", "make another for the second value")
        trace.outputs[name] = Output(every, keep)
        return name


class Receivers(_Recorder):
    """Points, anywhere in the grid, that record a value at every step: `data[step, point]`."""

    def __init__(self, positions: ArrayLike) -> None:
        self.positions = real_array(positions).astype(np.float64)
        self.data = np.empty((0, 0))

    def record(self, value: Operand) -> None:
        trace, node = Trace.required(), number_node(value)
        points, owners = _points(self, "receivers", trace.boundary_of(node))
        count = owners.max() + 1

        def keep(rows: NDArray[Any]) -> None:
            self.data = np.ascontiguousarray(rows[:, :count])
            np.add.at(self.data.T, owners[count:], rows.T[count:])

        trace.state(Sample(points, self._table("receivers", 1, keep)), node)


class Snapshots(_Recorder):
    """A value on the grid, after every nth step of a run: `data[frame]`."""

    def __init__(self, every: int = 1) -> None:
        if not isinstance(every, int | np.integer) or not 0 < int(every) < 2**31:
            refuse(f"every={every!r} is not a number of steps", "give an integer, 1 or more")
        self._every: int = int(every)
        self.data = np.empty(0)

    def record(self, value: Operand) -> None:
        action = Snapshot(
            self._every,
            self._table("snapshots", self._every, lambda rows: setattr(self, "data", rows)),
        )
        Trace.required().state(action, number_node(value))


class Scalar(Value):
    """One number that a step can leave for the next. `history` has it after each step of a run."""

    __slots__ = ("history", "value")

    def __init__(self, value: float = 0.0) -> None:
        self.value = value
        self.history: NDArray[Any] = np.empty(0)

    @property
    def next(self) -> Value:
        trace = Trace.required()
        if (node := self._assigned()) is None:
            refuse(f"{trace.name_of(self)}.next is read before it is assigned", "assign it first")
        return Expression.at(node)

    @next.setter
    def next(self, value: Operand) -> None:
        trace, name = Trace.required(), self._name()
        if self._assigned() is not None:
            refuse(f"{name}.next is assigned twice in one step", "assign only the final value")
        table = trace.fresh(f"{name}_history")
        trace.outputs[table] = Output(1, self._keep)
        trace.state(Assign(name, table), uniform_node(value, f"{name}.next"))

    def _keep(self, rows: NDArray[Any]) -> None:
        self.history = rows
        self.value = float(rows[-1]) if len(rows) else self.value

    def _name(self) -> str:
        trace = Trace.required()
        name = trace.name_of(self, "scalar")
        trace.scalars[name] = self.value
        return name

    def _assigned(self) -> int | None:
        name = self._name()
        for action, node, *_ in Trace.required().statements:
            if isinstance(action, Assign) and action.scalar == name:
                return node
        return None

    def _node(self) -> int:
        return Trace.required().add(SCALAR, (), self._name())


def _points(
    owner: Sources | Receivers, fallback: str, boundary: Boundary
) -> tuple[Points, NDArray[Any]]:
    """The argument for the positions of `owner`, in cells, and the point that each row is for.

    A point between the last cell of a periodic axis and the first gets another row: its image, one
    period back. Each of the two then has the corners that the other finds outside the grid.
    """
    trace = Trace.required()
    grid, positions = trace.grid, real_array(owner.positions)
    rank = len(grid.shape)
    if positions.ndim < 2 and (rank == 1 or positions.size == rank):
        positions = positions.reshape(-1, rank)
    if positions.ndim != 2 or positions.shape[1] != rank or not len(positions):
        cause = f"the positions have shape {positions.shape}"
        refuse(cause, f"give a row of {rank} coordinates for each point")
    cells, last = positions / grid.spacing, np.subtract(grid.shape, 1)
    periodic = np.array([kind == PERIODIC for kind in boundary])
    inside = (abs(cells - last / 2) <= (last + 2 * periodic) * (0.5 + _SLACK)).all(axis=1)
    if not inside.all():
        point = positions[inside.argmin()].tolist()
        corner = ((last + periodic) * grid.spacing).tolist()
        cause = f"point {inside.argmin()}, at {point}, is outside the grid"
        refuse(cause, f"positions are in the units of the spacing, from 0 to {corner}")
    cells = np.where(periodic, cells % grid.shape, cells.clip(0, last)).astype(grid.dtype)
    owners = np.arange(len(cells))
    for axis in np.flatnonzero(periodic):
        in_seam = cells[:, axis] > last[axis]
        images = cells[in_seam]
        images[:, axis] -= grid.shape[axis]
        cells, owners = np.concatenate([cells, images]), np.concatenate([owners, owners[in_seam]])
    name = trace.fresh(f"{trace.name_of(owner, fallback)}_positions")
    trace.positions[name] = np.ascontiguousarray(cells)
    return Points(name, len(cells)), owners
