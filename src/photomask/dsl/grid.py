"""Grids, and the fields that live on them."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from photomask.dialects.grid import BOUNDARIES
from photomask.dialects.program import Box
from photomask.dsl.expressions import Expression, Operand, Value, number_node
from photomask.dsl.source import refuse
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

    def field(
        self,
        initial: ArrayLike | Callable[[], ArrayLike] = 0.0,
        boundary: str | Sequence[str] = "fixed",
        axes: int | Sequence[int] | None = None,
    ) -> Field:
        """A new field holding a copy of `initial`: a number, or an array of the grid's shape.

        `initial` may be a function that returns one, called when the values are first needed.
        With `axes` it is a coefficient that varies along those axes only, and has only those.
        """
        rank = len(self.shape)
        kinds = _per_axis("boundary", boundary, rank)
        for kind in kinds:
            if not isinstance(kind, str) or kind not in BOUNDARIES:
                refuse(f"there is no boundary {kind!r}", f"use {', '.join(map(repr, BOUNDARIES))}")
        kept = tuple(range(rank)) if axes is None else _as_tuple(axes)
        known = all(isinstance(axis, Integral) for axis in kept)
        if not kept or not known or list(kept) != [axis for axis in range(rank) if axis in kept]:
            refuse(f"{axes!r} are not axes of the grid", f"give some of 0 to {rank - 1}, in order")
        kept = tuple(map(int, kept))
        start = initial if callable(initial) else self._take(initial, kept)
        return Field(self, start, kinds, kept)

    @property
    def region(self) -> _Regions:
        """`with grid.region[0, :]:` restricts the statements of a stencil to those cells."""
        return _Regions(self)

    def coordinates(self) -> tuple[NDArray[Any], ...]:
        """The position of each cell along each axis, from 0, shaped to broadcast together."""
        axes = (np.arange(n) * h for n, h in zip(self.shape, self.spacing, strict=True))
        return tuple(axis.astype(self.dtype) for axis in np.ix_(*axes))

    def _convert(self, given: NDArray[Any]) -> NDArray[Any]:
        with np.errstate(over="ignore"):
            taken = given.astype(self.dtype, order="C")
        if (np.isinf(taken) != np.isinf(given)).any():
            refuse(f"some of these values are too large for {self.dtype}", "rescale the problem")
        return taken

    def _take(self, values: ArrayLike, axes: tuple[int, ...]) -> NDArray[Any]:
        """A copy of `values` in this grid's type, which broadcasts to its shape along `axes`."""
        given, shape = real_array(values), tuple(self.shape[axis] for axis in axes)
        others = tuple(axis for axis in range(len(self.shape)) if axis not in axes)
        if given.ndim == len(self.shape) and all(given.shape[axis] == 1 for axis in others):
            given = given.squeeze(others)
        sizes = zip(given.shape, shape, strict=False)
        if given.ndim not in (0, len(shape)) or any(n not in (1, full) for n, full in sizes):
            cause = f"the array has shape {given.shape}, but the field needs {shape}"
            refuse(
                cause, "the grid's shape includes its boundary cells; for fewer axes, give axes="
            )
        taken = self._convert(given)
        if given.ndim and not self._dtype_chosen and not np.array_equal(taken, given, True):
            warnings.warn(
                f"{given.dtype} values are rounded to float32; "
                "to accept that without a warning, write Grid(..., dtype=numpy.float32)",
                stacklevel=3,
            )
        return taken


class _Regions:
    def __init__(self, grid: Grid) -> None:
        self._shape = grid.shape

    def __getitem__(self, index: object) -> AbstractContextManager[None]:
        parts = list(index) if isinstance(index, tuple) else [index]
        gap = next((n for n, part in enumerate(parts) if part is ...), len(parts))
        del parts[gap : gap + 1]
        if len(parts) > len(self._shape):
            refuse(f"this region has {len(parts)} axes, but the grid has {len(self._shape)}")
        parts[gap:gap] = [slice(None)] * (len(self._shape) - len(parts))
        low, high = zip(*map(_span, parts, self._shape), strict=True)
        return _restricted(Box(low, high), self._shape)


