"""Seeded random programs give NumPy's result on the reference and on the wafers."""

import pytest
from support.accuracy import assert_close
from support.commands import run_mlir
from support.random_stencils import random_case


def assert_matches_numpy(folder, seed, *options):
    case = random_case(seed)
    fields = run_mlir(folder, case.text, case.inputs, *options)
    assert fields.keys() == case.expected.keys()
    for name, expected in case.expected.items():
        assert_close(fields[name], expected)


@pytest.mark.parametrize("seed", range(40))
def test_reference(tmp_path, seed):
    assert_matches_numpy(tmp_path, seed, "--target", "ref")


@pytest.mark.parametrize("seed", range(12))
def test_wafers(tmp_path, seed):
    shuffle = ["--shuffle", seed] if seed % 4 >= 2 else []
    assert_matches_numpy(tmp_path, seed, "--target", f"wse{2 + seed % 2}", "--check", *shuffle)
