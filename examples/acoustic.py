"""The wave equation, u_tt = c**2 * laplace(u), from rest: a 13-point star on three time levels."""

from common import interior, noise, parse_arguments, star, verify

import photomask as pm

SPACING, SPEED, DT = 10.0, 1500.0, 0.002


@pm.stencil
def acoustic(u, c, dt):
    u.next = 2 * u - u.prev + (c * dt) ** 2 * pm.laplace(u, order=4)


def with_numpy(u, steps):
    u, before = u.astype(float), u.astype(float)
    inner = interior(2)
    for _ in range(steps):
        pull = (SPEED * DT / SPACING) ** 2 * star(u, [-5 / 2, 4 / 3, -1 / 12])
        before[inner] = 2 * u[inner] - before[inner] + pull
        u, before = before, u
    return u


if __name__ == "__main__":
    size, steps = parse_arguments(__doc__)
    initial = noise(size, low=-0.5, high=0.5)
    u = pm.Grid(size, SPACING).field(initial)
    print(acoustic.run(u, SPEED, DT, steps=steps))
    verify("u", u.data, with_numpy(initial(), steps))
