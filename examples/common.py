"""What the examples share: their arguments, their data, their checks and their pictures."""

import argparse
import sys

import numpy as np

TOLERANCE = 1e-5


def parse_arguments(description, steps=10):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--size", type=int, nargs=3, default=(20, 16, 32), metavar=("X", "Y", "Z"))
    parser.add_argument("--steps", type=int, default=steps)
    arguments = parser.parse_args()
    return tuple(arguments.size), arguments.steps


def noise(shape, seed=0, low=0.0, high=1.0):
    """A function that makes random values, so that compiling for a whole wafer need not.

    Unlike smooth data, they show a neighbour taken from the wrong side.
    """
    return lambda: low + (high - low) * np.random.default_rng(seed).random(shape, dtype=np.float32)


def interior(radius):
    return (slice(radius, -radius),) * 3


def star(array, weights):
    """In NumPy, on the interior: along each axis, weights[k] times the cells at distance k."""
    radius = len(weights) - 1
    distances = range(-radius, radius + 1)
    total = sum(weights[abs(k)] * np.roll(array, k, axis) for axis in range(3) for k in distances)
    return total[interior(radius)]


def verify(name, actual, expected):
    error = np.abs(actual - expected).max() / np.abs(expected).max()
    if not error <= TOLERANCE:
        sys.exit(f"FAILED: {name} differs from NumPy by {error:.1e} of the largest value")
    print(f"{name} matches NumPy: max error {error:.1e} of the largest value")


def require(what, value, low=-np.inf, high=np.inf):
    if not low <= value <= high:
        sys.exit(f"FAILED: {what} is {value:.3g}, outside [{low:g}, {high:g}]")
    print(f"{what}: {value:.3g}")


def picture_path(description, default):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--picture", default=default, metavar="FILE", help=f"default: {default}")
    return parser.parse_args().picture


def save_picture(path, draw, panels):
    """Call `draw` with a row of matplotlib axes, if matplotlib is installed."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        print("install matplotlib to get a picture")
        return
    figure = Figure(figsize=(9, 3.2), dpi=90, layout="constrained")
    draw(*figure.subplots(1, panels))
    figure.savefig(path)
    print(f"wrote {path}")
