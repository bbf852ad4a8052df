"""The C++ core. Anything out of range raises ValueError."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from photomask.isa.image import ColorConfig, Program
from photomask.machine import Machine

# x, y, width, height.
_Region: TypeAlias = tuple[int, int, int, int]
# A fault or a warning: x, y, word, cause, remedy, and the word of an operation it collides with.
_Report: TypeAlias = tuple[int, int, int | None, str, str, int | None]

class Engine:
    def __init__(
        self,
        machine: Machine,
        half: tuple[int, int],  # Mantissa bits and exponent bias.
        opcodes: Sequence[str],
        vector_operations: Sequence[str],
        programs: Sequence[Program],
        program_of: NDArray[np.int32],
        shuffle: int | None,
        spin_limit: int,
        portable: bool,
    ) -> None: ...
    def load_routes(
        self, routes: Mapping[int, NDArray[np.int32]], configs: Sequence[ColorConfig], /
    ) -> None: ...
    def set_up(self) -> _Report | None: ...
    # The status is 0 if all is quiet, 1 if the budget ran out and 2 at a breakpoint.
    def run(self, budget: int, /) -> tuple[int, _Report | None]: ...
    def set_breakpoints(self, program: int, sorted_words: Sequence[int], /) -> None: ...
    def stopped(self) -> tuple[int, int] | None: ...

    # The host. A side is the bit number of a Direction; arrays hold an equal share for each PE.
    def copy(
        self,
        name: str,
        address_and_is_pointer_by_program: Sequence[tuple[int, bool] | None],
        region: _Region,
        data: NDArray[np.uint8],
        to_wafer: bool,
        /,
    ) -> _Report | None: ...
    def feed(
        self, region: _Region, color: int, side: int, words: NDArray[np.uint32], /
    ) -> None: ...
    def unfed(self, region: _Region, color: int, side: int, /) -> int: ...
    def open_drain(self, region: _Region, color: int, side: int, more_room: int, /) -> None: ...
    def drained(self, region: _Region, color: int, side: int, /) -> list[int]: ...
    def collect(
        self, region: _Region, color: int, side: int, words: NDArray[np.uint32], /
    ) -> None: ...
    def launch(
        self,
        function_by_program: Sequence[int | None],
        arguments: Sequence[int],
        pending: NDArray[np.bool_],
        /,
    ) -> None: ...

    # Inspection. photomask.simulator.state names the fields of the descriptions.
    @property
    def commanded_pes(self) -> int: ...
    def mark_commanded(self, marks: NDArray[np.bool_], /) -> None: ...
    def mark_waiting(self, marks: NDArray[np.bool_], /) -> None: ...
    def memory(self, x: int, y: int, /) -> bytes: ...
    def describe_pe(self, x: int, y: int, /) -> tuple[Any, ...]: ...
    def describe_router(self, x: int, y: int, color: int, /) -> tuple[Any, ...]: ...
    def occupied_routers(self, limit: int, /) -> list[tuple[int, int, int]]: ...
    def take_log(self) -> list[tuple[int, int, int, int, int]]: ...
    def take_warnings(self) -> list[_Report]: ...
