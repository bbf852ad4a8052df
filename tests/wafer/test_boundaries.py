"""Periodic and mirror boundaries, faces and sub-domains, against NumPy's padding."""

import numpy as np
import pytest
from support.accuracy import assert_close
from support.commands import photomask_process
from support.wafer import (
    checked,
    count,
    expand,
    lower,
    random_arrays,
    run,
    run_lowered,
    star,
    weighted_sum,
)

from photomask.backends.wafer.emit.folder import folder_of
from photomask.backends.wafer.host.staging import positions
from photomask.backends.wafer.lowering.admit import Admit
from photomask.backends.wafer.lowering.chunk import Chunk
from photomask.backends.wafer.lowering.mapping import MapGrid, rectangle_of
from photomask.dialects.decomp import decomposition_of
from photomask.files import write_folder

KINDS = {"p": "periodic", "m": "mirror", "f": "fixed"}
PADDING = {"p": "wrap", "m": "reflect", "f": "constant"}
STEPS = 3


def interior(shape, kinds, weights):
    reach = np.abs(list(weights)).max(axis=0) * [kind == "f" for kind in kinds]
    return reach.tolist(), (shape - reach).tolist()


def program(shape, kinds, weights, box=None):
    """Steps of u[box] = a weighted sum of u, which is continued by a letter of `kinds` per axis."""
    low, high = box or interior(shape, kinds, weights)
    names = ", ".join(f'"{KINDS[kind]}"' for kind in kinds)
    text = f"""
    func.func @bounded(%a: FIELD, %steps: index) {{
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      scf.for %t = %zero to %steps step %one {{
        %old = stencil.load %a : FIELD -> TEMP
        %wide = grid.extend %old(<{[0] * len(shape)}, {list(shape)}>) [{names}] : TEMP -> TEMP
        %new = stencil.apply(%u = %wide : TEMP) -> (TEMP) {{
          {weighted_sum(weights)}
          stencil.return %result : f32
        }}
        stencil.store %new to %a(<{low}, {high}>) : TEMP to FIELD
      }}
      func.return
    }}
    """
    return checked(expand(text, shape, 0))


def numpy_steps(u, kinds, weights, box=None):
    u, reach = u.astype(np.float64), np.abs(list(weights)).max()
    cells = tuple(map(slice, *(box or interior(u.shape, kinds, weights))))
    for _ in range(STEPS):
        wide = u
        for axis, kind in enumerate(kinds):
            widths = [(reach * (a == axis),) * 2 for a in range(u.ndim)]
            wide = np.pad(wide, widths, PADDING[kind])
        total = sum(
            weight * wide[tuple(map(slice, np.add(at, reach), np.add(at, reach) + u.shape))]
            for at, weight in weights.items()
        )
        u[cells] = total[cells]
    return u


def assert_as_numpy(shape, kinds, weights, *settings, box=None, shuffle=1):
    module = program(shape, kinds, weights, box)
    arrays = random_arrays(module, arg1=STEPS)
    actual = run_lowered(lower(module, *settings), arrays, shuffle)
    assert_close(actual["arg0"], numpy_steps(arrays["arg0"], kinds, weights, box))


CORNERS = {(0, 0, 0): 0.3, (-2, 1, -1): 0.2, (1, -2, 2): -0.25, (2, 2, 0): 0.15, (-1, -1, 1): 0.1}


@pytest.mark.parametrize("target", ["wse2", "wse3"])
@pytest.mark.parametrize("kinds", ["ppp", "mmm", "pmf"])
def test_columns(target, kinds):
    module = program((5, 6, 9), kinds, CORNERS)
    arrays = random_arrays(module, arg1=STEPS)
    actual = run(module, arrays, target, shuffle=2)
    assert_close(actual["arg0"], numpy_steps(arrays["arg0"], kinds, CORNERS))


@pytest.mark.parametrize(
    ("shape", "kinds", "weights", "setting"),
    [
        ((2, 3, 20), "ppm", star(2), Chunk(7)),
        ((8, 9, 5), "ppp", CORNERS, MapGrid(tile=(2, 3))),
        ((7, 11, 5), "ppm", CORNERS, MapGrid(fabric=(4, 3))),
        ((12, 13), "pp", star(5, rank=2), MapGrid(tile=(2, 3))),
        ((9, 10), "mm", star(4, rank=2), MapGrid(axes=(1, 0), tile=(3, 2))),
        ((101,), "p", star(3, rank=1), MapGrid(tile=(8,))),
    ],
)
def test_tiles_even_uneven_and_narrower_than_the_halo(shape, kinds, weights, setting):
    assert_as_numpy(shape, kinds, weights, setting, Admit("wse2"))


@pytest.mark.parametrize("box", [([0, 0, 0], [1, 7, 6]), ([2, 6, 1], [7, 7, 4])])
@pytest.mark.parametrize("tile", [(1, 1), (4, 3)])
def test_a_face_or_a_sub_domain(box, tile):
    assert_as_numpy((8, 7, 6), "pmp", CORNERS, MapGrid(tile=tile), box=box)


def test_a_face_within_one_tile_exchanges_nothing_across_it():
    weights, face = {(1, 0): 0.5, (2, 0): 0.25}, ([0, 0], [1, 9])
    module = lower(program((16, 9), "ff", weights, face), MapGrid(tile=(8, 3)), until="wafer-fold")
    assert count(module, "fabric.shift") == 0


def test_a_periodic_grid_needs_no_ghost_pes():
    layout = decomposition_of(lower(program((7, 10, 16), "ppp", star(2)), until="wafer-map"))
    assert rectangle_of(layout) == (7, 10) and layout.rings == (0, 1)


@pytest.mark.parametrize("tiles", [2, 3, 6, 7, 750])
def test_neighbours_on_a_ring_are_at_most_two_pes_apart(tiles):
    places = positions({"parts": [tiles], "rings": [0]}, 0)
    assert sorted(places) == list(range(tiles))
    assert abs(places - np.roll(places, 1)).max() <= 2


@pytest.mark.parametrize(("tile", "small", "large"), [(1, 9, 749), (3, 31, 2002)])
def test_no_hop_is_long_and_a_wider_ring_takes_no_more_hops(tile, small, large):
    modules = [program((n, 4, 8), "pff", star(1)) for n in (small, large)]
    layout = MapGrid(tile=(tile, 1))
    rounds = [count(lower(m, layout, until="wafer-fold"), "fabric.await") for m in modules]
    assert rounds[0] == rounds[1] <= 5
    # Every route starts or ends at its own PE's ramp, so none passes through a router.
    files = folder_of(lower(modules[1], layout))
    lines = [line for name in files if name.endswith(".csl") for line in files[name].splitlines()]
    routes = [line for line in lines if ".routes" in line]
    assert routes and all("RAMP" in route for route in routes)


@pytest.mark.parametrize("target", ["wse2", "wse3"])
def test_the_folder_compiles_and_stops_without_a_warning(target, tmp_path):
    module = program((7, 6, 5), "ppm", CORNERS)
    write_folder(tmp_path, folder_of(lower(module, Admit(target), MapGrid(tile=(2, 1)))))
    outcome = photomask_process("sdk", "bash", "commands.sh", cwd=tmp_path)
    assert outcome.status == 0 and "warning" not in outcome.stderr
