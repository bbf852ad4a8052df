"""Instructions as 32-bit words, and back.

bits   0-7     8-12  13-17  18-22  23-28      29      30
       opcode  a     b      c      width - 1  signed  c is the next word, sign-extended
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from photomask.isa.table import OPCODES, Field

_NAMES = list(OPCODES)
_NUMBERS = {name: number for number, name in enumerate(_NAMES)}


class Instruction(NamedTuple):
    opcode: str
    a: int = 0
    b: int = 0
    c: int = 0
    literal: bool = False
    width: int = 64
    signed: bool = False

    def __str__(self) -> str:
        shown = []
        for position, role in enumerate(OPCODES[self.opcode].fields):
            plain = role is Field.NUMBER or (position == 2 and self.literal)
            if role is not Field.UNUSED:
                shown.append(f"{'' if plain else 'r'}{self[1 + position]}")
        suffix = f".{'s' if self.signed else ''}{self.width}"
        return f"{self.opcode}{'' if suffix == '.64' else suffix} {', '.join(shown)}".rstrip()


def encode(instruction: Instruction) -> list[int]:
    opcode, a, b, c, literal, width, signed = instruction
    word = _NUMBERS[opcode] | a << 8 | b << 13 | (width - 1) << 23 | signed << 29
    return [word | 1 << 30, c & 0xFFFF_FFFF] if literal else [word | c << 18]


def decode(words: Sequence[int]) -> Iterator[tuple[int, Instruction]]:
    """Each instruction, with the index of its first word."""
    index = 0
    while index < len(words):
        word = words[index]
        literal = bool(word >> 30 & 1)
        c = (words[index + 1] ^ 1 << 31) - (1 << 31) if literal else word >> 18 & 31
        a, b, width = word >> 8 & 31, word >> 13 & 31, (word >> 23 & 63) + 1
        yield index, Instruction(_NAMES[word & 255], a, b, c, literal, width, bool(word >> 29 & 1))
        index += 1 + literal


def disassemble(words: Sequence[int]) -> str:
    return "".join(f"{index:6}  {instruction}\n" for index, instruction in decode(words))
