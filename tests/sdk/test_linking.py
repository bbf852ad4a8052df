"""`export` and `extern` between the modules of one PE."""

import pytest
from support.sdk import run_main

from photomask.errors import PhotomaskError

HELPER = 'const helper = @import_module("helper.csl");'


def test_an_exported_constant_is_known_at_compile_time_and_to_the_host(tmp_path):
    declarations = """
    export const side: i16 = 2 + 1;
    export const is_odd = side % 2 == 1;
    export var squares: [side]i16;
    """
    body = "for (@range(i16, side)) |i| { squares[i] = if (is_odd) i * i else 0; }"
    runtime = run_main(tmp_path, declarations, body)
    assert runtime.read_symbol(0, 0, "squares", "i2").tolist() == [0, 1, 4]
    assert runtime.read_symbol(0, 0, "side", "i2").tolist() == [3]


def test_extern_names_the_export_of_another_module(tmp_path):
    (tmp_path / "helper.csl").write_text("""
    extern var cells: [3]u32;
    extern const step: u32 linkname("increment");
    extern fn scaled(x: u32) u32 linkname("tenfold");
    const all = @get_dsd(mem1d_dsd, .{ .tensor_access = |i|{3} -> cells[i] });
    export var calls: u32 = 0;
    fn fill() void { @mov32(all, scaled(step)); calls += 1; }
    """)
    declarations = f"""{HELPER}
    export var cells: [3]u32;
    export const increment: u32 = 7;
    export fn times_ten(x: u32) u32 linkname("tenfold") {{ return 10 * x; }}
    extern var calls: u32;
    """
    runtime = run_main(tmp_path, declarations, "helper.fill(); helper.fill(); cells[1] += calls;")
    assert runtime.read_symbol(0, 0, "cells", "u4").tolist() == [70, 72, 70]


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ('extern var x: u16 linkname("totl");', "did you mean 'total'"),
        ('extern var x: u32 linkname("total");', "exported as u16, not u32"),
        ('extern const x: u16 linkname("total");', "not exported as a const"),
        ('extern var x: u16 linkname("total") = 1;', "a type and no value"),
        ('export var x: u16 linkname("total");', "'total' is exported twice"),
    ],
)
def test_declarations_that_disagree_are_refused(tmp_path, declaration, message):
    (tmp_path / "helper.csl").write_text(declaration)
    with pytest.raises(PhotomaskError, match=message) as error:
        run_main(tmp_path, f"{HELPER} export var total: u16;", "total = @as(u16, helper.x);")
    assert "helper.csl:1:" in str(error.value)
