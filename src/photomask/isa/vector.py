"""Vector operations, and the descriptors that are their operands."""

from __future__ import annotations

from enum import IntEnum, IntFlag
from typing import NamedTuple

ENDLESS = 0x7FFF
# In Word.COLOR or Word.QUEUE: the program named only the other one.
UNSET = 0xFFFF


class Kind(IntEnum):
    NONE = 0  # Never initialised; using it is a fault.
    MEMORY = 1
    MEMORY_4D = 2
    CIRCULAR = 3
    FABRIC_IN = 4
    FABRIC_OUT = 5
    FIFO = 6


class Word(IntEnum):
    """Where each 16-bit field of a descriptor lies. Kinds share positions."""

    KIND = 0
    FLAGS = 1
    LENGTH = 2
    ADDRESS = 3  # In bytes.
    STRIDE = 4  # Signed, in elements of the operation.
    # The pointer that the descriptor was made from: it may not leave the variable that holds it.
    ANCHOR = 5
    COLOR = 3
    QUEUE = 4
    FIFO = 3  # An index into Program.fifos.
    WRAPAROUND = 4  # In elements, from ANCHOR.
    # MEMORY_4D has four of each, innermost first, and neither LENGTH nor STRIDE. Unused loops have
    # extent 1. A step is the signed change in elements when its loop advances.
    EXTENTS = 6
    STEPS = 10


SHORT_WORDS = 6
LONG_WORDS = 14


class Flag(IntFlag):
    INDEX_OFFSET = 1
    CONTROL = 2
    CONTROL_TRANSFORM = 4
    ADVANCE_SWITCH = 8
    ZERO_FIRST_SOURCE = 16
    ZERO_SECOND_SOURCE = 32
    PACKED = 64  # Two 16-bit elements to a wavelet.
    PRIORITY_MEDIUM = 128
    PRIORITY_HIGH = 256


class VectorOperation(NamedTuple):
    """A DSD builtin. Element types are i16, i32, f32, or h for the 16-bit float.

    With a pointer as destination and a scalar as first source, each result takes the scalar's
    place, which makes a reduction.
    """

    name: str
    destination: str
    sources: tuple[str, ...]


def _family(names: str, destination: str, *sources: str) -> list[VectorOperation]:
    return [VectorOperation(name, destination, sources) for name in names.split()]


VECTOR_OPERATIONS = (
    *_family("mov16 clz ctz popcnt", "i16", "i16"),
    *_family("add16 addc16 sub16 and16 or16 xor16 sll16 slr16 sar16", "i16", "i16", "i16"),
    *_family("mov32", "i32", "i32"),
    *_family("fmovs fnegs fabss fnorms", "f32", "f32"),
    *_family("fadds fsubs fmuls fmaxs", "f32", "f32", "f32"),
    *_family("fmacs", "f32", "f32", "f32", "f32"),
    *_family("fscales", "f32", "f32", "i16"),
    *_family("fmovh fnegh fabsh fnormh", "h", "h"),
    *_family("faddh fsubh fmulh fmaxh", "h", "h", "h"),
    *_family("fmach", "h", "h", "h", "h"),
    *_family("fscaleh", "h", "h", "i16"),
    *_family("faddhs", "f32", "f32", "h"),
    *_family("fmachs", "f32", "f32", "h", "h"),
    *_family("fh2s", "f32", "h"),
    *_family("fs2h", "h", "f32"),
    *_family("fh2xp16", "i16", "h"),
    *_family("fs2xp16", "i16", "f32"),
    *_family("xp162fh", "h", "i16"),
    *_family("xp162fs", "f32", "i16"),
)
