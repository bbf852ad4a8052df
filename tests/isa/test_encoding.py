import random

import numpy as np
import pytest

from photomask.isa.encoding import Instruction, decode, disassemble, encode
from photomask.isa.table import OPCODES
from photomask.machine.floats import FORMATS


def test_every_instruction_decodes_to_itself():
    rng = random.Random(0)
    instructions = []
    for opcode in list(OPCODES) * 10:
        literal = rng.random() < 0.5
        c = rng.randrange(-(1 << 31), 1 << 31) if literal else rng.randrange(32)
        fields = rng.randrange(32), rng.randrange(32), c
        instructions.append(Instruction(opcode, *fields, literal, rng.randint(1, 64), literal))
    words = [word for instruction in instructions for word in encode(instruction)]
    assert all(0 <= word < 1 << 32 for word in words)
    assert [instruction for _, instruction in decode(words)] == instructions


def test_disassembly_tells_registers_from_literals():
    words = encode(Instruction("add", 4, 5, -7, True, 16, True)) + encode(
        Instruction("activate", c=3)
    )
    assert disassemble(words).split("\n")[:2] == [
        "     0  add.s16 r4, r5, -7",
        "     2  activate r3",
    ]


@pytest.mark.parametrize(("name", "dtype", "bits"), [("f16", "<f2", "<u2"), ("f32", "<f4", "<u4")])
def test_float_formats_round_as_numpy_does(name, dtype, bits):
    rng = np.random.default_rng(0)
    values = rng.normal(size=3000) * 2.0 ** rng.integers(-160, 140, 3000)
    values = np.concatenate([values, values % 7e4, np.arange(2040.0, 2060.0), [0.0, -0.0, np.inf]])
    with np.errstate(over="ignore"):
        expected = values.astype(dtype)
    assert [FORMATS[name].encode(value) for value in values] == expected.view(bits).tolist()
    assert [FORMATS[name].round(value) for value in values] == expected.tolist()
