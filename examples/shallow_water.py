"""Shallow water in a periodic basin, on a staggered (Arakawa C) grid.

The surface `eta` sits at cell centres, `u` half a cell to the east and `v` half a cell to the
north. A hump collapses and must keep its volume; a small wave must converge at second order.
"""

import numpy as np
from common import picture_path, require, save_picture

import photomask as pm

LENGTH, DEPTH, GRAVITY = 100.0, 1.0, 9.81
SPEED = np.sqrt(GRAVITY * DEPTH)
COURANT = 0.4


def slope(value, axis, at):
    return pm.derivative(value, axis, at=at)


def mean(value, axis, at):
    return pm.derivative(value, axis, degree=0, at=at)


@pm.stencil
def shallow_water(eta, u, v, dt, volume, movie):
    # The flow has no vorticity, so Bernoulli's head drives it.
    head = GRAVITY * eta + 0.5 * (mean(u * u, 0, -0.5) + mean(v * v, 1, -0.5))
    u.next = u - dt * slope(head, 0, 0.5)
    v.next = v - dt * slope(head, 1, 0.5)
    east = (DEPTH + mean(eta, 0, 0.5)) * u.next
    north = (DEPTH + mean(eta, 1, 0.5)) * v.next
    eta.next = eta - dt * (slope(east, 0, -0.5) + slope(north, 1, -0.5))
    volume.next = pm.sum(eta.next)
    movie.record(eta.next)


def simulate(cells, surface, steps, frames=1):
    """From rest. Returns the surface as it began, its frames, and its volume at each step."""
    spacing = LENGTH / cells
    grid, dt = pm.Grid((cells, cells), spacing, np.float32), COURANT * spacing / SPEED
    start = surface(*grid.coordinates())
    # The velocities are half a step behind the surface.
    lagging = (0.5 * dt * GRAVITY * (np.roll(start, -1, axis) - start) / spacing for axis in (0, 1))
    fields = [grid.field(values, boundary="periodic") for values in (start, *lagging)]
    volume, movie = pm.Scalar(), pm.Snapshots(every=steps // frames)
    print(shallow_water.run(*fields, dt, volume, movie, steps=steps))
    return start, movie.data, volume.history


def hump(x, y):
    return 0.2 * np.exp(-((x - 30) ** 2 + (y - 35) ** 2) / 7**2)


def wave_error(cells):
    """Against a standing wave so low that the equations are linear."""
    k, height, steps = 2 * np.pi / LENGTH, 1e-5, cells
    start, (end,), _ = simulate(cells, lambda x, y: height * np.cos(k * (x + 2 * y)), steps)
    time = steps * COURANT * LENGTH / cells / SPEED
    return np.abs(end - start * np.cos(np.sqrt(5) * k * SPEED * time)).max() / height


def draw(*panels):
    for number, (panel, frame) in enumerate(zip(panels, frames, strict=True), 1):
        extent = (0, LENGTH, 0, LENGTH)
        image = panel.imshow(
            frame.T, "RdBu_r", vmin=-0.05, vmax=0.05, extent=extent, origin="lower"
        )
        panel.set(title=f"step {40 * number}", xlabel="x (m)")
    panels[0].set(ylabel="y (m)")
    panel.figure.colorbar(image, ax=panels, label="surface (m)", shrink=0.8)


if __name__ == "__main__":
    picture = picture_path(__doc__, "shallow_water.png")
    start, frames, volume = simulate(48, hump, steps=120, frames=3)
    require("drift of the volume", np.abs(volume / start.sum() - 1).max(), high=1e-5)
    require("order of convergence", np.log2(wave_error(16) / wave_error(32)), 1.9, 2.1)
    save_picture(picture, draw, panels=3)
