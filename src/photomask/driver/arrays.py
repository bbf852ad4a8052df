"""A program's arguments as `.npz` files."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp

from photomask.backends.interface import Arrays
from photomask.dialects.program import Argument, Box, arguments_of, entry_function, location_of
from photomask.errors import Location, PhotomaskError
from photomask.files import replacing
from photomask.progress import tell, warn

_SHAPES = {
    "field": "a field includes its halo",
    "scalar": "a scalar is a 0-d array",
    "points": "each point is a row of coordinates",
}


def random_arguments(module: ModuleOp) -> Arrays:
    """Seeded values in [0, 1) for fields and series, points anywhere, and the scalars' defaults."""
    arguments = arguments_of(module)
    _require_memory(module, arguments)
    generator = np.random.default_rng(0)
    arrays = {}
    for value, argument in zip(entry_function(module).args, arguments, strict=True):
        name, dtype, shape, default, kind = argument
        arrays[name] = np.zeros(shape, dtype) if shape else np.array(default).astype(dtype)
        # Plane by plane, as the generator gives f64 and the whole could be large.
        for plane in np.atleast_2d(arrays[name]) if kind in ("field", "input") else ():
            plane[...] = generator.random(plane.shape)
        if kind == "points":
            box = Box.of(next(iter(value.uses)).operation.properties["bounds"])
            arrays[name][...] = generator.uniform(box.low, np.subtract(box.high, 1), shape)
    scalars = "".join(f", {a.name} = {arrays[a.name]!s}" for a in arguments if not a.shape)
    tell(f"no --input: the fields are seeded random values{scalars}")
    return arrays


def _require_memory(module: ModuleOp, arguments: Sequence[Argument]) -> None:
    needed = sum(prod(argument.shape) * argument.dtype.itemsize for argument in arguments)
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > installed:
        raise PhotomaskError(
            f"the fields take {needed / 1e9:,.1f} GB, and this machine has {installed / 1e9:.1f}",
            location_of(entry_function(module)),
            "run a smaller grid; `photomask compile` needs no memory for the fields",
        )


def read_arguments(path: Path, module: ModuleOp) -> Arrays:
    """Every argument of the program, from an `.npz` file."""
    arguments, stored = arguments_of(module), _read_npz(path)
    place = Location(str(path))
    declared = [f"the arguments are declared at {location_of(entry_function(module))}"]
    if missing := [argument for argument in arguments if argument.name not in stored]:
        raise PhotomaskError(
            f"{', '.join(argument.name for argument in missing)} is missing",
            place,
            "add " + "; ".join(f"{a.name}: {a.dtype} of shape {a.shape}" for a in missing),
            [f"the file holds {', '.join(stored) or 'nothing'}", *declared],
        )
    arrays = {}
    for argument in arguments:
        array = stored.pop(argument.name)
        if fault := _fault(argument, array):
            raise PhotomaskError(fault[0], place, fault[1], declared)
        arrays[argument.name] = taken = np.asarray(array, argument.dtype, order="C")
        if not argument.shape and not np.array_equal(taken, array, equal_nan=True):
            warn(f"{argument.name} = {array} is rounded to {argument.dtype}", place)
    if stored:
        warn(f"the program does not use {', '.join(stored)}", place)
    return arrays


def _read_npz(path: Path) -> dict[str, NDArray[Any]]:
    try:
        with path.open("rb") as stream:
            if not zipfile.is_zipfile(stream):
                raise ValueError("it is not an .npz file, or it is cut short")
            stream.seek(0)
            with np.load(stream, allow_pickle=False) as archive:
                return {name: np.asarray(archive[name]) for name in archive.files}
    except OSError as error:
        raise PhotomaskError(f"cannot read {path}: {error.strerror or error}") from None
    except Exception as error:
        # Damage surfaces in zipfile, zlib or NumPy's header parser, each with its own errors.
        remedy = "write it with numpy.savez(file, arg0=..., arg1=...)"
        raise PhotomaskError(f"cannot read {path}: {error}", remedy=remedy) from None


def _fault(argument: Argument, array: NDArray[Any]) -> tuple[str, str] | None:
    """Why `array` cannot be this argument, and what to do about it."""
    name, dtype, shape, _, kind = argument
    if kind in ("input", "output") and array.ndim:
        shape = (len(array), *shape[1:])
    if array.shape != shape:
        remedy = _SHAPES.get(kind, "a table has a row for each time that it is read or written")
        return f"{name} has shape {array.shape}, but the program needs {shape}", remedy
    if array.dtype.newbyteorder("=") == dtype:
        return None
    if shape or array.dtype.kind not in ("iuf" if dtype.kind == "f" else "iu"):
        cause = f"{name} is {array.dtype}, but the program needs {dtype}"
        return cause, f"convert it with .astype(numpy.{dtype})"
    with np.errstate(over="ignore"):
        taken = array.astype(dtype)
    if np.isfinite(taken) != np.isfinite(array) or (dtype.kind != "f" and int(taken) != int(array)):
        return f"{name} = {array} does not fit in {dtype}", "pass a smaller value"
    return None


def write_fields(path: Path, arrays: Arrays) -> None:
    # The format of numpy.savez, which would take some names for its own parameters.
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            if array.ndim:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array)
