"""No image may crash or hang the engine. engine/sanitize.sh makes this test much sharper."""

import random
from contextlib import suppress
from dataclasses import replace

import pytest
from support.simulator import MACHINES, compile_row, pe

from photomask.errors import PhotomaskError
from photomask.isa.image import Direction, Route
from photomask.simulator import Simulator

SOURCE = """
    var x = @constants([40]f32, 1.5); var y: [8, 5]f32; var storage: [6]f32; var total: f32 = 0.0;
    var moving = vector(&x, 20);
    const fifo = @allocate_fifo(storage);
    const square = @get_dsd(mem4d_dsd, .{ .tensor_access = |i,j|{5,8} -> y[j, i] });
    fn twice(value: f32) f32 { return 2.0 * value; }
    fn on_teardown() void { tile.teardown.exit(@get_color(2)); }
    task finish() void {
      @load_to_dsr(@get_dsr(dsr_src1, 2), moving, .{ .save_address = true });
      @fadds(&total, total, @get_dsr(dsr_src1, 2));
      @map(twice, moving, moving);
      @mov32(control(2), ctrl.encode_single_payload(ctrl.opcode.TEARDOWN, true, {}, 0));
    }
    comptime {
      @bind_local_task(finish, id(10));
      @set_teardown_handler(on_teardown, @get_color(2));
    }
    fn main() void {
      @fmovs(fifo, rx(3, 40), .{ .async = true });
      @fmovs(square, fifo, .{ .async = true });
      @fmuls(tx(2, 40), vector(&x, 40), 2.0, .{ .async = true, .activate = finish });
    }"""
RELAY = "fn main() void { @fadds(tx(3, 40), rx(2, 40), 1.0, .{ .async = true }); }"


class Enough(Exception):
    pass


def enough():
    raise Enough


def flipped(chance, values, bits):
    values = list(values)
    if values:
        values[chance.randrange(len(values))] ^= 1 << chance.randrange(bits)
    return values


def corrupt_program(chance, program):
    def one_of(items, change):
        return [change(item) if chance.random() < 0.4 else item for item in items]

    def wild():
        return chance.choice([0, 1, 7, 31, 200, 5000, 2**31, -1])

    words = flipped(chance, program.words, 31)
    changes = [
        *[{"words": words}] * 5,
        *[{"descriptors": one_of(program.descriptors, lambda d: flipped(chance, d, 9))}] * 3,
        {"words": program.words[: chance.randrange(len(words))]},
        {"memory": bytes(flipped(chance, program.memory, 8))},
        {"memory": program.memory[: wild()]},
        {"stack": (wild(), wild())},
        {"variables": one_of(program.variables, lambda v: v._replace(size=wild()))},
        {"fifos": one_of(program.fifos, lambda fifo: fifo._replace(size=wild()))},
        {"tasks": one_of(program.tasks, lambda task: task._replace(id=wild()))},
        {"input_colors": {wild(): wild()}},
    ]
    return replace(program, **chance.choice(changes))


def corrupt_config(chance, config):
    def route():
        return Route(*(chance.choice([*Direction, chance.randrange(32)]) for _ in "rt"))

    changes = [
        {"route": route()},
        {"swap_x": True, "swap_y": True},
        {"switches": (route(),) * 3, "position": 2},
    ]
    return config._replace(**chance.choice(changes))


@pytest.mark.parametrize("machine", MACHINES)
def test_corrupt_images_fail_cleanly(tmp_path, machine):
    image = compile_row(
        tmp_path,
        pe(SOURCE, c2="RAMP > EAST", c3="EAST > RAMP"),
        pe(RELAY, c2="WEST > RAMP", c3="RAMP > WEST"),
        machine=machine,
    )
    chance = random.Random(0)
    causes = set()
    for trial in range(1500):
        programs, configs = list(image.programs), list(image.color_configs)
        for _ in range(chance.randint(1, 3)):
            items, corrupt = chance.choice(
                [(programs, corrupt_program)] * 2 + [(configs, corrupt_config)]
            )
            index = chance.randrange(len(items))
            with suppress(ValueError):  # Nothing is left of it to corrupt.
                items[index] = corrupt(chance, items[index])
        damaged = replace(image, programs=programs, color_configs=configs)
        try:
            Simulator(damaged, chance.choice([None, trial]), spin_limit=10_000).settle(enough)
        except Enough:
            continue
        except PhotomaskError as error:
            causes.add(error.cause)
    assert len(causes) > 20
