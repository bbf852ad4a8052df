"""The libraries that span PEs: collectives, the tally and the FFT."""

from pathlib import Path

import numpy as np
import pytest
from support.sdk import ARCHES, get, put, start, start_built, write_program

from photomask.isa.image import Direction
from photomask.sdk.cslc import compile_command
from photomask.sdk.tensors import MemcpyDataType
from photomask.sdk.utils import memcpy_view
from photomask.simulator import Simulator

COUNT = 11  # More than any queue holds.
BROADCAST, SCATTER, GATHER, REDUCE = range(4)
COLLECTIVES = """
param c2d;
const axis = @import_module("<collectives_2d/pe>", .{ .dim_params = c2d.AXIS });
const next_id = @get_local_task_id(15);
// Operation and root of each step. Each works on the result of the last, with no barrier between.
var script = @zeros([2 * 12]u32);
var data = @zeros([LENGTH]f32);
var step: u16 = 0;
task next() void {
  if (step == 12) { sys.unblock_cmd_stream(); return; }
  const root = @as(u16, script[2 * step + 1]);
  const words = @ptrcast([*]u32, &data);
  switch (script[2 * step]) {
    0 => { axis.broadcast(root, words, 11, next_id); },
    1 => { axis.scatter(root, words, words, 11, next_id); },
    2 => { axis.gather(root, words, words, 11, next_id); },
    else => { axis.reduce_fadds(root, &data, &data, 11, next_id); },
  }
  step += 1;
}
fn main() void { axis.init(); step = 0; @activate(next_id); }
comptime { @bind_local_task(next, next_id); }
"""
COLLECTIVE_PARAMS = """.c2d = collectives.get_params(x, y, .{
  .AXIS_colors = .{ @get_color(10), @get_color(3) },
  .AXIS_entrypoints = .{ @get_local_task_id(12), @get_local_task_id(13) } })"""


def apply_collective(line, operation, root):
    """What the operation does to `line[pe, element]`."""
    if operation == BROADCAST:
        line[:, :COUNT] = line[root, :COUNT]
    elif operation == SCATTER:
        line[:, :COUNT] = line[root].reshape(-1, COUNT).copy()
    elif operation == GATHER:
        line[root] = line[:, :COUNT].flatten()
    else:
        line[root, :COUNT] = line[:, :COUNT].sum(axis=0)


@pytest.mark.parametrize("arch", ARCHES)
@pytest.mark.parametrize(("axis", "size"), [("x", (5, 2)), ("y", (3, 4)), ("x", (1, 1))])
def test_random_sequences_of_collectives(tmp_path, arch, axis, size):
    width, height = size
    pes = width if axis == "x" else height
    start(
        tmp_path,
        COLLECTIVES.replace("AXIS", axis).replace("LENGTH", str(pes * COUNT)),
        {"script": "[*]u32", "data": "[*]f32", "main": "fn() void"},
        arch,
        size=size,
        prelude='const collectives = @import_module("<collectives_2d/params>");',
        params=COLLECTIVE_PARAMS.replace("AXIS", axis),
    )
    for seed in range(12):
        rng = np.random.default_rng(seed)
        script = rng.integers(0, [4, pes], (12, 2)).astype(np.uint32)
        data = rng.integers(-99, 99, (height, width, pes * COUNT)).astype(np.float32)
        runtime = start_built("out", shuffle=seed or None)
        put(runtime, "script", np.tile(script.ravel(), (height, width, 1)))
        put(runtime, "data", data)
        runtime.launch("main")
        for line in data if axis == "x" else data.swapaxes(0, 1):
            for operation, root in script:
                apply_collective(line, operation, root)
        np.testing.assert_array_equal(get(runtime, "data", data.shape, np.float32), data)


TALLY = """
param tally_params;
const done_id = @get_local_task_id(15);
const tally = @import_module("<kernels/tally/pe>", .{
  .tally_params = tally_params, .callback = done_id,
  .input_queues = [2]u16{ 2, 3 }, .output_queues = [2]u16{ 4, 5 },
});
// What to add, and whether to signal completion.
var order = @zeros([2]u32);
// How often the callback ran, and the total that it saw.
var result = @zeros([2]u32);
task done() void { result[0] += 1; result[1] = tally.local_tally; }
fn main() void {
  tally.bump_tally(order[0]);
  if (order[1] != 0) { tally.signal_completion(); }
  sys.unblock_cmd_stream();
}
comptime { @bind_local_task(done, done_id); }
"""


def tally_layout(width, height, total):
    prelude = f"""const tally = @import_module("<kernels/tally/layout>", .{{
      .kernel_width = {width}, .kernel_height = {height}, .phase2_tally = {total},
      .colors = [3]color{{ @get_color(1), @get_color(2), @get_color(3) }},
      .output_color = @get_color(0) }});"""
    exports = {"order": "[*]u32", "result": "[*]u32", "main": "fn() void"}
    params = ".tally_params = tally.get_params(x, y)"
    return {"exports": exports, "size": (width, height), "prelude": prelude, "params": params}


