"""Loops that count in 64 bits, which a PE does in 32, and loops that run for long."""

import numpy as np
import pytest
from support.wafer import checked, expand, random_arrays, run, sweep, weighted_sum

from photomask.errors import PhotomaskError

COUNTING = """
func.func @count(%f: FIELD) {
  %first = arith.constant 1 : index
  %two = arith.constant 2 : index
  %limit = arith.constant 6 : index
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %last = scf.for %t = %zero to %limit step %one iter_args(%k = %first) -> (index) {
    %old = stencil.load %f : FIELD -> TEMP
    %new = stencil.apply(%u = %old : TEMP, %n = %k : index) -> (TEMP) {
      %here = stencil.access %u[0] : TEMP
      %narrow = arith.index_cast %n : index to i32
      %real = arith.sitofp %narrow : i32 to f32
      %sum = arith.addf %here, %real : f32
      stencil.return %sum : f32
    }
    stencil.store %new to %f(<[0], [4]>) : TEMP to FIELD
    %next = arith.addi %k, %two : index
    scf.yield %next : index
  }
  func.return
}
"""


def test_a_carried_index_may_count():
    result = run(checked(expand(COUNTING, (4,), 0)), {"arg0": np.zeros(4, np.float32)})
    assert result["arg0"].tolist() == [sum(range(1, 12, 2))] * 4


def test_a_carried_index_that_multiplies_is_refused():
    module = checked(expand(COUNTING.replace("arith.addi", "arith.muli"), (4,), 0))
    with pytest.raises(PhotomaskError, match="might not fit the 32 bits"):
        run(module, {"arg0": np.zeros(4, np.float32)})


def test_a_long_run_on_one_pe_is_not_taken_for_spinning(monkeypatch):
    monkeypatch.setattr("photomask.sdk.session.DEFAULT_SPIN_LIMIT", 1000)
    module = checked(sweep((4,), 0, weighted_sum({(0,): 0.5}), in_place=True))
    result = run(module, random_arrays(module, arg2=5000), fabric=(1, 1))
    assert not result["arg0"].any()
