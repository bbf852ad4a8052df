"""<tile_config> against the engine's registers."""

import pytest
from numpy.testing import assert_array_equal
from support.simulator import MACHINES, array, compile_row, in_every_order, pe, run

from photomask.isa.image import Direction

pytestmark = pytest.mark.parametrize("machine", MACHINES)


def test_routes_and_switches_are_rewritten(tmp_path, machine):
    source = """
        const c = @get_color(2); const routes = tile.color_config;
        const switches = tile.switch_config;
        var registers: [2]u16; var pending: [2]bool; var x: u16 = 9;
        fn main() void {
          pending[0] = tile.teardown.is_pending(tile.teardown.get_pending(), c);
          routes.reset_routes(c, .{ .rx = NORTH, .tx = [2]direction{ EAST, RAMP } });
          routes.toggle_io_direction(routes.get_color_config_addr(c), routes.fabric_io.TX_EAST);
          routes.set_io_direction(c, routes.fabric_io.TX_SOUTH);
          switches.set_invalid_for_all_switch_positions(c);
          switches.set_rx_switch_pos1(c, RAMP);
          switches.set_tx_switch_pos2(c, WEST);
          switches.set_ring_mode(c, switches.ring_mode.RING_MODE);
          switches.set_pop_mode(c, switches.pop_mode.ALWAYS_POP);
          switches.set_current_switch_position(c, 2);
          tile.teardown.exit(c);
          pending[1] = tile.teardown.is_pending(tile.teardown.get_pending(), c);
          registers[0] = @get_config(switches.get_switch_config_addr(c, switches.pop_mode));
          registers[1] = @get_config(switches.get_switch_config_addr(c, switches.switch_status));
          x = tile.get_fabric_coord(tile.fabric_coord.X);
          const priority = tile.main_thread_priority;
          priority.update_main_thread_priority(priority.level.HIGH);
        }"""
    simulator = run(
        compile_row(tmp_path, pe(), pe(source, c2="WEST > EAST; .teardown = true"), machine=machine)
    )
    assert simulator.router(1, 0, 2)[:4] == (Direction.RAMP, Direction.WEST, 2, False)
    assert_array_equal(simulator.read(1, 0, "pending").astype(bool), [True, False])
    assert_array_equal(simulator.read(1, 0, "registers"), [0x1114, 0x550C])
    assert simulator.read(1, 0, "x") == 1


def test_a_filter_is_retuned_during_teardown(tmp_path, machine):
    sender = array("x", range(20), "u32") + "fn main() void { @mov32(tx(2, 20), vector(&x, 20)); }"
    receiver = """var got: [4]u32;
        fn main() void {
          tile.filters.set_active_limit(0, 9);
          tile.filters.set_max_counter(0, 1);
          tile.filters.set_counter(0, 5);
          tile.teardown.exit(@get_color(2));
          @mov32(vector(&got, 4), rx(2, 4));
        }"""
    counter = ".teardown = true, .filter = .{ .kind = .{ .counter = true }, .count_data = true }"
    image = compile_row(
        tmp_path,
        pe(sender, c2="RAMP > EAST"),
        pe(receiver, c2=f"WEST > RAMP; {counter}"),
        machine=machine,
    )
    for simulator in in_every_order(image):
        assert_array_equal(simulator.read(1, 0, "got"), [5, 6, 15, 16])


def test_control_wavelets_survive_a_fifo_with_their_task_changed(tmp_path, machine):
    color = ", .fabric_color = @get_color(3)" if machine == "wse2" else ""
    sender = """fn main() void {
          @mov32(tx(2, 1), 8);
          @mov32(control(2), ctrl.encode_control_task_payload(@get_control_task_id(40)));
        }"""
    relay = f"""var storage: [4]u32; const fifo = @allocate_fifo(storage);
        fn main() void {{
          tile.control_transform.set_mask(2);
          @mov32(fifo, @get_dsd(fabin_dsd, .{{ .extent = 2, .control_transform = true,
            .input_queue = @get_input_queue(2) }}));
          @mov32(@get_dsd(fabout_dsd, .{{ .extent = 2, .control_transform = true,
            .output_queue = @get_output_queue(3) {color} }}), fifo);
        }}"""
    receiver = """var got: u32 = 0; fn main() void {}
        task data(value: u32) void { got = value; } task last() void { got *= 10; }
        comptime {
          @bind_data_task(data, data_id(3)); @bind_control_task(last, @get_control_task_id(42));
        }"""
    image = compile_row(
        tmp_path,
        pe(sender, c2="RAMP > EAST"),
        pe(relay, c2="WEST > RAMP", c3="RAMP > EAST"),
        pe(receiver, c3="WEST > RAMP"),
        machine=machine,
    )
    for simulator in in_every_order(image):
        assert simulator.read(2, 0, "got") == 80
