"""Integers that stand for many loop iterations at once.

A layout visits every PE of a wafer, yet does only a few different things. So a loop's body runs
once, with its variable bound to all its values, and arithmetic works on whole arrays. When a
branch or a builtin needs one plain value and the iterations disagree, `Divergence` is raised; the
loop then undoes the body's effects, splits its iterations into groups that agree, and runs each
group. The cost follows the number of different paths, not of PEs.

Each nested loop has its own array axis, the outermost last, so NumPy's broadcasting combines them.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

# Below this, a product or a shift by less than 31 cannot overflow 64 bits.
_LIMIT = 1 << 31


class Divergence(Exception):
    """Iterations with different `keys` cannot go on together."""

    def __init__(self, keys: NDArray[Any]) -> None:
        self.keys = keys

    def groups(self, depth: int) -> list[NDArray[np.intp]] | None:
        """How the loop at `depth` should split, or None if that is up to an outer loop."""
        keys = self.keys
        for outer in range(depth):
            if (keys != keys.take([0], axis=-1 - outer)).any():
                return None
        rows = np.moveaxis(keys, -1 - depth, 0).reshape(keys.shape[-1 - depth], -1)
        members: dict[bytes, list[int]] = {}
        for position, row in enumerate(rows):
            members.setdefault(row.tobytes(), []).append(position)
        return [np.array(group) for group in members.values()]


class NeedsOrder(Exception):
    """The body changes something outside it, so its iterations must run one by one."""


def spread(values: NDArray[np.int64]) -> Lanes | int:
    first = int(values.flat[0])
    return first if (values == first).all() else Lanes(values)


def plain(value: Lanes | int) -> NDArray[np.int64] | int:
    return value.values if isinstance(value, Lanes) else value


def _arithmetic(
    apply: Callable[[Any, Any], Any], reflected: bool = False, right_limit: int = _LIMIT
) -> Callable[[Lanes, Any], Lanes | int]:
    def method(self: Lanes, other: Any) -> Lanes | int:
        left, right = (plain(other), self.values) if reflected else (self.values, plain(other))
        for side, limit in ((left, _LIMIT), (right, right_limit)):
            if isinstance(side, float) or np.any(abs(np.asarray(side)) >= limit):
                raise Divergence(self.values)
        return spread(apply(left, right))

    return method


def _comparison(apply: Callable[[Any, Any], Any]) -> Callable[[Lanes, Any], bool]:
    def method(self: Lanes, other: Any) -> bool:
        truth = apply(self.values, plain(other))
        if truth.all() != truth.any():
            raise Divergence(truth)
        return bool(truth.flat[0])

    return method


class Lanes:
    """At least two different integers."""

    __slots__ = ("values",)

    def __init__(self, values: NDArray[np.int64]) -> None:
        self.values = values

    def _single(self, *_: object) -> NoReturn:
        raise Divergence(self.values)

    __index__ = __float__ = __hash__ = __str__ = __format__ = _single
    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __and__ = __rand__ = _arithmetic(operator.and_)
    __or__ = __ror__ = _arithmetic(operator.or_)
    __xor__ = __rxor__ = _arithmetic(operator.xor)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, True)
    __floordiv__ = _arithmetic(operator.floordiv)
    __rfloordiv__ = _arithmetic(operator.floordiv, True)
    __lshift__ = _arithmetic(operator.lshift, False, 31)
    __rlshift__ = _arithmetic(operator.lshift, True, 31)
    __rshift__ = _arithmetic(operator.rshift, False, 31)
    __rrshift__ = _arithmetic(operator.rshift, True, 31)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self) -> Lanes:
        return Lanes(-self.values)

    def __invert__(self) -> Lanes:
        return Lanes(~self.values)

    def __abs__(self) -> Lanes | int:
        return spread(abs(self.values))
