"""SdkRuntime against NumPy's idea of where each element belongs."""

import sys

import numpy as np
import pytest
from support.sdk import ARCHES, get, put, start, start_built, write_program

from photomask.errors import PhotomaskError
from photomask.sdk import stand_ins
from photomask.sdk.cslc import compile_command
from photomask.sdk.platforms import get_platform
from photomask.sdk.runtime import SdkRuntime
from photomask.sdk.tensors import MemcpyDataType, MemcpyOrder
from photomask.sdk.utils import calculate_cycles, input_array_to_u32, memcpy_view

WIDTH, HEIGHT, COUNT = 5, 4, 3
SHAPE = (HEIGHT, WIDTH, COUNT)
ORDERS = [(MemcpyOrder.ROW_MAJOR, "C"), (MemcpyOrder.COL_MAJOR, "F")]

STORE = """
var words = @zeros([3]u32);
var halves = @zeros([3]u16);
var seen = @zeros([5]f32);
fn record(a: i16, b: u32, c: f32, d: f16, e: i32) void {
  seen = [5]f32{ @as(f32, a), @as(f32, b), c, @as(f32, d), @as(f32, e) };
  sys.unblock_cmd_stream();
}
fn forget() void {}
"""
STORE_EXPORTS = {
    "words": "[*]u32",
    "halves": "[*]u16",
    "seen": "[*]f32",
    "record": "fn(i16, u32, f32, f16, i32) void",
    "forget": "fn() void",
}

STREAM_QUEUES = """
const in_color = @get_color(@bitcast(u16, sys.MEMCPYH2D_1));
const out_color = @get_color(@bitcast(u16, sys.MEMCPYD2H_1));
const in_queue = @get_input_queue(2);
const out_queue = @get_output_queue(3);
comptime {
  @comptime_assert(@type_of(memcpy_params.MEMCPYH2D_2) == void);
  @initialize_queue(in_queue, .{ .color = in_color });
  @initialize_queue(out_queue, if (@is_arch("wse3")) .{ .color = out_color } else .{});
}
"""
ECHO = f"""{STREAM_QUEUES}
task twice(value: u32) void {{
  @mov32(sys.get_streaming_fabout_dsd(out_color, 1, out_queue), 2 * value);
}}
comptime {{
  @bind_data_task(twice, @get_data_task_id(if (@is_arch("wse2")) in_color else in_queue));
}}
"""
RELAY = f"""{STREAM_QUEUES}
var ring = @zeros([16]i16);
const fifo = @allocate_fifo(ring);
task main() void {{
  const in = @get_dsd(fabin_dsd, .{{ .extent = 100, .input_queue = in_queue }});
  @add16(fifo, in, 3, .{{ .async = true }});
  @mov16(sys.get_streaming_fabout_dsd(out_color, 100, out_queue), fifo, .{{ .async = true }});
}}
comptime {{ @bind_local_task(main, @get_local_task_id(8)); @activate(@get_local_task_id(8)); }}
"""
STREAMS = ".MEMCPYH2D_1 = @as(i16, 4), .MEMCPYD2H_1 = @as(i16, 5)"


@pytest.fixture(scope="module")
def store_build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    compile_command(write_program(folder, STORE, STORE_EXPORTS, size=(WIDTH, HEIGHT)), folder)
    return folder / "out"


@pytest.fixture
def store(store_build):
    return start_built(store_build)


def numbered(*shape):
    return np.arange(1, np.prod(shape) + 1, dtype=np.uint32).reshape(shape)


def on_pes(runtime, name, dtype):
    """Read without memcpy, so that a mistake in both directions cannot cancel."""
    rows = [[runtime.read_symbol(x, y, name, dtype) for x in range(WIDTH)] for y in range(HEIGHT)]
    return np.array(rows)


@pytest.mark.parametrize(("order", "letter"), ORDERS)
@pytest.mark.parametrize(
    ("name", "dtype", "data_type"),
    [
        ("words", np.uint32, MemcpyDataType.MEMCPY_32BIT),
        ("halves", np.uint16, MemcpyDataType.MEMCPY_16BIT),
    ],
)
def test_copies_place_every_element(store, order, letter, name, dtype, data_type):
    data = numbered(2, 3, COUNT) + 0x50000
    how = {"order": order, "data_type": data_type}
    store.memcpy_h2d(store.get_id(name), data.ravel(letter), 2, 1, 3, 2, COUNT, **how)
    expected = np.zeros(SHAPE, dtype)
    expected[1:3, 2:5] = data
    np.testing.assert_array_equal(on_pes(store, name, dtype), expected)

    back = np.full(expected.size, 0xFFFF_FFFF, np.uint32)
    store.memcpy_d2h(back, store.get_id(name), 0, 0, WIDTH, HEIGHT, COUNT, **how)
    np.testing.assert_array_equal(back, expected.ravel(letter))


