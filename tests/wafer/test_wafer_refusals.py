"""What a wafer cannot do is refused, with the place, the cause and a remedy that works."""

import re

import pytest
from support.wafer import checked, random_arrays, run, star, sweep, weighted_sum

from photomask.backends.interface import TargetOptions
from photomask.driver.targets import compile_for
from photomask.errors import PhotomaskError


def refusal(text, target="wse3", **options):
    with pytest.raises(PhotomaskError) as caught:
        compile_for(checked(text), TargetOptions(target, **options))
    assert caught.value.location.line and caught.value.remedy
    return caught.value


def seven_points(shape):
    return sweep(shape, 1, weighted_sum(star(1, len(shape))))


def suggested(error):
    sizes = re.search(r"; (.*) would fit", error.remedy)[1].split(" or ")
    return [tuple(map(int, size.split("x"))) for size in sizes]


def sram_bytes(shape, target="wse3", **options):
    return compile_for(checked(seven_points(shape)), TargetOptions(target, **options)).sram_bytes


def test_long_columns_are_refused_with_the_longest_that_fit():
    error = refusal(seven_points((4, 4, 9000)))
    assert "49,152" in error.cause
    assert [note.split() for note in error.notes[:2]] == [["36,008", "bytes", n] for n in "pq"]
    [(x, y, z)] = suggested(error)
    assert (x, y) == (4, 4)
    assert sram_bytes((x, y, z)) <= 48 * 1024
    # The buffers of this one fit, but not along with its code.
    assert "code" in refusal(seven_points((x, y, z + 8))).notes[-1]


def test_a_grid_too_large_for_the_fabric_is_refused_with_sizes_that_fit():
    error = refusal(seven_points((3000, 2000, 900)), "wse2")
    assert "3002x2002" in error.cause and "750x994 PEs" in error.cause
    narrower, flatter = suggested(error)
    assert narrower == (748, 992, 900) and flatter[:2] == (3000, 2000)
    assert all(sram_bytes(shape, "wse2") <= 48 * 1024 for shape in (narrower, flatter))


def test_a_plane_too_large_for_the_chosen_fabric():
    [shape] = suggested(refusal(seven_points((900, 600)), fabric=(4, 3)))
    assert sram_bytes(shape, fabric=(4, 3)) <= 48 * 1024


def test_f64_is_never_narrowed():
    assert "f64" in refusal(seven_points((4, 4, 4)).replace("f32", "f64")).cause


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("%0 = arith.extf %a : f32 to f64\n%result = arith.truncf %0 : f64 to f32", "no f64"),
        ("%0 = arith.fptosi %a : f32 to i64\n%result = arith.sitofp %0 : i64 to f32", "64-bit"),
        ("%result = arith.uitofp %i : i32 to f32", "unsigned"),
    ],
)
def test_an_operation_is_refused_at_its_line(line, cause):
    body = f"%a = stencil.access %u[0] : TEMP\n%i = arith.index_cast %n : index to i32\n{line}"
    text = sweep((8,), 0, body)
    error = refusal(text)
    assert cause in error.cause
    assert text.split("\n")[error.location.line - 1] == line.split("\n")[0]


def test_an_integer_argument_that_would_overflow_a_pe_is_refused():
    body = """
        %0 = arith.muli %n, %n : index
        %1 = arith.index_cast %0 : index to i64
        %result = arith.sitofp %1 : i64 to f32
    """
    module = checked(sweep((4,), 0, body))
    assert run(module, random_arrays(module, arg2=30_000))["arg0"][0] == pytest.approx(29_999**2)
    with pytest.raises(PhotomaskError, match="arg2 = 50000 is too large"):
        run(module, random_arrays(module, arg2=50_000))
