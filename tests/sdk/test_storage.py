"""The stored image: it comes back whole, or says why not."""

import json
import random
import zipfile
from dataclasses import asdict

import numpy as np
import pytest
from support.sdk import write_program

from photomask.errors import PhotomaskError
from photomask.isa.image import PopMode
from photomask.isa.storage import load_image
from photomask.sdk.cslc import compile_command
from photomask.sdk.runtime import SdkRuntime

PE = """
var data = [3]f32{ 1.0, 2.0, 3.0 };
var ring = @zeros([4]u32);
const fifo = @allocate_fifo(ring);
task idle() void { @mov32(fifo, @get_dsd(mem1d_dsd, .{ .base_address = &data, .extent = 3 })); }
fn work(n: i16) void { @assert(n > 0); }
comptime {
  @bind_local_task(idle, @get_local_task_id(9));
  @set_local_color_config(@get_color(1), .{
    .routes = .{ .rx = .{ RAMP }, .tx = .{ RAMP } },
    .switches = .{ .pos1 = .{ .tx = EAST }, .pop_mode = .{ .always_pop = true } },
    .filter = .{ .kind = .{ .range = true }, .min_idx = 1, .max_idx = 2 },
  });
}
"""


@pytest.fixture
def stored(tmp_path):
    flags = write_program(tmp_path, PE, {"data": "[*]f32", "work": "fn(i16) void"}, size=(3, 2))
    return compile_command(flags, tmp_path), tmp_path / "out" / "image.photomask"


def test_an_image_comes_back_whole(stored):
    image, path = stored
    loaded = load_image(path)
    np.testing.assert_equal(asdict(loaded), asdict(image))
    assert loaded.color_configs[loaded.routes[1][0, 0]].pop_mode is PopMode.ALWAYS_POP


def test_damage_is_reported_or_harmless(stored):
    image, path = stored
    whole, rng, refusals = path.read_bytes(), random.Random(1), 0
    for _ in range(100):
        at = rng.randrange(len(whole))
        rest = rng.choice([b"", whole[at + 1 :]])
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << rng.randrange(8)]) + rest)
        try:
            np.testing.assert_equal(asdict(load_image(path)), asdict(image))
        except PhotomaskError as error:
            refusals += "compile the program again" in str(error)
    assert refusals > 50


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 99}, "newer version"), ({"instruction_set": 0}, "another version")],
)
def test_other_versions_are_refused(stored, change, message):
    _, path = stored
    with zipfile.ZipFile(path) as archive:
        document = json.loads(archive.read("image.json"))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("image.json", json.dumps(document | change))
    with pytest.raises(PhotomaskError, match=message):
        load_image(path)


def test_a_folder_without_an_image_is_refused(tmp_path):
    with pytest.raises(PhotomaskError, match="holds no program"):
        SdkRuntime(tmp_path)