def test_copies_move_bits_not_values(store):
    signalling_nans = numbered(*SHAPE) + 0x7F80_0000
    put(store, "words", signalling_nans.view(np.float32))
    back = get(store, "words", SHAPE, np.float32)
    np.testing.assert_array_equal(back.view(np.uint32), signalling_nans)


@pytest.mark.parametrize(("order", "letter"), ORDERS)
def test_broadcasts_and_strides(store, order, letter):
    words, everywhere = store.get_id("words"), (0, 0, WIDTH, HEIGHT, COUNT)
    for send, shape in (
        (store.memcpy_h2d_rowbcast, (HEIGHT, 1, COUNT)),
        (store.memcpy_h2d_colbcast, (1, WIDTH, COUNT)),
    ):
        send(words, numbered(*shape).ravel(letter), *everywhere, order=order)
        expected = np.broadcast_to(numbered(*shape), SHAPE).copy()
        np.testing.assert_array_equal(on_pes(store, "words", np.uint32), expected)

    expected[::3, ::2] = 100 + numbered(2, 3, COUNT)
    store.memcpy_h2d_stride(words, expected[::3, ::2].ravel(letter), *everywhere, 2, 3, order=order)
    np.testing.assert_array_equal(on_pes(store, "words", np.uint32), expected)


@pytest.mark.parametrize("finish", ["stop", "task_wait", "is_task_done", "later command"])
def test_a_nonblocking_read_is_filled_once_it_is_done(store, finish):
    words, result = store.get_id("words"), np.zeros(2 * COUNT, np.uint32)
    store.memcpy_h2d(words, numbered(COUNT), 1, 1, 1, 1, COUNT, nonblock=True)
    task = store.memcpy_d2h(result[::2], words, 1, 1, 1, 1, COUNT, nonblock=True)
    if finish == "stop":
        store.stop()
    elif finish == "task_wait":
        store.task_wait(task)
    elif finish == "is_task_done":
        assert store.is_task_done(task)
    else:
        get(store, "seen", (1, 1, 1))
    assert result.tolist() == [1, 0, 2, 0, 3, 0]


def test_launch_converts_each_argument(store):
    store.launch("record", np.int16(-7), 1 << 31, 2, np.float16(0.5), -70000)
    assert get(store, "seen", (1, 1, 5), np.float32).ravel().tolist() == [-7, 2**31, 2, 0.5, -70000]


def test_call_takes_raw_words(store):
    half, single = np.float16(-3).view(np.uint16), np.float32(1.5).view(np.uint32)
    store.call("record", np.array([0xFFFF, 9, single, half, 4], np.uint32))
    assert get(store, "seen", (1, 1, 5), np.float32).ravel().tolist() == [-1, 9, 1.5, -3, 4]


@pytest.mark.parametrize("arch", ARCHES)
@pytest.mark.parametrize(("order", "letter"), ORDERS)
def test_streams_reach_a_data_task_and_come_back(tmp_path, arch, order, letter):
    runtime = start(tmp_path, ECHO, {}, arch, size=(3, 2), streams=STREAMS)
    data, back = numbered(2, 3, 4) << 12, np.zeros(24, np.uint32)
    # A stream carries whole wavelets whatever data_type says.
    how = {"streaming": True, "order": order, "data_type": MemcpyDataType.MEMCPY_16BIT}
    runtime.memcpy_h2d(4, data.ravel(letter), 0, 0, 3, 2, 4, nonblock=True, **how)
    runtime.memcpy_d2h(back, 5, 0, 0, 3, 2, 4, **how)
    np.testing.assert_array_equal(back, 2 * data.ravel(letter))


@pytest.mark.parametrize("arch", ARCHES)
def test_a_program_that_never_launches_relays_a_stream_through_a_fifo(tmp_path, arch):
    runtime = start(tmp_path, RELAY, {}, arch, streams=STREAMS)
    data, back = np.arange(-50, 50, dtype=np.int16), np.zeros(100, np.uint32)
    runtime.memcpy_h2d(4, input_array_to_u32(data, 1, 100), 0, 0, 1, 1, 100, streaming=True)
    runtime.memcpy_d2h(back, 5, 0, 0, 1, 1, 100, streaming=True)
    np.testing.assert_array_equal(memcpy_view(back, np.int16), data + 3)


