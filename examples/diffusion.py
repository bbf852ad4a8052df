"""The heat equation, u_t = alpha * laplace(u), to fourth order in space: a 13-point star."""

from common import interior, noise, parse_arguments, star, verify

import photomask as pm

SPACING, ALPHA, DT = 0.02, 0.9, 2e-5


@pm.stencil
def diffusion(u, alpha, dt):
    u.next = u + alpha * dt * pm.laplace(u, order=4)


def with_numpy(u, steps):
    u = u.astype(float)
    for _ in range(steps):
        u[interior(2)] += ALPHA * DT / SPACING**2 * star(u, [-5 / 2, 4 / 3, -1 / 12])
    return u


if __name__ == "__main__":
    size, steps = parse_arguments(__doc__)
    initial = noise(size)
    u = pm.Grid(size, SPACING).field(initial)
    print(diffusion.run(u, ALPHA, DT, steps=steps))
    verify("u", u.data, with_numpy(initial(), steps))
