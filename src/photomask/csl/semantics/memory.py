"""Moving values between registers, memory and their compile-time form."""

from __future__ import annotations

from collections.abc import Iterator

from photomask.csl import types
from photomask.csl.semantics.context import Context
from photomask.csl.types import ArrayType, DescriptorType, ScalarType, StructType, Type
from photomask.csl.values import (
    Address,
    Composite,
    Held,
    Known,
    Memory,
    Patched,
    Stored,
    Value,
    identity,
)
from photomask.errors import PhotomaskError
from photomask.isa.ir import STACK_POINTER, ZERO, Body, Operand, Register

# A known aggregate larger than this is copied from a constant, not stored piece by piece.
_INLINE_BYTES = 8


class LazyAddress:
    """The target of a known pointer that is given an address only if run time needs one."""

    def address(self, context: Context) -> Operand:
        raise NotImplementedError


def require_runtime(context: Context, type_: Type) -> None:
    if type_.comptime_only:
        raise PhotomaskError(
            f"a value of type {type_} exists only at compile time",
            remedy="give it a run-time type, such as i16 or f32",
        )
    element = type_.element if isinstance(type_, ArrayType) else type_
    if isinstance(element, types.FloatType) and element not in (types.F32, context.unit.fp16):
        raise PhotomaskError(
            f"{element} exists only at compile time: the 16-bit format is {context.unit.fp16}",
            remedy=f"compile with --fp16-format={element}, or write @fp16()",
        )


def operand(context: Context, value: Value) -> Operand:
    """A scalar as an instruction takes it."""
    if isinstance(value, Held):
        return value.register
    require_runtime(context, value.type)
    assert isinstance(value, Known), value
    if isinstance(value.type, types.FloatType):
        return value.type.format.encode(value.data)
    if isinstance(value.data, LazyAddress):
        return value.data.address(context)
    return value.data if isinstance(value.data, Address) else int(value.data)


def compute(context: Context, type_: ScalarType, opcode: str, *operands: Operand) -> Held:
    """Emit an instruction whose width and result are those of `type_`."""
    if type_.bits == 0:
        return Held(type_, ZERO)
    return Held(
        type_, context.out.compute(opcode, *operands, width=type_.bits, signed=type_.signed)
    )


def temporary(code: Body, type_: Type) -> Memory:
    return Memory(STACK_POINTER, None, code.allocate(type_.size, max(type_.align, 2)))


def address_of(context: Context, at: Memory) -> Operand:
    if at.base is None:
        return at.displacement
    return context.out.compute("add", at.base, at.displacement, width=16)


def load(context: Context, type_: Type, at: Memory) -> Value:
    if not isinstance(type_, ScalarType):
        require_runtime(context, type_)
        return Stored(type_, at, borrowed=True)
    width, base = 8 * type_.size, at.base or ZERO
    return Held(
        type_, context.out.compute("load", base, at.displacement, width=width, signed=type_.signed)
    )


def store(context: Context, at: Memory, value: Value) -> None:
    code, type_ = context.out, value.type
    require_runtime(context, type_)
    if isinstance(type_, ScalarType):
        bits = operand(context, value)
        code.emit("store", bits, at.base or ZERO, at.displacement, width=8 * type_.size)
    elif isinstance(value, Stored):
        if value.at != at:
            code.emit("copy", address_of(context, at), address_of(context, value.at), type_.size)
    elif isinstance(value, Patched):
        store(context, at, value.base)
        for word, change in value.changes.items():
            code.emit(
                "store",
                operand(context, change),
                at.base or ZERO,
                at.shifted(2 * word).displacement,
                width=16,
            )
    elif isinstance(value, Known) and type_.size > _INLINE_BYTES:
        _store_constant(context, at, value)
    else:
        for offset, part in parts(value):
            store(context, at.shifted(offset), part)


def _store_constant(context: Context, at: Memory, value: Known) -> None:
    type_ = value.type
    if isinstance(type_, ArrayType) and all(part is value.data[0] for part in value.data):
        # One element, then copies that double it: a table of zeros would waste scarce memory.
        store(context, at, value.data[0])
        filled = type_.element.size
        while filled < type_.size:
            size = min(filled, type_.size - filled)
            context.out.emit(
                "copy", address_of(context, at.shifted(filled)), address_of(context, at), size
            )
            filled += size
    else:
        store(context, at, Stored(type_, in_memory(context, value)))


def parts(value: Value) -> Iterator[tuple[int, Value]]:
    """The members of a known or partly known aggregate, with their byte offsets."""
    assert isinstance(value, Known | Composite)
    type_, members = value.type, value.data if isinstance(value, Known) else value.parts
    if isinstance(type_, StructType):
        yield from ((type_.offsets[name], member) for name, member in members.items())
    elif isinstance(type_, ArrayType):
        yield from ((index * type_.element.size, member) for index, member in enumerate(members))
    else:
        assert isinstance(type_, DescriptorType)
        yield from ((2 * index, Known(types.U16, word)) for index, word in enumerate(members))


def in_memory(context: Context, value: Value) -> Memory:
    """Where the value can be read, but not changed."""
    if isinstance(value, Stored):
        return value.at
    if isinstance(value, Known):
        constants, key = context.unit.constants, identity(value)
        if key not in constants:
            constants[key] = context.unit.symbol("", value.type, value, None)
        return Memory(None, constants[key])
    at = temporary(context.out, value.type)
    store(context, at, value)
    return at


def snapshot(context: Context, value: Value) -> Value:
    """The same value, safe from later changes to the variable that it was read from."""
    if isinstance(value, Held) and value.borrowed:
        return Held(value.type, context.out.compute("move", value.register))
    if isinstance(value, Stored) and value.borrowed:
        at = temporary(context.out, value.type)
        store(context, at, value)
        return Stored(value.type, at)
    if isinstance(value, Patched):
        return Patched(value.type, snapshot(context, value.base), value.changes)
    return value


def pointed_at(context: Context, pointer: Value) -> Memory:
    target = operand(context, pointer)
    if isinstance(target, Address):
        return Memory(None, *target)
    if isinstance(target, int):
        return Memory(None, None, target)
    return Memory(target if isinstance(target, Register) else context.out.in_register(target), None)
