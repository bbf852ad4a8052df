"""The reference against values worked out by hand or with plain NumPy."""

import json
import math

import numpy as np
import pytest
from support.accuracy import assert_close
from support.commands import photomask, run_mlir

from photomask.backends.reference.scalars import MEANINGS
from photomask.passes.validate import SCALAR_OPERATIONS

NAN = math.nan


def pointwise(folder, statement, source, result, *columns):
    """Apply `statement`, which reads %0 and %1, to each row of the columns."""
    kinds = [result] + [source] * len(columns)
    fields = [f"!stencil.field<[0,{len(columns[0])}]x{kind}>" for kind in kinds]
    temp, count = f"!stencil.temp<?x{source}>", range(len(columns))
    text = "\n".join(
        [
            f"func.func @f({', '.join(f'%f{i}: {field}' for i, field in enumerate(fields, -1))})",
            "{",
            *(f"%t{i} = stencil.load %f{i} : {fields[1]} -> {temp}" for i in count),
            f"%new = stencil.apply({', '.join(f'%a{i} = %t{i} : {temp}' for i in count)})",
            f"-> (!stencil.temp<?x{result}>) {{",
            *(f"%{i} = stencil.access %a{i}[0] : {temp}" for i in count),
            f"%r = {statement}\nstencil.return %r : {result}\n}}",
            f"stencil.store %new to %f-1(<[0], [{len(columns[0])}]>)",
            f": !stencil.temp<?x{result}> to {fields[0]}\nfunc.return\n}}",
        ]
    )
    dtypes = {"f32": np.float32, "f64": np.float64, "i32": np.int32, "i8": np.int8, "i1": bool}
    arrays = [np.zeros(len(columns[0])), *columns]
    inputs = {f"arg{i}": np.array(a, dtypes[kinds[i]]) for i, a in enumerate(arrays)}
    return run_mlir(folder, text, inputs, "--target", "ref")["arg0"]


def test_every_accepted_operation_has_a_meaning():
    assert MEANINGS.keys() | {"arith.constant", "arith.cmpf", "arith.cmpi"} == SCALAR_OPERATIONS


@pytest.mark.parametrize(
    ("statement", "result", "expected"),
    [
        ("arith.divsi", "i32", [3, -3, -3, 3]),
        ("arith.remsi", "i32", [1, -1, 1, -1]),
        ("arith.floordivsi", "i32", [3, -4, -4, 3]),
        ("arith.ceildivsi", "i32", [4, -3, -3, 4]),
        ("arith.cmpi slt,", "i1", [0, 1, 0, 1]),
        ("arith.cmpi ult,", "i1", [0, 0, 1, 1]),
    ],
)
def test_integers_of_either_sign(tmp_path, statement, result, expected):
    columns = [7, -7, 7, -7], [2, 2, -2, -2]
    actual = pointwise(tmp_path, f"{statement} %0, %1 : i32", "i32", result, *columns)
    assert actual.tolist() == expected


@pytest.mark.parametrize(
    ("statement", "result", "expected"),
    [
        ("arith.cmpf olt,", "i1", [1, 0, 0, 0]),
        ("arith.cmpf uge,", "i1", [0, 1, 1, 1]),
        ("arith.cmpf one,", "i1", [1, 0, 1, 0]),
        ("arith.cmpf uno,", "i1", [0, 0, 0, 1]),
        ("arith.maximumf", "f32", [2, 2, 3, NAN]),
        ("arith.maxnumf", "f32", [2, 2, 3, 2]),
    ],
)
def test_floats_with_nan(tmp_path, statement, result, expected):
    columns = [1, 2, 3, NAN], [2, 2, 2, 2]
    actual = pointwise(tmp_path, f"{statement} %0, %1 : f32", "f32", result, *columns)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("cast", "source", "result", "given", "expected"),
    [
        ("fptosi", "f32", "i32", [1.9, -1.9], [1, -1]),
        ("sitofp", "i1", "f32", [0, 1], [0, -1]),
        ("uitofp", "i1", "f32", [0, 1], [0, 1]),
        ("extui", "i8", "i32", [-1, 1], [255, 1]),
        ("trunci", "i32", "i1", [2, 3], [0, 1]),
    ],
)
def test_casts(tmp_path, cast, source, result, given, expected):
    statement = f"arith.{cast} %0 : {source} to {result}"
    assert pointwise(tmp_path, statement, source, result, given).tolist() == expected


@pytest.mark.parametrize("name", ["erf", "asin", "atanh", "cbrt", "expm1", "log2", "ceil"])
def test_functions_in_f64(tmp_path, name):
    actual = pointwise(tmp_path, f"math.{name} %0 : f64", "f64", "f64", [0.1, 0.7])
    assert_close(actual, [getattr(math, name)(x) for x in (0.1, 0.7)], tolerance=1e-14)


NESTED = """
    !plane = !stencil.field<[-2,298]x[1,301]xf32>
    !line = !stencil.field<[0,302]xf32>
    !temp = !stencil.temp<?x?xf32>
    func.func @nested(%u: !plane, %profile: !line, %stride: i32) {
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %four = arith.constant 4 : i32
      %start = stencil.load %profile : !line -> !stencil.temp<?xf32>
      scf.for %outer = %zero to %four step %stride : i32 {
        scf.for %inner = %zero to %outer step %one : i32 {
          %old = stencil.load %u : !plane -> !temp
          %new = stencil.apply(%a = %old : !temp, %p = %start : !stencil.temp<?xf32>,
                               %t = %inner : i32) -> (!temp) {
            %here = stencil.access %a[0, 0] : !temp
            %side = stencil.access %p[_, 1] : !stencil.temp<?xf32>
            %x = stencil.index 0 <[1, 0]>
            %x32 = arith.index_cast %x : index to i32
            %xt = arith.muli %x32, %t : i32
            %ramp = arith.sitofp %xt : i32 to f32
            %sum = math.fma %ramp, %side, %here : f32
            stencil.return %sum : f32
          }
          stencil.store %new to %u(<[-2, 1], [298, 301]>) : !temp to !plane
        }
      }
      func.return
    }
"""


def test_nested_loops_indices_and_a_field_of_lower_rank(tmp_path):
    profile = np.random.default_rng(0).random(302, dtype=np.float32)
    inputs = {"arg0": np.ones((300, 300), np.float32), "arg1": profile, "arg2": 1}
    report = tmp_path / "report.json"

    fields = run_mlir(tmp_path, NESTED, inputs, "--target", "ref", "--report", report)

    counters = [0, 0, 1, 0, 1, 2]
    assert_close(fields["arg0"], 1 + sum(counters) * np.outer(np.arange(-1, 299), profile[2:]))
    assert json.loads(report.read_text())["kernels"][0]["steps"] == len(counters)


def test_a_loop_that_would_never_end_is_refused(tmp_path):
    program, given = tmp_path / "nested.mlir", tmp_path / "in.npz"
    program.write_text(NESTED)
    np.savez(given, arg0=np.ones((300, 300), np.float32), arg1=np.ones(302, np.float32), arg2=0)

    outcome = photomask("run", program, "--target", "ref", "--input", given)

    assert outcome.status == 1
    assert outcome.stderr.startswith(f"{program}:10:7: error: the step of this loop is 0")
