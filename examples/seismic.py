"""A wave through rock whose speed varies from cell to cell, to eighth order: a 25-point star."""

from common import interior, noise, parse_arguments, star, verify

import photomask as pm

SPACING, DT = 20.0, 0.002


@pm.stencil
def seismic(u, speed, dt):
    u.next = 2 * u - u.prev + (speed * dt) ** 2 * pm.laplace(u, order=8)


def with_numpy(u, speed, steps):
    u, before = u.astype(float), u.astype(float)
    inner = interior(4)
    courant = speed[inner].astype(float) * DT / SPACING
    for _ in range(steps):
        pull = courant**2 * star(u, [-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560])
        before[inner] = 2 * u[inner] - before[inner] + pull
        u, before = before, u
    return u


if __name__ == "__main__":
    size, steps = parse_arguments(__doc__)
    initial, speed = noise(size, low=-0.5, high=0.5), noise(size, seed=1, low=1500, high=4000)
    grid = pm.Grid(size, SPACING)
    u = grid.field(initial)
    print(seismic.run(u, grid.field(speed), DT, steps=steps))
    verify("u", u.data, with_numpy(initial(), speed(), steps))
