"""Mistakes that the simulator must report even though its own operations take no time."""

import pytest
from numpy.testing import assert_array_equal
from support.one_pe import run_pe
from support.simulator import MACHINES, compile_row, pe, run

from photomask.errors import PhotomaskError

BUFFERS = "var x: [12]f32; var y: [12]f32; var k: f32;\n"
SEND = "@fmovs(tx(2, 12), vector(&x, 12), .{ .async = true });"
RECEIVE = "@fmovs(vector(&x, 12), rx(2, 12), .{ .async = true });"


def pair(folder, sender, receiver, machine="wse3"):
    return compile_row(
        folder,
        pe(f"{BUFFERS} fn main() void {{ {sender} }}", c2="RAMP > EAST"),
        pe(f"{BUFFERS} fn main() void {{ {receiver} }}", c2="WEST > RAMP", c3="RAMP > RAMP"),
        machine=machine,
    )


@pytest.mark.parametrize("machine", MACHINES)
def test_two_sends_on_one_queue_fault_even_if_the_first_could_end_at_once(tmp_path, machine):
    image = pair(tmp_path, SEND + SEND, RECEIVE, machine)
    with pytest.raises(PhotomaskError, match="output queue 2 is used by two operations"):
        run(image)


def test_two_receives_on_one_queue_fault_even_if_the_data_is_waiting(tmp_path):
    with pytest.raises(PhotomaskError, match="input queue 2 is used by two operations"):
        run(pair(tmp_path, SEND, RECEIVE + RECEIVE))


@pytest.mark.parametrize(
    ("sender", "receiver", "warning"),
    [
        (SEND + "x[11] = 9.0;", RECEIVE, "writes `x` while"),
        (SEND, RECEIVE + "k = x[2];", "reads `x` while"),
        (SEND, RECEIVE + "@fmovs(tx(3, 2), vector(&x, 2), .{ .async = true });", "reads `x` while"),
    ],
)
def test_touching_a_buffer_straight_after_starting_on_it_warns(tmp_path, sender, receiver, warning):
    assert warning in run(pair(tmp_path, sender, receiver)).warnings[0]


def test_other_buffers_are_free_meanwhile(tmp_path):
    assert run(pair(tmp_path, SEND + "k = x[3]; y[0] = k;", RECEIVE + "k = y[2];")).warnings == []


def test_a_circular_route_is_reported(tmp_path):
    sender = "var x: [1]f32; fn main() void { @fmovs(tx(2, 1), vector(&x, 1)); }"
    image = compile_row(tmp_path, pe(sender, c2="RAMP, EAST > EAST"), pe(c2="WEST > WEST"))
    with pytest.raises(PhotomaskError, match="colour 2 go round in a circle"):
        run(image)


def test_spinning_on_a_fifo_reaches_the_limit(tmp_path):
    source = """
        var ring: [4]u32; var word: u32; const fifo = @allocate_fifo(ring);
        fn main() void {
          while (true) { @mov32(fifo, vector(&word, 1)); @mov32(vector(&word, 1), fifo); }
        }
    """
    with pytest.raises(PhotomaskError, match="may never stop"):
        run(compile_row(tmp_path, pe(source)), spin_limit=100_000)


def test_a_store_through_an_unset_pointer_faults(tmp_path):
    with pytest.raises(PhotomaskError, match="where there is no variable"):
        run_pe(tmp_path, "var p: [*]f32; fn main() void { p[1] = 3.0; }")


def test_a_scalar_keeps_its_value_if_its_fifo_runs_dry(tmp_path):
    source = """
        var ring: [4]u16; var kept: u16 = 7; const fifo = @allocate_fifo(ring);
        fn main() void {
          @set_fifo_write_length(fifo, 1); @mov16(fifo, 5);
          @set_fifo_read_length(fifo, 2); @assert(!@mov16(&kept, fifo));
        }
    """
    assert run_pe(tmp_path, source)("kept") == 7


def test_map_goes_on_where_a_saved_address_left_off(tmp_path):
    source = """
        var a = [4]i16{1, 2, 3, 4}; var b: [4]i16;
        const from = @get_dsr(dsr_src1, 0); const to = @get_dsr(dsr_dest, 0);
        fn double(n: i16) i16 { return 2 * n; }
        fn main() void {
          const saved = .{ .save_address = true, .single_step = true };
          @load_to_dsr(from, @get_dsd(mem1d_dsd, .{ .base_address = &a, .extent = 2 }), saved);
          @load_to_dsr(to, @get_dsd(mem1d_dsd, .{ .base_address = &b, .extent = 2 }), saved);
          @map(double, from, to);
          @map(double, from, to);
        }
    """
    assert_array_equal(run_pe(tmp_path, source)("b"), [2, 4, 6, 8])


@pytest.mark.parametrize("timed", [False, True])
def test_a_broadcast_may_run_off_the_edge(tmp_path, timed):
    image = compile_row(
        tmp_path,
        pe(f"{BUFFERS} fn main() void {{ x[11] = 5.0; {SEND} }}", c2="RAMP > EAST"),
        pe(f"{BUFFERS} fn main() void {{ {RECEIVE} }}", c2="WEST > RAMP, EAST"),
    )
    assert run(image, timed=timed).read(1, 0, "x")[11] == 5
