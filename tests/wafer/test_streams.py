"""Sources, receivers and snapshots stream while one launch runs."""

import json
import sys

import numpy as np
import pytest
from support.accuracy import assert_close
from support.commands import photomask, photomask_process, write
from support.solvers import numpy_survey, survey, survey_arrays
from support.wafer import CONTEXT, checked, copied, lower, run, run_lowered, sweep, weighted_sum

from photomask.backends.interface import TargetOptions
from photomask.backends.wafer import PASSES
from photomask.backends.wafer.emit.folder import folder_of
from photomask.backends.wafer.host.tables import tables_of
from photomask.backends.wafer.lowering.admit import Admit
from photomask.backends.wafer.lowering.mapping import MapGrid
from photomask.dialects.decomp import decomposition_of
from photomask.driver.targets import compile_for
from photomask.errors import PhotomaskError
from photomask.frontends import mlir
from photomask.sdk.runtime import SdkRuntime

SHAPE = (4, 3, 6)


@pytest.fixture(autouse=True)
def no_warnings(capsys):
    yield
    assert "warning" not in capsys.readouterr().err


def scattered(shape, count, seed=0):
    """Some lie partly or wholly outside."""
    return np.random.default_rng(seed).uniform(-1.5, np.add(shape, 0.5), (count, len(shape)))


def small(steps):
    sources, receivers = [[1.25, 0.5, 2.75], [1.5, 1, 2]], scattered(SHAPE, 5)
    return survey(SHAPE, 2, 5), survey_arrays(SHAPE, sources, receivers, steps)


def assert_surveyed(actual, arrays, **settings):
    for name, expected in numpy_survey(arrays, **settings).items():
        assert actual[name].shape == expected.shape
        if expected.size:
            assert_close(actual[name], expected)


@pytest.mark.parametrize(
    ("target", "shape", "box", "mapping"),
    [
        ("wse2", (5, 4, 7), None, MapGrid(axes=(0, 1), tile=(1, 1))),
        ("wse3", (5, 4, 7), [(1, 6), (-1, 3), (2, 5)], MapGrid(axes=(2, 0), tile=(2, 3))),
        ("wse2", (9, 11), [(4, 9), (5, 11)], MapGrid(axes=(1, 0), tile=(3, 4))),
        ("wse3", (40,), None, MapGrid(axes=(0,), tile=(6,))),
        ("wse2", (4, 5), None, MapGrid(fabric=(1, 1))),
    ],
)
def test_points_and_snapshots_on_any_mapping(target, shape, box, mapping):
    lowered = lower(checked(survey(shape, 9, 30, box=box)), Admit(target), mapping)
    arrays = survey_arrays(shape, scattered(shape, 9), scattered(shape, 30, 1), 10, box=box)
    assert_surveyed(run_lowered(lowered, arrays, shuffle=3), arrays, box=box)


