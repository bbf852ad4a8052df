"""Central and staggered finite differences, scaled by the grid's spacing."""

from __future__ import annotations

import operator
from fractions import Fraction
from functools import cache, reduce
from math import factorial
from numbers import Real
from typing import SupportsIndex

from photomask.dsl.expressions import Value
from photomask.dsl.grid import Grid
from photomask.dsl.source import refuse
from photomask.dsl.trace import Trace

# A periodic axis may be shorter than a difference, so its length alone is no limit.
_WIDEST_ON_ANY_AXIS = 65


def laplace(u: Value, order: int = 2) -> Value:
    """The sum of the second derivatives along every axis, accurate to `order`."""
    grid = _grid_of(u)
    weights = _weights(2, _radius(2, order, min(grid.shape)))
    terms = [float(weights[0]) * sum(h**-2 for h in grid.spacing) * u]
    for distance, weight in enumerate(weights[1:], 1):
        # Axes of one spacing share a weight, and so one multiplication.
        for h in dict.fromkeys(grid.spacing):
            axes = [axis for axis, spacing in enumerate(grid.spacing) if spacing == h]
            ring = [_along(u, axis, side * distance) for axis in axes for side in (-1, 1)]
            terms.append(float(weight) / h**2 * reduce(operator.add, ring))
    return reduce(operator.add, terms)


def derivative(u: Value, axis: int, degree: int = 1, order: int = 2, at: float = 0) -> Value:
    """The `degree`-th derivative along `axis`, accurate to `order`.

    `at=0.5` or `-0.5` takes it half a cell away, as staggered grids need; degree 0 interpolates.
    """
    grid = _grid_of(u)
    axis, degree = axis_of(axis), _integer("degree", degree)
    if not isinstance(at, Real) or at not in (0, 0.5, -0.5):
        refuse("a derivative is taken at the constant 0, 0.5 or -0.5 cells from this one")
    if degree < (least := 0 if at else 1):
        refuse(f"the degree of this derivative is at least {least}, not {degree}")
    staggered, scale = bool(at), grid.spacing[axis] ** -degree
    radius = _radius(degree, order, grid.shape[axis], staggered)
    centre, *weights = _weights(degree, radius, staggered)
    combine = operator.sub if degree % 2 else operator.add
    terms = [float(centre) * scale * u] if centre else []
    for distance, weight in enumerate(weights, 1):
        ahead, behind = distance - (at < 0), (at > 0) - distance
        pair = combine(_along(u, axis, int(ahead)), _along(u, axis, int(behind)))
        terms.append(float(weight) * scale * pair)
    return reduce(operator.add, terms)


def axis_of(given: object) -> int:
    axis, rank = _integer("axis", given), len(Trace.required().grid.shape)
    if not 0 <= axis < rank:
        refuse(f"the grid has no axis {axis}", f"use 0 to {rank - 1}")
    return axis


def _grid_of(u: object) -> Grid:
    if not isinstance(u, Value):
        refuse(f"{type(u).__name__} cannot be differentiated", "pass a field, or an expression")
    u._node()
    return Trace.required().grid


def _integer(name: str, value: object) -> int:
    if not isinstance(value, SupportsIndex):
        refuse(f"the {name} must be a constant integer")
    return operator.index(value)


def _radius(degree: int, order: int, cells: int, staggered: bool = False) -> int:
    order = _integer("order", order)
    if order < 2 or order % 2:
        refuse(f"a central difference cannot have order {order}", "use 2, 4, 6...")
    radius = (degree - 1 + staggered) // 2 + order // 2
    if (span := 2 * radius + 1 - staggered) > max(cells, _WIDEST_ON_ANY_AXIS):
        cause = f"this difference spans {span} cells of an axis that has {cells}"
        refuse(cause, "lower the order, or enlarge the grid")
    return radius


def _along(u: Value, axis: int, distance: int) -> Value:
    rank = len(Trace.required().grid.shape)
    return u[tuple(distance if other == axis else 0 for other in range(rank))]


@cache
def _weights(degree: int, radius: int, staggered: bool = False) -> tuple[Fraction, ...]:
    """Weights of the centre and the points ahead: derivatives at 0 of Lagrange polynomials."""
    ahead = [k - Fraction(staggered, 2) for k in range(1, radius + 1)]
    centre = [] if staggered else [Fraction(0)]
    weights = [Fraction(0)] if staggered else []
    for point in (*centre, *ahead):
        # The coefficients of x**0 to x**degree, as each factor is multiplied in.
        series = [Fraction(1)] + [Fraction(0)] * degree
        for other in (*(-x for x in ahead), *centre, *ahead):
            if other != point:
                pairs = zip([Fraction(0), *series], series, strict=False)
                series = [(lower - other * same) / (point - other) for lower, same in pairs]
        weights.append(series[degree] * factorial(degree))
    return tuple(weights)
