"""The small values of the layout API: coordinates, colours and routes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Self

from photomask.errors import PhotomaskError
from photomask.isa.image import Direction
from photomask.machine import Machine


class IntVector(NamedTuple):
    x: int
    y: int


class IntRectangle(NamedTuple):
    """From one corner up to, but without, the other.

    The reference calls the second a size. The official examples pass a corner, and they run.
    """

    upper_left: IntVector
    lower_right: IntVector


class FP16TYPE(Enum):
    F16 = "f16"
    BF16 = "bf16"
    CB16 = "cb16"


class Route(Enum):
    RAMP = Direction.RAMP
    EAST = Direction.EAST
    WEST = Direction.WEST
    NORTH = Direction.NORTH
    SOUTH = Direction.SOUTH


class Edge(Enum):
    TOP = Direction.NORTH
    BOTTOM = Direction.SOUTH
    LEFT = Direction.WEST
    RIGHT = Direction.EAST


class Position(NamedTuple):
    """One position of a switch."""

    rx: Direction
    tx: Direction


class Color:
    """Colours with one global name, or with one value, are the same colour."""

    def __init__(self, name: str, value: int | None = None) -> None:
        if value is not None and value not in range(Machine.colors):
            raise PhotomaskError(
                f"the colour {name} must be 0 to {Machine.colors - 1}, not {value}"
            )
        self._name = name
        self._value = None if value is None else int(value)
        self.scope = ""

    def get_global_name(self) -> str:
        return f"{self.scope}_{self._name}" if self.scope else self._name

    def get_local_param_name(self) -> str:
        return self._name

    def get_value(self) -> int | None:
        return self._value

    @property
    def key(self) -> int | str:
        return self.get_global_name() if self._value is None else self._value


class RoutingPosition:
    def __init__(self) -> None:
        self._input: list[Route] = []
        self._output: list[Route] = []

    def set_input(self, routes: Iterable[Route]) -> Self:
        self._input = list(routes)
        return self

    def set_output(self, routes: Iterable[Route]) -> Self:
        self._output = list(routes)
        return self

    def add_input(self, route: Route) -> Self:
        return self.set_input([*self._input, route])

    def add_output(self, route: Route) -> Self:
        return self.set_output([*self._output, route])

    def get_input(self) -> list[Route]:
        return list(self._input)

    def get_output(self) -> list[Route]:
        return list(self._output)


@dataclass(frozen=True)
class EdgeRouteInfo:
    edge: Edge
    positions: tuple[Position, ...]


def get_edge_routing(edge: Edge, routes: list[RoutingPosition]) -> EdgeRouteInfo:
    return EdgeRouteInfo(edge, freeze(routes))


def freeze(routes: list[RoutingPosition]) -> tuple[Position, ...]:
    """The positions as they are now: scripts go on to change and reuse theirs."""
    if not isinstance(routes, list | tuple) or not 1 <= len(routes) <= 4:
        raise PhotomaskError("routes must be a list of one to four RoutingPositions")
    return tuple(Position(_union(r.get_input()), _union(r.get_output())) for r in routes)


def _union(routes: list[Route]) -> Direction:
    return Direction(sum(route.value for route in set(routes)))
