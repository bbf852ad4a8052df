"""The host's commands, and looking into a running wafer."""

import signal

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.simulator import ORDERS, compile_hosted, compile_row, pe

from photomask.errors import PhotomaskError
from photomask.isa.image import Direction
from photomask.simulator import Debugger, Rectangle, Simulator

PROGRAM = """\
var x: [4]u32; var x_ptr: [*]u32 = &x; var guard: u32 = 77;
fn add(amount: u32) void {
  for (@range(u16, 4)) |i| {
    x[i] += amount;
  }
  guard += 1;
  host.unblock_cmd_stream();
}
fn spin() void { while (guard != 0) {} }
fn main() void {}
const out = @get_dsd(fabout_dsd, .{ .extent = 1, .output_queue = @get_output_queue(3) });
task echo(value: u32) void { @mov32(out, value + x[0]); }
comptime {
  @initialize_queue(@get_input_queue(2), .{ .color = @get_color(0) });
  @initialize_queue(@get_output_queue(3), .{ .color = @get_color(1) });
  @bind_data_task(echo, data_id(2));
  @export_symbol(x_ptr, "x"); @export_symbol(add); @export_symbol(spin);
}"""
EXPORTS = """@export_name("x", [*]u32, true); @export_name("add", fn(u32) void);
    @export_name("spin", fn() void);"""
WHOLE = Rectangle(0, 0, 3, 2)
VALUES = np.arange(24, dtype=np.uint32).reshape(2, 3, 4)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return compile_hosted(tmp_path_factory.mktemp("host"), [pe(PROGRAM)] * 3, EXPORTS, height=2)


@pytest.mark.parametrize("shuffle", ORDERS)
def test_commands_run_in_order(image, shuffle):
    simulator = Simulator(image, shuffle)
    data, corner = VALUES.copy(), np.zeros((1, 2, 8), np.uint16)
    sent = np.arange(600, dtype=np.uint32).reshape(2, 3, 100)
    early, late = np.zeros((2, 3, 30), np.uint32), np.zeros((2, 3, 70), np.uint32)
    simulator.copy_in("x", WHOLE, data)
    data[:] = 0
    simulator.launch("add", [100])
    simulator.launch("add", [1000])
    simulator.stream_out(1, WHOLE, early)
    simulator.stream_in(0, WHOLE, sent)
    simulator.stream_out(1, WHOLE, late)
    last = simulator.copy_out("x", Rectangle(1, 1, 2, 1), corner)
    assert not last.done
    simulator.wait(last)
    assert_array_equal(corner.view(np.uint32), VALUES[1:, 1:] + 1100)
    assert_array_equal(np.dstack([early, late]), sent + VALUES[..., :1] + 1100)


def test_a_copy_that_overruns_is_clipped_with_one_warning(image):
    simulator = Simulator(image)
    simulator.wait(simulator.copy_in("x", WHOLE, np.ones((2, 3, 9), np.uint32)))
    assert simulator.read(2, 1, "guard") == 77
    (warning,) = simulator.warnings
    assert "copies 36 bytes through `x`, but `x` has only 16" in warning


def test_a_stream_that_falls_short_says_by_how_much(image):
    simulator = Simulator(image)
    simulator.stream_in(0, WHOLE, VALUES)
    read = simulator.stream_out(1, WHOLE, np.zeros((2, 3, 5), np.uint32))
    assert not simulator.poll(read)
    with pytest.raises(PhotomaskError, match="has 4 of the 5 wavelets") as caught:
        simulator.wait(read)
    assert "data task `echo`: colour 0 comes from the host" in str(caught.value)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (lambda s: s.copy_in("y", WHOLE, VALUES), "no PE exports data named `y`"),
        (lambda s: s.copy_in("x", Rectangle(1, 0, 3, 2), VALUES), "not inside"),
        (lambda s: s.copy_in("x", WHOLE, VALUES[0]), "shape"),
        (lambda s: s.copy_out("x", WHOLE, VALUES[..., ::2]), "contiguous"),
        (lambda s: s.launch("add"), "takes 1 arguments, not 0"),
        (lambda s: s.stream_in(5, WHOLE, VALUES), "MEMCPYH2D"),
        (lambda s: s.read(0, 0, "nothing"), "no variable"),
        (lambda s: s.memory(3, 0), "outside"),
    ],
)
def test_bad_requests_are_refused(image, request_, message):
    with pytest.raises(PhotomaskError, match=message):
        request_(Simulator(image))


def test_the_host_feeds_and_drains_an_edge(tmp_path):
    doubler = "fn main() void { @fmuls(tx(3, 0x7fff), rx(2, 0x7fff), 2.0, .{ .async = true }); }"
    image = compile_row(
        tmp_path, pe(c2="WEST > EAST"), pe(doubler, c2="WEST > RAMP", c3="RAMP > SOUTH")
    )
    simulator = Simulator(image)
    sent = np.arange(200_000, dtype=np.float32)
    got = np.zeros_like(sent)
    simulator.open_drain(1, 0, Direction.SOUTH, 3)
    simulator.feed(0, 0, Direction.WEST, 2, sent.view(np.uint32))
    simulator.wait(simulator.drain(1, 0, Direction.SOUTH, 3, got.view(np.uint32)))
    assert_array_equal(got, 2 * sent)


def test_a_long_run_ticks_and_can_be_interrupted(image):
    simulator = Simulator(image, spin_limit=10**15)
    # The first tick sets a timer, whose signal then arrives as Ctrl-C's would.
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            launch = simulator.launch("spin")
            simulator.wait(launch, lambda: signal.setitimer(signal.ITIMER_REAL, 0.01))
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert simulator.pe(2, 1).task == "spin"


def test_break_step_and_look(image):
    simulator = Simulator(image)
    debugger = Debugger(simulator)
    simulator.launch("add", [5])
    debugger.break_in("add", pe=(1, 1))
    assert debugger.resume()[:3] == (1, 1, "add")

    debugger.clear()
    debugger.break_at("pe1.csl", 4, pe=(1, 1))
    for done in range(4):
        assert debugger.resume().location.line == 4
        assert_array_equal(simulator.read(1, 1, "x"), [5] * done + [0] * (4 - done))
    lines = [debugger.step().location.line for _ in range(3)]
    assert lines == [3, 6, 7]
    assert simulator.read(1, 1, "guard") == 78
    assert debugger.resume() is None
    with pytest.raises(PhotomaskError, match="no code comes from"):
        debugger.break_at("pe1.csl", 999)
