"""What only one of the two wafers has."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.simulator import array, compile_row, in_every_order, pe, run

from photomask.errors import PhotomaskError

X = array("x", [f"{i}.0" for i in range(40)])


def sends(color):
    return X + f"fn main() void {{ @fmovs(tx({color}, 40), vector(&x, 40)); }}"


def receives(color):
    return f"var got: [40]f32; fn main() void {{ @fmovs(vector(&got, 40), rx({color}, 40)); }}"


def test_wse2_adds_two_fabric_sources(tmp_path):
    adder = "var got: [40]f32; fn main() void { @fadds(vector(&got, 40), rx(2, 40), rx(3, 40)); }"
    image = compile_row(
        tmp_path,
        pe(sends(2), c2="RAMP > EAST"),
        pe(adder, c2="WEST > RAMP", c3="EAST > RAMP"),
        pe(sends(3), c3="RAMP > WEST"),
        machine="wse2",
    )
    for simulator in in_every_order(image):
        assert_array_equal(simulator.read(1, 0, "got"), 2 * np.arange(40))


@pytest.mark.parametrize("own_route", [{"c2": "WEST > EAST"}, {}])
def test_wse2_swaps_colours(tmp_path, own_route):
    swapping = pe(**own_route, c3="WEST > EAST").replace("EAST }", "EAST }, .color_swap_x = true")
    image = compile_row(
        tmp_path,
        pe(sends(2), c2="RAMP > EAST"),
        swapping,
        pe(receives(3), c3="WEST > RAMP"),
        machine="wse2",
    )
    for simulator in in_every_order(image):
        assert_array_equal(simulator.read(2, 0, "got"), range(40))


def test_wse2_routes_can_be_written_as_memory(tmp_path):
    west_to_east = 0x20 | 0x2
    source = f"fn main() void {{ @bitcast(*u16, @as(u16, 2 * 0x7f22)).* = {west_to_east}; }}"
    image = compile_row(
        tmp_path,
        pe(sends(2), c2="RAMP > EAST"),
        pe(source),
        pe(receives(2), c2="WEST > RAMP"),
        machine="wse2",
    )
    for simulator in in_every_order(image):
        assert_array_equal(simulator.read(2, 0, "got"), range(40))


REBINDING = (
    X
    + """
    fn rebind() void {
      tile.output_queue_config.encode_output_queue(2, 3);
      tile.queue_flush.exit(@get_output_queue(2));
      @fnegs(tx(2, 40), vector(&x, 40));
    }
    comptime {
      @set_empty_queue_handler(rebind, @get_output_queue(2));
      @set_local_color_config(@get_color(3), .{ .routes = .{ .rx = RAMP, .tx = WEST } });
    }"""
)


def test_wse3_rebinds_a_queue_once_it_is_flushed(tmp_path):
    main = (
        "fn main() void { @fmovs(tx(2, 40), vector(&x, 40)); @queue_flush(@get_output_queue(2)); }"
    )
    image = compile_row(
        tmp_path,
        pe(receives(3), c3="EAST > RAMP"),
        pe(REBINDING + main, c2="RAMP > EAST"),
        pe(receives(2), c2="WEST > RAMP"),
    )
    for simulator in in_every_order(image):
        assert_array_equal(simulator.read(2, 0, "got"), np.arange(40))
        assert_array_equal(simulator.read(0, 0, "got"), -np.arange(40))


def test_wse3_refuses_to_rebind_a_queue_that_holds_wavelets(tmp_path):
    main = "fn main() void { @fmovs(tx(2, 12), vector(&x, 12)); rebind(); }"
    image = compile_row(tmp_path, pe(REBINDING + main, c2="RAMP > EAST"), pe(c2="WEST > RAMP"))
    with pytest.raises(PhotomaskError, match="output queue 2 is given another colour while in use"):
        run(image)


def test_wse3_holds_a_blocked_microthread(tmp_path):
    source = """
        var got: [40]f32;
        task release(value: f32) void { @unblock(@get_ut_id(6)); }
        comptime { @block(@get_ut_id(6)); @bind_data_task(release, data_id(3)); }
        fn main() void {
          @fadds(vector(&got, 40), rx(2, 40), 1.0, .{ .async = true, .ut_id = @get_ut_id(6) });
        }"""
    for releaser, expected in [("", 0), ("@fmovs(tx(3, 1), 0.0);", np.arange(1, 41))]:
        image = compile_row(
            tmp_path,
            pe(sends(2), c2="RAMP > EAST"),
            pe(source, c2="WEST > RAMP", c3="EAST > RAMP"),
            pe(f"fn main() void {{ {releaser} }}", c3="RAMP > WEST"),
        )
        assert_array_equal(run(image).read(1, 0, "got"), expected)
