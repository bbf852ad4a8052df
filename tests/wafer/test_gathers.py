"""Sums that travel give what halos give, in fewer cycles, and only where they can."""

import os
import random

import numpy as np
import pytest
from support.accuracy import assert_close
from support.wafer import (
    checked,
    count,
    lower,
    numpy_sweep,
    random_arrays,
    run,
    run_lowered,
    star,
    sweep,
    weighted_sum,
)

from photomask.backends.wafer.lowering.admit import Admit
from photomask.backends.wafer.lowering.banks import SpreadOverBanks
from photomask.backends.wafer.lowering.chunk import Chunk
from photomask.backends.wafer.lowering.gather import Gather
from photomask.backends.wafer.lowering.mapping import MapGrid


def random_body(pick, radius, along_z):
    """Sums, differences and products of cells on the axes. Some values have several uses."""
    lines, unused, made = [], [], []

    def add(text):
        lines.append(f"%v{len(lines)} = {text}")
        return f"%v{len(lines) - 1}"

    def operand():
        return (
            pick.choice(made) if pick.random() < 0.04 else unused.pop(pick.randrange(len(unused)))
        )

    def weighted(value):
        constant = f"arith.constant {pick.choice([0.25, -0.3, 0.1, 1.0, -1.0])} : f32"
        factors = [value, "%k" if pick.random() < 0.3 else add(constant)]
        return add("arith.mulf {}, {} : f32".format(*pick.sample(factors, 2)))

    offsets = [offset for offset in star(radius) if along_z or not offset[2]]
    for x, y, z in pick.sample(offsets, pick.randint(2, len(offsets))):
        offset = [x, y, z or (along_z and pick.choice([0, 0, 0, 1, -1])) or 0]
        access = add(f"stencil.access %u{offset} : TEMP")
        unused.append(weighted(access) if pick.random() < 0.5 else access)
    made += unused
    while len(unused) > 1:
        kind = pick.choices(["addf", "subf", "mulf", "maximumf"], [30, 5, 1, 1])[0]
        made.append(add(f"arith.{kind} {operand()}, {operand()} : f32"))
        unused.append(weighted(made[-1]) if pick.random() < 0.15 else made[-1])
    return "\n".join([*lines, f"%result = arith.negf {unused[0]} : f32"]).replace(
        "arith.negf", pick.choice(["arith.negf", "math.absf", "arith.mulf %k,"])
    )


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_PROGRAMS", "16"))))
def test_random_star(seed):
    pick = random.Random(seed)
    radius, shape = pick.randint(1, 4), [pick.randint(1, 7), pick.randint(1, 7), 23]
    body = random_body(pick, radius, along_z=seed % 3 > 0)
    module = checked(sweep(shape, radius, body, in_place=pick.random() < 0.5))
    lowered = lower(
        module,
        Admit(f"wse{2 + seed % 2}"),
        MapGrid(axes=tuple(pick.sample([0, 1], 2))),
        Chunk(pick.choice([None, None, 1, 8])),
    )
    arrays = random_arrays(module, seed, arg2=2, arg3=0.4)
    actual = run_lowered(lowered, arrays, shuffle=pick.choice([None, seed, seed]))
    for name, expected in run(module, arrays, "ref").items():
        assert_close(actual[name], expected)


@pytest.mark.parametrize("target", ["wse2", "wse3"])
def test_a_star_needs_no_halo_and_repeats_bit_for_bit(target):
    module = checked(sweep((6, 5, 40), 3, weighted_sum(star(3))))
    gathered = lower(module, until="wafer-gather")
    assert (count(gathered, "fabric.gather"), count(gathered, "tile.transfer")) == (4, 0)
    arrays, lowered = random_arrays(module, arg2=3), lower(module, Admit(target))
    first, *others = (run_lowered(lowered, arrays, shuffle) for shuffle in (None, 1, 2))
    for name, expected in numpy_sweep(arrays, 3, star(3)).items():
        assert_close(first[name], expected)
        assert all(np.array_equal(first[name], other[name]) for other in others)


def test_a_corner_keeps_its_halos():
    module = checked(sweep((4, 4, 8), 1, weighted_sum(star(1) | {(1, 1, 0): 0.1})))
    assert count(lower(module, until="wafer-gather"), "fabric.gather") == 0


def test_a_weight_that_differs_between_pes_is_applied_by_the_reader():
    body = """
    %x = stencil.index 0 <[0, 0, 0]>
    %i = arith.index_cast %x : index to i32
    %w = arith.sitofp %i : i32 to f32
    %a = stencil.access %u[-1, 0, 0] : TEMP
    %result = arith.mulf %w, %a : f32
    """
    module = checked(sweep((5, 3, 8), 1, body))
    assert count(lower(module, until="wafer-gather"), "fabric.gather") == 1
    arrays = random_arrays(module, arg2=1)
    expected = np.arange(5, dtype=np.float32)[:, None, None] * arrays["arg0"][:-2, 1:-1, 1:-1]
    assert np.array_equal(run(module, arrays)["arg1"][1:-1, 1:-1, 1:-1], expected)


def cycles(*skip):
    """Of two steps of a star whose weights depend on the distance alone."""
    weights = {offset: 0.1 / (1 + sum(map(abs, offset))) for offset in star(2)}
    module = checked(sweep((3, 3, 200), 2, weighted_sum(weights)))
    counted = []
    lowered = lower(module, Admit("wse2"), skip=skip)
    run_lowered(lowered, random_arrays(module, arg2=2), on_cycles=counted.append)
    return counted[0]


def test_gathering_and_padding_each_save_cycles():
    assert cycles() < min(0.7 * cycles(Gather), 0.97 * cycles(SpreadOverBanks))
