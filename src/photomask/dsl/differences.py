"""Central finite differences, scaled by the grid's spacing."""

from __future__ import annotations

import operator
from fractions import Fraction
from functools import cache, reduce
from math import factorial
from typing import SupportsIndex

from photomask.dsl.expressions import Value
from photomask.dsl.grid import Grid
from photomask.dsl.source import refuse
from photomask.dsl.trace import Trace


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


def derivative(u: Value, axis: int, degree: int = 1, order: int = 2) -> Value:
    """The `degree`-th derivative along `axis`, accurate to `order`."""
    grid = _grid_of(u)
    axis, degree = _integer("axis", axis), _integer("degree", degree)
    if not 0 <= axis < len(grid.shape):
        refuse(f"the grid has no axis {axis}", f"use 0 to {len(grid.shape) - 1}")
    if degree < 1:
        refuse(f"the degree of a derivative is at least 1, not {degree}")
    scale = grid.spacing[axis] ** -degree
    centre, *weights = _weights(degree, _radius(degree, order, grid.shape[axis]))
    combine = operator.sub if degree % 2 else operator.add
    terms = [float(centre) * scale * u] if centre else []
    for distance, weight in enumerate(weights, 1):
        pair = combine(_along(u, axis, distance), _along(u, axis, -distance))
        terms.append(float(weight) * scale * pair)
    return reduce(operator.add, terms)


def _grid_of(u: object) -> Grid:
    if not isinstance(u, Value):
        refuse(f"{type(u).__name__} cannot be differentiated", "pass a field, or an expression")
    u._node()
    return Trace.required().grid


def _integer(name: str, value: object) -> int:
    if not isinstance(value, SupportsIndex):
        refuse(f"the {name} must be a constant integer")
    return operator.index(value)


def _radius(degree: int, order: int, cells: int) -> int:
    order = _integer("order", order)
    if order < 2 or order % 2:
        refuse(f"a central difference cannot have order {order}", "use 2, 4, 6...")
    radius = (degree - 1) // 2 + order // 2
    if 2 * radius >= cells:
        cause = f"this difference spans {2 * radius + 1} cells of an axis that has {cells}"
        refuse(cause, "lower the order, or enlarge the grid")
    return radius


def _along(u: Value, axis: int, distance: int) -> Value:
    rank = len(Trace.required().grid.shape)
    return u[tuple(distance if other == axis else 0 for other in range(rank))]


@cache
def _weights(degree: int, radius: int) -> tuple[Fraction, ...]:
    """Exact weights of the points 0 to `radius`: derivatives at 0 of the Lagrange polynomials."""
    weights = []
    for point in range(radius + 1):
        # The coefficients of x**0 to x**degree, as each factor is multiplied in.
        series = [Fraction(1)] + [Fraction(0)] * degree
        for other in range(-radius, radius + 1):
            if other != point:
                pairs = zip([Fraction(0), *series], series, strict=False)
                series = [(lower - other * same) / (point - other) for lower, same in pairs]
        weights.append(series[degree] * factorial(degree))
    return tuple(weights)
