"""Cycles inside one PE. Most tests compare two runs, so that only one mechanism shows."""

import numpy as np
import pytest
from support.simulator import MACHINES, compile_row, pe, run
from support.timing import cycles, timed

from photomask.errors import PhotomaskError
from photomask.machine import WSE3
from photomask.simulator import Debugger, Simulator


def per_element(folder, machine, call, apart=0, stride=1, element="f32", **costs):
    """`a` and `b` start `apart` bytes from each other, modulo the width of memory."""

    def total(n):
        offset = apart // {"f32": 4, "f16": 2}[element]
        source = f"""var first: [2048]{element} align(32); var second: [2064]{element} align(32);
            const a = @get_dsd(mem1d_dsd,
              .{{ .tensor_access = |i|{{{n}}} -> first[{stride} * i] }});
            const b = @get_dsd(mem1d_dsd,
              .{{ .tensor_access = |i|{{{n}}} -> second[{stride} * i + {offset}] }});
            fn main() void {{ {call}; }}"""
        return cycles(compile_row(folder, pe(source), machine=machine), **costs)

    return (total(256) - total(128)) / 128


@pytest.mark.parametrize(
    ("machine", "call", "options", "published"),
    [
        ("wse2", "@fmacs(a, a, b, 2.0)", {"apart": 0}, 2),
        ("wse2", "@fmacs(a, a, b, 2.0)", {"apart": 4}, 1),
        ("wse3", "@fmacs(a, a, b, 2.0)", {"apart": 0}, 2),
        ("wse3", "@fmacs(a, a, b, 2.0)", {"apart": 12}, 1),
        ("wse2", "@fadds(a, a, b)", {"apart": 4}, 1),
        ("wse2", "@fadds(a, a, b)", {"apart": 8}, 0.5),
        ("wse3", "@fadds(a, a, b)", {"apart": 0}, 0.5),
        ("wse3", "@fadds(a, a, b)", {"stride": 2}, 1),
        ("wse3", "@fadds(a, a, b)", {"stride": 4}, 2),
        ("wse2", "@fadds(a, a, b)", {"stride": 8}, 3),
        ("wse2", "@fmovs(a, b)", {}, 0.5),
        ("wse3", "@fmovs(a, b)", {}, 0.25),
        ("wse2", "@fmach(a, a, b, 2.0)", {"element": "f16", "apart": 8}, 0.25),
    ],
)
def test_simd_widths_and_banks_give_the_published_rates(
    tmp_path, machine, call, options, published
):
    assert per_element(tmp_path, machine, call, **options) == published


def test_a_design_can_widen_an_operation_or_halve_the_banks(tmp_path):
    call = "@fmacs(a, a, b, 2.0)"
    assert per_element(tmp_path, "wse3", call, apart=8, simd_widths={"fmacs": 2}) == 0.5
    assert per_element(tmp_path, "wse3", call, apart=8, banks=4) == 2


def test_a_simd_group_ends_with_its_inner_loop(tmp_path):
    def total(columns):
        source = f"""var m: [50, 8]f32;
            const d = @get_dsd(mem4d_dsd,
              .{{ .tensor_access = |i, j|{{50, {columns}}} -> m[i, j] }});
            fn main() void {{ @fmovs(d, 1.0); }}"""
        return cycles(compile_row(tmp_path, pe(source)))

    assert total(1) == total(4) == total(5) - 50


@pytest.mark.parametrize(
    ("body", "cost"),
    [
        ("@fmovs(vector(&x, 64), 1.0);", "operation_start"),
        ("n *= 3;", "multiply"),
        ("x[0] /= x[1];", "divide"),
        ("x[1] = x[0];", "load"),
        ("x[1] = x[0];", "store"),
    ],
)
def test_each_pass_of_a_loop_pays_a_cost_once(tmp_path, body, cost):
    source = f"""var x = @constants([64]f32, 1.0); var n: u16 = 1;
        fn main() void {{ for (@range(i16, 100)) |_| {{ {body} }} }}"""
    image = compile_row(tmp_path, pe(source))
    assert cycles(image, **{cost: 9.5}) - cycles(image, **{cost: 7}) == 250


def test_each_task_pays_for_its_switch(tmp_path):
    source = "var n: u16 = 0; fn main() void { n += 1; if (n < 40) @activate(id(20)); }"
    image = compile_row(tmp_path, pe(source))
    assert cycles(image, task_switch=13) - cycles(image, task_switch=10) == 3 * 40


@pytest.mark.parametrize("machine", MACHINES)
def test_timestamps_read_the_clock(tmp_path, machine):
    source = """const time = @import_module("<time>");
        var x: [1000]f32; var a: [3]u16; var b: [3]u16; var c: [3]u16;
        fn main() void {
          time.enable_tsc();
          time.get_timestamp(&a);
          time.get_timestamp(&b);
          @fmuls(vector(&x, 1000), vector(&x, 1000), 2.0);
          time.get_timestamp(&c);
        }"""
    simulator = timed(compile_row(tmp_path, pe(source), machine=machine))
    a, b, c = (int(simulator.read(0, 0, name)[0]) for name in "abc")
    assert b - a == simulator.machine.costs.timestamp
    assert 1000 < (c - b) - (b - a) < 1050


def test_the_profile_blames_the_line_and_adds_up(tmp_path):
    source = """var x: [500]f32;
        fn main() void {
          @fmuls(vector(&x, 100), vector(&x, 100), 2.0);
          @fmuls(vector(&x, 500), vector(&x, 500), 2.0);
        }"""
    profile = timed(compile_row(tmp_path, pe(source))).profile()
    assert [location.line for location in profile.lines][:2] == [4, 3]
    assert sum(profile.lines.values()) == pytest.approx(profile.busy[0, 0], abs=1)
    assert profile.cycles == pytest.approx(profile.busy[0, 0] + WSE3.costs.task_switch, abs=1)
    assert not profile.stalled.any()


def test_a_fast_run_has_no_profile(tmp_path):
    with pytest.raises(PhotomaskError, match="only a timed run"):
        run(compile_row(tmp_path, pe())).profile()


def test_a_breakpoint_takes_no_time(tmp_path):
    source = """var x: [8]f32;
        fn main() void {
          for (@range(i16, 8)) |i| {
            x[i] = 2.0;
          }
        }"""
    image = compile_row(tmp_path, pe(source))
    simulator = Simulator(image, timed=True)
    debugger = Debugger(simulator)
    debugger.break_at("pe0.csl", 4)
    stops = 0
    while debugger.resume():
        stops += 1
    assert stops == 8
    assert np.all(simulator.read(0, 0, "x") == 2)
    assert simulator.profile().cycles == cycles(image)


def test_a_free_loop_still_meets_the_spin_limit(tmp_path):
    image = compile_row(tmp_path, pe("fn main() void { while (true) {} }"))
    with pytest.raises(PhotomaskError, match="may never stop"):
        timed(image, spin_limit=100_000, jump=0)
