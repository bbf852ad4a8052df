"""What the compiler refuses, and where it points."""

import pytest
from support.one_pe import compile_pe

from photomask.csl import MemoryOverflow
from photomask.errors import PhotomaskError

DSD = "var a: [4]f32; const d = @get_dsd(mem1d_dsd, .{ .tensor_access = |i|{4} -> a[i] });"
FABIN = "const q = @get_dsd(fabin_dsd, .{ .extent = 4, .input_queue = @get_input_queue(2) });"
TASK = "task t() void {}"

# Top-level code, the body of main, and the cause. A $ marks the column that the error names.
REFUSED = [
    ("", "const x = 1$ }", "expected ';'"),
    ("", "$/* old */", "no /\\* \\*/ comments"),
    ("", 'const s = $"open;', "never closed"),
    ("var speed: i16;", "$sped = 1;", "did you mean 'speed'"),
    ("var x: $f64;", "x = 1.0;", "no f64"),
    ("var x: i16;", "x = $1.5;", "expected i16, got comptime_float"),
    ("var x: i16; var y: i32;", "x = $y;", "expected i16, got i32"),
    ("var x: i16; var y: u16;", "_ = x $+ y;", "no common type"),
    ("var x: u16;", "x = $70000;", "70000 does not fit in u16"),
    ("const x: i16 = 1;", "$x = 2;", "cannot assign to a constant"),
    ("var a: [4]i16;", "a[$4] = 0;", "index 4 is outside"),
    ("var x: i16; const y = $x;", "_ = y;", "'x' exists only at run time"),
    ("const a = b; const b = $a;", "_ = a;", "depends on itself"),
    ("param $n: i16;", "_ = n;", "'n' has no value"),
    ("", "var $x = 1;", "exists only at compile time"),
    ("", "var $x: bf16 = 1.0;", "16-bit format is f16"),
    ("var c: bool;", "comptime var n: i16 = 0; if (c) n $+= 1;", "run time decides"),
    ("fn f(a: i16) void {}", "$f(1, 2);", "takes 1 argument, not 2"),
    (TASK, "$t();", "cannot be called"),
    ("var x: i16;", "$switch (x) { 1 => {} }", "does not cover"),
    ("", "_ = 1 $/ 0;", "division by zero"),
    ("", '$@comptime_assert(1 > 2, "too few");', "too few"),
    ("", "$@fmac(1);", "did you mean 'fmac[hs]'"),
    ("", '$@intrinsic("clock", u64);', "there is no @intrinsic"),
    ("", '$asm volatile ("nop");', "not implemented"),
    ('const m = $@import_module("absent.csl");', "", "cannot read"),
    ('const m = $@import_module("<absent>");', "", "does not exist, or is not implemented"),
    ("", "_ = $@get_color(24);", "no color 24"),
    ("", "_ = $@get_local_task_id(7);", "choose from 8 to 30"),
    ("", "_ = @get_data_task_id($@get_color(1));", "expected input_queue, got color"),
    ("", "$@set_rectangle(1, 1);", "layout block"),
    (TASK + "comptime { $@bind_local_task(t, @get_local_task_id(27)); }", "", "memcpy uses"),
    (TASK + "comptime { @bind_local_task(t, @get_local_task_id(9));"
     " $@bind_control_task(t, @get_control_task_id(9)); }", "", "already belongs to 't'"),
    (TASK, "$@activate(t);", "not bound"),
    ("comptime { $@set_local_color_config(@get_color(22), .{ .routes = 0 }); }", "", "memcpy uses"),
    ("comptime { @set_local_color_config(@get_color(10),"
     " .${ .routes = 1, .switches = .{ .pos1 = 2 } }); }", "", "no switches on wse3"),
    ("comptime { $@initialize_queue(@get_input_queue(1), .{ .color = @get_color(0) }); }",
     "", "memcpy uses input queue 1"),
    ("var x: i16; comptime { $@export_symbol(x); }", "", "layout does not export 'x'"),
    (DSD, "$@fmacs(d, d, d, d);", r"takes \(DSD, DSD, DSD, scalar\)"),
    (DSD, "$@fadds(d, 1.0, 2.0);", "has no form"),
    (DSD + "var n: i32;", "@fmovs($&n, d);", r"a DSR or a \*f32"),
    (DSD + "var n: i16;", "_ = @set_dsd_stride(d, $n);", "expected i8, got i16"),
    ("const a = @zeros([4]u16); const f = @allocate_fifo($a);", "_ = f;", "global var array"),
    ("task t(x: u8) void {} comptime {"
     " $@bind_data_task(t, @get_data_task_id(@get_input_queue(2))); }", "", "16 or 32 bits"),
    ("task t() i16 { return 1; } comptime { $@bind_local_task(t, @get_local_task_id(9)); }",
     "", "returns nothing"),
    ("comptime { $@initialize_queue(@get_output_queue(2), .{ .color = @get_color(22) }); }",
     "", "memcpy uses colour 22"),
    ("comptime { @set_local_color_config(@get_color(2),"
     " .${ .routes = .{ .color_swap_x = true } }); }", "", "no colour swap"),
    ("comptime { @set_local_color_config(@get_color(2),"
     " .${ .routes = 0, .filter = .{ .kind = .{ .range = true }, .limit1 = 2 } }); }",
     "", "does not apply"),
    ("fn $big() void { var a: [20000]f32; a[0] = 1.0; }", "big();", "but a PE has 49,152"),
    (DSD, "$@fmovs(d, d, .{ .async = true });", "can be asynchronous"),
    (DSD + FABIN, "$@fadds(d, q, q);", "only one source"),
    (DSD + FABIN, "@fmovs($q, d);", "cannot be a destination"),
    (DSD + FABIN, "@fmovs(d, q, .${ .activte = 1 });", "did you mean 'activate'"),
    (DSD, "_ = @set_dsd_stride(d, $200);", "200 does not fit in i8"),
    (DSD, "_ = @get_dsd(mem1d_dsd, .{ .tensor_access = |i|{4} -> $a[i * i] });", "affine"),
    ("fn f(n: i16) i16 { return $f(n); }", "_ = comptime f(1);", "nest more than"),
    ("", "comptime { $while (true) {} }", "does not end"),
    ("", "_ = 1 $<< 1000000000000;", "more than 4096 bits"),
]  # fmt: skip


