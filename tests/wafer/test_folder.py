"""The folder that `compile` writes stands alone, and its CSL is what runs."""

import ast
import sys

import numpy as np
import pytest
from support.accuracy import assert_close
from support.commands import photomask, photomask_process, write
from support.wafer import checked, numpy_sweep, random_arrays, sweep, weighted_sum

WEIGHTS = {(0, 0, 0): 0.5, (-1, 0, 0): 0.125, (0, 2, 0): 0.25, (0, 0, 1): 0.0625}
PROGRAM = sweep((3, 2, 6), 2, weighted_sum(WEIGHTS))
ARRAYS = random_arrays(checked(PROGRAM), arg2=5)


@pytest.fixture
def work(tmp_path):
    """Holds the compiled program in `folder`, and its input."""
    program = write(tmp_path / "program.mlir", PROGRAM)
    assert photomask("compile", program, "-o", tmp_path / "folder").status == 0
    np.savez(tmp_path / "in.npz", **ARRAYS)
    return tmp_path


def commands(work, *options):
    words = "sdk", "bash", "folder/commands.sh", "--output", "out.npz", *options
    return photomask_process(*words, cwd=work)


def assert_gives(work, weights, *options):
    outcome = commands(work, "--input", "in.npz", *options)
    assert outcome.status == 0, outcome.stderr
    with np.load(work / "out.npz") as fields:
        assert fields.files == ["arg0", "arg1"]
        for name, expected in numpy_sweep(ARRAYS, 2, weights).items():
            assert_close(fields[name], expected)


def test_the_entry_point_goes_on_where_it_paused(work):
    assert_gives(work, WEIGHTS, "--steps-per-launch", 2)


def test_editing_the_csl_changes_the_result(work):
    source = work / "folder" / "pe.csl"
    source.write_text(source.read_text().replace("0.125", "-0.375"))
    assert_gives(work, WEIGHTS | {(-1, 0, 0): -0.375})


def test_without_input_it_runs_what_the_command_line_would(work):
    assert commands(work).status == 0
    assert photomask("run", work / "program.mlir", "--output", work / "run.npz").status == 0
    with np.load(work / "out.npz") as actual, np.load(work / "run.npz") as expected:
        np.testing.assert_equal(dict(actual), dict(expected))


def test_the_host_script_needs_only_numpy_and_an_old_python(work):
    tree = ast.parse((work / "folder" / "run.py").read_text(), feature_version=(3, 8))
    imported = {n.module for n in ast.walk(tree) if isinstance(n, ast.ImportFrom)}
    imported |= {a.name for n in ast.walk(tree) if isinstance(n, ast.Import) for a in n.names}
    assert imported - sys.stdlib_module_names == {"numpy"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"arg1": None}, "arg1 is missing"),
        ({"arg0": np.zeros((2, 2), np.float32)}, "arg0 has shape (2, 2)"),
        ({"arg0": ARRAYS["arg0"].astype(np.float64)}, "arg0 is float64"),
        ({"arg2": np.array(2**40)}, "too large"),
    ],
)
def test_bad_input_gets_a_message(work, change, message):
    np.savez(work / "in.npz", **{k: v for k, v in (ARRAYS | change).items() if v is not None})
    outcome = photomask_process("sdk", "cs_python", "folder/run.py", "--input", "in.npz", cwd=work)
    assert outcome.status == 1
    assert message in outcome.stderr and "Traceback" not in outcome.stderr


def test_a_loop_that_would_never_end_is_stopped(work):
    text = PROGRAM.replace("%zero to %steps step %one", "%zero to %one step %steps")
    assert photomask("compile", write(work / "loop.mlir", text), "-o", work / "folder").status == 0
    np.savez(work / "in.npz", **ARRAYS | {"arg2": np.array(0)})
    outcome = commands(work, "--input", "in.npz")
    assert outcome.status == 1 and "not positive" in outcome.stderr
    assert not (work / "out.npz").exists()
