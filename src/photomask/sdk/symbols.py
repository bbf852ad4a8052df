"""Finding a PE's variables by name in a copy of its memory."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from photomask.errors import PhotomaskError
from photomask.isa.image import FabricImage, Program


def unknown_name(cause: str, name: object, known: Iterable[str]) -> PhotomaskError:
    names = sorted(known)
    if close := difflib.get_close_matches(str(name), names, n=1):
        return PhotomaskError(cause, remedy=f"did you mean {close[0]!r}?")
    return PhotomaskError(cause, remedy=f"the names are: {', '.join(names)}" if names else None)


def program_at(image: FabricImage, x: int, y: int) -> Program:
    if not (0 <= x < image.width and 0 <= y < image.height):
        raise PhotomaskError(
            f"PE ({x}, {y}) lies outside the program's {image.width} x {image.height} rectangle"
        )
    return image.programs[int(image.program_of[y, x])]


def variable_span(program: Program, name: str) -> slice:
    """Where a global lies. One inside a module may leave out the module's name, if unique."""
    found = [v for v in program.variables if v.name == name]
    found = found or [v for v in program.variables if v.name.endswith(f".{name}")]
    if len(found) != 1:
        known = (variable.name for variable in found or program.variables)
        how_many = "more than one" if found else "no"
        raise unknown_name(f"{program.source} has {how_many} variable {name!r}", name, known)
    return slice(found[0].address, found[0].address + found[0].size)


def exported_bytes(program: Program, memory: bytes, name: str) -> bytes:
    """What a host copy of `name` would see, up to the end of the variable that it starts in."""
    if name not in program.exported_data:
        cause = f"{program.source} exports no data as {name!r}"
        raise unknown_name(cause, name, program.exported_data)
    symbol = program.exported_data[name]
    start = symbol.address
    if symbol.is_pointer:
        start = int.from_bytes(memory[start : start + 2], "little")
    ends = (v.address + v.size for v in program.variables if 0 <= start - v.address < v.size)
    return memory[start : next(ends, start)]


def read_symbol(program: Program, memory: bytes, name: str, dtype: DTypeLike) -> NDArray[Any]:
    if name in program.exported_data and all(v.name != name for v in program.variables):
        data = exported_bytes(program, memory, name)
    else:
        data = memory[variable_span(program, name)]
    if len(data) % np.dtype(dtype).itemsize:
        raise PhotomaskError(f"{name} has {len(data)} bytes, which do not make {np.dtype(dtype)}s")
    return np.frombuffer(data, dtype).copy()
