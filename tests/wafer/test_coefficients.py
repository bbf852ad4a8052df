"""Fields that have fewer axes than the grid."""

import numpy as np
import pytest
from support.accuracy import assert_close
from support.wafer import checked, count, lower, random_arrays, run, run_lowered

from photomask.backends.wafer.lowering.chunk import Chunk
from photomask.backends.wafer.lowering.mapping import MapGrid
from photomask.dialects import tile
from photomask.errors import PhotomaskError

TYPES = {
    "GRID": "!stencil.field<[0,7]x[0,6]x[0,9]xf32>",
    "LINE": "!stencil.field<[-1,10]xf32>",
    "PLANE": "!stencil.field<[0,7]x[-1,9]xf32>",
    **{f"T{rank}": f"!stencil.temp<{'?x' * rank}f32>" for rank in (1, 2, 3)},
}


def program(body):
    text = f"func.func @layers(%u: GRID, %line: LINE, %plane: PLANE) {{ {body} func.return }}"
    for name, kind in TYPES.items():
        text = text.replace(name, kind)
    return checked(text)


READ_ONLY = """
    %0 = stencil.load %u : GRID -> T3
    %1 = stencil.load %line : LINE -> T1
    %2 = stencil.load %plane : PLANE -> T2
    %3 = stencil.apply(%a = %0 : T3, %l = %1 : T1, %p = %2 : T2) -> (T3) {
      %here = stencil.access %a[0, 0, 0] : T3
      %west = stencil.access %l[-1, _, _] : T1
      %east = stencil.access %l[1, _, _] : T1
      %deep = stencil.access %l[_, _, 1] : T1
      %wall = stencil.access %p[0, _, -1] : T2
      %floor = stencil.access %p[0, 1, _] : T2
      %4 = arith.mulf %here, %west : f32
      %5 = arith.mulf %east, %deep : f32
      %6 = arith.mulf %wall, %floor : f32
      %7 = arith.addf %4, %5 : f32
      %8 = arith.subf %7, %6 : f32
      stencil.return %8 : f32
    }
    stencil.store %3 to %u(<[0, 0, 0], [7, 6, 9]>) : T3 to GRID
"""


def numpy_read_only(u, line, plane):
    along_x = u * line[:7, None, None] + line[2:9, None, None] * line[2:]
    return along_x - plane[:, None, :9] * plane[:, 2:8, None]


@pytest.mark.parametrize("target", ["wse2", "wse3"])
def test_coefficients_along_any_axes(target):
    module = program(READ_ONLY)
    arrays = random_arrays(module)
    expected = numpy_read_only(*arrays.values())
    assert_close(run(module, arrays, target, shuffle=1)["arg0"], expected)


@pytest.mark.parametrize(
    "setting", [Chunk(4), MapGrid(tile=(3, 4)), MapGrid(axes=(2, 0), tile=(2, 1))]
)
def test_coefficients_in_any_layout(setting):
    module = program(READ_ONLY)
    arrays = random_arrays(module)
    expected = numpy_read_only(*arrays.values())
    assert_close(run_lowered(lower(module, setting), arrays)["arg0"], expected)


def test_a_pe_holds_only_the_cells_that_it_reads_and_exchanges_none():
    module = lower(program(READ_ONLY), until="wafer-chunk")
    fields = [op for op in module.ops if isinstance(op, tile.FieldOp) and op.axes]
    sizes = {tuple(op.axes): op.buffer.data.size for op in fields}
    assert sizes == {(0,): 3, (2,): 9, (0, 2): 9, (0, 1): 1}
    assert count(module, "fabric.shift") == 0


UPDATED = """
    %0 = stencil.load %line : LINE -> T1
    %1 = stencil.apply(%l = %0 : T1) -> (T1) {
      %before = stencil.access %l[-1] : T1
      %i = stencil.index 0 <[0]>
      %n = arith.index_cast %i : index to i32
      %x = arith.sitofp %n : i32 to f32
      %sum = arith.addf %before, %x : f32
      stencil.return %sum : f32
    }
    stencil.store %1 to %line(<[0], [6]>) : T1 to LINE
    %2 = stencil.load %line : LINE -> T1
    %3 = stencil.apply(%l = %2 : T1, %new = %1 : T1) -> (T3) {
      %a = stencil.access %l[_, 1, _] : T1
      %b = stencil.access %new[_, 0, _] : T1
      %c = arith.mulf %a, %b : f32
      stencil.return %c : f32
    }
    stencil.store %3 to %u(<[0, 0, 0], [7, 6, 9]>) : T3 to GRID
"""


@pytest.mark.parametrize("fabric", [None, (2, 3)])
def test_a_profile_that_the_program_computes(fabric):
    module = program(UPDATED)
    arrays = random_arrays(module)
    actual, line = run(module, arrays, fabric=fabric), arrays["arg1"]
    line[1:7] = line[:6] + np.arange(6)
    assert_close(actual["arg1"], line)
    assert_close(actual["arg0"], np.broadcast_to((line[2:8] * line[1:7])[:, None], (7, 6, 9)))


def test_an_updated_profile_lies_along_one_axis():
    module = program(UPDATED.replace("%l[_, 1, _]", "%l[_, _, 1]"))
    with pytest.raises(PhotomaskError, match="read along different axes"):
        lower(module)
