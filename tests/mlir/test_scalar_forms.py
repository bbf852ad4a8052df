"""Branches, loops, rounding and unsigned integers in an apply."""

import numpy as np
import pytest
from support.accuracy import assert_close
from support.commands import photomask, run_mlir, write

TARGETS = pytest.mark.parametrize("target", ["ref", "wse3"])
PROGRAM = """\
!field = !stencil.field<[-2,10]xf32>
!temp = !stencil.temp<?xf32>
func.func @forms(%a: !field, %b: !field, %n: index) {{
  %three = arith.constant 3 : index
  %old = stencil.load %a : !field -> !temp
  %new = stencil.apply(%u = %old : !temp, %c3 = %three : index, %k = %n : index) -> (!temp) {{
    %x = stencil.access %u[0] : !temp
    %i = stencil.index 0 <[0]>
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    {body}
    stencil.return %r : f32
  }}
  stencil.store %new to %b(<[0], [10]>) : !temp to !field
  func.return
}}
"""
AS_FLOAT = """
    %narrow = arith.index_cast %m : index to i32
    %r = arith.sitofp %narrow : i32 to f32
"""
NOISE = np.random.default_rng(0).random(12, dtype=np.float32)
CELLS = np.arange(10)


def computed(folder, target, body, values=NOISE):
    inputs = {"arg0": values, "arg1": np.zeros_like(values), "arg2": 4}
    return run_mlir(folder, PROGRAM.format(body=body), inputs, "--target", target)["arg1"][2:]


@TARGETS
def test_nested_branches(tmp_path, target):
    body = """
        %half = arith.constant 0.5 : f32
        %high = arith.cmpf ogt, %x, %half : f32
        %r = scf.if %high -> (f32) {
          %left = stencil.access %u[-1] : !temp
          scf.yield %left : f32
        } else {
          %j = stencil.index 0 <[1]>
          %near = arith.cmpi slt, %j, %c3 : index
          %inner = scf.if %near -> (f32) { scf.yield %half : f32 } else { scf.yield %x : f32 }
          scf.yield %inner : f32
        }
    """
    expected = np.where(NOISE[2:] > 0.5, NOISE[1:-1], np.where(CELLS + 1 < 3, 0.5, NOISE[2:]))

    assert_close(computed(tmp_path, target, body), expected)


def test_a_branch_that_yields_stored_results(tmp_path):
    body = """
        %first = arith.cmpi eq, %i, %c0 : index
        %r = scf.if %first -> (!stencil.result<f32>) {
          %minus = arith.negf %x : f32
          %p = stencil.store_result %minus : !stencil.result<f32>
          scf.yield %p : !stencil.result<f32>
        } else {
          %q = stencil.store_result %x : !stencil.result<f32>
          scf.yield %q : !stencil.result<f32>
        }
    """
    text = PROGRAM.format(body=body).replace("%r : f32", "%r : !stencil.result<f32>")

    fields = run_mlir(tmp_path, text, {"arg0": NOISE, "arg1": NOISE, "arg2": 0}, "--target", "ref")

    assert_close(fields["arg1"][2:], np.where(CELLS == 0, -NOISE[2:], NOISE[2:]))


@TARGETS
def test_a_branch_guards_a_division(tmp_path, target):
    body = """
        %c90 = arith.constant 90 : index
        %is_zero = arith.cmpi eq, %i, %c0 : index
        %m = scf.if %is_zero -> (index) { scf.yield %c3 : index } else {
          %q = arith.divsi %c90, %i : index
          scf.yield %q : index
        }
    """
    assert list(computed(tmp_path, target, body + AS_FLOAT)) == [3, *(90 // CELLS[1:])]
    checked = photomask("opt", tmp_path / "program.mlir", "-p", "check").stdout
    assert "arith.divsi %c90, %i" not in checked


@TARGETS
def test_nested_loops(tmp_path, target):
    body = """
        %r = scf.for %p = %c0 to %c3 step %c1 iter_args(%v = %x) -> (f32) {
          %w = scf.for %q = %p to %c3 step %c1 iter_args(%s = %v) -> (f32) {
            %left = stencil.access %u[-2] : !temp
            %short = arith.index_cast %q : index to i32
            %weight = arith.sitofp %short : i32 to f32
            %t = math.fma %s, %left, %weight : f32
            scf.yield %t : f32
          }
          scf.yield %w : f32
        }
    """
    expected = NOISE[2:]
    for weight in (0, 1, 2, 1, 2, 2):
        expected = expected * NOISE[:-2] + weight

    assert_close(computed(tmp_path, target, body), expected)


@TARGETS
def test_halves_round_away_from_zero(tmp_path, target):
    values = [0, 0, 0.5, -0.5, 2.5, -2.5, 0.49999997, 1.6, -1.4, 2**23 + 1, np.inf, np.nan]

    rounded = computed(tmp_path, target, "%r = math.round %x : f32", np.float32(values))

    np.testing.assert_array_equal(rounded, [1, -1, 3, -3, 0, 2, -1, 2**23 + 1, np.inf, np.nan])


@TARGETS
def test_unsigned_operations_on_an_index(tmp_path, target):
    body = """
        %next = arith.addi %i, %c1 : index
        %rest = arith.remui %next, %c3 : index
        %third = arith.divui %i, %c3 : index
        %less = arith.cmpi ult, %rest, %third : index
        %m = arith.select %less, %third, %rest : index
    """
    expected = np.maximum((CELLS + 1) % 3, CELLS // 3)

    assert list(computed(tmp_path, target, body + AS_FLOAT)) == list(expected)


def test_an_unsigned_comparison_of_a_negative_index_stays_unsigned(tmp_path):
    body = """
        %moved = arith.subi %i, %c3 : index
        %inside = arith.cmpi ult, %moved, %c3 : index
        %m = arith.select %inside, %c1, %c0 : index
    """
    assert list(computed(tmp_path, "ref", body + AS_FLOAT)) == list((CELLS >= 3) & (CELLS < 6))


LOOP = "%r = scf.for %p = %c0 to {} step %c1 iter_args(%v = %x) -> (f32) {{ scf.yield %v : f32 }}"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (LOOP.format("%k"), "must be constant"),
        ("%far = arith.constant 4000000000 : index " + LOOP.format("%far"), "unroll to more than"),
        ("%j = arith.subi %i, %c1 : index %m = arith.remui %j, %c3 : index" + AS_FLOAT, "remsi"),
        ("%m = arith.divui %k, %c3 : index" + AS_FLOAT, "cannot be negative"),
        (
            "%t = arith.constant true %r = scf.if %t -> (f32) { scf.yield %x : f32 } "
            "else { scf.yield %i : index }",
            "must yield",
        ),
    ],
)
def test_refusals(tmp_path, body, message):
    program = write(tmp_path / "bad.mlir", PROGRAM.format(body=body))

    outcome = photomask("run", program, "--target", "ref")

    assert outcome.stderr.startswith(f"{program}:11:")
    assert message in outcome.stderr


def test_a_branch_around_a_store_is_refused(tmp_path):
    text = PROGRAM.format(body="%r = arith.negf %x : f32").replace("func.return", "} func.return")
    text = text.replace("stencil.store", "%t = arith.constant true scf.if %t { stencil.store")

    outcome = photomask("run", write(tmp_path / "bad.mlir", text), "--target", "ref")

    assert "cannot hold stencil.store" in outcome.stderr
    assert "nest two scf.for" in outcome.stderr
