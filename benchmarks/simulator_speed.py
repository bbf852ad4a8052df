"""Time the 7-point stencil as CSL on the simulator, beside NumPy slices on the same grid.

Both times are of the steps alone. Peak memory is that of the whole process, NumPy's side included.
"""

import argparse
import resource
import statistics
import sys
import time

import numpy as np

import photomask as pm

CENTRE, SIDE = 0.4, 0.1
MIN_SPEED, MAX_MEGABYTES = 0.25, 1000


@pm.stencil
def seven_point(u):
    sides = u[-1, 0, 0] + u[1, 0, 0] + u[0, -1, 0] + u[0, 1, 0] + u[0, 0, -1] + u[0, 0, 1]
    u.next = CENTRE * u + SIDE * sides


def time_numpy(u, steps):
    started = time.perf_counter()
    for _ in range(steps):
        u[1:-1, 1:-1, 1:-1] = CENTRE * u[1:-1, 1:-1, 1:-1] + SIDE * (
            u[:-2, 1:-1, 1:-1]
            + u[2:, 1:-1, 1:-1]
            + u[1:-1, :-2, 1:-1]
            + u[1:-1, 2:, 1:-1]
            + u[1:-1, 1:-1, :-2]
            + u[1:-1, 1:-1, 2:]
        )
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="wse3", choices=["wse2", "wse3"])
    parser.add_argument("--size", type=int, nargs=3, default=[100, 100, 256])
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()

    expected = np.random.default_rng(0).random(options.size, dtype=np.float32)
    u = pm.Grid(options.size).field(expected)
    simulated, sliced = [], []
    # In turns, so that a busy machine slows both alike.
    for _ in range(options.repeats):
        report = seven_point.run(u, steps=options.steps, target=options.target)
        simulated.append(report.seconds)
        sliced.append(time_numpy(expected, options.steps))
    error = np.abs(u.data - expected).max() / np.abs(expected).max()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e3)

    ours, numpy = (statistics.median(times) / options.steps for times in (simulated, sliced))
    print(f"7-point stencil on {report.pes:,} PEs, z = {options.size[2]}, {options.target}")
    for name, seconds in (("simulator", ours), ("NumPy slices", numpy)):
        rate = report.points / seconds / 1e6
        print(f"  {name:<13} {seconds * 1e3:7.2f} ms a step  {rate:6.0f} million points a second")
    goals = {
        f"at least {MIN_SPEED}x NumPy's speed: {numpy / ours:.2f}x": numpy / ours >= MIN_SPEED,
        f"under {MAX_MEGABYTES} MB: {megabytes:.0f} MB": megabytes < MAX_MEGABYTES,
        f"within 1e-5 of NumPy: {error:.1e}": error <= 1e-5,
    }
    for goal, met in goals.items():
        print(f"{'met' if met else 'MISSED':<7} {goal}")
    return not all(goals.values())


if __name__ == "__main__":
    sys.exit(main())
