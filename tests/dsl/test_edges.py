"""What happens at the edges of a grid to indices, differences and points, against NumPy."""

import numpy as np
import pytest
from support.accuracy import assert_close

import photomask as pm

on_both = pytest.mark.parametrize("target", ["ref", "wse3"])


def noise(*shape):
    return np.random.default_rng(0).uniform(0.5, 1.5, shape).astype(np.float32)


@on_both
def test_an_index_under_an_offset_follows_the_boundary(target):
    @pm.stencil
    def drift(u, total):
        flux = (1 + pm.coordinate(0) + pm.index(1) ** 2) * u
        u.next = flux[-1, 2] + 2 * flux[2, -1]
        total.next = pm.sum(flux[-1, 2])

    u, total = pm.Grid((8, 5), 0.5).field(noise(8, 5), ("periodic", "mirror")), pm.Scalar()
    drift.run(u, total, target=target)

    flux = (1 + 0.5 * np.arange(8)[:, None] + np.arange(5) ** 2) * noise(8, 5)
    flux = np.pad(np.pad(flux, ((2, 2), (0, 0)), "wrap"), ((0, 0), (2, 2)), "reflect")
    assert_close(u.data, flux[1:-3, 4:] + 2 * flux[4:, 1:-3])
    assert total.value == pytest.approx(flux[1:-3, 4:].sum(), rel=1e-5)


def test_an_index_between_two_kinds_of_boundary_is_refused():
    @pm.stencil
    def moment(u, v, total):
        total.next = pm.sum((pm.index(0) * u * v)[1])

    grid = pm.Grid(6)
    with pytest.raises(pm.PhotomaskError, match="both periodic and mirror"):
        moment.run(grid.field(1, "periodic"), grid.field(1, "mirror"), pm.Scalar(), target="ref")
