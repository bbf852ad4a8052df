"""Damaged programs compile or get a located error; nothing else may escape the compiler."""

import random
import re
from pathlib import Path

import pytest
from support.one_pe import compile_files

from photomask.errors import PhotomaskError

SAMPLE = Path(__file__).with_name("sample.csl").read_text()
WORDS = re.findall(r'//.*\n|"[^"]*"|@?\w+(?:\.\d+)?|[-+=<>!^]+|\.\*|\S', SAMPLE)
ODD_OPERANDS = ["0", "-1", "1e999", "99999999999999999999999", '"s"', "{}", ".{}", ".{1, 2}"]
ODD_OPERANDS += ["true", "u0", "u100", "void", "type", "anytype", "bf16", "&grid", "return", "RAMP"]


def is_operand(word):
    return word[:1].isalnum()


def mutated(seed):
    rng, words = random.Random(seed), list(WORDS)
    for _ in range(rng.choice([1, 1, 2])):
        at = rng.randrange(len(words))
        alike = [
            w
            for w in WORDS
            if (is_operand(w), w[0] == "@") == (is_operand(words[at]), words[at][:1] == "@")
        ]
        odd = ODD_OPERANDS if is_operand(words[at]) else ["", *WORDS[:9]]
        words[at] = rng.choice(alike if rng.random() < 0.6 else odd)
    return " ".join(words)


def test_the_sample_itself_compiles(tmp_path):
    assert len(compile_files(tmp_path, {"layout.csl": " ".join(WORDS)}).programs) == 1


@pytest.mark.parametrize("batch", range(8))
def test_mutations(tmp_path, batch):
    for seed in range(100 * batch, 100 * batch + 100):
        try:
            compile_files(tmp_path, {"layout.csl": mutated(seed)})
        except PhotomaskError as error:
            assert error.location, f"seed {seed}: {error}"
