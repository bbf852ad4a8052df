"""From a weather model: the winds at cell corners, from which kinetic energy is computed.

Each wind is averaged to the corner, then corrected for the angle between the grid's axes.
"""

import numpy as np
from common import noise, parse_arguments, verify

import photomask as pm

DT = 225.0


@pm.stencil
def uvbke(ub, vb, uc, vc, cosa, rsina, dt):
    u = uc[0, -1, 0] + uc
    v = vc[-1, 0, 0] + vc
    ub.next = 0.5 * dt * (u - v * cosa) * rsina
    vb.next = 0.5 * dt * (v - u * cosa) * rsina


def with_numpy(*inputs):
    uc, vc, cosa, rsina = (array.astype(float) for array in inputs)
    u, v = (uc[1:, :-1] + uc[1:, 1:]) / 2, (vc[:-1, 1:] + vc[1:, 1:]) / 2
    ub, vb = np.zeros_like(uc), np.zeros_like(vc)
    ub[1:, 1:] = DT * rsina[1:, 1:] * (u - v * cosa[1:, 1:])
    vb[1:, 1:] = DT * rsina[1:, 1:] * (v - u * cosa[1:, 1:])
    return ub, vb


if __name__ == "__main__":
    size, steps = parse_arguments(__doc__, steps=1)
    grid = pm.Grid(size)
    inputs = [noise(size, seed) for seed in range(4)]
    ub, vb = grid.field(), grid.field()
    print(uvbke.run(ub, vb, *map(grid.field, inputs), DT, steps=steps))
    expected_ub, expected_vb = with_numpy(*(make() for make in inputs))
    verify("ub", ub.data, expected_ub)
    verify("vb", vb.data, expected_vb)
