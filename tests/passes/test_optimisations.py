"""Fusing applies and rotating time levels change no result, and do what they are for."""

import numpy as np
import pytest
from support.commands import EXAMPLES, photomask
from support.random_stencils import random_case
from xdsl.dialects import stencil

import photomask as pm
from photomask.backends.reference import evaluate
from photomask.dialects import make_context
from photomask.frontends import mlir
from photomask.passes.check import check
from photomask.passes.fuse import FuseApplies
from photomask.passes.rotate import RotateLevels

CHAIN = """
    !field = !stencil.field<[0,9]xf32>
    !temp = !stencil.temp<?xf32>
    func.func @chain(%u: !field, %v: !field) {{
      %old = stencil.load %u : !field -> !temp
      %sums = stencil.apply(%in = %old : !temp) -> (!temp) {{
        %a = stencil.access %in[-1] : !temp
        %b = stencil.access %in[1] : !temp
        %sum = arith.addf %a, %b : f32
        stencil.return %sum : f32
      }}
      %products = stencil.apply(%in = %sums : !temp) -> (!temp) {{
        %a = stencil.access %in[0] : !temp
        %b = stencil.access %in[{}] : !temp
        %product = arith.mulf %a, %b : f32
        stencil.return %product : f32
      }}
      stencil.store %products to %v(<[2], [7]>) : !temp to !field
      func.return
    }}
"""


def checked(text):
    module = mlir.parse(text, "program.mlir", make_context())
    check(module)
    return module


def results_of(module, inputs):
    arrays = {name: array.copy() for name, array in inputs.items()}
    evaluate(module, arrays, lambda done, total: None)
    return arrays


def test_results_stay_the_same_bit_for_bit():
    changed = {FuseApplies: 0, RotateLevels: 0}
    for seed in range(100, 120):
        case = random_case(seed)
        module = checked(case.text)
        expected = results_of(module, case.inputs)
        for kind in changed:
            before = len(list(module.walk()))
            kind().apply(make_context(), module)
            module.verify()
            changed[kind] += before != len(list(module.walk()))
        np.testing.assert_equal(results_of(module, case.inputs), expected)
    assert all(changed.values())


@pytest.mark.parametrize(("offset", "applies"), [(0, 1), (1, 2)])
def test_fusing_never_computes_a_value_twice(offset, applies):
    module = checked(CHAIN.format(offset))
    FuseApplies().apply(make_context(), module)

    assert sum(isinstance(op, stencil.ApplyOp) for op in module.walk()) == applies


def test_a_wave_swaps_its_levels():
    outcome = photomask("opt", EXAMPLES / "seismic.py", "-p", "rotate-levels")

    assert "scf.yield %u_prev_1, %u_1" in outcome.stdout


def test_the_25_point_wave_needs_memory_for_its_three_fields_only():
    @pm.stencil
    def wave(u, speed, dt):
        u.next = 2 * u - u.prev + (speed * dt) ** 2 * pm.laplace(u, order=8)

    # A fourth column of 3,000 cells would overflow the PE.
    grid = pm.Grid((750, 994, 3000))
    compiled = wave.compile(grid.field(), grid.field(1500), target="wse2")

    assert (compiled.axes, compiled.tile) == ((0, 1), (1, 1, 3000))
