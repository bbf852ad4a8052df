"""Any program gives the reference's result under any mapping, chunk length and order of events."""

import random

import pytest
from support.accuracy import assert_close
from support.tangled_stencils import tangled_program
from support.wafer import checked, lower, random_arrays, run, run_lowered

from photomask.backends.wafer.lowering.admit import Admit
from photomask.backends.wafer.lowering.chunk import Chunk
from photomask.backends.wafer.lowering.mapping import MapGrid
from photomask.passes.exchanges import PruneExchanges


@pytest.mark.parametrize("seed", range(24))
def test_tangled_program(seed):
    text, rank = tangled_program(seed)
    pick = random.Random(seed)
    axes = tuple(pick.sample(range(rank), min(rank, 2)))
    tile = tuple(pick.choice([1, 1, 1, 1, 2, 3, 5]) for _ in axes)
    module = checked(text)
    lowered = lower(
        module,
        Admit(pick.choice(["wse2", "wse3"])),
        MapGrid(axes=axes, tile=tile),
        Chunk(pick.choice([None, 1, 2, 4])),
        skip=pick.choice([[], [], [PruneExchanges]]),
    )
    arrays = random_arrays(module, seed)
    actual = run_lowered(lowered, arrays, shuffle=pick.choice([None, seed]))
    for name, expected in run(module, arrays, "ref").items():
        assert_close(actual[name], expected)
