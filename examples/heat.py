"""Heat spreads from a hot spot in a cube, on a simulated wafer. NumPy checks the result."""

import sys

import numpy as np

import photomask as pm

ALPHA, DT, STEPS = 0.5, 2e-5, 50

grid = pm.Grid((32, 32, 64), spacing=0.01)
x, y, z = grid.coordinates()
initial = np.exp(-((x - 0.12) ** 2 + (y - 0.18) ** 2 + (z - 0.3) ** 2) / 0.002)
u = grid.field(initial, boundary="fixed")


@pm.stencil
def heat(u, alpha, dt):
    u.next = u + alpha * dt * pm.laplace(u)


print(heat.run(u, alpha=ALPHA, dt=DT, steps=STEPS))
print(f"the hot spot cooled from {initial.max():.4f} to {u.data.max():.4f}")

expected = initial.astype(np.float64)
for _ in range(STEPS):
    laplacian = sum(np.roll(expected, side, axis) for axis in range(3) for side in (-1, 1))
    laplacian = (laplacian - 6 * expected) / 0.01**2
    expected[1:-1, 1:-1, 1:-1] += ALPHA * DT * laplacian[1:-1, 1:-1, 1:-1]

error = np.abs(u.data - expected).max() / expected.max()
if not error <= 1e-5:
    sys.exit(f"FAILED: differs from NumPy by {error:.1e} of the largest value")
print(f"matches NumPy: max error {error:.1e} of the largest value")
