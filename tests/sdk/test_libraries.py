"""The small `<...>` libraries, run on a PE and held to NumPy or to the reference's figures."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
from support.sdk import get, put, run_main, start

from photomask.errors import PhotomaskError
from photomask.sdk.debug import debug_util


def imports(*names):
    return "".join(f'const {name.split("/")[-1]} = @import_module("<{name}>");\n' for name in names)


def values(folder, declarations, expressions, kind="u32", before="", **options):
    """Evaluate expressions at run time, each converted to `kind`."""
    body = "\n".join(f"results[{i}] = @as({kind}, {text});" for i, text in enumerate(expressions))
    results = f"export var results: [{len(expressions)}]{kind};"
    runtime = run_main(folder, f"{declarations}\n{results}", f"{before}\n{body}", **options)
    return runtime.read_symbol(0, 0, "results", f"{kind[0]}4").tolist()


def check(folder, declarations, expected, **options):
    actual = values(folder, declarations, list(expected), **options)
    assert dict(zip(expected, actual, strict=True)) == expected


MATH = {
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "floor": np.floor,
    "ceil": np.ceil,
    "abs": np.abs,
    "sign": np.sign,
    "inv": np.reciprocal,
    "invsqrt": lambda x: x**-0.5,
    "sig": lambda x: 1 / (1 + np.exp(-x)),
}
MATH_OF_TWO = {
    "max": np.maximum,
    "min": np.minimum,
    "pow": np.power,
    "subsat": lambda x, y: np.maximum(x - y, 0),
}


@pytest.mark.parametrize(("kind", "dtype"), [("f32", np.float32), ("f16", np.float16)])
def test_math_matches_numpy(tmp_path, kind, dtype):
    calls = [f"{name}_{kind}(x)" for name in MATH] + [f"{name}(x, 1.5)" for name in MATH_OF_TWO]
    lines = "".join(f"y[{i}] = @as(f32, math.{call});" for i, call in enumerate(calls))
    pe = f"""{imports("math")}
    var y = @zeros([{len(calls)}]f32);
    fn main() void {{ const x = @as({kind}, y[0]); {lines} sys.unblock_cmd_stream(); }}"""
    runtime = start(tmp_path, pe, {"y": "[*]f32", "main": "fn() void"}, size=(40, 1))
    x = np.random.default_rng(0).uniform(-3, 7, 40).astype(dtype).astype(float)
    put(runtime, "y", x.astype(np.float32).reshape(1, -1, 1))
    runtime.launch("main")
    with np.errstate(invalid="ignore"):
        expected = [f(x) for f in MATH.values()] + [f(x, 1.5) for f in MATH_OF_TWO.values()]
    actual = get(runtime, "y", (1, 40, len(calls)), np.float32)[0].T
    np.testing.assert_allclose(actual, expected, rtol=2 * np.finfo(dtype).eps)


@pytest.mark.parametrize("half", ["f16", "bf16"])
def test_math_classifies_floats(tmp_path, half):
    expected = {
        "math.isNaN(math.NaN_f32) and math.isNaN(math.NaN_f16)": 1,
        "math.isNaN_f32(@as(f32, math.NaN_f16))": 1,
        "math.isNaN(math.POSITIVE_INF_f16) or math.isSignaling(math.NaN_f32)": 0,
        "math.isSignaling(@bitcast(f32, signalling))": 1,
        "math.isInf(math.NEGATIVE_INF_f16) and math.signbit(math.NEGATIVE_INF_f16)": 1,
        "@bitcast(u32, @as(f32, math.POSITIVE_INF_f16))": 0x7F80_0000,
        "math.isFinite_f32(3.0e38) and !math.isFinite(math.NaN_f32)": 1,
        "@bitcast(u32, math.abs_f32(-zero))": 0,
        "math.fscale_f32(3.0, 4)": 48,
        "math.fscale_f32(math.fscale_f32(5.0, 100), -200) == math.fscale_f32(5.0, -100)": 1,
        "math.abs(@as(i16, -4)) + math.sign(@as(i16, -9))": 3,
        "math.subsat(@as(u16, 2), 5) + math.sign(@as(u16, 9))": 1,
        "folded": 3,
    }
    declarations = imports("math") + "var signalling: u32 = 0x7f800001; var zero: f32 = 0.0;"
    declarations += "const folded = math.floor(@as(f32, math.PI));"
    check(tmp_path, declarations, expected, flags=[f"--fp16-format={half}"])


def test_control_payloads_have_the_hardwares_layout(tmp_path):
    declarations = imports("control", "memcpy/memcpy_switches")
    declarations += "const op = control.opcode; const id = @get_control_task_id(40);"
    three = "[3]op{ op.SWITCH_ADV, op.SWITCH_RST, op.TEARDOWN }, [3]bool{ false, false, true }"
    expected = {
        "memcpy_switches.ctrl(memcpy_switches.teardown_cmd_1())": 0x09DF9249,
        "memcpy_switches.ctrl(memcpy_switches.switch_cmd_11())": 0x0B5F9249,
        "control.encode_payload(1, [1]op{ op.TEARDOWN }, [1]bool{ true }, true, {})": 0x09DF9249,
        f"control.encode_payload(3, {three}, false, id)": 1 << 22
        | 2 << 25
        | 3 << 28
        | 40 << 16
        | 1,
        "control.encode_control_task_payload(id)": 40 << 16,
        "control.encode_single_payload(op.SWITCH_ADV, false, id, 77)": 1 << 22 | 40 << 16 | 77,
        "control.encode_single_payload(op.NOP, true, {}, 0)": 1 << 24 | 31 << 16,
    }
    check(tmp_path, declarations, expected)


def test_directions_types_and_data_utils(tmp_path):
    expected = {
        "comptime directions.rotate_clockwise(WEST) == NORTH": 1,
        "comptime directions.rotate_counterclockwise(WEST) == SOUTH": 1,
        "comptime directions.flip_vertical(EAST) == directions.flip(WEST)": 1,
        "comptime directions.dirToRxBits(WEST) | directions.dirToTxBits(EAST)": 0x41,
        "types.is_signed(f16) and types.is_signed_int(comptime_int) and types.is_numeric(u8)": 1,
        "types.is_signed(u16) or types.is_numeric(bool) or types.is_enabled_float(bf16)": 0,
        "types.is_float16(bf16) and types.is_dsd(fabin_dsd) and types.is_dsr(dsr_src1)": 1,
        "types.has_dsd_type(one) or types.has_dsr_type(one) or types.is_float16(f32)": 0,
        "types.byte_size_of([3]f32) + 100 * types.word_size_of(u8)": 112,
        "types.min_byte_align_of([3]u8) + types.min_word_align_of(f32)": 2,
        "types.bits_type_of(f32) == u32": 1,
        "data_utils.hi16(one)": 0x3F80,
        "data_utils.lo16(@as(i16, -2))": 0xFFFE,
        "data_utils.hi32(wide) - data_utils.lo32(wide)": 5,
    }
    declarations = imports("directions", "types", "data_utils", "empty")
    check(tmp_path, declarations + "var one: f32 = 1.0; var wide: u64 = 0x700000002;", expected)


def test_string_formats_at_compile_time(tmp_path):
    expected = {
        'string.comptime_int_to_string(-1020) == "-1020"': 1,
        'string.fmt("{{{d}} and {d}.", .{ 0, 35 }) == "{0} and 35."': 1,
        'string.fmt("", .{}) == ""': 1,
    }
    check(tmp_path, imports("string"), expected)


def test_complex_arithmetic(tmp_path):
    before = """
    const a = complex.get_complex_64(1.0, 2.0);
    const b = complex.get_complex(@as(f32, -3.0), 5.0);
    const sum = complex.add_complex(a, b);
    const c = complex.multiply_complex_64(sum, complex.subtract_complex(a, b));
    """
    a, b = 1 + 2j, -3 + 5j
    parts = values(tmp_path, imports("complex"), ["c.real", "c.imag"], "f32", before)
    assert complex(*parts) == (a + b) * (a - b)


DSD_OPS = [
    # Function, result type, source type, operands after the destination, and meaning.
    *(("mov", t, None, "a", lambda a, b: a) for t in ("f16", "f32", "i16", "u16", "i32", "u32")),
    *(("convert", t, s, "a", lambda a, b: a) for t, s in product(("f16", "f32", "i16"), repeat=2)),
    *(("add", t, t, "a, b", np.add) for t in ("f16", "f32", "i16", "u16")),
    ("add", "f32", "f16", "a_f32, b", np.add),
    *(("sub", t, None, "a, b", np.subtract) for t in ("f16", "f32", "i16")),
    ("fmac", "f32", "f16", "a_f32, b, two", lambda a, b: a + 2 * b),
    *(
        row
        for t in ("f16", "f32")
        for row in (
            ("mul", t, None, "a, b", np.multiply),
            ("max", t, None, "a, b", np.maximum),
            ("fmac", t, t, "a, b, two", lambda a, b: a + 2 * b),
            ("neg", t, None, "a", lambda a, b: -a),
            ("abs", t, None, "minus", lambda a, b: 2),
        )
    ),
]


def test_dsd_ops_choose_by_type(tmp_path):
    declarations = imports("dsd_ops")
    for t in ("f16", "f32", "i16", "u16", "i32", "u32"):
        for name, value in (("a", 3), ("b", 5), ("out", 0)):
            declarations += f"""var {name}_{t}_data = [1]{t}{{ @as({t}, {value}) }};
            const {name}_{t} = @get_dsd(mem1d_dsd, .{{
              .base_address = &{name}_{t}_data, .extent = 1 }});"""
    for t in ("f16", "f32"):
        declarations += f"const two_{t}: {t} = 2.0; const minus_{t}: {t} = -2.0;"
    for row, (name, result, source, operands, _) in enumerate(DSD_OPS):
        typed = [o if "_" in o else f"{o}_{source or result}" for o in operands.split(", ")]
        arguments = ", ".join(filter(None, [result, source, f"out_{result}", *typed]))
        declarations += f"""fn row{row}() {result} {{
          dsd_ops.{name}({arguments}, .{{}}); return out_{result}_data[0]; }}"""
    actual = values(tmp_path, declarations, [f"row{row}()" for row in range(len(DSD_OPS))], "f32")
    assert actual == [meaning(3, 5) for *_, meaning in DSD_OPS]


def test_malloc_hands_out_disjoint_memory(tmp_path):
    declarations = 'const heap = @import_module("<malloc>", .{ .buffer_num_words = 8 });'
    before = """
    const a = heap.malloc_u32(2); const b = heap.malloc(u16, 3);
    a[1] = 70000; b[0] = 5;
    const fits = heap.has_enough_words(1) and !heap.has_enough_double_words(1);
    heap.free();"""
    expected = {"a[1]": 70000, "b[0]": 5, "fits": 1, "heap.malloc_u32(4)[1]": 70000}
    check(tmp_path, declarations, expected, before=before)


def test_random_numbers_follow_their_distributions(tmp_path):
    declarations = imports("random") + "export var x: [3, 2000]f32; export var again: [2]u32;"
    body = """
    for (@range(u16, 2000)) |i| {
      x[0, i] = random.random_f32(-1.0, 3.0);
      x[1, i] = random.random_normal_f32();
      x[2, i] = @as(f32, random.random_pow_u32(3));
    }
    for (@range(u16, 2)) |i| {
      random.set_global_prng_seed(5);
      again[i] = random.random_pow_u32(32);
    }
    """
    runtime = run_main(tmp_path, declarations, body)
    uniform, normal, small = runtime.read_symbol(0, 0, "x", np.float32).reshape(3, -1)
    assert -1 <= uniform.min() < uniform.max() < 3
    # Four standard errors.
    np.testing.assert_allclose([uniform.mean(), uniform.std()], [1, 4 / 12**0.5], atol=0.1)
    np.testing.assert_allclose([normal.mean(), normal.std()], [0, 1], atol=0.09)
    assert set(small) == set(range(8))
    first, second = runtime.read_symbol(0, 0, "again", np.uint32)
    assert first == second != 0


def test_time_grows_with_work_and_stops_when_disabled(tmp_path):
    declarations = f"""{imports("time")}
    const timer = @import_module("<timer>", .{{ .timerCount = 2 }});
    var t0: [3]u16; var t1: [3]u16; var t2: [3]u16; var sink: u32 = 0;
    fn work(n: u32) void {{ for (@range(u32, n)) |i| {{ sink += i; }} }}
    fn cycles(t: [3]u16) u32 {{ return @as(u32, t[0]) | (@as(u32, t[1]) << 16); }}"""
    before = """
    work(90000);
    time.enable_tsc();
    timer.start(1); work(30000); timer.stop(1); timer.elapsed(1, &t0);
    work(30000);
    time.disable_tsc(); time.get_timestamp(&t1);
    work(100); time.get_timestamp(&t2);"""
    half, whole, later = values(
        tmp_path, declarations, [f"cycles(t{i})" for i in range(3)], before=before
    )
    assert half >= 30000
    assert whole == pytest.approx(2 * half, rel=0.01)
    assert later == whole


def test_simprint_writes_whole_lines_to_sim_log(tmp_path):
    declarations = imports("simprint", "layout")
    declarations += 'const quiet = @import_module("<simprint>", .{ .enable = false });'
    body = r"""
    const n = 42 + layout.get_x_coord();
    quiet.fmt("hidden {d}", .{ n });
    simprint.fmt_with_coords("{{{d}} {X} {b} {f}", .{ n, @as(u32, n), n, @as(f16, n) });
    simprint.print_u16_hex(n); simprint.print_string("\nnever finished");"""
    run_main(tmp_path, declarations, body, size=(2, 1))
    lines = [line.split(" ", 1) for line in Path("sim.log").read_text().splitlines()]
    assert all(stamp[0] == "@" and stamp[1:].isdigit() for stamp, _ in lines)
    assert sorted(text for _, text in lines) == [
        "002A",
        "002B",
        "PE(0,0): {42} 0000002A 0000000000101010 42.0",
        "PE(1,0): {43} 0000002B 0000000000101011 43.0",
    ]


def test_debug_util_reads_traces_and_symbols_after_the_run(tmp_path, capsys):
    declarations = f"""{imports("layout")}
    const all = @import_module("<debug>", .{{ .key = "all", .buffer_size = 40 }});
    const tiny = @import_module("<debug>", .{{ .key = "tiny", .buffer_size = 5 }});
    var place: [2]u16;"""
    body = """
    place = [2]u16{ layout.get_x_coord(), layout.get_y_coord() };
    all.trace_string("odd"); all.trace("even"); all.trace(place[0]); all.trace_bool(true);
    all.trace_i8(-3); all.trace_i32(-70000); all.trace_f16(0.5); all.trace_f32(-1.25);
    all.trace_u64(1 << 40); all.trace_timestamp();
    tiny.trace_u32(1); tiny.trace_u32(2); tiny.trace_u16(3);"""
    run_main(tmp_path, declarations, body, size=(3, 2))
    reader = debug_util("out")
    *trace, timestamp = reader.read_trace(6, 2, "all")
    assert trace == ["odd", "even", 2, True, -3, -70000, 0.5, -1.25, 1 << 40]
    assert timestamp > 0
    assert reader.read_trace(4, 1, "tiny") == [1]
    assert "filled up" in capsys.readouterr().err
    places = reader.get_symbol_rect(((5, 1), (2, 2)), "place", np.uint16)
    assert places.tolist() == [[[1, 0], [1, 1]], [[2, 0], [2, 1]]]
    with pytest.raises(PhotomaskError, match=r"starts at \(4, 1\)"):
        reader.get_symbol(0, 0, "place", np.uint16)
    with pytest.raises(PhotomaskError, match="did you mean 'tiny'"):
        reader.read_trace(4, 1, "tin")


@pytest.mark.parametrize(
    ("library", "body", "message"),
    [
        ("message_passing", "", "does not implement <message_passing>"),
        ("time", "var t: [3]u16; time.get_perf_cntr(&t, 0);", "performance counters"),
        ("math", "var n: i16 = 4; n = math.sqrt(n);", "floating-point argument"),
        ("simprint", 'simprint.fmt("{s}", .{ @as(u16, 1) });', "formats {d}"),
    ],
)
def test_what_is_missing_or_misused_says_so(tmp_path, library, body, message):
    with pytest.raises(PhotomaskError, match=message):
        run_main(tmp_path, imports(library), body)


def test_a_route_can_be_reached_through_its_byte_address(tmp_path):
    declarations = """
    const c = @get_color(5);
    const target = tile_config.target;
    const address = @as(u16, target.addresses.COLOR_CONFIG) + @get_int(c) * target.word_size;
    comptime { @set_local_color_config(c, .{ .routes = .{ .rx = .{ RAMP }, .tx = .{ RAMP } } }); }
    """
    expected = {"@bitcast(*u16, address).* & 0x3ff": 1 << 9 | 1 << 4}
    check(tmp_path, imports("tile_config") + declarations, expected, arch="wse2")


def test_each_class_of_pe_formats_its_own_strings(tmp_path):
    declarations = imports("simprint", "string") + "param x: u16;"
    body = 'simprint.fmt(string.fmt("class {d}: {{d}", .{ x }), .{ 2 * x });'
    run_main(tmp_path, declarations, body, size=(3, 1), params=".x = x")
    lines = sorted(line.split(" ", 1)[1] for line in Path("sim.log").read_text().splitlines())
    assert lines == [f"class {x}: {2 * x}" for x in range(3)]
