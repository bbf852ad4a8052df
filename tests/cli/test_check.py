"""`--check` fails when it should. The target here is the reference with a planted fault."""

import json

import numpy as np
import pytest
from support.commands import EXAMPLES, photomask

import photomask as pm
from photomask.backends import reference
from photomask.driver import program


@pytest.fixture
def plant(monkeypatch):
    def plant(fault):
        def compile_for(module, options):
            executable = reference.compile_module(module, options)
            executable.run = lambda arrays, progress: fault(module, arrays, progress) or 1.0
            return executable

        monkeypatch.setattr(program, "compile_for", compile_for)

    return plant


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        (5e-6, 0, "check passed"),
        (3e-5, 1, "max error 3e-05 of the largest value (tolerance 1e-05): arg1[0, 2, 3] is"),
        (np.nan, 1, "arg1[0, 2, 3] is nan"),
        (np.inf, 1, "arg1[0, 2, 3] is inf"),
    ],
)
def test_one_wrong_cell_in_the_halo(tmp_path, plant, change, status, message):
    def fault(module, arrays, progress):
        reference.evaluate(module, arrays, progress)
        arrays["arg1"][0, 2, 3] += change

    plant(fault)
    output, report = tmp_path / "out.npz", tmp_path / "report.json"

    outcome = photomask(
        "run", EXAMPLES / "advection.mlir", "--check", "--output", output, "--report", report
    )

    assert outcome.status == status
    assert message in outcome.stderr
    assert output.exists()
    error = json.loads(report.read_text())["kernels"][0]["error"]
    assert error == (pytest.approx(change, rel=0.1) if np.isfinite(change) else None)


def more_precisely(module, arrays, progress):
    wide = {name: a.astype(float) if a.dtype.kind == "f" else a for name, a in arrays.items()}
    reference.evaluate(module, wide, progress, in_double=True)
    for name, array in arrays.items():
        array[...] = wide[name]


def test_rounding_over_a_long_run_is_told_from_a_fault(plant, capsys):
    @pm.stencil
    def creep(u):
        u.next = u + 1e-7

    plant(more_precisely)
    report = creep.run(pm.Grid(2).field(1.0), steps=2000, check=True)

    assert report.error > 1e-5
    assert "rounding alone" in capsys.readouterr().err


def test_chaos_excuses_nothing(plant):
    @pm.stencil
    def logistic(u):
        u.next = 3.9 * u * (1 - u)

    plant(more_precisely)
    with pytest.raises(pm.PhotomaskError, match="check fewer steps"):
        logistic.run(pm.Grid(2).field(0.3), steps=200, check=True)


def test_a_failed_run_to_tolerance_names_its_fields(plant):
    @pm.stencil
    def settle(u, work):
        u.next = 0.9 * u + 0.1
        work.next = 3.9 * work * (1 - work)
        return pm.norm(u.next - u)

    plant(more_precisely)
    grid = pm.Grid(2)
    with pytest.raises(pm.PhotomaskError, match=r"work\[\d\] is .*within 1e-05: u\n") as failure:
        settle.run(grid.field(0.0), grid.field(0.3), until=1e-4, steps=500, check=True)

    assert "judge by the solution" in failure.value.remedy


def test_agreeing_on_infinity_is_no_pass(plant):
    @pm.stencil
    def explode(u):
        u.next = u * u

    plant(reference.evaluate)
    with pytest.raises(pm.PhotomaskError, match="reference itself reaches NaN or infinity"):
        explode.run(pm.Grid(2).field(2.0), steps=10, check=True)


@pytest.mark.parametrize(("steps", "status"), [(1, 0), (-1, 0), (-10, 1)])
def test_a_loop_may_end_a_little_sooner_or_later(plant, steps, status):
    def fault(module, arrays, progress):
        copies = {name: array.copy() for name, array in arrays.items()}
        stop = reference.evaluate(module, copies, progress) + steps
        reference.evaluate(module, arrays, progress, stop_after=stop)

    plant(fault)

    assert photomask("run", EXAMPLES / "relaxation.mlir", "--check").status == status
