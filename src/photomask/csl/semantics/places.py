"""Places: what a name or an access path denotes, and can be read, assigned or pointed at."""

from __future__ import annotations

from photomask.csl import types
from photomask.csl.lanes import NeedsOrder
from photomask.csl.semantics import memory
from photomask.csl.semantics.coercion import extract_bits, insert_bits
from photomask.csl.semantics.context import Context
from photomask.csl.types import ArrayType, ScalarType, StructType, Type
from photomask.csl.values import Address, Composite, Held, Known, Memory, Stored, Symbol, Value
from photomask.errors import PhotomaskError
from photomask.isa.ir import Operand, Register


class Place(memory.LazyAddress):
    type: Type
    mutable: bool

    def read(self, context: Context) -> Value:
        raise NotImplementedError

    def write(self, context: Context, value: Value) -> None:
        raise NotImplementedError

    def locate(self, context: Context) -> Memory:
        raise PhotomaskError("this has no address")

    def address(self, context: Context) -> Operand:
        return memory.address_of(context, self.locate(context))

    def pointer(self, context: Context) -> Value:
        type_ = types.pointer(self.type, False, not self.mutable)
        address = self.address(context)
        return Held(type_, address) if isinstance(address, Register) else Known(type_, address)

    def part(self, context: Context, key: int | str) -> Place:
        """An element by its row-major position, or a field by its name."""
        type_, offset = _layout(self.type, key)
        return InMemory(type_, self.locate(context).shifted(offset), self.mutable)


def _layout(whole: Type, key: int | str) -> tuple[Type, int]:
    if isinstance(whole, ArrayType):
        return whole.element, int(key) * whole.element.size
    assert isinstance(whole, StructType)
    return whole.fields[str(key)], whole.offsets[str(key)]


class InMemory(Place):
    def __init__(self, type_: Type, at: Memory, mutable: bool) -> None:
        self.type, self.at, self.mutable = type_, at, mutable

    def read(self, context: Context) -> Value:
        self._require_runtime(context)
        return memory.load(context, self.type, self.at)

    def write(self, context: Context, value: Value) -> None:
        self._require_runtime(context)
        memory.store(context, self.at, value)

    def locate(self, context: Context) -> Memory:
        return self.at

    def _require_runtime(self, context: Context) -> None:
        if context.code is None:
            name = f"'{self.at.symbol.name}'" if self.at.symbol else "this variable"
            raise PhotomaskError(
                f"{name} exists only at run time, and this is evaluated at compile time",
                remedy="use a const or a param",
            )


class InRegister(Place):
    """A local scalar whose address is never taken."""

    mutable = True

    def __init__(self, type_: ScalarType) -> None:
        self.type = type_
        self._value = Held(type_, Register(), borrowed=True)

    def read(self, context: Context) -> Value:
        return self._value

    def write(self, context: Context, value: Value) -> None:
        context.out.emit("move", self._value.register, memory.operand(context, value))


class Bits(Place):
    """A field of a packed struct."""

    def __init__(self, whole: Place, name: str) -> None:
        assert isinstance(whole.type, types.PackedType)
        self.whole, self.name = whole, name
        self.type, self.mutable = whole.type.fields[name], whole.mutable

    def read(self, context: Context) -> Value:
        return extract_bits(context, self.whole.read(context), self.name)

    def write(self, context: Context, value: Value) -> None:
        self.whole.write(context, insert_bits(context, self.whole.read(context), self.name, value))


class Tracked(Place):
    """A place whose value the compiler holds itself, so that using it costs no code."""

    value: Value

    def pointer(self, context: Context) -> Value:
        if isinstance(self.value, Known):
            return Known(types.pointer(self.type, False, not self.mutable), self)
        return super().pointer(context)

    def part(self, context: Context, key: int | str) -> Place:
        return super().part(context, key) if isinstance(self.value, Stored) else Part(self, key)

    def write_part(self, context: Context, key: int | str, value: Value) -> None:
        assert isinstance(self.value, Known)
        parts = self.value.data.copy()
        parts[key] = value
        self.write(context, Known(self.value.type, parts))


class Cell(Tracked):
    """A constant, a temporary or a compile-time variable."""

    def __init__(
        self, context: Context, value: Value, name: str = "", variable_of: Type | None = None
    ) -> None:
        self.value, self.name = value, name
        self.type, self.mutable = variable_of or value.type, variable_of is not None
        self.align = 1
        self._depths = len(context.unit.lanes), context.runtime_depth
        self._symbol: Symbol | None = None
        # Nothing else has seen the value since it was copied, so its parts can change in place.
        self._owned = False

    def read(self, context: Context) -> Value:
        self._owned = False
        return self.value

    def write(self, context: Context, value: Value) -> None:
        self._check_write(context, value)
        self.value, self._symbol, self._owned = value, None, False

    def write_part(self, context: Context, key: int | str, value: Value) -> None:
        self._check_write(context, value)
        if self._owned and self._symbol is None:
            assert isinstance(self.value, Known)
            self.value.data[key] = value
        else:
            super().write_part(context, key, value)
            self._owned = True

    def _check_write(self, context: Context, value: Value) -> None:
        lanes, runtime_depth = self._depths
        if lanes < len(context.unit.lanes):
            raise NeedsOrder
        if not isinstance(value, Known):
            raise PhotomaskError(f"'{self.name}' is a compile-time variable, but this is not known")
        if runtime_depth != context.runtime_depth:
            raise PhotomaskError(
                f"'{self.name}' is a compile-time variable, but run time decides whether this runs"
            )

    def locate(self, context: Context) -> Memory:
        if not isinstance(self.value, Known):
            return memory.in_memory(context, self.value)
        if self._symbol is None:
            self._symbol = context.unit.symbol(self.name, self.value.type, self.value, None)
            self._symbol.align = max(self._symbol.align, self.align)
        return Memory(None, self._symbol)


class Part(Tracked):
    def __init__(self, whole: Tracked, key: int | str) -> None:
        self.whole, self.key, self.mutable = whole, key, whole.mutable
        self.type, self._offset = _layout(whole.value.type, key)

    @property
    def value(self) -> Value:  # type: ignore[override]
        whole = self.whole.value
        assert isinstance(whole, Known | Composite)
        parts = whole.data if isinstance(whole, Known) else whole.parts
        if isinstance(parts, dict) and self.key not in parts:
            raise PhotomaskError(f"'{self.key}' is not the active field of this union")
        part: Value = parts[self.key]
        return part

    def read(self, context: Context) -> Value:
        return self.value

    def write(self, context: Context, value: Value) -> None:
        self.whole.write_part(context, self.key, value)

    def locate(self, context: Context) -> Memory:
        return self.whole.locate(context).shifted(self._offset)


def dereference(context: Context, pointer: Value) -> Place:
    """What a pointer points at. For `[*]T` that is the first element, or a whole known array."""
    type_ = pointer.type
    assert isinstance(type_, types.PointerType)
    if isinstance(pointer, Known) and isinstance(target := pointer.data, Tracked):
        whole_array = type_.many and isinstance(target.type, ArrayType)
        if target.type is type_.target or whole_array:
            return target
    return InMemory(type_.target, memory.pointed_at(context, pointer), not type_.const)


def symbol_of(context: Context, place: Place) -> Symbol:
    """The global that is exactly this place."""
    address = place.address(context)
    if not isinstance(address, Address) or address.symbol.type is not place.type:
        raise PhotomaskError("expected the name of a global variable")
    return address.symbol
