"""Each mistake in a script gets its line, its cause and no traceback."""

import pytest
from support.commands import photomask, write

SCRIPT = """
    import math
    import numpy as np
    import photomask as pm

    grid = pm.Grid((6, 6, 6))
    u, v = grid.field(1), grid.field(2)

    @pm.stencil
    def step(u, v, dt):
        {inside}

    {outside}
"""
INSIDE, OUTSIDE = 10, 12


def refusal(folder, line, inside="u.next = dt * v", outside="step.run(u, v, 0.1)", target="ref"):
    script = write(folder / "model.py", SCRIPT.format(inside=inside, outside=outside))
    outcome = photomask("run", script, "--target", target)
    assert outcome.status == 1
    assert outcome.stderr.startswith(f"{script}:{line}:")
    assert "Traceback" not in outcome.stderr
    return outcome.stderr


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("u.next = u if u > 0 else v", "pm.where"),
        ("u.next = max(u, v)", "pm.maximum"),
        ("u.next = u if dt > 0 else v", "cannot branch"),
        ("u.next = np.where(u > 0)", "pm.where"),
        ("u.next = math.sqrt(u)", "pm.sqrt"),
        ("u.next = np.spacing(u)", "numpy.spacing is not supported"),
        ("u.next = pm.where(u, 1, 0)", "needs a condition"),
        ("u.next = u[1, 0]", "3 constant integers"),
        ("u.next = u[1:-1, 0, 0]", "3 constant integers"),
        ("u.next = u[0.5, 0, 0]", "3 constant integers"),
        ("u.next = u[-3, 0, 0] + u[3, 0, 0]", "spans 7 cells along axis 0"),
        ("u.next = pm.laplace(u, order=6)", "spans 7 cells along axis 0"),
        ("u.next = pm.laplace(u, order=3)", "cannot have order 3"),
        ("u.next = pm.laplace(u, order=10**9)", "lower the order"),
        ("u.next = pm.derivative(u, 3)", "no axis 3"),
        ("u.next = v.next", "v.next is read before it is assigned"),
        ("u.next = u * np.ones((6, 6, 6))", "grid.field(array)"),
        ("u.next = u * 1e39", "too large for float32"),
        ("u.next = u * 1j", "complex is not a real number"),
        ("u.next = None", "NoneType is not a real number"),
        ("u.next = u.data", "outside a stencil"),
        ("u.next = sum(u)", "cannot be iterated"),
        ("u.next = u << 2", "unsupported operand"),
        ("u.next = w", "NameError"),
        ("u.next = pm.Grid((5, 5, 5)).field()", "use one grid"),
        ("u.nxet = u", "nxet"),
        ("u[0, 0, 0] = v", "u.next = "),
        ("u.prev = u", "follows u by itself"),
        ("u.prev.next = u", "earlier time level"),
        ("step.run(u, v, dt)", "inside another"),
        ("grid.field(0, 'periodic').next = v[1, 0, 0]", "fixed boundary of v"),
        ("w = grid.field(0, 'mirror'); w.next = w[6, 0, 0]", "6 cells past a mirror boundary"),
        ("grid.field(0, axes=1).next = v", "fewer axes"),
        ("with grid.region[0]: u.next = u[-1, 0, 0]", "inner side"),
        ("with grid.region[3:3]: u.next = v", "no cells"),
        ("with pm.Grid(6).region[0]: u.next = v", "another grid"),
        ("u.next = u / np.sum(u)", "pm.sum"),
        ("u.next = pm.index(3)", "no axis 3"),
        ("u.next = pm.derivative(u, 0, at=0.25)", "0.5 or -0.5"),
        ("u.next = pm.derivative(u, 0, degree=0)", "at least 1"),
        ("u.next = pm.norm(u, 3)", "1, 2 or numpy.inf"),
        ("pm.Scalar().next = u", "pm.sum"),
        ("u.next = pm.Scalar().next", "before it is assigned"),
        ("s = pm.Scalar(); s.next = 1; s.next = 2", "twice"),
        ("pm.Sources([1, 2, 5.5], [1]).inject(u)", "outside the grid"),
        ("pm.Sources([1, 2, np.nan], [1]).inject(u)", "outside the grid"),
        ("pm.Sources([1, 2], [1]).inject(u)", "3 coordinates"),
        ("pm.Sources([1, 2, 3], np.ones((4, 2))).inject(u)", "a column for each point"),
        ("pm.Sources([1, 2, 3], [1]).inject(2 * u)", "into a field"),
        ("r = pm.Receivers([1, 2, 3]); r.record(u); r.record(v)", "records twice"),
        ("u.next = = 1", "invalid syntax"),
    ],
)
def test_inside_a_stencil(tmp_path, statement, message):
    assert message in refusal(tmp_path, INSIDE, inside=statement)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("step.run(u, v)", "missing a required argument: 'dt'"),
        ("step.run(u, v, 0.1, step=3)", "unexpected keyword"),
        ("step.run(u, v, 1e39)", "too large for float32"),
        ("step.run(u, v, 0.1, steps=-1)", "not a number of steps"),
        ("step.run(u, v, 0.1, steps=2.5)", "not a number of steps"),
        ("step.run(u, v, 0.1, target='wse4')", "choose from wse3"),
        ("step(u, v, 0.1)", "step.run("),
        ("u + v", "only inside a stencil"),
        ("pm.stencil(lambda u, steps: u)", "option of run()"),
        ("pm.Grid((4, 0, 4))", "not a shape"),
        ("pm.Grid((4, 4, 4, 4))", "not a shape"),
        ("pm.Grid((4, 4), spacing=(1, 2, 3))", "3 entries for 2 axes"),
        ("pm.Grid((4, 4), spacing=-1)", "not a spacing"),
        ("pm.Grid(4, dtype=int)", "numpy.float32"),
        ("grid.field(np.zeros((4, 4, 4)))", "shape (4, 4, 4)"),
        ("grid.field('hot')", "real numbers"),
        ("grid.field(1e300)", "too large"),
        ("grid.field(0, boundary=('fixed', 'mirror'))", "2 entries for 3 axes"),
        ("grid.field(0, axes=(2, 0))", "in order"),
        ("grid.field(0, axes=3)", "not axes of the grid"),
        ("grid.field(np.zeros(5), axes=2)", "needs (6,)"),
        ("grid.region[0, 0, 0, 0]", "4 axes"),
        ("grid.region[6]", "no cell 6"),
        ("grid.region[::2]", "cannot skip"),
        ("grid.region[0.5:]", "constant integers"),
        ("pm.Snapshots(every=0)", "not a number of steps"),
        ("pm.Sources('here', [1])", "real numbers"),
        ("step.run(u, v, 0.1, until=1e-3)", "needs a limit"),
        ("step.run(u, v, 0.1, first_step=-1)", "not a number of steps"),
        ("grid.field(0, boundary='open')", "no boundary 'open'"),
    ],
)
def test_outside_a_stencil(tmp_path, statement, message):
    assert message in refusal(tmp_path, OUTSIDE, outside=statement)


