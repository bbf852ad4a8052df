"""Configuration registers, random numbers, and the private builtins that our libraries stand on."""

from __future__ import annotations

import numpy as np

from photomask.csl import types
from photomask.csl.builtins.invocation import Invocation, builtin
from photomask.csl.semantics import memory
from photomask.csl.semantics.coercion import rounded
from photomask.csl.values import Held, Known, Value
from photomask.errors import PhotomaskError
from photomask.isa.table import MathFunction


@builtin("get_config get_config_unchecked", 1, 2)
def _get_config(call: Invocation) -> Value:
    if call.context.code is None and not call.context.module.in_library:
        raise PhotomaskError(
            f"@{call.name} at compile time is not implemented", None, "read it in a task"
        )
    return memory.compute(call.context, types.U16, "get_config", call.operand(0, types.U16))


@builtin("set_config set_config_unchecked", 2, 3)
def _set_config(call: Invocation) -> None:
    call.code.emit("set_config", call.operand(0, types.U16), call.operand(1, types.U16))


@builtin("random16", 0)
def _random16(call: Invocation) -> Value:
    return Held(types.U16, call.context.out.compute("random"))


@builtin("set_active_prng", 1)
def _set_active_prng(call: Invocation) -> None:
    call.context.out.emit("select_random", call.operand(0, types.U16))


@builtin("intrinsic", 2, 5)
def _intrinsic(call: Invocation) -> Value | None:
    """One instruction: its name, the type of its result, then its operands."""
    opcode, result = call.text(0), call.type(1)
    values = [call.value(position) for position in range(2, len(call))]
    known = [value.data for value in values if isinstance(value, Known)]
    if opcode in ("fmath", "fpow") and len(known) == len(values):
        meaning = (
            np.power if opcode == "fpow" else getattr(np, MathFunction(known.pop(0)).name.lower())
        )
        with np.errstate(all="ignore"):
            return rounded(meaning(*known), result)
    context = call.context if result is not types.VOID else call.effect()
    operands = [
        int(value.data)
        if isinstance(value, Known) and value.type is types.COMPTIME_INT
        else memory.operand(context, value)
        for value in values
    ]
    if isinstance(result, types.ScalarType):
        return memory.compute(context, result, opcode, *operands)
    context.out.emit(opcode, *operands)
    return None


@builtin("type_kind", 1)
def _type_kind(call: Invocation) -> Value:
    type_ = call.type(0)
    kinds = {
        types.IntType: "int" if isinstance(type_, types.IntType) and type_.signed else "uint",
        types.FloatType: "float",
        types.ArrayType: "array",
        types.PointerType: "pointer",
        types.StructType: "struct",
        types.PackedType: "struct",
        types.EnumType: "enum",
        types.FunctionType: "function",
    }
    return Known(types.STRING, kinds.get(type(type_), type_.name).encode())


@builtin("bit_width", 1)
def _bit_width(call: Invocation) -> Value:
    type_ = call.type(0)
    bits = type_.bits if isinstance(type_, types.ScalarType) else 8 * type_.size
    return Known(types.COMPTIME_INT, bits)


@builtin("declare_stream", 2)
def _declare_stream(call: Invocation) -> None:
    call.context.unit.session.streams[call.known(0, types.BOOL)].add(int(call.known(1)))
