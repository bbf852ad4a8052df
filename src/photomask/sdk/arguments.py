"""Launch arguments: checked against the function's CSL types, and turned into 32 raw bits each."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from photomask.errors import PhotomaskError
from photomask.isa.image import ExportedFunction
from photomask.machine.floats import FORMATS


def encode_arguments(
    name: str, function: ExportedFunction, values: Sequence[Any], raw: bool = False
) -> list[int]:
    """With `raw`, as in the deprecated `call`, a NumPy uint32 holds any argument's bits."""
    if len(values) != len(function.parameters):
        signature = ", ".join(f"{parameter}: {kind}" for parameter, kind in function.parameters)
        raise PhotomaskError(
            f"{name}({signature}) takes {len(function.parameters)} arguments, not {len(values)}"
        )
    words = []
    for (parameter, kind), value in zip(function.parameters, values, strict=True):
        if isinstance(value, np.ndarray) and value.size == 1:
            value = value.flat[0]
        word = int(value) if raw and isinstance(value, np.uint32) else _encode(kind, value)
        if word is None:
            raise PhotomaskError(
                f"{name} takes {parameter}: {kind}, which cannot hold {value!r}",
                remedy="pass a float" if kind in FORMATS else "pass an integer in its range",
            )
        words.append(word)
    return words


def _encode(kind: str, value: Any) -> int | None:
    if kind in FORMATS:
        # A NumPy integer is refused: scripts use those for a float's bits, too.
        is_number = isinstance(value, int | float | np.floating)
        return FORMATS[kind].encode(float(value)) if is_number else None
    if not isinstance(value, int | np.integer | np.bool_):
        return None
    allowed = range(2) if kind == "bool" else range(1 << 16)
    if match := re.fullmatch(r"([iu])(\d+)", kind):
        size = 1 << min(int(match[2]), 32)
        allowed = range(-size // 2, size // 2) if match[1] == "i" else range(size)
    return int(value) & 0xFFFF_FFFF if int(value) in allowed else None
