"""A rectangle of PEs that share a source file, with their parameters, routes and ports."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photomask.errors import PhotomaskError
from photomask.sdk.layout.elements import (
    Color,
    Edge,
    EdgeRouteInfo,
    IntRectangle,
    IntVector,
    Position,
    RoutingPosition,
    freeze,
)
from photomask.sdk.tensors import whole_number


@dataclass(frozen=True)
class PortHandle:
    region: CodeRegion
    name: str
    is_input: bool
    color: Color
    edge: Edge
    positions: tuple[Position, ...]
    data_size: int

    @property
    def pes(self) -> list[IntVector]:
        """In the layout's coordinates, from west to east or north to south."""
        return [self.region.absolute(pe) for pe in self.region.along(self.edge)]


class CodeRegion:
    """Coordinates count from the region's own corner. A later setting replaces an earlier one."""

    def __init__(self, source: Path, name: str, width: int, height: int) -> None:
        self.source = source
        self.name = name
        self.width = whole_number(width, "width", least=1)
        self.height = whole_number(height, "height", least=1)
        self.origin = IntVector(0, 0)
        self.params: defaultdict[IntVector, dict[str, int | Color]] = defaultdict(dict)
        self.routes: defaultdict[int | str, dict[IntVector, tuple[Position, ...]]]
        self.routes = defaultdict(dict)
        self.ports: dict[str, PortHandle] = {}
        # Each is indexed [y, x, byte].
        self.symbols: dict[str, NDArray[np.uint8]] = {}

    def place(self, x: int, y: int) -> None:
        self.origin = IntVector(whole_number(x, "x"), whole_number(y, "y"))

    def color(self, name: str, value: int | None = None) -> Color:
        color = Color(name, value)
        color.scope = self.name
        return color

    def set_param(self, coord: IntVector, name: str | Color, value: Any = None) -> None:
        self.set_param_range(_single(coord), name, value)

    def set_param_all(self, name: str | Color, value: Any = None) -> None:
        self.set_param_range(self.whole, name, value)

    def set_param_range(self, rect: IntRectangle, name: str | Color, value: Any = None) -> None:
        if isinstance(name, Color):
            name, value = name.get_local_param_name(), name
        if not name.isidentifier():
            raise PhotomaskError(f"{name!r} cannot be the name of a param")
        if not isinstance(value, Color | int | np.integer):
            raise PhotomaskError(f"the param {name} must be an integer or a Color, not {value!r}")
        for pe in self.within(rect):
            self.params[pe][name] = value if isinstance(value, Color) else int(value)

    def paint(self, coord: IntVector, color: Color, routes: list[RoutingPosition]) -> None:
        self.paint_range(_single(coord), color, routes)

    def paint_range(self, rect: IntRectangle, color: Color, routes: list[RoutingPosition]) -> None:
        self.routes[color.key] |= dict.fromkeys(self.within(rect), freeze(routes))

    def paint_all(
        self, color: Color, routes: list[RoutingPosition], edge_routes: Sequence[EdgeRouteInfo] = ()
    ) -> None:
        self.paint_range(self.whole, color, routes)
        for special in edge_routes:
            self.routes[color.key] |= dict.fromkeys(self.along(special.edge), special.positions)

    def create_input_port(
        self,
        color: Color,
        edge: Edge,
        routes: list[RoutingPosition],
        data_size: int,
        prefix: str = "",
    ) -> PortHandle:
        positions = tuple(Position(rx | edge.value, tx) for rx, tx in freeze(routes))
        return self._add_port(True, color, edge, positions, data_size, prefix)

    def create_output_port(
        self,
        color: Color,
        edge: Edge,
        routes: list[RoutingPosition],
        data_size: int,
        prefix: str = "",
    ) -> PortHandle:
        positions = tuple(Position(rx, tx | edge.value) for rx, tx in freeze(routes))
        return self._add_port(False, color, edge, positions, data_size, prefix)

    def set_symbol_all(self, symbol: str, data: NDArray[Any], width: int, height: int) -> None:
        """Cut a `height` by `width` matrix into one block for each PE, as its first contents."""
        if data.itemsize not in (2, 4) or data.size != width * height:
            raise PhotomaskError(
                f"{symbol} needs {width} x {height} elements of 16 or 32 bits, "
                f"not {data.size} of {data.dtype}"
            )
        if width % self.width or height % self.height:
            raise PhotomaskError(
                f"the {width} x {height} data for {symbol} do not divide evenly among "
                f"{self.width} x {self.height} PEs"
            )
        blocks = data.reshape(self.height, height // self.height, self.width, -1).swapaxes(1, 2)
        self.symbols[symbol] = blocks.reshape(self.height, self.width, -1).copy().view(np.uint8)

    @property
    def whole(self) -> IntRectangle:
        return IntRectangle(IntVector(0, 0), IntVector(self.width, self.height))

    def within(self, rect: IntRectangle) -> list[IntVector]:
        (left, top), (right, bottom) = rect
        if not (0 <= left <= right <= self.width and 0 <= top <= bottom <= self.height):
            raise PhotomaskError(
                f"the PEs from ({left}, {top}) up to ({right}, {bottom}) do not lie in the "
                f"{self.width} x {self.height} region {self.name}",
                remedy="an IntRectangle takes two corners, and leaves the second one out",
            )
        return [IntVector(x, y) for y in range(top, bottom) for x in range(left, right)]

    def along(self, edge: Edge) -> list[IntVector]:
        if edge in (Edge.TOP, Edge.BOTTOM):
            y = 0 if edge is Edge.TOP else self.height - 1
            return [IntVector(x, y) for x in range(self.width)]
        x = 0 if edge is Edge.LEFT else self.width - 1
        return [IntVector(x, y) for y in range(self.height)]

    def absolute(self, pe: IntVector) -> IntVector:
        return IntVector(self.origin.x + pe.x, self.origin.y + pe.y)

    def _add_port(
        self,
        is_input: bool,
        color: Color,
        edge: Edge,
        positions: tuple[Position, ...],
        data_size: int,
        prefix: str,
    ) -> PortHandle:
        name = f"{self.name}_{prefix}{color.get_local_param_name()}"
        if name in self.ports:
            raise PhotomaskError(f"the port {name} exists already", remedy="give this one a prefix")
        self.ports[name] = PortHandle(self, name, is_input, color, edge, positions, data_size)
        return self.ports[name]


def _single(pe: IntVector) -> IntRectangle:
    return IntRectangle(pe, IntVector(pe.x + 1, pe.y + 1))
