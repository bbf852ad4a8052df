"""The `.npz` files in and out of `photomask run`."""

import random

import numpy as np
import pytest
from support.commands import EXAMPLES, photomask

FIELD = np.random.default_rng(0).random((13, 11, 18), dtype=np.float32)
GOOD = {"arg0": FIELD, "arg1": FIELD, "arg2": np.float32(0.25), "arg3": 2}


def run(*options):
    return photomask("run", EXAMPLES / "advection.mlir", "--target", "ref", *options)


def run_on(folder, **changes):
    arrays = {name: array for name, array in (GOOD | changes).items() if array is not None}
    np.savez(folder / "in.npz", **arrays)
    return run("--input", folder / "in.npz", "--output", folder / "out.npz")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"arg1": None}, "arg1 is missing"),
        ({"arg0": FIELD[1:]}, "arg0 has shape (12, 11, 18), but the program needs (13, 11, 18)"),
        ({"arg0": FIELD.astype(float)}, "arg0 is float64, but the program needs float32"),
        ({"arg2": [0.25]}, "a scalar is a 0-d array"),
        ({"arg2": 1e300}, "does not fit in float32"),
        ({"arg2": "fast"}, "but the program needs float32"),
        ({"arg3": 2.5}, "arg3 is float64, but the program needs int64"),
        ({"arg3": np.uint64(2**63)}, "does not fit in int64"),
        ({"arg3": {"pickled": 1}}, "cannot read"),
    ],
)
def test_bad_arrays_are_refused_and_the_old_output_is_kept(tmp_path, changes, message):
    (tmp_path / "out.npz").write_text("yesterday's result")

    outcome = run_on(tmp_path, **changes)

    assert outcome.status == 1
    assert "in.npz" in outcome.stderr
    assert message in outcome.stderr
    assert (tmp_path / "out.npz").read_text() == "yesterday's result"


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"arg0": np.asfortranarray(FIELD), "arg1": FIELD.astype(">f4")}, None),
        ({"arg2": 0.25, "arg3": np.int16(2)}, None),
        ({"arg2": 0.25 + 1e-12}, "is rounded to float32"),
        ({"arg9": 1}, "does not use arg9"),
    ],
)
def test_other_spellings_of_the_same_input(tmp_path, changes, warning):
    run_on(tmp_path)
    expected = dict(np.load(tmp_path / "out.npz"))

    outcome = run_on(tmp_path, **changes)

    assert outcome.status == 0
    assert warning in outcome.stderr if warning else "warning" not in outcome.stderr
    np.testing.assert_equal(dict(np.load(tmp_path / "out.npz")), expected)


def test_damaged_files(tmp_path):
    given = tmp_path / "in.npz"
    np.savez_compressed(given, **GOOD)
    whole, chooser = given.read_bytes(), random.Random(0)
    for cut in [0, 3, *chooser.sample(range(100, 8000), 5)]:
        for damaged in (whole[:cut], whole[:cut] + b"garbage!" + whole[cut + 8 :]):
            given.write_bytes(damaged)
            outcome = run("--input", given)
            assert outcome.status == 1
            assert f"cannot read {given}" in outcome.stderr


def test_without_input_the_fields_are_seeded(tmp_path):
    run("--output", tmp_path / "out.npz")

    halo = np.random.default_rng(0).random(FIELD.shape)[0].astype(np.float32)
    assert np.array_equal(np.load(tmp_path / "out.npz")["arg0"][0], halo)


@pytest.mark.parametrize(
    ("option", "name", "message"),
    [
        ("--output", "nowhere/out.npz", "there is no folder"),
        ("--report", "nowhere/report.json", "there is no folder"),
        ("--output", ".", "it is a folder"),
        ("--output", EXAMPLES / "advection.mlir", "uses it for something else"),
    ],
)
def test_outputs_are_checked_before_anything_else(tmp_path, option, name, message):
    outcome = run("--input", tmp_path / "missing.npz", option, tmp_path / name)

    assert outcome.status == 1
    assert message in outcome.stderr