def test_polling_a_stalled_fabric_ends_in_a_diagnosis(store):
    task = store.launch("forget", nonblock=True)
    assert not store.is_task_done(task)
    with pytest.raises(PhotomaskError, match="unblock_cmd_stream"):
        while not store.is_task_done(task):
            pass


WORDS = numbered(COUNT)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda r: r.get_id("wrds"), "did you mean 'words'"),
        (lambda r: r.launch("words"), "no PE exports a function 'words'"),
        (lambda r: r.launch("record", 1), "takes 5 arguments, not 1"),
        (lambda r: r.launch("record", 40000, 0, 0.0, 0.0, 0), "a: i16, which cannot hold 40000"),
        (lambda r: r.launch("record", 0, 0.5, 0.0, 0.0, 0), "b: u32, which cannot hold 0.5"),
        (lambda r: r.memcpy_h2d(0, WORDS.astype(float), 0, 0, 1, 1, 3), "32-bit.*not float64"),
        (lambda r: r.memcpy_h2d(0, [1, 2, 3], 0, 0, 1, 1, 3), "NumPy array, not list"),
        (lambda r: r.memcpy_h2d(0, WORDS, 0, 0, 2, 1, 3), "has 3 elements.* = 6"),
        (lambda r: r.memcpy_h2d(0, numbered(2, 3).T, 0, 0, 2, 1, 3), "not C-contiguous"),
        (lambda r: r.memcpy_h2d(0, WORDS, WIDTH, 0, 1, 1, 3), "leaves the program's 5 x 4"),
        (lambda r: r.memcpy_h2d(0, WORDS, 0, 0, 1, 1, 1.5), "elem_per_pe must be an integer"),
        (lambda r: r.memcpy_h2d("words", WORDS, 0, 0, 1, 1, 3), "get_id"),
        (lambda r: r.memcpy_h2d(3, WORDS, 0, 0, 1, 1, 3), "record"),
        (lambda r: r.memcpy_h2d(0, WORDS, 0, 0, 1, 1, 3, streaming=True), "MEMCPYH2D colours"),
        (lambda r: r.memcpy_h2d(0, WORDS, 0, 0, 1, 1, 3, order="C"), "MemcpyOrder"),
        (lambda r: r.memcpy_d2h(np.frombuffer(bytes(4), "f4"), 0, 0, 0, 1, 1, 1), "read-only"),
        (lambda r: r.read_symbol(9, 0, "words"), "outside"),
        (lambda r: r.task_wait(None), "not a task"),
        (lambda r: (r.stop(), r.launch("forget")), "has been stopped"),
        (lambda r: (r.stop(), r.load(), r.launch("forget")), r"call run\(\)"),
    ],
)
def test_misuse_is_explained(store, misuse, message):
    with pytest.raises(PhotomaskError, match=message):
        misuse(store)


def test_a_real_system_is_refused_not_simulated(store_build):
    for connect in (lambda address: SdkRuntime(store_build, cmaddr=address), get_platform):
        with pytest.raises(PhotomaskError, match="cannot reach the system at wafer"):
            connect("wafer")
        assert connect("") is not None


def test_stand_ins_last_only_for_the_block():
    with stand_ins():
        from cerebras.sdk import sdk_utils
        from cerebras.sdk.runtime import sdkruntimepybind

        with pytest.raises(ModuleNotFoundError):
            import cerebras.sdk.client  # noqa: F401
    assert (sdkruntimepybind.SdkRuntime, sdk_utils.memcpy_view) == (SdkRuntime, memcpy_view)
    assert not [name for name in sys.modules if name.startswith("cerebras")]


def test_on_tick_can_watch_and_stop_a_running_program(tmp_path):
    class Enough(Exception):
        pass

    def watch(peek):
        raise Enough(np.frombuffer(peek("turns", 0, 0), np.uint32))

    pe = "var turns = [2]u32{ 0, 7 };\nfn spin() void { while (true) { turns[0] += 1; } }"
    compile_command(write_program(tmp_path, pe, {"turns": "[*]u32", "spin": "fn() void"}), tmp_path)
    with stand_ins(on_tick=watch):
        runtime = SdkRuntime("out")
    runtime.load()
    runtime.run()
    with pytest.raises(Enough) as stopped:
        runtime.launch("spin")
    runtime.stop()  # Returns, though the PE would spin on.
    turns, marker = stopped.value.args[0]
    assert turns > 0
    assert marker == 7


