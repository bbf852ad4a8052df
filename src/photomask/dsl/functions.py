"""The functions that a stencil may apply at each point."""

from __future__ import annotations

from photomask.dsl.expressions import Operand, Value, choose, compute


def where(condition: Value | bool, if_true: Operand, if_false: Operand) -> Operand:
    """`if_true` where the condition holds and `if_false` elsewhere. Both are computed."""
    if isinstance(condition, bool):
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
