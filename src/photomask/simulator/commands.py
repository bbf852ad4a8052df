"""The host's commands. Each starts when those before it have, and the PEs it needs are free."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from photomask.errors import PhotomaskError
from photomask.isa.image import Direction
from photomask.isa.table import MAX_ARGUMENTS
from photomask.simulator.state import Inspector

_UNBLOCK = "every PE must call unblock_cmd_stream() when its part of a launch is done"


class Rectangle(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)


class Port(NamedTuple):
    """Where the host meets the fabric: one side of a colour's router on each PE of a region."""

    region: Rectangle
    color: int
    side: int

    @classmethod
    def at(cls, region: Rectangle, color: int, side: Direction) -> Port:
        return cls(region, color, side.bit_length() - 1)


class Obstacle(NamedTuple):
    """What a command that cannot finish is waiting for."""

    cause: str
    x: int
    y: int
    remedy: str


class Command(ABC):
    """Something that the host has asked for. Pass it to `Simulator.wait`."""

    def __init__(self, wafer: Inspector, region: Rectangle) -> None:
        x, y, width, height = region
        if min(width, height) < 1 or not (
            wafer.contains(x, y) and wafer.contains(x + width - 1, y + height - 1)
        ):
            raise PhotomaskError(
                f"the region of {width} by {height} PEs at ({x}, {y}) is not inside the program's "
                f"{wafer.image.width} by {wafer.image.height} rectangle"
            )
        self._wafer = wafer
        self._region = region
        self.done = False

    @abstractmethod
    def _start(self) -> bool:
        """Do what can be done now. Returns whether the next command may start."""

    def _finish(self) -> bool:
        """Called after it has started, until it returns True."""
        return True

    def _obstacle(self) -> Obstacle:
        busy = self._wafer.commanded()
        # A PE that is stuck in an operation says more than one that is merely idle.
        stuck = busy & self._wafer.waiting()
        y, x = np.argwhere(stuck if stuck.any() else busy)[0]
        count = int(busy.sum())
        who = "1 PE has" if count == 1 else f"{count} PEs have"
        return Obstacle(f"{who} not finished a launch", int(x), int(y), _UNBLOCK)

    def _region_is_free(self) -> bool:
        wafer = self._wafer
        return not wafer.engine.commanded_pes or not wafer.commanded()[self._region.slices].any()

    def _check_shape(self, array: NDArray[Any], *dtypes: type) -> None:
        expected = (self._region.height, self._region.width)
        if array.ndim != 3 or array.shape[:2] != expected or array.dtype not in dtypes:
            kinds = " or ".join(dtype.__name__ for dtype in dtypes)
            raise PhotomaskError(
                f"this transfer needs a {kinds} array of shape ({expected[0]}, {expected[1]}, n), "
                f"not {array.dtype} of shape {array.shape}"
            )

    @staticmethod
    def _check_fillable(array: NDArray[Any]) -> None:
        if not (array.flags.c_contiguous and array.flags.writeable):
            raise PhotomaskError("the array to fill must be contiguous and writable")


class Copy(Command):
    def __init__(
        self, wafer: Inspector, symbol: str, region: Rectangle, array: NDArray[Any], inward: bool
    ) -> None:
        super().__init__(wafer, region)
        self._check_shape(array, np.uint16, np.uint32)
        exports = [program.exported_data.get(symbol) for program in wafer.image.programs]
        if not any(exports):
            raise PhotomaskError(
                f"no PE exports data named `{symbol}`", remedy="export it with @export_symbol"
            )
        if not inward:
            self._check_fillable(array)
        self._symbol = symbol
        self._places = [export and (export.address, export.is_pointer) for export in exports]
        self._array: NDArray[Any] | None = np.array(array, order="C") if inward else array
        self._inward = inward

    def _start(self) -> bool:
        if not self._region_is_free():
            return False
        assert self._array is not None
        data, self._array = self._array.view(np.uint8), None
        engine = self._wafer.engine
        if fault := engine.copy(self._symbol, self._places, self._region, data, self._inward):
            raise self._wafer.explain(fault)
        return True


