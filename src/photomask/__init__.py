"""Photomask compiles stencils for the Cerebras wafer, and simulates the wafer."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from photomask.errors import PhotomaskError

if TYPE_CHECKING:
    from photomask.dsl import (
        Field,
        Grid,
        Report,
        cos,
        derivative,
        exp,
        laplace,
        log,
        maximum,
        minimum,
        sin,
        sqrt,
        stencil,
        tanh,
        where,
    )

__all__ = [
    "Field",
    "Grid",
    "PhotomaskError",
    "Report",
    "cos",
    "derivative",
    "exp",
    "laplace",
    "log",
    "maximum",
    "minimum",
    "sin",
    "sqrt",
    "stencil",
    "tanh",
    "where",
]


def __getattr__(name: str) -> object:
    # The stencil compiler takes half a second to import, which the CSL tools should not pay.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("photomask.dsl"), name)


def __dir__() -> list[str]:
    return __all__
