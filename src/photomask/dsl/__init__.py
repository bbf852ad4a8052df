"""The Python DSL: a function over fields is traced, and the trace becomes stencil IR."""

from photomask.driver.report import Report
from photomask.dsl.differences import derivative, laplace
from photomask.dsl.functions import cos, exp, log, maximum, minimum, sin, sqrt, tanh, where
from photomask.dsl.grid import Field, Grid
from photomask.dsl.stencils import stencil

__all__ = [
    "Field",
    "Grid",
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
