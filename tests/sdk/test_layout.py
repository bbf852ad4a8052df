"""SdkLayout: data must arrive whole, wherever regions and ports are put."""

from pathlib import Path

import numpy as np
import pytest
from support.sdk import start_built

from photomask.errors import PhotomaskError
from photomask.sdk.layout import (
    Color,
    Edge,
    IntRectangle,
    IntVector,
    Route,
    RoutingPosition,
    SdkLayout,
    get_edge_routing,
)
from photomask.sdk.platforms import SdkTarget

COUNT = 20
# Receives COUNT elements into `data`, adds `extra`, and sends them on. Either end may be absent.
RELAY = """
param source = {};
param sink = {};
param extra: u16 = 0;
export var data: [20]u32;
const memory = @get_dsd(mem1d_dsd, .{ .base_address = &data, .extent = 20 });
const input = @get_input_queue(2);
const output = @get_output_queue(3);
task main() void {
  if (@type_of(source) != void) {
    @mov32(memory, @get_dsd(fabin_dsd, .{ .extent = 20, .input_queue = input }));
  }
  for (@range(u16, 20)) |i| { data[i] += extra; }
  if (@type_of(sink) != void) {
    @mov32(@get_dsd(fabout_dsd, if (@is_arch("wse3")) .{ .extent = 20, .output_queue = output }
        else .{ .extent = 20, .output_queue = output, .fabric_color = @get_color(sink) }), memory);
  }
}
comptime {
  @bind_local_task(main, @get_local_task_id(8));
  @activate(@get_local_task_id(8));
  if (@type_of(source) != void) { @initialize_queue(input, .{ .color = @get_color(source) }); }
  if (@type_of(sink) != void and @is_arch("wse3")) {
    @initialize_queue(output, .{ .color = @get_color(sink) });
  }
}
"""


def route(rx=(), tx=()):
    return RoutingPosition().set_input(rx).set_output(tx)


def relay(layout, name, at, size=(1, 1), source=None, sink=None, extra=0):
    """A region, with its input port on the edge `source` and its output port on `sink`."""
    Path("relay.csl").write_text(RELAY)
    region = layout.create_code_region("relay.csl", name, *size)
    region.place(*at)
    region.set_param_all("extra", extra)
    ports = []
    for edge, param, create, position in (
        (source, "source", region.create_input_port, route(tx=[Route.RAMP])),
        (sink, "sink", region.create_output_port, route(rx=[Route.RAMP])),
    ):
        if edge:
            region.set_param_all(region.color(param))
            ports.append(create(region.color(param), edge, [position], COUNT))
    return region, *ports