@pytest.mark.parametrize(("top", "body", "cause"), REFUSED, ids=[row[2] for row in REFUSED])
def test_refusal_names_the_place_and_the_cause(tmp_path, top, body, cause):
    marked = f"// One line down.\n{top} fn main() void {{ {body} }}"
    with pytest.raises(PhotomaskError, match=cause) as caught:
        compile_pe(tmp_path, marked.replace("$", ""))
    column = marked.split("\n")[1].index("$") + 1
    assert caught.value.location == (str(tmp_path / "pe.csl"), 2, column)
    assert "^" in str(caught.value)


def test_overflow_lists_the_bytes_of_each_buffer(tmp_path):
    source = "var a: [8000]f32; var b: [4000]f32; fn main() void { a[0] = b[0]; }"
    with pytest.raises(MemoryOverflow, match=r"32,000  a\n +16,000  b"):
        compile_pe(tmp_path, source)
    assert compile_pe(tmp_path, source, memcpy=False).programs[0].sram_bytes > 48000


def test_the_old_way_to_bind_launches_warns_or_is_refused_when_strict(tmp_path):
    source = """
        fn main() void {}
        comptime { @initialize_queue(@get_input_queue(2), .{ .color = @get_color(22) }); }
    """
    assert "memcpy uses colour 22" in compile_pe(tmp_path, source).warnings[0]
    with pytest.raises(PhotomaskError, match="memcpy uses colour 22"):
        compile_pe(tmp_path, source, strict=True)


def test_strict_mode_refuses_the_old_dialect(tmp_path):
    source = "const s = @concat_structs(.{ .a = 1 }, .{ .b = 2 }); fn main() void { _ = s.b; }"
    compile_pe(tmp_path, source)
    with pytest.raises(PhotomaskError, match=r"not part of SDK 2\.10"):
        compile_pe(tmp_path, source, strict=True)


@pytest.mark.parametrize(
    "source",
    [
        "const x = " + "(" * 5000 + "1" + ")" * 5000 + ";",
        "export var x: i32 = " + "1 + " * 50000 + "1;",
        "fn main() void " + "{" * 5000 + "}" * 5000,
        'const again = @import_module("pe.csl");',
        "fn f(comptime n: i32) void { f(n + 1); } fn main() void { f(0); }",
    ],
    ids=["parentheses", "chain", "blocks", "imports", "instances"],
)
def test_runaway_nesting_is_refused(tmp_path, source):
    with pytest.raises(PhotomaskError, match=r"too deeply|does not end"):
        compile_pe(tmp_path, source)
