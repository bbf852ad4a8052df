"""`sim.log`: the lines that PEs print with `<simprint>`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from photomask.errors import PhotomaskError
from photomask.simulator import LogRecord

# Record kinds, as csl/lib/simprint.csl numbers them.
_BYTE = 0
_FLOAT = 2
_INTEGER_FORMATS = {1: "d", 3: "04X", 4: "08X", 5: "016b", 6: "032b"}


class SimLog:
    """Keeps each PE's line until its newline, so that PEs never garble one another."""

    def __init__(self, path: Path, always: bool) -> None:
        self._path = path
        self._started = False
        self._lines: defaultdict[tuple[int, int], bytearray] = defaultdict(bytearray)
        if always:
            self._write(b"")

    def add(self, records: Iterable[LogRecord]) -> None:
        finished = bytearray()
        for record in records:
            line = self._lines[record.x, record.y]
            line += _text(record.kind, record.value & 0xFFFF_FFFF)
            if line.endswith(b"\n"):
                finished += b"@%d %s" % (record.clock, line)
                line.clear()
        if finished:
            self._write(bytes(finished))

    def _write(self, text: bytes) -> None:
        try:
            with self._path.open("ab" if self._started else "wb") as stream:
                stream.write(text)
        except OSError as error:
            if text:
                raise PhotomaskError(f"cannot write {self._path}: {error.strerror}") from None
        self._started = True


def _text(kind: int, value: int) -> bytes:
    if kind == _BYTE:
        return bytes([value])
    if kind == _FLOAT:
        return str(np.uint32(value).view(np.float32)).encode()
    return format(value, _INTEGER_FORMATS[kind]).encode()
