"""Poisson's equation, -laplace(u) = f, on the unit square, by conjugate gradients.

The iteration stops by itself once the residual is small. The right-hand side is made from a known
solution, to which the results must converge at second order.
"""

import numpy as np
from common import picture_path, require, save_picture

import photomask as pm

TOLERANCE = 1e-5


@pm.stencil
def conjugate_gradients(u, r, p, q, rr):
    q.next = -pm.laplace(p)
    alpha = rr / pm.sum(p * q.next)
    u.next = u + alpha * p
    r.next = r - alpha * q.next
    rr.next = pm.sum(r.next**2)
    p.next = r.next + rr.next / rr * p
    return pm.sqrt(rr.next)


def solve(cells):
    """The solution, its error, and the residual at each step as a fraction of the first."""
    grid = pm.Grid((cells + 1, cells + 1), 1 / cells, np.float32)
    x, y = (axis.astype(float) for axis in grid.coordinates())
    wave, bump = np.sin(2 * np.pi * x**2), y * (1 - y) * np.exp(y)
    wave_xx = 4 * np.pi * np.cos(2 * np.pi * x**2) - (4 * np.pi * x) ** 2 * wave
    bump_yy = -y * (3 + y) * np.exp(y)
    # The boundary is fixed at 0, so it has no residual.
    f = np.pad(-(wave_xx * bump + wave * bump_yy)[1:-1, 1:-1], 1)
    size = np.linalg.norm(f)
    u, r, p, q = (grid.field(values) for values in (0, f, f, 0))
    rr = pm.Scalar(size**2)
    report = conjugate_gradients.run(u, r, p, q, rr, until=TOLERANCE * size, steps=1000)
    print(report)
    require("residual, relative to the first", report.residual / size, high=TOLERANCE)
    return u.data, u.data - wave * bump, np.sqrt(rr.history) / size


def draw(solution, error, history):
    for panel, values, title in ((solution, u, "solution"), (error, fine, "error")):
        limit = abs(values).max()
        shade = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}
        image = panel.imshow(values.T, extent=(0, 1, 0, 1), origin="lower", **shade)
        panel.figure.colorbar(image, ax=panel, shrink=0.7)
        panel.set(title=title, xlabel="x")
    history.semilogy(first, label="17 x 17")
    history.semilogy(second, label="33 x 33")
    history.set(title="residual", xlabel="iteration")
    history.legend()


if __name__ == "__main__":
    picture = picture_path(__doc__, "poisson.png")
    _, coarse, first = solve(16)
    u, fine, second = solve(32)
    require("order of convergence", np.log2(abs(coarse).max() / abs(fine).max()), 1.9, 2.1)
    save_picture(picture, draw, panels=3)
