"""Wavelets along routes: bursts, finite queues, switches, filters and teardown."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.simulator import MACHINES, ORDERS, array, compile_row, in_every_order, pe, run

from photomask import machine as machines

pytestmark = pytest.mark.parametrize("machine", MACHINES)


def counting(n, first=0):
    return f"""var x: [{n}]f32;
        fn fill() void {{ for (@range(i16, {n})) |i| {{ x[i] = @as(f32, i + {first}); }} }}"""


def sender(n, color=2, first=0, then=""):
    return f"""{counting(n, first)}
        fn main() void {{ fill(); @fmovs(tx({color}, {n}), vector(&x, {n})); {then} }}"""


def receiver(n, color=2):
    return f"""var got: [{n}]f32;
        fn main() void {{ @fmovs(vector(&got, {n}), rx({color}, {n}), .{{ .async = true }}); }}"""


def command(opcode, count=1):
    """Sends a control wavelet on colour 2 that the first `count` routers which pop will obey."""
    commands = ", ".join([f"ctrl.opcode.{opcode}"] * count)
    return f"""@mov32(control(2), ctrl.encode_payload({count},
        [{count}]ctrl.opcode {{ {commands} }},
        @constants([{count}]bool, true), true, {{}}));"""


@pytest.mark.parametrize("n", [1, 7, 2500])
def test_multicast_reaches_every_kind_of_receiver(tmp_path, machine, n):
    image = compile_row(
        tmp_path,
        pe(sender(n), c2="RAMP > EAST"),
        pe(receiver(n), c2="WEST > RAMP, EAST"),
        pe(c2="WEST > EAST"),
        pe(
            f"""var got = @constants([{n}]f32, 1.0);
            fn main() void {{ @fmacs(vector(&got, {n}), vector(&got, {n}), rx(2, {n}), 2.0); }}""",
            c2="WEST > RAMP, EAST",
        ),
        pe(
            f"""var got: [{n}]f32; var count: u16 = 0; fn main() void {{}}
            task arrive(value: f32) void {{ got[count] = value; count += 1; }}
            comptime {{ @bind_data_task(arrive, data_id(2)); }}""",
            c2="WEST > RAMP",
        ),
        machine=machine,
    )
    for simulator in in_every_order(image):
        got = [simulator.read(x, 0, "got") for x in (1, 3, 4)]
        assert_array_equal(got, [np.arange(n), 1 + 2 * np.arange(n), np.arange(n)])


def test_a_sum_streams_through_each_pe(tmp_path, machine):
    def adder(source, target):
        text = f"""{counting(1500)} fn main() void {{ fill();
            @fadds(tx({target}, 1500), vector(&x, 1500), rx({source}, 1500),
              .{{ .async = true }}); }}"""
        return pe(text, **{f"c{source}": "WEST > RAMP", f"c{target}": "RAMP > EAST"})

    first, last = pe(sender(1500), c2="RAMP > EAST"), pe(receiver(1500, 3), c3="WEST > RAMP")
    image = compile_row(
        tmp_path, first, adder(2, 3), adder(3, 2), adder(2, 3), last, machine=machine
    )
    for simulator in in_every_order(image):
        assert_array_equal(simulator.read(4, 0, "got"), 4 * np.arange(1500))


@pytest.mark.parametrize("hops", [1, 3])
@pytest.mark.parametrize("mode", ["", ", .{ .async = true }"])
def test_a_sender_gets_ahead_by_exactly_the_queues_on_the_way(tmp_path, machine, hops, mode):
    limits = machines.MACHINES[machine]
    held = limits.output_queue_depths[2] + limits.input_queue_depths[2]
    held += (hops + 1) * limits.router_depth
    source = f"{counting(99)} fn main() void {{ @fmovs(tx(2, 99), vector(&x, 99){mode}); }}"
    between = [pe(c2="WEST > EAST")] * (hops - 1)
    image = compile_row(
        tmp_path, pe(source, c2="RAMP > EAST"), *between, pe(c2="WEST > RAMP"), machine=machine
    )
    for shuffle in ORDERS:
        simulator = run(image, shuffle)
        (send,) = simulator.pe(0, 0).operations
        assert send.remaining == 99 - held
        assert "left in flight" in simulator.warnings[0]
        assert "nothing reads it" in simulator.warnings[0]


def test_a_fifo_relays_without_end(tmp_path, machine):
    relay = """var storage: [7]f32; const fifo = @allocate_fifo(storage);
        fn main() void {
          @fmovs(fifo, rx(2, 0x7fff), .{ .async = true });
          @fnegs(tx(3, 0x7fff), fifo, .{ .async = true });
        }"""
    image = compile_row(
        tmp_path,
        pe(sender(300), c2="RAMP > EAST"),
        pe(relay, c2="WEST > RAMP", c3="RAMP > EAST"),
        pe(receiver(300, 3), c3="WEST > RAMP"),
        machine=machine,
    )
    for simulator in in_every_order(image):
        assert_array_equal(simulator.read(2, 0, "got"), -np.arange(300))


@pytest.mark.parametrize(("packed", "wavelets"), [(False, 41), (True, 21)])
def test_16_bit_elements_travel_one_or_two_to_a_wavelet(tmp_path, machine, packed, wavelets):
    image = compile_row(
        tmp_path,
        pe(
            array("x", range(41), "u16") + "fn main() void { @mov16(tx(2, 41), vector(&x, 41)); }",
            c2="RAMP > EAST",
        ),
        pe(
            "var got: [41]u16; fn main() void { @mov16(vector(&got, 41), rx(2, 41)); }",
            c2="WEST > RAMP, EAST",
        ),
        pe(
            """var count: u16 = 0; fn main() void {} task arrive(value: u32) void { count += 1; }
            comptime { @bind_data_task(arrive, data_id(2)); }""",
            c2="WEST > RAMP",
        ),
        machine=machine,
        pack_16bit=packed,
    )
    for simulator in in_every_order(image):
        assert_array_equal(simulator.read(1, 0, "got"), range(41))
        assert simulator.read(2, 0, "count") == wavelets


def test_map_reads_and_writes_the_fabric(tmp_path, machine):
    squarer = """fn square(x: f32) f32 { return x * x; }
        fn main() void { @map(square, rx(2, 50), tx(3, 50)); }"""
    image = compile_row(
        tmp_path,
        pe(sender(50), c2="RAMP > EAST"),
        pe(squarer, c2="WEST > RAMP", c3="RAMP > EAST"),
        pe(receiver(50, 3), c3="WEST > RAMP"),
        machine=machine,
    )
    for simulator in in_every_order(image):
        assert_array_equal(simulator.read(2, 0, "got"), np.arange(50) ** 2)


def test_switches_let_senders_take_turns(tmp_path, machine):
    pops = ".pop_mode = .{ .pop_on_advance = true }"
    turn = f"; .switches = .{{ .pos1 = .{{ .rx = RAMP }}, .ring_mode = true, {pops} }}"
    routes = ["RAMP > EAST", "WEST > EAST", "WEST > EAST"]
    senders = [
        pe(sender(40, first=40 * x, then=command("SWITCH_ADV", 2)), c2=route + turn)
        for x, route in enumerate(routes)
    ]
    image = compile_row(tmp_path, *senders, pe(receiver(120), c2="WEST > RAMP"), machine=machine)
    for simulator in in_every_order(image):
        assert_array_equal(simulator.read(3, 0, "got"), np.arange(120))
        assert [simulator.router(x, 0, 2).position for x in range(3)] == [1, 0, 0]


@pytest.mark.parametrize(
    ("mode", "positions"),
    [("no_pop", [1, 1, 1]), ("always_pop", [1, 0, 0]), ("pop_on_advance", [1, 1, 0])],
)
def test_pop_modes_decide_which_routers_obey(tmp_path, machine, mode, positions):
    pops = f".pop_mode = .{{ .{mode} = true }}"
    switch = f"; .switches = .{{ .pos1 = .{{ .tx = RAMP }}, {pops} }}"
    first = pe(
        f"fn main() void {{ {command('SWITCH_ADV', 2)} }}",
        c2=f"RAMP > EAST; .switches = .{{ {pops} }}",
    )
    rest = [pe(c2=route + switch) for route in ["WEST > EAST", "WEST > EAST", "WEST > RAMP"]]
    for simulator in in_every_order(compile_row(tmp_path, first, *rest, machine=machine)):
        assert [simulator.router(x, 0, 2).position for x in (1, 2, 3)] == positions


def test_a_send_can_advance_its_own_switch(tmp_path, machine):
    color = ", .fabric_color = @get_color(2)" if machine == "wse2" else ""
    source = f"""{counting(60)} fn main() void {{ fill();
        @fmovs(@get_dsd(fabout_dsd, .{{ .extent = 30, .advance_switch = true,
          .output_queue = @get_output_queue(2) {color} }}), vector(&x, 30));
        @fmovs(tx(2, 30), vector(&x[30], 30)); }}"""
    image = compile_row(
        tmp_path,
        pe(receiver(30), c2="EAST > RAMP"),
        pe(source, c2="RAMP > WEST; .switches = .{ .pos1 = .{ .tx = EAST } }"),
        pe(receiver(30), c2="WEST > RAMP"),
        machine=machine,
    )
    for simulator in in_every_order(image):
        assert_array_equal([*simulator.read(0, 0, "got"), *simulator.read(2, 0, "got")], range(60))


@pytest.mark.parametrize(
    ("kind", "fields", "kept"),
    [
        (
            "counter",
            ".count_data = true, .limit1 = 9, .max_counter = 3, .init_counter = 7",
            [i for i in range(50) if (i + 7) % 10 <= 3],
        ),
        (
            "sparse_counter",
            ".count_data = true, .limit1 = 9, .limit2 = 19, .max_counter = 1",
            [0, 1, 10, 11, *range(30, 50)],
        ),
        ("range", ".min_idx = 20, .max_idx = 24", range(20, 25)),
    ],
)
def test_filters_gate_the_ramp_only(tmp_path, machine, kind, fields, kept):
    words = np.arange(50) * 0x10001
    image = compile_row(
        tmp_path,
        pe(
            array("x", words, "u32") + "fn main() void { @mov32(tx(2, 50), vector(&x, 50)); }",
            c2="RAMP > EAST",
        ),
        pe(
            receiver(len(kept)),
            c2=f"WEST > RAMP, EAST; .filter = .{{ .kind = .{{ .{kind} = true }}, {fields} }}",
        ),
        pe(receiver(50), c2="WEST > RAMP"),
        machine=machine,
    )
    for simulator in in_every_order(image):
        assert_array_equal(simulator.read(1, 0, "got").view(np.uint32), words[list(kept)])
        assert_array_equal(simulator.read(2, 0, "got").view(np.uint32), words)


def test_teardown_lets_a_route_be_reversed(tmp_path, machine):
    def reversing(rx, tx, then):
        return f"""fn turn() void {{
              tile.color_config.reset_routes(@get_color(2), .{{ .rx = {rx}, .tx = {tx} }});
              tile.teardown.exit(@get_color(2));
              {then}
            }}
            comptime {{ @set_teardown_handler(turn, @get_color(2)); }}"""

    back = "var back: [30]f32;" + reversing("EAST", "RAMP", "@fmovs(vector(&back, 30), rx(2, 30));")
    echo = """var got: [30]f32; fn main() void { @fmovs(vector(&got, 30), rx(2, 30)); }"""
    image = compile_row(
        tmp_path,
        pe(sender(30, then=command("TEARDOWN")) + back, c2="RAMP > EAST"),
        pe("fn main() void {}" + reversing("EAST", "WEST", ""), c2="WEST > EAST"),
        pe(
            echo + reversing("RAMP", "WEST", "@fnegs(tx(2, 30), vector(&got, 30));"),
            c2="WEST > RAMP",
        ),
        machine=machine,
    )
    for simulator in in_every_order(image):
        assert_array_equal(simulator.read(0, 0, "back"), -np.arange(30))


def test_a_control_wavelet_ends_a_receive_and_starts_its_task(tmp_path, machine):
    sentinel = "@mov32(control(2), ctrl.encode_control_task_payload(@get_control_task_id(40)) | 7);"
    image = compile_row(
        tmp_path,
        pe(sender(20, first=1, then=sentinel), c2="RAMP > EAST"),
        pe(
            """var got: [32]f32; var ender: u32;
            task end() void { @mov32(&ender, rx(2, 1)); }
            comptime { @bind_local_task(end, id(10)); }
            fn main() void {
              @fmovs(vector(&got, 32), rx(2, 32),
                .{ .async = true, .on_control = .{ .activate = end } });
            }""",
            c2="WEST > RAMP, EAST",
        ),
        pe(
            """var count: u16 = 0; var seen: u16 = 0; fn main() void {}
            task arrive(value: f32) void { count += 1; }
            task sentinel(data: u16) void { seen = 100 * data + count; }
            comptime {
              @bind_data_task(arrive, data_id(2));
              @bind_control_task(sentinel, @get_control_task_id(40));
            }""",
            c2="WEST > RAMP",
        ),
        machine=machine,
    )
    for simulator in in_every_order(image):
        assert_array_equal(simulator.read(1, 0, "got"), [*range(1, 21), *[0] * 12])
        assert simulator.read(1, 0, "ender") & 0xFFFF == 7
        assert simulator.read(2, 0, "seen") == 720


def test_a_poller_sees_a_long_send_arrive(tmp_path, machine):
    source = f"""{counting(99)}
        fn main() void {{ @fmovs(tx(2, 99), vector(&x, 99), .{{ .async = true }}); }}"""
    poller = """var got: [99]f32; const status = tile.input_queue_status;
        fn main() void {
          while (!status.is_full(status.get(), @get_input_queue(2))) {}
          @fadds(vector(&got, 99), rx(2, 99), 1.0);
        }"""
    image = compile_row(
        tmp_path, pe(source, c2="RAMP > EAST"), pe(poller, c2="WEST > RAMP"), machine=machine
    )
    for simulator in in_every_order(image):
        assert_array_equal(simulator.read(1, 0, "got"), 1)