@pytest.mark.parametrize("seed", range(6))
def test_a_pipeline_works_wherever_its_stages_lie(seed):
    rng = np.random.default_rng(seed)
    layout = SdkLayout(list(SdkTarget)[seed % 2])
    ports = []
    for stage, spot in enumerate(rng.permutation(12)[:5]):
        source, sink = rng.choice(list(Edge), 2)
        at = (1 + spot % 4 * 2, 1 + spot // 4 * 2)
        ports += relay(layout, f"stage{stage}", at, (1, 1), source, sink, extra=1 << stage)[1:]
    for tx, rx in zip(ports[1:-1:2], ports[2::2], strict=True):
        layout.connect(tx, rx)
    inlet, outlet = layout.create_input_stream(ports[0]), layout.create_output_stream(ports[-1])
    runtime = start_built(layout.compile("out"), shuffle=seed)
    data, result = rng.integers(0, 1 << 31, COUNT, np.uint32), np.zeros(COUNT, np.uint32)
    runtime.receive(runtime.get_port_id(outlet), result, COUNT, nonblock=True)
    runtime.send(inlet, data, nonblock=True)
    runtime.stop()
    np.testing.assert_array_equal(result, data + 31)


@pytest.mark.parametrize("at", [(1, 3), (6, 3), (6, 0), (6, 7)])
def test_wide_ports_keep_their_lanes_in_order(at):
    layout = SdkLayout(SdkTarget.WSE3)
    senders, tx = relay(layout, "senders", (0, 3), (1, 3), sink=Edge.RIGHT)
    _, rx = relay(layout, "receivers", at, (1, 3), source=Edge.LEFT)
    data = np.arange(3 * COUNT, dtype=np.uint32).reshape(3, COUNT)
    senders.set_symbol_all("data", data, COUNT, 3)
    layout.connect(tx, rx)
    runtime = start_built(layout.compile("out"))
    runtime.stop()
    arrived = [runtime.read_symbol(at[0], at[1] + lane, "data", "uint32") for lane in range(3)]
    np.testing.assert_array_equal(arrived, data)


def test_painted_routes_params_and_blocks_of_data():
    layout = SdkLayout(SdkTarget.WSE2)
    row, *_ = relay(layout, "row", (0, 0), (3, 1))
    grid, *_ = relay(layout, "grid", (0, 0), (2, 2))
    assert layout.vstack([row, grid]) == 3
    color = Color("source", 7)
    last = get_edge_routing(Edge.RIGHT, [route([Route.WEST], [Route.RAMP])])
    row.paint_all(color, [route([Route.WEST], [Route.RAMP, Route.EAST])], [last])
    row.set_param_all(color)
    row.set_param_range(IntRectangle(IntVector(1, 0), IntVector(2, 1)), "extra", 5)
    matrix = np.arange(8 * 10, dtype=np.uint32).reshape(8, 10)
    grid.set_symbol_all("data", matrix.ravel(), 10, 8)
    inlet = layout.create_input_stream_from_loc(IntVector(0, 0), color)
    runtime = start_built(layout.compile("out"))
    runtime.send(inlet, np.full(COUNT, 9, np.uint32))
    runtime.stop()
    assert [runtime.read_symbol(x, 0, "data", "uint32")[-1] for x in range(3)] == [9, 14, 9]
    np.testing.assert_array_equal(runtime.read_symbol(1, 1, "data", "u4"), matrix[:4, 5:].ravel())


HALVES = """
param source: KIND;
export var data: [4]u16;
const queue = @get_input_queue(2);
task main() void {
  @mov16(@get_dsd(mem1d_dsd, .{ .base_address = &data, .extent = 4 }),
         @get_dsd(fabin_dsd, .{ .extent = 4, .input_queue = queue }));
}
comptime {
  @bind_local_task(main, @get_local_task_id(8));
  @activate(@get_local_task_id(8));
  @initialize_queue(queue, .{ .color = @get_color(@get_int(source)) });
}
"""


@pytest.mark.parametrize(("kind", "host_type"), [("u16", np.uint16), ("color", np.uint32)])
def test_halves_share_a_wavelet_in_the_new_dialect_only(kind, host_type):
    Path("halves.csl").write_text(HALVES.replace("KIND", kind))
    layout = SdkLayout(SdkTarget.WSE3)
    region = layout.create_code_region("halves.csl", "halves", 1, 1)
    region.set_param_all(Color("source"))
    port = region.create_input_port(Color("source"), Edge.TOP, [route(tx=[Route.RAMP])], 4)
    inlet = layout.create_input_stream(port)
    runtime = start_built(layout.compile("out"))
    runtime.send(inlet, np.array([1, 2, 3, 4], host_type))
    runtime.stop()
    assert runtime.read_symbol(0, 0, "data", "uint16").tolist() == [1, 2, 3, 4]


def test_mistakes_are_explained():
    layout = SdkLayout(SdkTarget.WSE3)
    first, rx = relay(layout, "first", (0, 0), source=Edge.LEFT)
    second, tx = relay(layout, "second", (0, 0), sink=Edge.RIGHT)
    _, wide = relay(layout, "wide", (5, 0), (1, 2), source=Edge.LEFT)
    for mistake, message in [
        (lambda: layout.compile("out"), "overlaps"),
        (lambda: layout.connect(rx, tx), "not an output port"),
        (lambda: layout.connect(tx, wide), "from 1 PEs, but .* on 2"),
        (lambda: layout.create_input_stream(wide), "one PE wide"),
        (lambda: first.set_param(IntVector(1, 0), "extra", 1), "do not lie in"),
        (lambda: first.set_param_all("extra", 0.5), "integer or a Color"),
        (lambda: Color("high", 24), "0 to 23"),
        (lambda: (second.place(2, 2), layout.connect(tx, rx), layout.compile("out")), "no free"),
    ]:
        with pytest.raises(PhotomaskError, match=message):
            mistake()
