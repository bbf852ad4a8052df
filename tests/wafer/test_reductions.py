"""Reductions over the fabric, and loops that they end."""

import numpy as np
import pytest
from support.accuracy import assert_close
from support.solvers import cells_of, numpy_power_iteration, power_iteration, reductions, whole
from support.wafer import checked, lower, random_arrays, run, run_lowered

from photomask.backends.interface import TargetOptions
from photomask.backends.wafer.emit.folder import folder_of
from photomask.backends.wafer.lowering.admit import Admit
from photomask.backends.wafer.lowering.mapping import MapGrid
from photomask.driver.program import Program

WAFERS = ("wse2", "wse3")


def results(arrays):
    return [arrays[name][0] for name in ("arg1", "arg2", "arg3")]


@pytest.mark.parametrize(
    ("target", "shape", "box", "mapping"),
    [
        ("wse2", (5, 4, 7), whole((5, 4, 7)), MapGrid(axes=(0, 1), tile=(1, 1))),
        ("wse3", (5, 4, 7), [(3, 6), (-1, 1), (2, 5)], MapGrid(axes=(2, 0), tile=(2, 3))),
        ("wse2", (9, 11), [(0, 1), (10, 11)], MapGrid(axes=(1, 0), tile=(7, 6))),
        ("wse3", (40,), [(3, 38)], MapGrid(axes=(0,), tile=(6,))),
        ("wse2", (4, 5), whole((4, 5)), MapGrid(fabric=(1, 1))),
        ("wse3", (4, 9), whole((4, 9)), MapGrid(axes=(0, 1), tile=(6, 3))),
    ],
)
def test_only_the_cells_in_the_box_count(target, shape, box, mapping):
    module = checked(reductions(shape, box))
    lowered = lower(module, Admit(target), mapping)
    # Whole numbers make any order exact. With one sign, a stray zero would be the min or the max.
    for sign in (1, -1):
        arrays = random_arrays(module)
        arrays["arg0"][...] = sign * np.rint(arrays["arg0"] * 500 + 600)
        cells = cells_of(arrays["arg0"], box)
        actual = run_lowered(lowered, arrays, shuffle=5)
        assert results(actual) == [cells.sum(), cells.min(), cells.max()]


@pytest.mark.parametrize(
    ("special", "expected"),
    [
        ({(1, 1, 1): np.nan}, [np.nan] * 3),
        ({(3, 2, 5): np.nan}, [np.nan] * 3),
        ({(2, 2, 1): np.inf, (2, 2, 4): -np.inf}, [np.nan, -np.inf, np.inf]),
    ],
)
def test_a_nan_is_never_lost_and_never_invented(special, expected):
    module = checked(reductions((3, 2, 5), whole((3, 2, 5))))
    arrays = random_arrays(module)
    for cell, value in special.items():
        arrays["arg0"][cell] = value
    np.testing.assert_equal(results(run(module, arrays)), expected)


def solver(shape, **given):
    module = checked(power_iteration(shape))
    arrays = random_arrays(module, **given)
    arrays["arg0"] = np.pad(np.abs(cells_of(arrays["arg0"], whole(shape))), 1)
    return module, arrays | {"arg1": np.full(400, -1, np.float32)}


@pytest.mark.parametrize("target", WAFERS)
@pytest.mark.parametrize(("epsilon", "most"), [(1e-3, 400), (0, 300), (10, 400)])
def test_a_loop_ends_when_the_residual_is_small_and_tells_its_steps(target, epsilon, most):
    module, arrays = solver((4, 3, 6), arg2=epsilon, arg3=most)
    field, moves = numpy_power_iteration(arrays)
    report, _ = Program(module, TargetOptions(target, shuffle=2)).run(arrays, check=False)
    assert report.steps == len(moves)
    assert_close(arrays["arg0"], field)
    np.testing.assert_allclose(arrays["arg1"][: len(moves)], moves, atol=1e-6)
    assert (arrays["arg1"][len(moves) :] == -1).all()


@pytest.mark.parametrize("target", WAFERS)
def test_the_order_of_events_changes_no_bit(target):
    module, arrays = solver((7, 6, 5), arg2=0, arg3=12)
    lowered = lower(module, Admit(target), MapGrid(axes=(0, 1), tile=(1, 1)))
    first = run_lowered(lowered, arrays)
    for seed in range(3):
        np.testing.assert_equal(run_lowered(lowered, arrays, seed), first)


def test_the_code_does_not_grow_with_the_fabric():
    def lines(side):
        module = checked(power_iteration((side, side, 8)))
        return folder_of(lower(module, MapGrid(axes=(0, 1), tile=(1, 1))))["pe.csl"].count("\n")

    assert lines(700) == lines(5)