class Launch(Command):
    def __init__(self, wafer: Inspector, name: str, arguments: Sequence[int]) -> None:
        super().__init__(wafer, Rectangle(0, 0, wafer.image.width, wafer.image.height))
        exports = [program.exported_functions.get(name) for program in wafer.image.programs]
        if not any(exports):
            raise PhotomaskError(
                f"no PE exports a function named `{name}`", remedy="export it with @export_symbol"
            )
        for export in filter(None, exports):
            if len(arguments) != len(export.parameters) or len(arguments) > MAX_ARGUMENTS:
                raise PhotomaskError(
                    f"`{name}` takes {len(export.parameters)} arguments, not {len(arguments)}"
                )
        self._functions = [None if export is None else export.function for export in exports]
        self._arguments = [int(argument) & 0xFFFF_FFFF for argument in arguments]
        self._pending = np.ones(wafer.image.program_of.shape, np.bool_)

    def _start(self) -> bool:
        self._wafer.engine.launch(self._functions, self._arguments, self._pending)
        return not self._pending.any()

    def _finish(self) -> bool:
        return not self._wafer.engine.commanded_pes


class StreamIn(Command):
    """With `buffered`, it is done as soon as the host has handed its wavelets over."""

    def __init__(
        self, wafer: Inspector, port: Port, words: NDArray[np.uint32], buffered: bool
    ) -> None:
        super().__init__(wafer, port.region)
        self._check_shape(words, np.uint32)
        self._port = port
        self._words = np.array(words, order="C")
        self._buffered = buffered

    def _start(self) -> bool:
        if not self._region_is_free():
            return False
        self._wafer.engine.feed(*self._port, self._words)
        return True

    def _finish(self) -> bool:
        return self._buffered or not self._wafer.engine.unfed(*self._port)

    def _obstacle(self) -> Obstacle:
        if self._buffered:
            return super()._obstacle()
        left = self._wafer.engine.unfed(*self._port)
        cause = f"the host still has {left} wavelets to send on colour {self._port.color}"
        return Obstacle(cause, *self._region[:2], "receive every wavelet that the host sends")


class StreamOut(Command):
    """`after` is the one before it on the same port, which takes its wavelets first."""

    def __init__(
        self, wafer: Inspector, port: Port, out: NDArray[np.uint32], after: Sequence[StreamOut]
    ) -> None:
        super().__init__(wafer, port.region)
        self._check_shape(out, np.uint32)
        self._check_fillable(out)
        self._port = port
        self._out = out
        self._after = [earlier for earlier in after if earlier._shares_port(port)]
        self._started = False

    def _shares_port(self, other: Port) -> bool:
        return self._port[1:] == other[1:] and all(
            mine.start < theirs.stop and theirs.start < mine.stop
            for mine, theirs in zip(self._region.slices, other.region.slices, strict=True)
        )

    def _start(self) -> bool:
        self._started = self._region_is_free()
        if self._started:
            self._wafer.engine.open_drain(*self._port, self._out.shape[2])
        return self._started

    def _finish(self) -> bool:
        engine = self._wafer.engine
        self._after = [earlier for earlier in self._after if not earlier.done]
        if self._after or min(engine.drained(*self._port)) < self._out.shape[2]:
            return False
        engine.collect(*self._port, self._out)
        return True

    def _obstacle(self) -> Obstacle:
        if not self._started:
            return super()._obstacle()
        if self._after:
            return self._after[0]._obstacle()
        counts = self._wafer.engine.drained(*self._port)
        row, column = divmod(counts.index(min(counts)), self._region.width)
        x, y = self._region.x + column, self._region.y + row
        cause = (
            f"the host has {min(counts)} of the {self._out.shape[2]} wavelets that it expects "
            f"on colour {self._port.color} from PE ({x}, {y})"
        )
        return Obstacle(cause, x, y, "send as many wavelets as the host reads")
