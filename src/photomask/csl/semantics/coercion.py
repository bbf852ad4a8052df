"""Conversions between types: the implicit ones, and `@as`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from photomask.csl import types
from photomask.csl.semantics.context import Context
from photomask.csl.semantics.memory import compute, load, operand
from photomask.csl.syntax import tree
from photomask.csl.types import ArrayType, FloatType, IntType, PointerType, StructType, Type
from photomask.csl.values import Address, Composite, Held, Known, Stored, Value, aggregate, boolean
from photomask.errors import PhotomaskError


def wrap(number: Any, type_: Type) -> Any:
    """`number` as the integer type holds it. The reference is silent on overflow; we wrap."""
    if isinstance(type_, IntType) and not type_.low <= number <= type_.high:
        return (number - type_.low) % (1 << type_.bits) + type_.low
    return number


def rounded(number: Any, type_: Type) -> Known:
    try:
        real = float(number)
    except OverflowError:
        raise PhotomaskError(f"this integer is too large for {type_}") from None
    return Known(type_, type_.format.round(real) if isinstance(type_, FloatType) else real)


def evaluate_as(context: Context, node: tree.Node, target: Type) -> Value:
    value = context.evaluate(node, target)
    try:
        return coerce(context, value, target)
    except PhotomaskError as error:
        error.location = error.location or node.location
        raise


def coerce(context: Context, value: Value, target: Type) -> Value:
    source = value.type
    if source is target or target is types.ANYTYPE:
        return value
    if types.is_integer(source) and types.is_integer(target):
        if isinstance(value, Known):
            if isinstance(target, IntType) and not target.low <= value.data <= target.high:
                raise PhotomaskError(f"{value.data} does not fit in {target}")
            return Known(target, value.data)
        if isinstance(target, IntType) and _widens(source, target):
            return _retyped(value, target)
    elif types.is_float(source) and types.is_float(target):
        if _widens(source, target) or (isinstance(value, Known) and target is types.COMPTIME_FLOAT):
            return convert(context, value, target)
    elif isinstance(target, PointerType):
        if isinstance(source, PointerType) and _widens(source, target):
            return _retyped(value, target)
        if isinstance(source, types.FunctionType) and target.target is source:
            return _retyped(value, target)
    elif isinstance(source, StructType) and source.kind != "range":
        if target is types.COMPTIME_STRUCT:
            return value
        if source.kind == "anonymous" and isinstance(
            target, StructType | ArrayType | types.PackedType
        ):
            return construct(context, target, members(context, value))
    raise mismatch(source, target)


def mismatch(source: Type, target: Type) -> PhotomaskError:
    remedy = None
    if all(types.is_integer(t) or types.is_float(t) for t in (source, target)):
        remedy = f"convert it with @as({target}, ...)"
    return PhotomaskError(f"expected {target}, got {source}", remedy=remedy)


def _retyped(value: Value, target: types.ScalarType) -> Value:
    if isinstance(value, Known):
        return Known(target, value.data)
    assert isinstance(value, Held)
    return Held(target, value.register, value.borrowed)


def _widens(source: Type, target: Type) -> bool:
    """Whether every value of `source` is one of `target`."""
    if source is target:
        return True
    if isinstance(target, IntType):
        if isinstance(source, IntType):
            return target.low <= source.low and source.high <= target.high
        return source is types.COMPTIME_INT
    if isinstance(target, FloatType):
        return source is types.COMPTIME_FLOAT or (types.is_float(source) and target is types.F32)
    if isinstance(target, StructType):
        return isinstance(source, StructType) and source.kind == "anonymous" != target.kind
    if not (isinstance(source, PointerType) and isinstance(target, PointerType)):
        return False
    if source.const and not target.const:
        return False
    if target.target is types.ANYOPAQUE:
        return True
    if source.many or source.target is target.target:
        return source.many == target.many and source.target is target.target
    if target.many:
        return isinstance(source.target, ArrayType) and source.target.element is target.target
    return not source.target.comptime_only and target.target is types.array(source.target, (1,))


def members(context: Context, value: Value) -> dict[str, Value]:
    """The fields of a struct."""
    if not isinstance(value.type, StructType):
        raise PhotomaskError(f"expected a struct, got {value.type}")
    if isinstance(value, Stored):
        fields, offsets = value.type.fields, value.type.offsets
        return {n: load(context, t, value.at.shifted(offsets[n])) for n, t in fields.items()}
    assert isinstance(value, Known | Composite)
    parts: dict[str, Value] = value.data if isinstance(value, Known) else value.parts
    return parts


def construct(context: Context, target: Type, given: dict[str, Value]) -> Value:
    """A struct, union or array from the values of its parts."""
    if isinstance(target, ArrayType):
        if len(given) != target.count or (given and "0" not in given):
            raise PhotomaskError(f"{target} takes {target.count} values, not {len(given)}")
        return aggregate(target, [coerce(context, v, target.element) for v in given.values()])
    if not isinstance(target, StructType | types.PackedType):
        raise PhotomaskError(f"{target} cannot be built with braces")
    is_union = target.kind == "union" if isinstance(target, StructType) else target.is_union
    if unknown := [name for name in given if name not in target.fields]:
        raise PhotomaskError(f"{target} has no field '{unknown[0]}'")
    if is_union and len(given) != 1:
        raise PhotomaskError("a union takes exactly one field")
    if not is_union and (missing := [name for name in target.fields if name not in given]):
        raise PhotomaskError(f"the field '{missing[0]}' of {target} has no value")
    parts = {n: coerce(context, given[n], t) for n, t in target.fields.items() if n in given}
    if isinstance(target, StructType):
        return aggregate(target, parts)
    bits: Value = Known(target, 0)
    for name, part in parts.items():
        bits = insert_bits(context, bits, name, part)
    return bits


def insert_bits(context: Context, whole: Value, name: str, part: Value) -> Value:
    packed = whole.type
    assert isinstance(packed, types.PackedType)
    shift, width = packed.shifts[name], packed.fields[name].bits
    kept = ((1 << packed.bits) - 1) & ~(((1 << width) - 1) << shift)
    bits = reinterpret(context, part, types.integer(width, False))
    if isinstance(whole, Known) and isinstance(bits, Known):
        return Known(packed, whole.data & kept | bits.data << shift)
    cleared = context.out.compute("and", operand(context, whole), kept)
    moved = context.out.compute("shl", operand(context, bits), shift)
    return compute(context, packed, "or", cleared, moved)


def extract_bits(context: Context, whole: Value, name: str) -> Value:
    packed = whole.type
    assert isinstance(packed, types.PackedType)
    field, shift = packed.fields[name], packed.shifts[name]
    raw = types.integer(field.bits, False)
    if isinstance(whole, Known):
        return reinterpret(context, Known(raw, wrap(whole.data >> shift, raw)), field)
    moved = context.out.compute("shr", operand(context, whole), shift)
    return compute(context, field, "move", moved)


def reinterpret(context: Context, value: Value, target: types.ScalarType) -> Value:
    """The same bits as another type of the same width."""
    source = value.type
    if isinstance(value, Known) and not isinstance(source, PointerType):
        bits = source.format.encode(value.data) if isinstance(source, FloatType) else value.data + 0
        if isinstance(target, FloatType):
            real = target.format.decode(int(bits) % (1 << target.bits))
            # A NaN's payload would not survive as a Python float.
            if not (math.isnan(real) and context.code):
                return Known(target, real)
        elif target is types.BOOL:
            return boolean(bits)
        else:
            return Known(target, wrap(bits, types.integer(target.bits, target.signed)))
    raw = operand(context, value)
    if isinstance(raw, int | Address) and isinstance(target, PointerType):
        return Known(target, raw)
    return compute(context, target, "move", raw)


def peer_type(values: Sequence[Value], wanted: Type | None = None) -> Type:
    """The type to which all of `values` coerce."""
    candidates = list(dict.fromkeys(value.type for value in values))
    for candidate in candidates:
        if all(_widens(other, candidate) for other in candidates):
            return candidate
    if all(map(types.is_integer, candidates)):
        # The examples mix signedness where one side is a constant that fits the other.
        runtime = [value for value in values if not isinstance(value, Known)]
        if len(runtime) < len(values):
            return peer_type(runtime) if runtime else _holding_all(candidates, values)
    if wanted and wanted is not types.ANYTYPE:
        return wanted
    pointers = [t for t in candidates if isinstance(t, PointerType)]
    if len(pointers) == len(candidates):
        target = pointers[0].target
        element = target.element if isinstance(target, ArrayType) else target
        common = types.pointer(element, True, any(p.const for p in pointers))
        if all(_widens(p, common) for p in pointers):
            return common
    error = mismatch(candidates[1], candidates[0])
    error.cause = f"{candidates[0]} and {candidates[1]} have no common type"
    raise error


def _holding_all(candidates: list[Type], values: Sequence[Value]) -> Type:
    numbers = [value.data for value in values if isinstance(value, Known)]
    sized = sorted((t for t in candidates if isinstance(t, IntType)), key=lambda t: -t.bits)
    return next((t for t in sized if all(t.low <= n <= t.high for n in numbers)), sized[0])


def convert(context: Context, value: Value, target: Type) -> Value:
    """`@as`: any conversion between numbers, booleans and enums."""
    source = value.type
    if source is target:
        return value
    both_enums = isinstance(source, types.EnumType) and isinstance(target, types.EnumType)
    if both_enums or not (_is_numeric(source) and _is_numeric(target)):
        return coerce(context, value, target)
    if isinstance(value, Known):
        return _convert_known(value.data, target)
    if not isinstance(target, types.ScalarType):
        raise PhotomaskError(f"a run-time value cannot become {target}")
    assert isinstance(source, types.ScalarType)
    code, bits = context.out, operand(context, value)
    if not isinstance(source, FloatType):
        if isinstance(target, FloatType):
            return Held(
                target, code.compute("to_float", bits, width=target.bits, signed=source.signed)
            )
        if target is types.BOOL:
            return Held(target, code.compute("ne", bits, 0))
        return compute(context, target, "move", bits)
    wide = code.compute("widen", bits) if source.bits == 16 else bits
    if target is types.BOOL:
        return Held(target, code.compute("fne", wide, 0, width=32))
    if isinstance(target, FloatType):
        return Held(target, code.compute("move" if target is types.F32 else "narrow", wide))
    return compute(context, target, "to_int", wide)


def _is_numeric(type_: Type) -> bool:
    plain = types.is_integer(type_) or types.is_float(type_) or type_ is types.BOOL
    return plain or isinstance(type_, types.EnumType)


def _convert_known(number: Any, target: Type) -> Known:
    if target is types.BOOL:
        return boolean(number != 0)
    if types.is_float(target):
        return rounded(number, target)
    backing = target.backing if isinstance(target, types.EnumType) else target
    if isinstance(number, float):
        if not math.isfinite(number) or wrap(int(number), backing) != int(number):
            raise PhotomaskError(f"{number} does not fit in {target}")
        number = int(number)
    return Known(target, wrap(number + 0, backing))