def test_a_stencil_that_updates_nothing(tmp_path):
    assert "updates no field" in refusal(tmp_path, 8, inside="u += v")


@pytest.mark.parametrize("returned", ["None", "u", "pm.max(u) < 1"])
def test_until_without_a_residual(tmp_path, returned):
    inside, call = f"u.next = v; return {returned}", "step.run(u, v, 0.1, steps=5, until=0.1)"
    assert "return its residual" in refusal(tmp_path, 8, inside, call)


def test_more_snapshots_than_any_memory_holds(tmp_path):
    inside, call = "pm.Snapshots().record(u)", "step.run(u, v, 0.1, steps=10**15)"
    assert "record less often" in refusal(tmp_path, OUTSIDE, inside, call)


def test_a_time_index_that_would_wrap(tmp_path):
    inside, call = "u.next = pm.time_index()", "step.run(u, v, 1, steps=3, first_step=2**31 - 2)"
    assert "lower first_step" in refusal(tmp_path, OUTSIDE, inside, call)


def test_one_field_for_two_updated_parameters(tmp_path):
    inside, call = "u.next = 2 * u; v.next = 3 * v", "step.run(u, u, 0.1)"
    assert "u and v are one field" in refusal(tmp_path, INSIDE, inside, call)


def test_an_array_in_place_of_a_field(tmp_path):
    assert "grid.field(array)" in refusal(tmp_path, INSIDE, outside="step.run(u.data, v, 0.1)")


def test_f64_on_a_wafer(tmp_path):
    call = "step.run(*[pm.Grid((6, 6, 6), dtype=float).field()] * 2, 0.1)"
    assert "f64" in refusal(tmp_path, 8, outside=call, target="wse3")
