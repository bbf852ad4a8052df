"""The PE IR: instructions over unlimited registers, with labels and link-time values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

from photomask.errors import Location
from photomask.isa import table
from photomask.isa.table import OPCODES, Field


class Register:
    __slots__ = ("fixed",)

    def __init__(self, fixed: int | None = None) -> None:
        self.fixed = fixed


ZERO = Register(table.ZERO)
STACK_POINTER = Register(table.STACK_POINTER)


class Label:
    __slots__ = ()


class Linked(Protocol):
    """A literal that is known only when the program is linked, such as an address."""

    def resolve(self) -> int: ...


Operand: TypeAlias = "Register | int | Linked"


@dataclass(slots=True)
class Step:
    opcode: str
    fields: list[Operand | Label]
    width: int
    signed: bool
    location: Location | None

    def registers(self, role: Field) -> list[Register]:
        roles = zip(OPCODES[self.opcode].fields, self.fields, strict=True)
        return [value for used, value in roles if used is role and isinstance(value, Register)]


@dataclass(slots=True)
class Call:
    callee: Body | Register
    arguments: list[Operand]
    result: Register | None
    location: Location | None

    def registers(self, role: Field) -> list[Register]:
        values = [self.result] if role is Field.WRITE else [self.callee, *self.arguments]
        return [value for value in values if isinstance(value, Register)]


@dataclass(slots=True)
class Return:
    value: Operand | None
    location: Location | None

    def registers(self, role: Field) -> list[Register]:
        return [self.value] if role is Field.READ and isinstance(self.value, Register) else []


Item: TypeAlias = Step | Call | Return | Label
# A nested list is a gap that was left open and filled later.
Items: TypeAlias = "list[Item | Items]"


@dataclass(eq=False)
class Body:
    """A function under construction. Its frame starts at the stack pointer."""

    name: str
    location: Location | None = None
    parameters: list[Register] = field(default_factory=list)
    items: Items = field(default_factory=list)
    frame_top: int = 0
    frame_size: int = 0
    index: int = -1
    # While set, new instructions keep the current location.
    pinned: bool = False

    def resolve(self) -> int:
        """The function as a pointer value."""
        return self.index + 1

    def emit(
        self, opcode: str, *operands: Operand | Label, width: int = 64, signed: bool = False
    ) -> None:
        """Append an instruction. `operands` fill the fields that it uses, in order."""
        fields: list[Operand | Label] = [0, 0, 0]
        used = [(at, role) for at, role in enumerate(OPCODES[opcode].fields) if role.value != "-"]
        for (position, role), operand in zip(used, operands, strict=True):
            too_wide = isinstance(operand, int) and not -(1 << 31) <= operand < 1 << 31
            if role is Field.READ and (position < 2 or too_wide):
                assert not isinstance(operand, Label)
                operand = self.in_register(operand)
            fields[position] = operand
        self.items.append(Step(opcode, fields, width, signed, self.location))

    def compute(
        self, opcode: str, *operands: Operand, width: int = 64, signed: bool = False
    ) -> Register:
        result = Register()
        self.emit(opcode, result, *operands, width=width, signed=signed)
        return result

    def in_register(self, operand: Operand) -> Register:
        if isinstance(operand, Register):
            return operand
        if not isinstance(operand, int) or -(1 << 31) <= operand < 1 << 31:
            return ZERO if operand == 0 else self.compute("move", operand)
        low = self.compute("move", _signed_word(operand), width=32)
        if operand >> 32 == 0:
            return low
        return self.compute("or", self.compute("shl", _signed_word(operand >> 32), 32), low)

    def call(self, callee: Body | Register, arguments: Sequence[Operand]) -> Register:
        passed: list[Operand] = [
            self.in_register(a) if isinstance(a, int) else a for a in arguments
        ]
        result = Register()
        self.items.append(Call(callee, passed, result, self.location))
        return result

    def leave(self, value: Operand | None = None) -> None:
        value = self.in_register(value) if isinstance(value, int) else value
        self.items.append(Return(value, self.location))

    def mark(self, label: Label) -> None:
        self.items.append(label)

    def gap(self) -> Items:
        items: Items = []
        self.items.append(items)
        return items

    def allocate(self, size: int, align: int) -> int:
        """Reserve bytes of the frame, and give their offset."""
        offset = align_up(self.frame_top, align)
        self.frame_top = offset + size
        self.frame_size = max(self.frame_size, self.frame_top)
        return offset

    def flatten(self) -> list[Item]:
        return list(_flatten(self.items))


def align_up(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


def _signed_word(value: int) -> int:
    return ((value & 0xFFFF_FFFF) ^ 1 << 31) - (1 << 31)


def _flatten(items: Items) -> Iterator[Item]:
    for item in items:
        if isinstance(item, list):
            yield from _flatten(item)
        else:
            yield item
