"""What an expression evaluates to: a value known at compile time, or one that code computes."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from photomask.csl import types
from photomask.csl.types import DescriptorType, ScalarType, StructType, Type
from photomask.errors import Location
from photomask.isa.ir import Register


@dataclass(slots=True, eq=False)
class Value:
    type: Type


@dataclass(slots=True, eq=False)
class Known(Value):
    """A compile-time value. What `data` holds follows from the type:

    integer, enum, handle, packed   int (or Lanes, inside a layout loop)
    float, bool, string, type       float, bool, bytes, Type
    array, struct                   list or dict of Known; a union's dict has its active field
    pointer                         Address, Place of a constant, Function or int
    descriptor                      tuple of words, each an int or an Address
    """

    data: Any


@dataclass(slots=True, eq=False)
class Held(Value):
    """A scalar in a register. If `borrowed`, the register is a variable's, and may change."""

    type: ScalarType
    register: Register
    borrowed: bool = False


@dataclass(slots=True, eq=False)
class Stored(Value):
    """An aggregate in memory. If `borrowed`, the memory is a variable's, and may change."""

    at: Memory
    borrowed: bool = False


@dataclass(slots=True, eq=False)
class Composite(Value):
    """A struct or array of which only some parts are known."""

    parts: Any


@dataclass(slots=True, eq=False)
class Patched(Value):
    """A descriptor with some of its words replaced at run time."""

    type: DescriptorType
    base: Value
    changes: dict[int, Value]


@dataclass(eq=False)
class Symbol:
    """A global that takes memory, provided that something refers to it."""

    name: str
    type: Type
    initial: Known | None
    location: Location | None
    align: int = 1
    address: int = -1


class Address(NamedTuple):
    symbol: Symbol
    offset: int = 0

    def resolve(self) -> int:
        return (self.symbol.address + self.offset) & 0xFFFF


class Memory(NamedTuple):
    """The address that is the sum of a register, a symbol and an offset."""

    base: Register | None
    symbol: Symbol | None
    offset: int = 0

    def shifted(self, distance: int) -> Memory:
        return Memory(self.base, self.symbol, self.offset + distance)

    @property
    def displacement(self) -> Address | int:
        return Address(self.symbol, self.offset) if self.symbol else self.offset


VOID = Known(types.VOID, None)
TRUE = Known(types.BOOL, True)
FALSE = Known(types.BOOL, False)


def boolean(truth: object) -> Known:
    return TRUE if truth else FALSE


def type_value(type_: Type) -> Known:
    return Known(types.TYPE, type_)


def aggregate(type_: Type, parts: list[Value] | dict[str, Value]) -> Value:
    members: Iterable[Value] = parts.values() if isinstance(parts, dict) else parts
    known = all(isinstance(member, Known) for member in members)
    return Known(type_, parts) if known else Composite(type_, parts)


def anonymous(fields: Mapping[str, Value]) -> Value:
    shape = tuple((name, value.type) for name, value in fields.items())
    return aggregate(types.struct(shape, "anonymous", None), dict(fields))


def zero(type_: Type) -> Known:
    """The value whose bits are all 0, which is what an uninitialised variable holds."""
    if isinstance(type_, types.ArrayType):
        return Known(type_, [zero(type_.element)] * type_.count)
    if isinstance(type_, StructType):
        fields = list(type_.fields.items())[: 1 if type_.kind == "union" else None]
        return Known(type_, {name: zero(field) for name, field in fields})
    if isinstance(type_, DescriptorType):
        return Known(type_, (0,) * type_.words)
    if type_ is types.COMPTIME_STRUCT:
        return Known(types.struct((), "anonymous", None), {})
    if types.is_float(type_):
        return Known(type_, 0.0)
    special = {types.BOOL: False, types.STRING: b"", types.TYPE: types.VOID, types.VOID: None}
    return Known(type_, special.get(type_, 0))


def identity(value: Known) -> Hashable:
    """Equal for two values exactly when a program cannot tell them apart."""
    data = value.data
    if isinstance(data, dict):
        return value.type, tuple(data), tuple(map(identity, data.values()))
    if isinstance(data, list):
        return value.type, tuple(map(identity, data))
    return value.type, data.hex() if isinstance(data, float) else data


def describe(value: Known) -> str:
    """The value as it would be written in CSL."""
    type_, data = value.type, value.data
    if isinstance(type_, types.ArrayType):
        return f"{type_}{{{', '.join(map(describe, data))}}}"
    if isinstance(type_, StructType):
        prefix = {name: "" if type_.is_tuple else f".{name} = " for name in data}
        return f".{{{', '.join(prefix[name] + describe(part) for name, part in data.items())}}}"
    if isinstance(type_, types.EnumType):
        return next((name for name, number in type_.members.items() if number == data), str(data))
    if isinstance(type_, types.HandleType):
        return f"{type_}({data})"
    if isinstance(data, bytes):
        return data.decode(errors="replace")
    if type_ is types.BOOL:
        return "true" if data else "false"
    printable = types.is_integer(type_) or types.is_float(type_) or type_ is types.TYPE
    return format(data) if printable else f"<{type_}>"
