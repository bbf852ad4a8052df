"""The functions that a stencil may apply at each point, and over the whole grid."""

from __future__ import annotations

import math
from numbers import Real

import numpy as np

from photomask.dsl.differences import axis_of
from photomask.dsl.expressions import (
    Expression,
    IntegerScalar,
    Operand,
    Value,
    choose,
    compute,
    number_node,
)
from photomask.dsl.source import refuse
from photomask.dsl.trace import INDEX, REDUCED, TIME, Reduce, Trace


def where(condition: Value | bool, if_true: Operand, if_false: Operand) -> Operand:
    """`if_true` where the condition holds and `if_false` elsewhere. Both are computed."""
    if isinstance(condition, bool | np.bool_):
        return if_true if condition else if_false
    return choose(condition, if_true, if_false)


def minimum(a: Operand, b: Operand) -> Value:
    return compute("arith.minimumf", a, b)


def maximum(a: Operand, b: Operand) -> Value:
    return compute("arith.maximumf", a, b)


def sqrt(x: Operand) -> Value:
    return compute("math.sqrt", x)


def exp(x: Operand) -> Value:
    return compute("math.exp", x)


def log(x: Operand) -> Value:
    return compute("math.log", x)


def sin(x: Operand) -> Value:
    return compute("math.sin", x)


def cos(x: Operand) -> Value:
    return compute("math.cos", x)


def tanh(x: Operand) -> Value:
    return compute("math.tanh", x)


def index(axis: int) -> Value:
    """The number of this cell along `axis`, from 0."""
    return Expression(INDEX, (), axis_of(axis))


def coordinate(axis: int) -> Value:
    """The position of this cell along `axis`, as `grid.coordinates()` gives it."""
    return index(axis) * Trace.required().grid.spacing[axis]


def time_index() -> Value:
    """The number of this step, counting from the run's `first_step`."""
    return Expression(TIME, ())


def _reduce(kind: str, x: Operand) -> Value:
    return Expression(REDUCED, (), Trace.required().state(Reduce(kind), number_node(x)))


def sum(x: Operand) -> Value:
    """The sum over the cells: one number, which any later statement may use."""
    return _reduce("sum", x)


def min(x: Operand) -> Value:
    return _reduce("min", x)


def max(x: Operand) -> Value:
    return _reduce("max", x)


def norm(x: Operand, ord: float = 2) -> Value:
    """The 1, 2 or infinity norm of the cells as one vector. The spacing plays no part."""
    kind = ord.given if isinstance(ord, IntegerScalar) else ord
    if not isinstance(kind, Real) or kind not in (1, 2, math.inf):
        refuse("the order of a norm is the constant 1, 2 or numpy.inf")
    if kind == 2:
        return sqrt(sum(x * x))
    return sum(abs(x)) if kind == 1 else max(abs(x))
