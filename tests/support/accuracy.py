"""The measure that every target is held to."""

import numpy as np


def assert_close(actual, expected, tolerance=1e-5):
    """Within `tolerance` of the largest expected value. NaN never passes."""
    assert np.shape(actual) == np.shape(expected)
    error = np.abs(actual - expected).max()
    assert error <= tolerance * np.abs(expected).max()
