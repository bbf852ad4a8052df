"""Jacobi iteration for Laplace's equation: each cell becomes the mean of its six neighbours."""

from common import interior, noise, parse_arguments, star, verify

import photomask as pm


@pm.stencil
def jacobian(u):
    sides = u[-1, 0, 0] + u[1, 0, 0] + u[0, -1, 0] + u[0, 1, 0] + u[0, 0, -1] + u[0, 0, 1]
    u.next = (1 / 6) * sides


def with_numpy(u, steps):
    u = u.astype(float)
    for _ in range(steps):
        u[interior(1)] = star(u, [0, 1 / 6])
    return u


if __name__ == "__main__":
    size, steps = parse_arguments(__doc__)
    initial = noise(size)
    u = pm.Grid(size).field(initial)
    print(jacobian.run(u, steps=steps))
    verify("u", u.data, with_numpy(initial(), steps))
