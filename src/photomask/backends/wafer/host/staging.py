"""Which PE holds which cells. A box is a [low, high) pair for each axis."""

from __future__ import annotations

from typing import Any

import numpy as np


def shape_of(box: Any) -> tuple[int, ...]:
    return tuple(high - low for low, high in box or ())


def part(array: Any, extent: Any, box: Any) -> Any:
    """The cells in `box` of an array that holds those in `extent`."""
    return array[tuple(slice(b[0] - extent[n][0], b[1] - extent[n][0]) for n, b in enumerate(box))]


class Staging:
    """One field as the PEs hold it. `data` has the buffer of each PE in `rectangle`, row by row."""

    def __init__(self, manifest: dict[str, Any], field: dict[str, Any]) -> None:
        axes, rank = manifest["axes"], len(field["bounds"])
        order = axes + [axis for axis in range(rank) if axis not in axes]
        first, count, self.extent, own = [], [], [], []
        for axis, (low, high) in enumerate(field["cells"]):
            origin, tile = manifest["origin"][axis], manifest["tile"][axis]
            first.append((low - origin) // tile)
            count.append((high - 1 - origin) // tile + 1 - first[axis])
            is_cut, start = manifest["parts"][axis] > 1, origin + first[axis] * tile
            self.extent.append((start, start + count[axis] * tile) if is_cut else (low, high))
            begin, end = (0, tile) if is_cut else (low, high)
            own.append(slice(begin - field["buffer"][axis][0], end - field["buffer"][axis][0]))
        x, y = [*(first[axis] for axis in axes), 0][:2]
        width, height = [*(count[axis] for axis in axes), 1][:2]
        self.rectangle = x, y, width, height

        buffer = shape_of(field["buffer"])
        self.data = np.zeros((height, width, *(buffer[axis] for axis in order)), np.float32)
        # Without the margins, and with the axes in the grid's order, each PE before its cells.
        tiles = self.data[(slice(None), slice(None), *(own[axis] for axis in order))]
        layout = [] if len(axes) == 2 else [0]
        for axis in range(rank):
            layout += [1 - axes.index(axis)] if axis in axes else []
            layout.append(2 + order.index(axis))
        self.tiles = tiles.transpose(layout)

    def put(self, cells: Any, box: Any) -> None:
        whole = np.zeros(shape_of(self.extent), np.float32)
        part(whole, self.extent, box)[...] = cells
        self.tiles[...] = whole.reshape(self.tiles.shape)

    def get(self, box: Any) -> Any:
        return part(self.tiles.reshape(shape_of(self.extent)), self.extent, box)

    def locate(self, cells: Any) -> Any:
        """For each row of grid coordinates: the x and y of its PE, and its offset there."""
        within = (cells - [low for low, _ in self.extent]).T
        index = np.ravel_multi_index(tuple(within), shape_of(self.extent))
        start = (self.tiles.ctypes.data - self.data.ctypes.data) // self.data.itemsize
        steps = np.array(self.tiles.strides) // self.data.itemsize
        element = start + steps @ np.array(np.unravel_index(index, self.tiles.shape))
        row, column, offset = np.unravel_index(
            element, (*self.data.shape[:2], self.data[0, 0].size)
        )
        return self.rectangle[0] + column, self.rectangle[1] + row, offset
