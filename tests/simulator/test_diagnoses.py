"""Stalls end at once with the chain of waits, and doubtful programs get a warning."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.simulator import MACHINES, ORDERS, compile_hosted, compile_row, pe, run

from photomask import machine as machines
from photomask.errors import PhotomaskError
from photomask.simulator import Simulator

BUFFERS = "var x = @constants([99]f32, 1.0); var got: [99]f32;"


def launched(body, **routes):
    return pe(
        f"""{BUFFERS} fn main() void {{}} comptime {{ @export_symbol(go); }}
        fn go() void {{
          {body}
        }}""",
        **routes,
    )


def launch(folder, *pes, machine="wse3", shuffle=None):
    image = compile_hosted(folder, pes, '@export_name("go", fn() void);', machine)
    simulator = Simulator(image, shuffle)
    simulator.wait(simulator.launch("go"))
    return simulator


def stall(folder, *pes, **options):
    with pytest.raises(PhotomaskError, match="the fabric has stalled") as caught:
        launch(folder, *pes, **options)
    return caught.value


DONE = "host.unblock_cmd_stream();"
RECEIVE = f"@fmovs(vector(&got, 99), rx(2, 99)); {DONE}"
SEND = f"@fmovs(tx(2, 99), vector(&x, 99)); {DONE}"


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("shuffle", ORDERS[:2])
def test_sending_first_deadlocks_only_because_queues_are_finite(tmp_path, machine, shuffle):
    def swap(n):
        body = "@fmovs(tx({0}, {2}), vector(&x, {2})); @fmovs(vector(&got, {2}), rx({1}, {2}));"
        return (
            launched(body.format(2, 3, n) + DONE, c2="RAMP > EAST", c3="EAST > RAMP"),
            launched(body.format(3, 2, n) + DONE, c3="RAMP > WEST", c2="WEST > RAMP"),
        )

    limits = machines.MACHINES[machine]
    fits = limits.output_queue_depths[2] + 2 * limits.router_depth + limits.input_queue_depths[2]
    simulator = launch(tmp_path, *swap(fits), machine=machine, shuffle=shuffle)
    assert_array_equal([simulator.read(x, 0, "got").sum() for x in (0, 1)], fits)

    error = stall(tmp_path, *swap(fits + 1), machine=machine, shuffle=shuffle)
    assert error.location[:2] == (str(tmp_path / "pe0.csl"), 3)
    first, full, second, _, cycle = error.notes
    assert first.startswith("PE (0, 0): task `go` waits in @fmovs")
    assert f"sending on colour 2, with 1 of {fits + 1} elements to go" in first
    assert "PE (1, 0) has 4 wavelets of colour 2 in its input queue 2 (full)" in full
    assert "pe1.csl:3" in second
    assert "a deadlock" in cycle


@pytest.mark.parametrize(
    ("sender", "middle", "message"),
    [
        (SEND, {}, "PE (1, 0) has no route for colour 2"),
        (SEND, {"c2": "EAST > WEST"}, "receives from EAST, but wavelets wait on its WEST"),
        (SEND, {"c2": "WEST > SOUTH"}, "at PE (1, 0), the route of colour 2 leaves the rectangle"),
        (SEND, {"c2": "WEST > EAST; .teardown = true"}, "colour 2 is in teardown at PE (1, 0)"),
        (SEND, {"c2": "WEST > EAST, RAMP"}, "(full), and nothing reads it"),
        (DONE, {"c2": "WEST > EAST"}, "colour 2 comes from PE (0, 0), which has sent no more"),
        (DONE, {"c2": "WEST > RAMP"}, "the route of colour 2 goes to RAMP, not EAST"),
    ],
)
def test_the_chain_ends_where_the_data_stopped(tmp_path, sender, middle, message):
    error = stall(
        tmp_path,
        launched(sender, c2="RAMP > EAST"),
        launched(DONE, **middle),
        launched(RECEIVE, c2="WEST > RAMP"),
    )
    assert message in str(error)


def test_a_blocked_task_and_a_missing_unblock_are_named(tmp_path):
    blocked = "task last() void {} comptime { @bind_local_task(last, id(10)); @block(id(10)); }"
    error = stall(tmp_path, launched(DONE), launched("@activate(id(10));") + blocked)
    assert "1 PE has not finished a launch" in error.cause
    assert error.notes[0].startswith("PE (1, 0): no task is running")
    assert "task `last` is activated but blocked" in error.notes[1]
    assert "@unblock `last`" in error.remedy
    assert error.location.line


def start(*operations):
    calls = "".join(f"@fmovs({operation}, .{{ .async = true }});\n" for operation in operations)
    return f"{BUFFERS} fn main() void {{\n{calls} }}"


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize(
    ("first", "second", "resource"),
    [
        ("tx(2, 99), vector(&x, 99)", "tx(2, 99), vector(&x, 99)", "output queue 2"),
        ("vector(&got, 9), rx(2, 9)", "vector(&x, 9), rx(2, 9)", "input queue 2"),
        ("tx(2, 99), vector(&x, 99)", "vector(&got, 9), rx(2, 9)", "microthread 2"),
    ],
)
def test_a_resource_used_twice_at_once_is_a_fault(tmp_path, machine, first, second, resource):
    image = compile_row(tmp_path, pe(start(first, second), c2="RAMP > EAST"), pe(), machine=machine)
    with pytest.raises(PhotomaskError, match=f"{resource} is used by two operations") as caught:
        run(image)
    assert caught.value.location.line == 3
    assert "pe0.csl:2" in caught.value.notes[1]


def test_a_send_that_has_had_time_to_end_is_waited_for(tmp_path):
    sender = """fn main() void {
          for (@range(i16, 99)) |i| { @fmovs(tx(2, 1), @as(f32, i), .{ .async = true }); }
        }"""
    receiver = f"{BUFFERS} fn main() void {{ @fmovs(vector(&got, 99), rx(2, 99)); }}"
    simulator = run(
        compile_row(tmp_path, pe(sender, c2="RAMP > EAST"), pe(receiver, c2="WEST > RAMP"))
    )
    assert_array_equal(simulator.read(1, 0, "got"), np.arange(99))
    (warning,) = simulator.warnings
    assert "output queue 2 is used again" in warning


@pytest.mark.parametrize(
    ("operation", "access", "message"),
    [
        ("tx(2, 50), vector(&x, 50)", "x[49] = 2.0;", "writes `x` while"),
        ("tx(2, 50), vector(&x, 50)", "@fmovs(vector(&x[40], 20), 0.0);", "writes `x` while"),
        ("vector(&got, 50), rx(2, 50)", "x[0] = got[3];", "reads `got` while"),
        ("tx(2, 50), vector(&x, 50)", "x[50] = x[0];", None),
        ("@set_dsd_stride(vector(&got, 9), 2), rx(2, 9)", "got[3] = 1.0;", None),
    ],
)
def test_touching_a_buffer_in_use_is_a_warning(tmp_path, operation, access, message):
    source = start(operation).removesuffix("}") + access + "}"
    simulator = run(compile_row(tmp_path, pe(source, c2="RAMP > EAST"), pe()))
    warnings = [warning for warning in simulator.warnings if "in flight" not in warning]
    assert len(warnings) == bool(message)
    assert all(message in warning and "pe0.csl:3" in warning for warning in warnings)


def test_two_senders_colliding_is_a_warning(tmp_path):
    send = start("tx(2, 40), vector(&x, 40)")
    image = compile_row(
        tmp_path,
        pe(send, c2="RAMP > EAST"),
        pe(start("vector(&got, 80), rx(2, 80)"), c2="WEST, EAST > RAMP"),
        pe(send, c2="RAMP > WEST"),
    )
    simulator = run(image)
    (warning,) = simulator.warnings
    assert "two senders collide on colour 2" in warning
    assert "PE (1, 0)" in warning


def test_two_operations_that_activate_one_task_get_a_warning(tmp_path):
    source = f"""{BUFFERS} var runs: u16 = 0;
        task count() void {{ runs += 1; }} comptime {{ @bind_local_task(count, id(10)); }}
        fn main() void {{
          @fmovs(tx(2, 2), vector(&x, 2), .{{ .async = true, .activate = count }});
          @fmovs(tx(3, 2), vector(&x, 2), .{{ .async = true, .activate = count }});
        }}"""
    image = compile_row(tmp_path, pe(source, c2="RAMP > RAMP", c3="RAMP > RAMP"))
    simulator = run(image)
    assert simulator.read(0, 0, "runs") == 2
    assert "already activated" in simulator.warnings[0]
    assert {int(run(image, seed).read(0, 0, "runs")) for seed in range(30)} == {1, 2}
