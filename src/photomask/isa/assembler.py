"""From IR functions to words: registers, frames, the calling convention and jump targets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from photomask.errors import Location
from photomask.isa.allocation import allocate, simplify
from photomask.isa.encoding import Instruction, encode
from photomask.isa.image import Routine
from photomask.isa.ir import Body, Call, Item, Label, Linked, Operand, Register, Return, align_up
from photomask.isa.table import FIRST_ARGUMENT, OPCODES, REGISTERS, STACK_POINTER, Field

# One for each field, to hold a spilled value for the length of an instruction.
_SCRATCH = range(REGISTERS - 3, REGISTERS)
_SLOT_BYTES = 8


@dataclass
class Assembly:
    words: list[int] = field(default_factory=list)
    locations: list[Location | None] = field(default_factory=list)
    routines: list[Routine] = field(default_factory=list)
    frame_bytes: dict[Body, int] = field(default_factory=dict)
    instruction_counts: dict[Body, int] = field(default_factory=dict)
    _targets: dict[Label | Body, int] = field(default_factory=dict)
    _open: list[tuple[int, Label | Body]] = field(default_factory=list)
    _literals: list[tuple[int, Linked]] = field(default_factory=list)

    def link(self) -> None:
        """Fill in the literals. Addresses must have been assigned by now."""
        for position, target in self._open:
            self.words[position] = self._targets[target]
        for position, literal in self._literals:
            self.words[position] = literal.resolve() & 0xFFFF_FFFF


def assemble(bodies: Sequence[Body]) -> Assembly:
    assembly = Assembly()
    for index, body in enumerate(bodies):
        body.index = index
        assembly.routines.append(Routine(body.name, len(assembly.words)))
        _FunctionWriter(assembly, body).write()
    return assembly


class _FunctionWriter:
    def __init__(self, assembly: Assembly, body: Body) -> None:
        self.assembly = assembly
        self.body = body
        self.location = body.location
        self.items = simplify(body.flatten())
        # Argument registers stay out of the pool, so that filling them can never clobber a value.
        passed = [len(item.arguments) for item in self.items if isinstance(item, Call)]
        reserved = max(1, len(body.parameters), *passed)
        pool = range(FIRST_ARGUMENT + reserved, _SCRATCH.start)
        self.machine, slots = allocate(self.items, body.parameters, pool)
        first_slot = align_up(body.frame_size, _SLOT_BYTES)
        self.spills = {reg: first_slot + slot * _SLOT_BYTES for reg, slot in slots.items()}
        self.frame = max(self.spills.values(), default=first_slot - _SLOT_BYTES) + _SLOT_BYTES

    def write(self) -> None:
        self.assembly.frame_bytes[self.body] = self.frame
        self.assembly.instruction_counts[self.body] = sum(
            not isinstance(item, Label) for item in self.items
        )
        self.assembly._targets[self.body] = len(self.assembly.words)
        if self.frame:
            self._put(Instruction("enter", c=self.frame, literal=True))
        for number, parameter in enumerate(self.body.parameters, FIRST_ARGUMENT):
            self._receive(parameter, number)
        for item in self.items:
            self._write_item(item)

    def _write_item(self, item: Item) -> None:
        if isinstance(item, Label):
            self.assembly._targets[item] = len(self.assembly.words)
            return
        self.location = item.location
        if isinstance(item, Call):
            self._write_call(item)
        elif isinstance(item, Return):
            if item.value is not None:
                self._send(FIRST_ARGUMENT, item.value)
            self._put(Instruction("return", c=self.frame, literal=True))
        else:
            roles = OPCODES[item.opcode].fields
            numbers = [
                self._field(value, role, scratch)
                for value, role, scratch in zip(item.fields, roles, _SCRATCH, strict=True)
            ]
            literal = roles[2] is not Field.UNUSED and not isinstance(item.fields[2], Register)
            a, b, c = numbers
            self._put(Instruction(item.opcode, a, b, c, literal, item.width, item.signed))
            self._defer(item.fields[2])
            if roles[0] is Field.WRITE and item.fields[0] in self.spills:
                self._receive(item.registers(Field.WRITE)[0], a)

    def _write_call(self, call: Call) -> None:
        for number, argument in enumerate(call.arguments, FIRST_ARGUMENT):
            self._send(number, argument)
        if isinstance(call.callee, Register):
            pointer = self._field(call.callee, Field.READ, _SCRATCH[0])
            self._put(Instruction("call_pointer", b=pointer))
        else:
            self._put(Instruction("call", literal=True))
            self.assembly._open.append((len(self.assembly.words) - 1, call.callee))
        if call.result:
            self._receive(call.result, FIRST_ARGUMENT)

    def _field(self, value: Operand | Label, role: Field, scratch: int) -> int:
        if not isinstance(value, Register):
            return value if isinstance(value, int) else 0
        if value not in self.spills:
            return self.machine[value] if value.fixed is None else value.fixed
        if role is Field.READ:
            self._put(Instruction("load", scratch, STACK_POINTER, self.spills[value], True))
        return scratch

    def _defer(self, literal: Operand | Label) -> None:
        position = len(self.assembly.words) - 1
        if isinstance(literal, Label):
            self.assembly._open.append((position, literal))
        elif not isinstance(literal, int | Register):
            self.assembly._literals.append((position, literal))

    def _send(self, number: int, value: Operand) -> None:
        source = self._field(value, Field.READ, number)
        if not (isinstance(value, Register) and source == number):
            self._put(Instruction("move", number, 0, source, not isinstance(value, Register)))
            self._defer(value)

    def _receive(self, register: Register, number: int) -> None:
        if register in self.spills:
            self._put(Instruction("store", number, STACK_POINTER, self.spills[register], True))
        else:
            self._put(Instruction("move", self.machine[register], c=number))

    def _put(self, instruction: Instruction) -> None:
        words = encode(instruction)
        self.assembly.words += words
        self.assembly.locations += [self.location] * len(words)