@pytest.mark.parametrize(
    ("target", "shape", "mapping"),
    [
        ("wse2", (7, 4, 5), MapGrid(axes=(0, 1), tile=(1, 1))),
        ("wse3", (12, 10), MapGrid(axes=(1, 0), tile=(2, 3))),
        ("wse3", (11, 7), MapGrid(axes=(0, 1), tile=(3, 2))),
    ],
)
def test_points_and_snapshots_on_a_folded_mapping(target, shape, mapping):
    lowered = lower(checked(survey(shape, 9, 30, periodic=True)), Admit(target), mapping)
    assert decomposition_of(lowered).rings
    box = [(1, n // 2 + 1) for n in shape]
    part = lower(checked(survey(shape, 9, 30, box=box, periodic=True)), Admit(target), mapping)
    for program, cells in (lowered, None), (part, box):
        arrays = survey_arrays(shape, scattered(shape, 9), scattered(shape, 30, 1), 10, box=cells)
        assert_surveyed(run_lowered(program, arrays, shuffle=3), arrays, box=cells, periodic=True)


@pytest.mark.parametrize("target", ["wse2", "wse3"])
def test_points_on_more_cells_than_a_plan_holds_take_turns(target):
    shape, count = (70, 66), 1500
    mapping = MapGrid(axes=(0, 1), tile=(36, 34))
    lowered = lower(checked(survey(shape, count, count)), Admit(target), mapping)
    manifest = json.loads(folder_of(lowered)["program.json"])
    dense, sparse = np.add(scattered((33, 31), count), (36, 34)), np.full((count, 2), 9.5)
    dense[:40] = scattered(shape, 40)
    for points, turns in (dense, 3), (sparse, 1):
        arrays = survey_arrays(shape, points, points[::-1], 4) | {"steps": np.array(5)}
        assert [table.turns for table in tables_of(manifest, arrays)[:2]] == [turns, turns]
        assert_surveyed(run_lowered(lowered, arrays, shuffle=6), arrays)


@pytest.mark.parametrize("target", ["wse2", "wse3"])
def test_tables_larger_than_a_pe_pass_in_one_launch(target, monkeypatch):
    launches, launch = [], SdkRuntime.launch
    monkeypatch.setattr(SdkRuntime, "launch", lambda *a, **k: launches.append(launch(*a, **k)))
    points, steps = [[0.5, 0.25, 1.5], [0.25, 0.5, 2.5], [0, 0, 0], [0.75, 0.5, 0.5]], 3500
    arrays = survey_arrays((2, 2, 4), points, points, steps, every=500)
    assert arrays["series"].nbytes > 48 * 1024
    actual = run(checked(survey((2, 2, 4), 4, 4, every=500)), arrays, target, shuffle=1)
    assert_surveyed(actual, arrays, every=500)
    assert len(launches) == 1


def test_points_move_anywhere_without_compiling_again():
    executable = compile_for(checked(survey(SHAPE, 40, 40)), TargetOptions("wse2", shuffle=4))
    everywhere, near = scattered(SHAPE, 40), scattered(SHAPE, 40) / 100 + [2.5, 1.5, 3.5]
    layouts = [
        everywhere,
        near,
        np.where(np.arange(40)[:, None] % 4, near, everywhere),
        np.full((40, 3), 2.0),
        np.linspace([1.5, 1.5, 0], [1.5, 1.5, 5], 40),
        np.resize([-9, np.nan, 1e30, np.inf], (40, 3)),
        everywhere[::-1],
    ]
    for steps, points in enumerate(layouts, 50):
        arrays = survey_arrays(SHAPE, points, points[::-1], steps)
        executable.run(actual := copied(arrays), lambda done, total: None)
        assert_surveyed(actual, arrays)
    executable.close()


@pytest.mark.parametrize(("steps", "rows"), [(20, 4), (4, 20), (0, 3), (5, 0)])
def test_a_table_may_be_shorter_or_longer_than_the_run(steps, rows):
    program, arrays = small(rows)
    arrays["steps"] = np.array(steps)
    assert_surveyed(run(checked(program), arrays), arrays)


def test_every_rung_survives_being_text():
    program, arrays = small(7)
    module = checked(program)
    for kind in PASSES:
        text = str(lower(module, skip=[other for other in PASSES if other is not kind]))
        module = mlir.parse(text, "rung.mlir", CONTEXT)
        assert str(module) == text
    assert_surveyed(run_lowered(module, arrays), arrays)


def test_a_program_without_them_pays_nothing():
    folder = folder_of(lower(checked(sweep(SHAPE, 1, weighted_sum({(1, 0, 0): 0.5})))))
    assert not {"host.csl", "table.csl", "line.csl", "reduce.csl"} & set(folder)
    assert "MEMCPY" not in folder["layout.csl"]


def test_a_survey_that_cannot_fit_is_refused():
    with pytest.raises(PhotomaskError, match="a PE would need"):
        compile_for(checked(survey((90000,), 2, 5000)), TargetOptions("wse3", fabric=(1, 1)))


@pytest.fixture
def work(tmp_path):
    program, arrays = small(300)
    write(tmp_path / "survey.mlir", program)
    np.savez(tmp_path / "in.npz", **arrays)
    return tmp_path


def assert_ran(work, *words):
    outcome = photomask_process(*words, "--input", "in.npz", "--output", "out.npz", cwd=work)
    assert outcome.status == 0, outcome.stderr
    assert "warning" not in outcome.stderr and "300 steps" in outcome.stderr
    with np.load(work / "out.npz") as actual, np.load(work / "in.npz") as given:
        assert_surveyed(actual, dict(given))


@pytest.mark.parametrize(("target", "steps_per_launch"), [("wse2", 1000), ("wse3", 70)])
def test_the_folder_streams_on_its_own(work, target, steps_per_launch):
    assert photomask("compile", work / "survey.mlir", "--target", target, "-o", work).status == 0
    assert_ran(work, "sdk", "bash", "commands.sh", "--steps-per-launch", steps_per_launch)


def test_the_vendor_runtime_streams(work):
    command = sys.executable, "-m", "photomask", "run", "survey.mlir", "--runtime", "vendor"
    assert_ran(work, "sdk", *command)


def test_without_input_the_folder_runs_what_the_command_line_would(work):
    assert photomask("compile", work / "survey.mlir", "-o", work).status == 0
    assert photomask("run", work / "survey.mlir", "--output", work / "run.npz").status == 0
    words = "sdk", "bash", "commands.sh", "--output", "out.npz"
    assert photomask_process(*words, cwd=work).status == 0
    with np.load(work / "out.npz") as actual, np.load(work / "run.npz") as expected:
        np.testing.assert_equal(dict(actual), dict(expected))
