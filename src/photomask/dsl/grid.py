"""Grids, and the fields that live on them."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from photomask.dsl.expressions import Expression, Operand, Value, number_node
from photomask.dsl.source import caller, refuse
from photomask.dsl.trace import READ, Trace, Update, Version


@dataclass(init=False, unsafe_hash=True)
class Grid:
    """A box of cells in one to three dimensions, boundary cells included."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    dtype: np.dtype[Any]

    def __init__(
        self,
        shape: int | Sequence[int],
        spacing: float | Sequence[float] = 1.0,
        dtype: DTypeLike | None = None,
    ) -> None:
        sizes = _as_tuple(shape)
        if not 1 <= len(sizes) <= 3 or not all(
            isinstance(n, Integral) and int(n) > 0 for n in sizes
        ):
            refuse(f"{shape!r} is not a shape", "give one to three positive integers")
        self.shape = tuple(map(int, sizes))
        gaps = _per_axis("spacing", spacing, len(sizes))
        if not all(isinstance(h, Real) and 0 < float(h) < math.inf for h in gaps):
            refuse(f"{spacing!r} is not a spacing", "give a positive number, or one for each axis")
        self.spacing = tuple(map(float, gaps))
        self.dtype = _float_type(dtype)
        self._dtype_chosen = dtype is not None

    def field(self, initial: ArrayLike = 0.0, boundary: str | Sequence[str] = "fixed") -> Field:
        """A new field holding a copy of `initial`: a number, or an array of the grid's shape."""
        for kind in _per_axis("boundary", boundary, len(self.shape)):
            if kind in ("periodic", "mirror"):
                refuse(f"{kind} boundaries are not supported yet", 'use boundary="fixed"')
            if kind != "fixed":
                refuse(f"there is no boundary {kind!r}", 'use boundary="fixed"')
        return Field(self, self._take(initial))

    def coordinates(self) -> tuple[NDArray[Any], ...]:
        """The position of each cell along each axis, from 0, shaped to broadcast together."""
        axes = (np.arange(n) * h for n, h in zip(self.shape, self.spacing, strict=True))
        return tuple(axis.astype(self.dtype) for axis in np.ix_(*axes))

    def _take(self, values: ArrayLike) -> NDArray[Any]:
        """A copy of `values` in this grid's type, which broadcasts to its shape."""
        try:
            given = np.asarray(values)
        except ValueError:
            refuse("these values are not a rectangular array")
        if given.dtype.kind not in "biuf":
            refuse(f"a field holds real numbers, not {given.dtype}", "give a number or an array")
        sizes = zip(given.shape, self.shape, strict=False)
        if given.ndim not in (0, len(self.shape)) or any(n not in (1, full) for n, full in sizes):
            cause = f"the array has shape {given.shape}, but the grid has {self.shape}"
            refuse(cause, "the grid's shape includes its boundary cells")
        with np.errstate(over="ignore"):
            taken = given.astype(self.dtype, order="C")
        if (np.isinf(taken) != np.isinf(given)).any():
            refuse(f"some of these values are too large for {self.dtype}", "rescale the problem")
        if given.ndim and not self._dtype_chosen and not np.array_equal(taken, given, True):
            warnings.warn(
                f"{given.dtype} values are rounded to float32; "
                "to accept that without a warning, write Grid(..., dtype=numpy.float32)",
                stacklevel=3,
            )
        return taken


def _as_tuple(given: Any) -> tuple[Any, ...]:
    several = isinstance(given, tuple | list) or (isinstance(given, np.ndarray) and given.ndim)
    return tuple(given) if several else (given,)


def _per_axis(name: str, given: object, rank: int) -> tuple[Any, ...]:
    values = _as_tuple(given)
    if len(values) not in (1, rank):
        refuse(f"{name} has {len(values)} entries for {rank} axes", "give one, or one for each")
    return values * (rank // len(values))


def _float_type(dtype: DTypeLike | None) -> np.dtype[Any]:
    try:
        chosen = np.dtype(np.float32 if dtype is None else dtype)
    except TypeError:
        chosen = np.dtype(object)
    if chosen not in (np.float32, np.float64):
        refuse(f"a grid cannot have the type {dtype!r}", "use numpy.float32 or numpy.float64")
    return chosen


class Field(Value):
    """Values on a grid. Inside a stencil it stands for its value at the point being updated."""

    __slots__ = ("_earlier", "_later", "_values", "grid")

    def __init__(self, grid: Grid, start: NDArray[Any] | Field) -> None:
        """`start` is an array that broadcasts to the grid, or the next later time level."""
        self.grid = grid
        # Expanded on first use, so that compiling for a whole wafer takes no memory.
        self._values = start
        self._earlier: Field | None = None
        self._later = start if isinstance(start, Field) else None

    def __repr__(self) -> str:
        return f"<Field on {self.grid}>"

    @property
    def data(self) -> NDArray[Any]:
        """The values, as an array that runs update in place and that may be written to."""
        if Trace.active():
            refuse("u.data is for use outside a stencil", "read a neighbour as u[1, 0, 0]")
        if isinstance(self._values, Field):
            self._values = self._values.data.copy()
        elif self._values.shape != self.grid.shape:
            self._values = np.broadcast_to(self._values, self.grid.shape).copy()
        return self._values

    @data.setter
    def data(self, values: ArrayLike) -> None:
        self.data[...] = self.grid._take(values)

    @property
    def prev(self) -> Field:
        """The field one step ago. It starts as a copy, made when its data is first needed."""
        if self._earlier is None:
            self._earlier = Field(self.grid, self)
        return self._earlier

    @prev.setter
    def prev(self, values: object) -> None:
        refuse(
            "u.prev cannot be assigned: it follows u by itself",
            "to set where it starts, write `u.prev.data = ...` before the run",
        )

    @property
    def next(self) -> Value:
        """The field one step ahead: assign it to update the field, then read it if need be."""
        trace = Trace.required()
        number = self._number()
        if not (updates := trace.updates_to(number)):
            refuse(f"{trace.names[number]}.next is read before it is assigned", "assign it first")
        return Expression(READ, (), Version(number, updates))

    @next.setter
    def next(self, value: Operand) -> None:
        trace = Trace.required()
        if self._later is not None:
            refuse("an earlier time level cannot be updated", "assign to the field's own .next")
        trace.updates.append(Update(self._number(), number_node(value), caller()))

    def _history(self) -> list[Field]:
        """The earlier time levels that anything has mentioned, newest first."""
        return [] if self._earlier is None else [self._earlier, *self._earlier._history()]

    def _number(self) -> int:
        trace = Trace.required()
        if self._later is None:
            return trace.number(self)
        return trace.number(self, f"{trace.names[self._later._number()]}_prev")

    def _node(self) -> int:
        return Trace.required().add(READ, (), Version(self._number(), 0))
