"""The compiler chooses axes, tiles and chunks so that a grid fits."""

import numpy as np
import pytest
from support.accuracy import assert_close
from support.wafer import (
    checked,
    copied,
    expand,
    numpy_sweep,
    random_arrays,
    run,
    star,
    sweep,
    weighted_sum,
)

import photomask as pm
from photomask.backends.interface import TargetOptions
from photomask.driver.targets import compile_for

MEMORY = 48 * 1024


def program(shape, radius=1):
    return checked(sweep(shape, radius, weighted_sum(star(radius, len(shape)))))


def compiled(shape, radius=1, **options):
    return compile_for(program(shape, radius), TargetOptions(**options))


def test_an_ordinary_grid_has_one_column_on_each_pe():
    chosen = compiled((98, 98, 254))
    assert (chosen.pes, chosen.axes, chosen.tile) == (100 * 100, (0, 1), (1, 1, 256))


def test_a_plane_gets_runs_long_enough_for_vector_instructions():
    assert 16 <= max(compiled((512, 512)).tile) <= 128


@pytest.mark.parametrize(
    ("shape", "radius", "options"),
    [
        ((2000, 4, 5), 1, {"target": "wse2"}),
        ((2, 3, 20_000), 1, {"shuffle": 1}),
        ((16, 17, 17), 4, {"fabric": (4, 3), "shuffle": 2}),
    ],
)
def test_a_grid_that_columns_cannot_hold(shape, radius, options):
    module = program(shape, radius)
    arrays = random_arrays(module, arg2=2)
    actual = run(module, arrays, **options)
    for name, expected in numpy_sweep(arrays, radius, star(radius)).items():
        assert_close(actual[name], expected)


def test_chunks_are_even_and_leave_some_memory_free():
    chosen = compiled((2, 2, 4000), 4)
    assert chosen.tile == (1, 1, 4008) and 500 < chosen.chunk < 4000
    assert chosen.sram_bytes <= MEMORY - 1024


WAVE = """
func.func @wave(%a: FIELD, %b: FIELD, %speed: FIELD, %steps: index) {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %end:2 = scf.for %t = %zero to %steps step %one iter_args(%now = %a, %old = %b)
      -> (FIELD, FIELD) {
    %0 = stencil.load %now : FIELD -> TEMP
    %1 = stencil.load %old : FIELD -> TEMP
    %2 = stencil.load %speed : FIELD -> TEMP
    %3 = stencil.apply(%u = %0 : TEMP, %p = %1 : TEMP, %c = %2 : TEMP) -> (TEMP) {
      STAR
      %here = stencil.access %u[0, 0, 0] : TEMP
      %before = stencil.access %p[0, 0, 0] : TEMP
      %velocity = stencil.access %c[0, 0, 0] : TEMP
      %pull = arith.mulf %velocity, %result : f32
      %twice = arith.addf %here, %here : f32
      %drift = arith.subf %twice, %before : f32
      %next = arith.addf %drift, %pull : f32
      stencil.return %next : f32
    }
    stencil.store %3 to %old(<[0, 0, 0], [2, 3, 1000]>) : TEMP to FIELD
    scf.yield %old, %now : FIELD, FIELD
  }
  func.return
}
"""


@pytest.mark.parametrize("target", ["wse2", "wse3"])
def test_the_25_point_wave_fits_in_columns_of_1000(target):
    module = checked(expand(WAVE.replace("STAR", weighted_sum(star(4))), (2, 3, 1000), 4))
    chosen, arrays = compile_for(module, TargetOptions(target)), random_arrays(module, arg3=1)
    assert chosen.tile == (1, 1, 1008)
    actual = copied(arrays)
    chosen.run(actual, lambda done, total: None)
    chosen.close()
    now, old, speed = (arrays[f"arg{n}"][4:-4, 4:-4, 4:-4] for n in range(3))
    pull = numpy_sweep(arrays | {"arg2": 1}, 4, star(4))["arg1"][4:-4, 4:-4, 4:-4]
    assert_close(actual["arg1"][4:-4, 4:-4, 4:-4], 2 * now.astype(np.float64) - old + speed * pull)


def test_so_does_the_same_wave_in_python():
    @pm.stencil
    def wave(u, speed):
        u.next = 2 * u - u.prev + speed * pm.laplace(u, order=8)

    grid = pm.Grid((12, 12, 1000))
    assert wave.compile(grid.field(), grid.field()).tile == (1, 1, 1000)