@pytest.mark.parametrize("arch", ARCHES)
@pytest.mark.parametrize("size", [(3, 4), (4, 1), (1, 2)])
@pytest.mark.parametrize("last", ["signal", "count"])
def test_the_tally_waits_for_every_signal_and_every_count(tmp_path, arch, size, last):
    width, height = size
    total = 3 * width * height + (last == "count")
    runtime = start(tmp_path, TALLY, arch=arch, shuffle=5, **tally_layout(width, height, total))

    def corner_after(orders):
        put(runtime, "order", orders)
        runtime.launch("main")
        return get(runtime, "result", orders.shape)[0, -1].tolist()

    orders = np.tile(np.array([3, 1], np.uint32), (height, width, 1))
    orders[-1, 0, 1] = last != "signal"
    assert corner_after(orders) == [0, 0]
    orders[:] = 0
    orders[-1, 0, int(last == "signal")] = 1
    assert corner_after(orders) == [1, total]


def test_the_tally_takes_merged_parameters_as_in_old_sources(tmp_path):
    old = TALLY.replace(".{\n  .tally_params = tally_params,", "@concat_structs(tally_params, .{")
    old = old.replace(".input_queues = [2]u16{ 2, 3 }, ", "")
    flags = write_program(tmp_path, old.replace("\n});", "\n}));"), **tally_layout(2, 1, 4))
    compile_command(flags, tmp_path)
    runtime = start_built("out")
    put(runtime, "order", np.full((1, 2, 2), 2, np.uint32))
    runtime.launch("main")
    assert get(runtime, "result", (1, 2, 2))[0, -1].tolist() == [1, 4]


def test_without_a_callback_the_tally_sends_its_total_north(tmp_path):
    pe = TALLY.replace(".callback = done_id,", "").replace("@zeros([2]u32)", "[2]u32{ 5, 1 }")
    simulator = Simulator(
        compile_command(write_program(tmp_path, pe, **tally_layout(3, 2, 30)), tmp_path)
    )
    corner, total = (2, 0, Direction.NORTH, 0), np.zeros(1, np.uint32)
    simulator.open_drain(*corner)
    simulator.launch("main")
    simulator.wait(simulator.drain(*corner, total))
    assert total[0] == 30


FFT_LAYOUT = """
const memcpy = @import_module("<memcpy/get_params>", .{{ .width = {side}, .height = {side} }});
const fft = @import_module("<kernels/fft/fft3d_layout>", .{{ .width = {side}, .memcpy = memcpy }});
layout {{ @set_rectangle({side}, {side}); fft.FFT_kernel({side}, 8, {kind}); }}
"""


@pytest.mark.parametrize(
    ("arch", "side", "kind", "dtype"), [("wse2", 2, "f16", np.float16), ("wse3", 4, "f32", "f4")]
)
def test_fft_matches_numpy(arch, side, kind, dtype):
    Path("fft.csl").write_text(FFT_LAYOUT.format(side=side, kind=kind))
    compile_command(["fft.csl", f"--arch={arch}", "--memcpy", "--channels=1"], Path(), strict=True)
    runtime, block = start_built("out", shuffle=1), 8 // side
    wide = MemcpyDataType.MEMCPY_32BIT if kind == "f32" else MemcpyDataType.MEMCPY_16BIT

    def arrange(cube):
        """[y, x, z] as each PE holds it: [z, y, x, part]."""
        pencils = cube.reshape(side, block, side, block, 8).transpose(0, 2, 4, 1, 3)
        return np.stack([pencils.real, pencils.imag], axis=-1).ravel()

    def send(name, numbers):
        words = np.zeros(numbers.size, np.uint32)
        memcpy_view(words, dtype)[:] = numbers
        count = words.size // side**2
        runtime.memcpy_h2d(runtime.get_id(name), words, 0, 0, side, side, count, data_type=wide)
        return words

    send("twiddle_array", np.tile(np.exp(2j * np.pi * np.arange(4) / 8).view(float), side**2))
    cube = np.random.default_rng(0).integers(-9, 9, (8, 8, 16)).astype(float).view(complex)
    for launch, expected in [
        (("csfftExecC2C", 0, 0), np.fft.fftn(cube)),
        (("csfftExecC2C", 0, 1), np.fft.ifftn(cube)),
        (("csfftExecR2C", 2), np.fft.fftn(cube.real, norm="forward")),
        (("csfftExecC2R", 1), np.fft.ifftn(cube, norm="ortho").real),
    ]:
        words = send("X", arrange(cube))
        runtime.launch(*launch)
        count = words.size // side**2
        runtime.memcpy_d2h(words, runtime.get_id("X"), 0, 0, side, side, count, data_type=wide)
        tolerance = 4 * np.finfo(dtype).eps * np.abs(expected).max()
        np.testing.assert_allclose(memcpy_view(words, dtype), arrange(expected), atol=tolerance)
