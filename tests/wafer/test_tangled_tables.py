"""Reductions and tables anywhere in a tangled program: among aliases, old loads and loops."""

import random

import numpy as np
import pytest
from support.solvers import bounds
from support.tangled_stencils import _Writer
from support.wafer import checked, lower, random_arrays, run, run_lowered

from photomask.backends.wafer.lowering.admit import Admit
from photomask.backends.wafer.lowering.chunk import Chunk
from photomask.backends.wafer.lowering.mapping import MapGrid

POINTS = 6


class Writer(_Writer):
    def __init__(self, seed):
        super().__init__(seed)
        self.points = f"memref<{POINTS}x{self.rank}xf32>"
        self.tables = {}

    def program(self):
        text = super().program()
        tables = [f"{name}: {kind}" for name, kind in self.tables.items()]
        points = [f'%at: {self.points} {{photomask.name = "at"}}'] * (" at %at " in text)
        return text.replace("%k: f32", ", ".join(["%k: f32", *tables, *points]), 1)

    def table(self, *row):
        name = f"%table{len(self.tables)}"
        self.tables[name] = f"memref<?x{''.join(f'{n}x' for n in row)}f32>"
        return name, self.tables[name]

    def statement(self, fields, temps, scalars):
        self.scope = fields
        super().statement(fields, temps, scalars)
        self.probe(temps, scalars)

    def apply(self, temps, scalars):
        """A probe may also come between an apply and the store of its result."""
        made = super().apply(temps, scalars)
        self.probe(temps + made * 2, scalars)
        return made

    def probe(self, temps, scalars):
        if len(self.tables) >= 6:
            return
        temp, spare = self.pick(temps)
        box = [
            sorted(self.random.sample(range(a - spare, b + spare + 1), 2)) for a, b in self.spans()
        ]
        cells, kind = f"{temp}{bounds(box)}", self.pick(["reduce", "inject", "sample", "snapshot"])
        if kind == "reduce":
            how, (table, rows) = self.pick(["sum", "min", "max"]), self.table()
            value = self.emit(f'grid.reduce "{how}" {cells} : {self.temp} -> f32')
            scalars += [value] * (how != "sum")
            line = f"grid.record {value} to {table} : f32, {rows}"
        elif kind == "inject":
            table, rows = self.table(POINTS)
            scale, its_type = self.pick([("", ""), (f", {temp}", f", {self.temp}")])
            line = (
                f"grid.inject {table} at %at into {self.pick(self.scope)}{bounds(box)}"
                f" times {self.pick(scalars)}{scale}"
                f" : {rows}, {self.points}, {self.field}, f32{its_type}"
            )
        elif kind == "sample":
            table, rows = self.table(POINTS)
            line = f"grid.sample {cells} at %at to {table} : {self.temp}, {self.points}, {rows}"
        else:
            table, rows = self.table(*(high - low for low, high in box))
            line = (
                f"grid.snapshot {cells} to {table} every {self.pick([1, 2])} : {self.temp}, {rows}"
            )
        self.lines.append(line)


@pytest.mark.parametrize("seed", range(8))
def test_tangled_tables(seed):
    writer, pick = Writer(seed), random.Random(seed)
    module = checked(writer.program())
    axes = tuple(pick.sample(range(writer.rank), min(writer.rank, 2)))
    mapping = MapGrid(axes=axes, tile=tuple(pick.choice([1, 1, 2, 3, 5]) for _ in axes))
    target, chunk = pick.choice(["wse2", "wse3"]), pick.choice([None, 2])
    arrays = random_arrays(module, seed)
    if "at" in arrays:
        spread = np.subtract(writer.high, writer.low) / 2 + 1
        arrays["at"][...] = arrays["at"] * spread + np.add(writer.low, writer.high) / 2
    lowered = lower(module, Admit(target), mapping, Chunk(chunk))
    actual = run_lowered(lowered, arrays, shuffle=seed)
    expected = run(module, arrays, "ref")
    # A table may hold a small difference of large cells, so all share one scale.
    largest = max(np.abs(array).max() for name, array in expected.items() if name != "at")
    for name, array in expected.items():
        np.testing.assert_allclose(actual[name], array, rtol=0, atol=1e-5 * largest, err_msg=name)
