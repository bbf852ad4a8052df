"""DSD operations in memory, against NumPy."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.simulator import array, compile_row, pe, run

from photomask.errors import PhotomaskError
from photomask.machine import WSE3
from photomask.machine.floats import FORMATS

N = 37
RANDOM = np.random.default_rng(0)
A, B = RANDOM.standard_normal((2, N)).astype(np.float32)


def floats(name, values):
    return array(name, [repr(float(value)) for value in values])


def run_main(folder, source, machine=None, **options):
    simulator = run(compile_row(folder, pe(source), **options), machine=machine)
    return lambda name: simulator.read(0, 0, name)


@pytest.mark.parametrize("portable", ["0", "1"])
@pytest.mark.parametrize("fused", [False, True])
def test_f32_operations_round_as_the_machine_says(tmp_path, monkeypatch, portable, fused):
    monkeypatch.setenv("PHOTOMASK_PORTABLE", portable)
    scale = np.float32(0.3)
    exact = [
        Fraction(float(a)) + Fraction(float(b)) * Fraction(float(scale))
        for a, b in zip(A, B, strict=True)
    ]
    rounded_once = np.array([float(value) for value in exact], np.float32)
    assert (rounded_once != A + B * scale).any()
    cases = {
        "@fadds(D, a, b)": A + B,
        "@fsubs(D, 2.0, b)": 2 - B,
        "@fmuls(D, a, 0.3)": A * scale,
        "@fmaxs(D, a, b)": np.maximum(A, B),
        "@fnegs(D, a)": -A,
        "@fabss(D, a)": abs(A),
        "@fmovs(D, 0.3)": np.full(N, scale),
        "@fmacs(D, a, b, 0.3)": rounded_once if fused else A + B * scale,
    }
    calls = "".join(f"{c.replace('D', f'vector(&out[{i}, 0], {N})')};" for i, c in enumerate(cases))
    source = f"""{floats("x", A)} {floats("y", B)} var out: [{len(cases)}, {N}]f32;
        fn main() void {{ const a = vector(&x, {N}); const b = vector(&y, {N}); {calls} }}"""
    read = run_main(tmp_path, source, replace(WSE3, fused_multiply_add=fused))
    assert_array_equal(read("out"), list(cases.values()))


@pytest.mark.parametrize("seed", range(4))
def test_overlapping_operands_go_element_by_element(tmp_path, seed):
    random = np.random.default_rng(seed)
    expected = random.standard_normal(200).astype(np.float32)
    source = floats("x", expected) + "fn main() void {"
    for _ in range(25):
        starts = random.integers(80, 90, 3)
        strides = random.choice([1, 1, 1, 1, 1, 0, -1, 2], 3)
        operands = ", ".join(
            f"@get_dsd(mem1d_dsd, .{{ .base_address = &x, .offset = {start}, "
            f".stride = {stride}, .extent = 33 }})"
            for start, stride in zip(starts, strides, strict=True)
        )
        source += f"@fsubs({operands});"
        for i in range(33):
            to, left, right = starts + i * strides
            expected[to] = expected[left] - expected[right]
    assert_array_equal(run_main(tmp_path, source + "}")("x"), expected)


def test_loops_of_a_mem4d_and_reductions(tmp_path):
    values = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
    read = run_main(
        tmp_path,
        floats("x", values.ravel())
        + """
        var transposed: [60]f32; var sums: [5]f32; var total: f32 = 0.5;
        fn main() void {
          @fmovs(vector(&transposed, 60),
            @get_dsd(mem4d_dsd, .{ .tensor_access = |k,j,i|{5,4,3} -> x[20*i + 5*j + k] }));
          const repeated = @get_dsd(mem4d_dsd, .{ .tensor_access = |i,k|{12,5} -> sums[k] });
          @fadds(repeated, repeated, vector(&x, 60));
          @fadds(&total, total, vector(&x, 60));
        }""",
    )
    assert_array_equal(read("transposed"), values.T.ravel())
    assert_array_equal(read("sums"), values.sum((0, 1)))
    assert read("total") == values.sum() + 0.5


@pytest.mark.parametrize("name", ["f16", "bf16", "cb16"])
def test_16_bit_floats_round_to_nearest_even(tmp_path, name):
    half = FORMATS[name]
    a, b = np.random.default_rng(1).integers(0, 1 << 16, (2, 400))
    b[:200] = a[:200] ^ b[:200] & 0x8FFF  # Near in size, so that sums need rounding.
    read = run_main(
        tmp_path,
        array("a", a, "u16")
        + array("b", b, "u16")
        + """
        var sums: [400]u16; var products: [400]u16; var wide: [400]f32;
        fn main() void {
          @faddh(vector(&sums, 400), vector(&a, 400), vector(&b, 400));
          @fmulh(vector(&products, 400), vector(&a, 400), vector(&b, 400));
          @fh2s(vector(&wide, 400), vector(&a, 400));
        }""",
        fp16_format=name,
    )
    decode = np.vectorize(lambda bits: half.decode(int(bits)))
    with np.errstate(all="ignore"):
        x, y = decode(a), decode(b)
        rounded = np.vectorize(half.round) if name != "f16" else np.float16
        assert_array_equal(decode(read("sums")), rounded(x + y))
        assert_array_equal(decode(read("products")), rounded(x * y))
    normal = abs(x) > 1e-37
    assert_array_equal(read("wide")[normal], x[normal])


def test_integer_operations(tmp_path):
    a, b = np.random.default_rng(2).integers(0, 1 << 16, (2, N)).astype(np.uint16)
    cases = {
        "@add16(D, a, b)": a + b,
        "@sub16(D, a, b)": a - b,
        "@and16(D, a, b)": a & b,
        "@or16(D, a, b)": a | b,
        "@xor16(D, a, b)": a ^ b,
        "@sll16(D, a, 3)": a << 3,
        "@slr16(D, a, 3)": a >> 3,
        "@sar16(D, a, 3)": (a.view(np.int16) >> 3).view(np.uint16),
        "@popcnt(D, a)": [int(value).bit_count() for value in a],
        "@clz(D, a)": [16 - int(value).bit_length() for value in a],
    }
    calls = "".join(f"{c.replace('D', f'vector(&out[{i}, 0], {N})')};" for i, c in enumerate(cases))
    source = f"""{array("x", a, "u16")} {array("y", b, "u16")} var out: [{len(cases)}, {N}]u16;
        fn main() void {{ const a = vector(&x, {N}); const b = vector(&y, {N}); {calls} }}"""
    assert_array_equal(run_main(tmp_path, source)("out"), list(cases.values()))


@pytest.mark.parametrize("flush", [False, True])
def test_subnormals_follow_the_machine_and_spare_the_host(tmp_path, flush):
    source = """
        var x = @constants([16]f32, 1e-30); var scalar: f32 = 1e-30;
        fn main() void { @fmuls(vector(&x, 16), vector(&x, 16), 1e-10); scalar *= 1e-10; }"""
    read = run_main(tmp_path, source, replace(WSE3, flush_subnormals=flush))
    on_the_host = np.float32(1e-30) * np.float32(1e-10)
    assert on_the_host.view(np.uint32) != 0
    assert_array_equal([*read("x"), read("scalar")], np.float32(0) if flush else on_the_host)


def test_dsrs_save_their_address_and_wrap_round(tmp_path):
    read = run_main(
        tmp_path,
        floats("x", range(12))
        + """
        var copied: [12]f32; var ring: [5]f32;
        const to = @get_dsr(dsr_dest, 1); const from = @get_dsr(dsr_src1, 1);
        fn main() void {
          @load_to_dsr(to, vector(&copied, 4), .{ .save_address = true });
          @load_to_dsr(from, vector(&x, 4), .{ .save_address = true });
          for (@range(i16, 3)) |_| { @fmovs(to, from); }
          const circle = @get_dsd(circbuf_dsd, .{ .base_address = &ring, .extent = 4 });
          @load_to_dsr_xdsr(to, @get_xdsr(1), circle, .{ .save_address = true });
          @load_to_dsr(from, vector(&x, 4), .{ .save_address = true });
          for (@range(i16, 3)) |_| { @fmovs(to, from); }
        }""",
    )
    assert_array_equal(read("copied"), range(12))
    assert_array_equal(read("ring"), [10, 11, 7, 8, 9])


def test_a_fifo_stops_a_synchronous_operation_and_activates_its_task(tmp_path):
    read = run_main(
        tmp_path,
        floats("x", range(1, 7))
        + """
        var storage: [4]f32; var out: [6]f32; var results: [3]bool; var pops: u16 = 0;
        task popped() void { pops += 1; }
        comptime { @bind_local_task(popped, id(10)); }
        const fifo = @allocate_fifo(storage, .{ .activate_pop = id(10) });
        fn main() void {
          results[0] = @fmovs(fifo, vector(&x, 6));
          results[1] = @fmovs(vector(&out, 3), fifo);
          @fmovs(fifo, vector(&x[4], 2));
          results[2] = @fmovs(vector(&out[3], 3), fifo);
        }""",
    )
    assert_array_equal(read("results").astype(bool), [False, True, True])
    assert_array_equal(read("out"), range(1, 7))
    assert read("pops") == 1


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("@fmovs(vector(&x, n), 1.0);", "a DSD leaves `x`: it reaches element 8 of 8"),
        ("@fmovs(@increment_dsd_offset(vector(&y, 2), -1, f32), 1.0);", "a DSD leaves `y`"),
        ("@fadds(vector(&y, n), vector(&y, n), vector(&x, n));", "a DSD leaves `x`"),
        ("x[n * 1000] = 1.0;", "outside the program's"),
        ("n = n / (n - 9);", "division by zero"),
        ("@fmovs(@get_dsr(dsr_dest, 3), 1.0);", "never given a value"),
        ("n = @get_config(0x6000 + n);", "register 0x6009 is not simulated"),
    ],
)
def test_faults_name_the_line_and_the_pe(tmp_path, statement, message):
    source = f"var x: [8]f32; var y: [16]f32; var n: u16 = 9;\nfn main() void {{\n{statement}\n}}"
    with pytest.raises(PhotomaskError, match=message) as caught:
        run(compile_row(tmp_path, pe(), pe(source)))
    assert caught.value.location[:2] == (str(tmp_path / "pe1.csl"), 3)
    assert "PE (1, 0)" in caught.value.notes[0]


def test_a_negation_that_overruns_in_place_is_clipped_with_a_warning(tmp_path):
    source = f"""{floats("x", [1, 2])} {floats("y", [3, 4])} var n: u16 = 4;
        fn main() void {{ y[0] += 1.0; @fnegs(vector(&x, n), vector(&x, n)); }}"""
    simulator = run(compile_row(tmp_path, pe(source)))
    assert_array_equal([simulator.read(0, 0, name) for name in "xy"], [[-1, -2], [4, 4]])
    assert "runs past the end of `x`" in simulator.warnings[0]