def test_sdk_utils_pack_and_view_words():
    container = np.full((2, 2), 0xABCD_0000, np.uint32)
    memcpy_view(container, np.float16)[1] = 1.0
    assert container.tolist() == [[0xABCD_0000] * 2, [0xABCD_3C00] * 2]

    data = np.array([[-1, 2], [3, 4]], np.int16)
    assert input_array_to_u32(data, None, 2).tolist() == [0xFFFF, 2, 3, 4]
    assert input_array_to_u32(data, 0, 2).tolist() == [0xFFFF, 0x1_0002, 3, 0x1_0004]

    start_and_end = np.array([0xFFFF, 2, 0, 5, 3, 1], np.uint16).view(np.float32)
    assert calculate_cycles(start_and_end) == (1 << 32) + 6


def never_unblocking(folder, body="", declarations="", **layout):
    pe = f"{declarations}\nvar x = @zeros([1]u32);\nfn main() void {{ x[0] = 9; {body} }}"
    return start(folder, pe, {"x": "[*]u32", "main": "fn() void"}, **layout)


@pytest.mark.parametrize("nonblock", [False, True])
def test_a_program_that_never_unblocks_may_launch_once_and_stop(tmp_path, capsys, nonblock):
    runtime = never_unblocking(tmp_path)
    runtime.launch("main", nonblock=nonblock)
    runtime.stop()
    assert runtime.read_symbol(0, 0, "x", "u4") == 9
    assert "warning: the program never calls unblock_cmd_stream()" in capsys.readouterr().err


@pytest.mark.parametrize("follow", [lambda r: get(r, "x", (1, 1, 1)), lambda r: r.launch("main")])
def test_no_command_can_follow_a_launch_that_never_unblocks(tmp_path, follow):
    runtime = never_unblocking(tmp_path)
    runtime.launch("main")
    with pytest.raises(PhotomaskError, match="unblock_cmd_stream"):
        follow(runtime)


def test_a_launch_that_never_unblocks_hides_no_stall(tmp_path):
    receive = "@mov32(&x[0], @get_dsd(fabin_dsd, .{ .extent = 1, .input_queue = in_queue }));"
    runtime = never_unblocking(tmp_path, receive, STREAM_QUEUES, streams=STREAMS)
    with pytest.raises(PhotomaskError, match="waits in @mov32"):
        runtime.launch("main")

    runtime = never_unblocking(tmp_path, "", STREAM_QUEUES, streams=STREAMS)
    runtime.memcpy_d2h(np.zeros(1, np.uint32), 5, 0, 0, 1, 1, 1, streaming=True, nonblock=True)
    runtime.launch("main", nonblock=True)
    with pytest.raises(PhotomaskError, match="0 of the 1 wavelets"):
        runtime.stop()


def test_doubtful_copies_work_and_warn_once(tmp_path, capsys):
    flags = write_program(tmp_path, "var x = @zeros([2]f32);", {"x": "[*]f32"})
    layout = tmp_path / "layout.csl"
    layout.write_text(layout.read_text().replace("[*]f32, true", "[*]f32, false"))
    compile_command(flags, tmp_path)
    runtime, data = start_built("out"), np.array([[[1, 2]]], np.float32)
    assert not get(runtime, "x", data.shape).any()
    assert not capsys.readouterr().err
    for _ in range(2):
        put(runtime, "x", data)
    np.testing.assert_array_equal(get(runtime, "x", data.shape, np.float32), data)
    assert capsys.readouterr().err.count("'x', which is exported as immutable") == 1
    runtime.memcpy_d2h(data, 0, 0, 0, 1, 1, 2, data_type=MemcpyDataType.MEMCPY_16BIT)
    assert "'x' is a [*]f32, but is copied as 16-bit data" in capsys.readouterr().err


@pytest.mark.parametrize("keyword", ["arr", "np_arr"])
def test_the_array_to_widen_has_two_names(keyword):
    given = {keyword: np.array([7, 8], np.uint16), "sentinel": 1, "fast_dim_sz": 2}
    assert input_array_to_u32(**given).tolist() == [7, 1 << 16 | 8]
