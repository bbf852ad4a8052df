"""A seismic shot record: one source, a line of receivers, two layers and an absorbing rim.

Solves u_tt + damping * u_t = c**2 * (laplace(u) + source). Until the echo from the lower layer
arrives, the traces must be those of an unbounded medium, which are known exactly.
"""

import numpy as np
from common import picture_path, require, save_picture

import photomask as pm

SPACING, DT, STEPS = 10.0, 0.0016, 600
UPPER, LOWER, INTERFACE = 1500.0, 2500.0, 700.0
RIM, FREQUENCY = 280.0, 10.0
SOURCE = (702.0, 382.0)


@pm.stencil
def shot(u, c, rim_x, rim_z, source, receivers, movie):
    loss = 0.5 * DT * (rim_x + rim_z)
    pull = (c * DT) ** 2 * pm.laplace(u, order=4)
    u.next = (2 * u - (1 - loss) * u.prev + pull) / (1 + loss)
    source.inject(u, scale=(UPPER * DT / SPACING) ** 2)
    receivers.record(u)
    movie.record(u.next)


def ricker(t):
    phase = (np.pi * (FREQUENCY * t - 1.2)) ** 2
    return (1 - 2 * phase) * np.exp(-phase)


def absorbing(position):
    """A damping rate that grows from 0 across the rim, at both ends of an axis."""
    depth = np.maximum(RIM - np.minimum(position, position.max() - position), 0) / RIM
    return 10 * UPPER / RIM * depth**2


def direct_wave(t, distance):
    """The wavelet convolved with the Green's function in two dimensions."""
    angle, width = np.linspace(0, 4, 400, endpoint=False, retstep=True)
    delays = distance[:, None] / UPPER * np.cosh(angle + width / 2)
    return np.array([ricker(now - delays).sum(axis=1) for now in t]) * width / (2 * np.pi)


def draw(wavefield, record, trace):
    frame = movie.data[3]
    shade = {"cmap": "RdBu", "vmin": -0.5 * abs(frame).max(), "vmax": 0.5 * abs(frame).max()}
    wavefield.imshow(frame.T, extent=(0, x.max(), z.max(), 0), aspect="auto", **shade)
    wavefield.axhline(INTERFACE, color="k", linewidth=0.7)
    wavefield.plot(*receivers.positions[::4].T, "kv", markersize=3)
    wavefield.plot(*SOURCE, "y*", markersize=10)
    wavefield.set(title=f"wavefield at {300 * DT:.2f} s", xlabel="x (m)", ylabel="depth (m)")
    clip = 0.1 * abs(receivers.data).max()
    extent = (line[0], line[-1], t[-1], 0)
    record.imshow(receivers.data, "gray", vmin=-clip, vmax=clip, extent=extent, aspect="auto")
    record.set(title="shot record", xlabel="x (m)", ylabel="time (s)")
    trace.plot(t, receivers.data[:, 20], label="computed")
    trace.plot(t, exact[:, 20], "--", label="exact direct wave")
    trace.set(title=f"trace at x = {line[20]:.0f} m", xlabel="time (s)")
    trace.legend(fontsize=8)


if __name__ == "__main__":
    picture = picture_path(__doc__, "shot_record.png")
    grid = pm.Grid((141, 111), SPACING, np.float32)
    x, z = grid.coordinates()
    t, line = np.arange(STEPS) * DT, np.linspace(305, 1095, 64)
    source = pm.Sources(SOURCE, ricker(t))
    receivers = pm.Receivers([(position, 361.0) for position in line])
    movie = pm.Snapshots(every=75)
    c = grid.field(np.where(z < INTERFACE, UPPER, LOWER), axes=1)
    rims = grid.field(absorbing(x), axes=0), grid.field(absorbing(z), axes=1)
    print(shot.run(grid.field(0), c, *rims, source, receivers, movie, steps=STEPS))

    distance = np.linalg.norm(receivers.positions - SOURCE, axis=1)
    exact = direct_wave(t, distance)
    # Not next to the source, where the exact solution is singular, nor after the echo.
    before_echo = np.ix_(t < 2 * (INTERFACE - SOURCE[1]) / UPPER, distance > 5 * SPACING)
    misfit = np.linalg.norm((receivers.data - exact)[before_echo]) / np.linalg.norm(
        exact[before_echo]
    )
    require("misfit of the direct wave", misfit, high=0.05)
    left = np.linalg.norm(movie.data[-1]) / np.linalg.norm(movie.data[2])
    require("part of the wavefield that is not yet absorbed", left, high=0.3)
    save_picture(picture, draw, panels=3)
