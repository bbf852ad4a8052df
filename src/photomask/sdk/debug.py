"""`debug_util`: variables and `<debug>` traces, read from the memory that a run left behind."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from photomask.errors import PhotomaskError
from photomask.files import replacing
from photomask.isa.image import Program
from photomask.machine.floats import FORMATS
from photomask.progress import warn
from photomask.sdk import symbols
from photomask.sdk.build import CORE_FILE, load_build
from photomask.sdk.platforms import get_system
from photomask.simulator import Simulator

CORE_VERSION = 1
# Larger memories are saved only on request: most runs never look at them.
AUTOMATIC_CORE_BYTES = 32 << 20

# The layout of a trace, as csl/lib/debug.csl writes it.
_TRACE_VARIABLE = "debug_trace_words"
_HEADER_WORDS = 3
_TAG_BITS = 4
_HALF, _TIMESTAMP, _STRING = 6, 12, 13
_TRACED = {1: "?", 2: "u1", 3: "i1", 4: "<u2", 5: "<i2", 7: "<u4", 8: "<i4", 9: "<f4"}
_TRACED |= {10: "<u8", 11: "<i8"}


def save_core(simulator: Simulator, path: Path) -> None:
    image = simulator.image
    memories = [simulator.memory(x, y) for y in range(image.height) for x in range(image.width)]
    with replacing(path) as stream:
        np.savez(
            stream,
            version=CORE_VERSION,
            starts=np.cumsum([0, *map(len, memories)]),
            memory=np.frombuffer(b"".join(memories), np.uint8),
        )


class debug_util:
    """Coordinates count from the corner of the fabric, not that of the program's rectangle."""

    def __init__(self, bindir: str | os.PathLike[str], cmaddr: str | None = None) -> None:
        if cmaddr:
            get_system(cmaddr)
        self._image = load_build(Path(bindir))
        path = Path(bindir) / CORE_FILE
        try:
            with np.load(path) as core:
                version, self._starts, self._memory = (
                    core["version"],
                    core["starts"],
                    core["memory"],
                )
            if version != CORE_VERSION or len(self._starts) != self._image.program_of.size + 1:
                raise ValueError
        except FileNotFoundError:
            raise PhotomaskError(
                f"no finished run has left its memory in {bindir}",
                remedy=f"call stop() first, and dump_core() too if the PEs hold over "
                f"{AUTOMATIC_CORE_BYTES >> 20} MB",
            ) from None
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            raise PhotomaskError(
                f"{path} is damaged, or from another program or version", remedy="run it again"
            ) from None

    def get_symbol(self, col: int, row: int, symbol: str, dtype: DTypeLike) -> NDArray[Any]:
        return symbols.read_symbol(*self._pe(col, row), symbol, dtype)

    def get_symbol_rect(
        self, rectangle: tuple[tuple[int, int], tuple[int, int]], symbol: str, dtype: DTypeLike
    ) -> NDArray[Any]:
        """Indexed [column, row, element]."""
        (col, row), (width, height) = rectangle
        values = [
            self.get_symbol(col + x, row + y, symbol, dtype)
            for x in range(width)
            for y in range(height)
        ]
        if len({value.size for value in values}) != 1:
            raise PhotomaskError(f"{symbol} does not have one size throughout the rectangle")
        return np.reshape(values, (width, height, -1))

    def read_trace(self, px: int, py: int, name: str) -> list[Any]:
        traces = dict(_traces(*self._pe(px, py)))
        if name not in traces:
            keys = {key for p in self._image.programs for key, _ in _traces(p, p.memory)}
            if name in keys:
                return []  # This PE's code never traces.
            raise symbols.unknown_name(f"no <debug> trace has the key {name!r}", name, keys)
        overflowed, records = traces[name]
        if overflowed:
            cause = f"the trace {name!r} of PE ({px}, {py}) filled up, and lost its last records"
            warn(cause, remedy="raise its buffer_size")
        return list(_decode(records, self._image.fp16_format))

    def _pe(self, col: int, row: int) -> tuple[Program, bytes]:
        image = self._image
        x, y = col - image.offset[0], row - image.offset[1]
        if not (0 <= x < image.width and 0 <= y < image.height):
            raise PhotomaskError(
                f"the program has no PE at ({col}, {row}) of the fabric",
                remedy=f"its {image.width} x {image.height} rectangle starts at {image.offset}",
            )
        start, stop = self._starts[y * image.width + x :][:2]
        return symbols.program_at(image, x, y), self._memory[start:stop].tobytes()


def _traces(program: Program, memory: bytes) -> Iterator[tuple[str, tuple[bool, bytes]]]:
    """Each trace's key, whether it overflowed, and its records."""
    for variable in program.variables:
        if variable.name.endswith(f".{_TRACE_VARIABLE}"):
            data = memory[variable.address : variable.address + variable.size]
            used, overflowed, key_length = np.frombuffer(data, "<u2", _HEADER_WORDS).tolist()
            body = data[2 * _HEADER_WORDS :]
            records = body[_even(key_length) :][: 2 * used]
            yield body[:key_length].decode(errors="replace"), (bool(overflowed), records)


def _decode(records: bytes, fp16_format: str) -> Iterator[Any]:
    while records:
        size, tag = divmod(int.from_bytes(records[:2], "little"), 1 << _TAG_BITS)
        body = records[2:]
        if tag == _STRING:
            yield body[:size].decode(errors="replace")
        elif tag == _TIMESTAMP:
            size = 6
            yield int.from_bytes(body[:size], "little")
        elif tag == _HALF:
            size = 2
            yield FORMATS[fp16_format].decode(int.from_bytes(body[:size], "little"))
        elif tag in _TRACED and len(body) >= (size := np.dtype(_TRACED[tag]).itemsize):
            yield np.frombuffer(body, _TRACED[tag], 1).item()
        else:
            raise PhotomaskError("the program has overwritten its <debug> trace")
        records = body[_even(size) :]


def _even(size: int) -> int:
    return size + size % 2