def _span(part: object, cells: int) -> tuple[int, int]:
    ends = (part.start, part.stop, part.step) if isinstance(part, slice) else (part,)
    if part is None or not all(end is None or isinstance(end, SupportsIndex) for end in ends):
        refuse("a region is made of constant integers and slices", "write grid.region[1:-1, 0]")
    if isinstance(part, slice):
        if part.step is not None and operator.index(part.step) != 1:
            refuse("a region cannot skip cells", "choose cells with pm.where and pm.index")
        return part.indices(cells)[:2]
    assert isinstance(part, SupportsIndex)
    if not -cells <= (cell := operator.index(part)) < cells:
        refuse(f"there is no cell {cell} on an axis of {cells}")
    return cell % cells, cell % cells + 1


@contextmanager
def _restricted(box: Box, shape: tuple[int, ...]) -> Iterator[None]:
    trace = Trace.required()
    if shape != trace.grid.shape:
        refuse("this region is of another grid than the stencil's fields", "write u.grid.region")
    outer = trace.region
    box = Box(tuple(map(max, box.low, outer.low)), tuple(map(min, box.high, outer.high)))
    if min(box.shape) < 1:
        refuse("this region has no cells")
    trace.regions.append(box)
    try:
        yield
    finally:
        trace.regions.pop()


def real_array(values: ArrayLike) -> NDArray[Any]:
    try:
        given = np.asarray(values)
    except ValueError:
        refuse("these values are not a rectangular array")
    if given.dtype.kind not in "biuf":
        refuse(f"this takes real numbers, not {given.dtype}", "give a number or an array")
    return given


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

    __slots__ = ("_axes", "_boundary", "_earlier", "_later", "_values", "grid")

    def __init__(
        self,
        grid: Grid,
        start: NDArray[Any] | Callable[[], ArrayLike] | Field,
        boundary: tuple[str, ...],
        axes: tuple[int, ...],
    ) -> None:
        """`start` broadcasts to the grid, or returns what does, or is the next later time level."""
        self.grid = grid
        self._boundary = boundary
        self._axes = axes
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
        shape = tuple(self.grid.shape[axis] for axis in self._axes)
        if isinstance(self._values, Field):
            self._values = self._values.data.copy()
        elif callable(self._values):
            self._values = self.grid._take(self._values(), self._axes)
        if self._values.shape != shape:
            self._values = np.broadcast_to(self._values, shape).copy()
        return self._values

    @data.setter
    def data(self, values: ArrayLike) -> None:
        self.data[...] = self.grid._take(values, self._axes)

    @property
    def prev(self) -> Field:
        """The field one step ago. It starts as a copy, made when its data is first needed."""
        if self._earlier is None:
            self._earlier = Field(self.grid, self, self._boundary, self._axes)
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
            refuse(f"{trace.name_of(self)}.next is read before it is assigned", "assign it first")
        return Expression(READ, (), Version(number, updates))

    @next.setter
    def next(self, value: Operand) -> None:
        Trace.required().state(Update(self._assignable()), number_node(value))

    def _assignable(self) -> int:
        number = self._number()
        if self._later is not None:
            refuse("an earlier time level cannot be updated", "assign to the field's own .next")
        if len(self._axes) < len(self.grid.shape):
            refuse("a field with fewer axes than the grid cannot be updated", "leave out axes=")
        return number

    def _history(self) -> list[Field]:
        """The earlier time levels that anything has mentioned, newest first."""
        return [] if self._earlier is None else [self._earlier, *self._earlier._history()]

    def _number(self) -> int:
        trace = Trace.required()
        if self._later is None:
            return trace.number(self)
        self._later._number()
        return trace.number(self, f"{trace.name_of(self._later)}_prev")

    def _node(self) -> int:
        return Trace.required().add(READ, (), Version(self._number(), 0))
