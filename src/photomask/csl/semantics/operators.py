"""Arithmetic, comparison and assignment."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from photomask.csl import types
from photomask.csl.semantics.coercion import coerce, evaluate_as, peer_type, rounded, wrap
from photomask.csl.semantics.context import Context, rule
from photomask.csl.semantics.expressions import place
from photomask.csl.semantics.memory import compute, operand
from photomask.csl.syntax import tree
from photomask.csl.types import FloatType, IntType, ScalarType, Type
from photomask.csl.values import VOID, Held, Known, Value, boolean
from photomask.errors import PhotomaskError


def _divide(left: Any, right: Any) -> Any:
    """Towards zero, as in C; the reference does not say."""
    if right == 0:
        raise PhotomaskError("division by zero")
    quotient = abs(left) // abs(right)
    return quotient if (left < 0) == (right < 0) else -quotient


# The instruction, and its meaning at compile time.
_Row = tuple[str, Callable[[Any, Any], Any]]
_ARITHMETIC: dict[str, _Row] = {
    "+": ("add", operator.add),
    "-": ("sub", operator.sub),
    "*": ("mul", operator.mul),
    "/": ("div", _divide),
    "%": ("rem", lambda left, right: left - right * _divide(left, right)),
    "&": ("and", operator.and_),
    "|": ("or", operator.or_),
    "^": ("xor", operator.xor),
}
_COMPARISONS: dict[str, _Row] = {
    "==": ("eq", operator.eq),
    "!=": ("ne", operator.ne),
    "<": ("lt", operator.lt),
    "<=": ("le", operator.le),
    ">": ("gt", operator.gt),
    ">=": ("ge", operator.ge),
}


def apply(context: Context, symbol: str, left: Value, right: Value, wanted: Type | None) -> Value:
    if symbol in ("<<", ">>"):
        return _shift(context, symbol, left, right, wanted)
    comparing_integers = symbol in _COMPARISONS and all(
        types.is_integer(v.type) for v in (left, right)
    )
    if comparing_integers and isinstance(left, Known) and isinstance(right, Known):
        return boolean(_COMPARISONS[symbol][1](left.data, right.data))
    type_ = left.type
    if type_ is not right.type:
        type_ = peer_type((left, right))
        left, right = coerce(context, left, type_), coerce(context, right, type_)
    if symbol in _COMPARISONS:
        return _compare(context, symbol, left, right)
    real = types.is_float(type_)
    if not (types.is_integer(type_) or (real and symbol in "+-*/")):
        raise PhotomaskError(f"'{symbol}' does not apply to {type_}")
    opcode, meaning = _ARITHMETIC[symbol]
    if isinstance(left, Known) and isinstance(right, Known):
        if real:
            return _fold_float(symbol, left.data, right.data, type_)
        return _integer(meaning(left.data, right.data), type_)
    assert isinstance(type_, ScalarType)
    opcode = f"f{opcode}" if real else opcode
    return compute(context, type_, opcode, operand(context, left), operand(context, right))


def _integer(number: Any, type_: Type) -> Known:
    if isinstance(number, int) and number.bit_length() > types.MAX_INTEGER_BITS:
        raise PhotomaskError(f"this integer needs more than {types.MAX_INTEGER_BITS} bits")
    return Known(type_, wrap(number, type_))


def _fold_float(symbol: str, left: float, right: float, type_: Type) -> Known:
    with np.errstate(all="ignore"):
        meaning = np.divide if symbol == "/" else _ARITHMETIC[symbol][1]
        result = float(meaning(left, right))
    if type_ is types.COMPTIME_FLOAT and (math.isnan(result) or (symbol == "/" and right == 0)):
        raise PhotomaskError("division by zero" if right == 0 else "this is not a number")
    return rounded(result, type_)


def _compare(context: Context, symbol: str, left: Value, right: Value) -> Value:
    type_, (opcode, meaning) = left.type, _COMPARISONS[symbol]
    ordered = types.is_integer(type_) or types.is_float(type_)
    equatable = isinstance(type_, ScalarType) or type_ in (types.TYPE, types.STRING)
    if not (ordered or (equatable and symbol in ("==", "!="))):
        raise PhotomaskError(f"'{symbol}' does not apply to {type_}")
    if isinstance(left, Known) and isinstance(right, Known):
        if isinstance(type_, types.PointerType):
            return boolean(meaning(operand(context, left), operand(context, right)))
        return boolean(meaning(left.data, right.data))
    assert isinstance(type_, ScalarType)
    opcode = f"f{opcode}" if isinstance(type_, FloatType) else opcode
    sides = operand(context, left), operand(context, right)
    return Held(types.BOOL, compute(context, type_, opcode, *sides).register)


def _shift(context: Context, symbol: str, left: Value, right: Value, wanted: Type | None) -> Value:
    for side in (left, right):
        if not types.is_integer(side.type):
            raise PhotomaskError(f"'{symbol}' does not apply to {side.type}")
    if isinstance(right, Known):
        if right.data < 0:
            raise PhotomaskError("cannot shift by a negative amount")
        if isinstance(left, Known):
            distance = min(right.data, types.MAX_INTEGER_BITS + 1)
            shifted = left.data << distance if symbol == "<<" else left.data >> distance
            return _integer(wrap(shifted, left.type), left.type)
        right = Known(types.U16, min(right.data, 64))
    elif left.type is types.COMPTIME_INT:
        left = coerce(context, left, wanted if isinstance(wanted, IntType) else right.type)
    assert isinstance(left.type, IntType)
    opcode = "shl" if symbol == "<<" else "shr"
    return compute(context, left.type, opcode, operand(context, left), operand(context, right))


@rule(tree.Binary)
def _binary(context: Context, node: tree.Binary, wanted: Type | None) -> Value:
    wanted = None if node.operator in _COMPARISONS or wanted is types.VOID else wanted
    left = context.evaluate(node.left, wanted)
    right = context.evaluate(node.right, wanted if left.type.comptime_only else left.type)
    return apply(context, node.operator, left, right, wanted)


@rule(tree.Unary)
def _unary(context: Context, node: tree.Unary, wanted: Type | None) -> Value:
    value = context.evaluate(node.operand, None if wanted is types.VOID else wanted)
    type_, symbol = value.type, node.operator
    if symbol == "!" and type_ is types.BOOL:
        if isinstance(value, Known):
            return boolean(not value.data)
        return compute(context, types.BOOL, "xor", operand(context, value), 1)
    if symbol == "-" and types.is_float(type_):
        if isinstance(value, Known):
            return Known(type_, -value.data)
        assert isinstance(type_, FloatType)
        sign = -(1 << type_.bits - 1)
        return compute(context, type_, "xor", operand(context, value), sign)
    if symbol == "!" or not types.is_integer(type_):
        raise PhotomaskError(f"'{symbol}' does not apply to {type_}")
    if isinstance(value, Known):
        return _integer(-value.data if symbol == "-" else ~value.data, type_)
    assert isinstance(type_, IntType)
    return compute(context, type_, "mul" if symbol == "-" else "xor", operand(context, value), -1)


@rule(tree.Assignment)
def _assignment(context: Context, node: tree.Assignment, wanted: Type | None) -> Value:
    if isinstance(node.target, tree.Name) and node.target.name == "_" and not node.operator:
        context.evaluate(node.value)
        return VOID
    target = place(context, node.target)
    if not target.mutable:
        raise PhotomaskError(
            "cannot assign to a constant", node.target.location, "declare it with var"
        )
    if node.operator:
        change = context.evaluate(node.value, target.type)
        value = apply(context, node.operator, target.read(context), change, target.type)
        target.write(context, coerce(context, value, target.type))
    else:
        target.write(context, evaluate_as(context, node.value, target.type))
    return VOID
