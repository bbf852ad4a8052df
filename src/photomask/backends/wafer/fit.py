"""Find the fastest lowering that fits a PE's memory, or say what size would.

Buffers are counted exactly, from the plan. The rest (code, stack, memcpy) is whatever the CSL
compiler finds for a miniature layout that holds both classes of PE.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from photomask import csl
from photomask.backends.interface import TargetOptions
from photomask.backends.wafer.emit.folder import csl_sources
from photomask.backends.wafer.emit.program import LAYOUT
from photomask.backends.wafer.ladder import PASSES
from photomask.backends.wafer.lowering.admit import Admit, machine_of
from photomask.backends.wafer.lowering.chunk import Chunk
from photomask.backends.wafer.lowering.mapping import MapGrid, rectangle_of, usable_fabric
from photomask.backends.wafer.shrinking import shrunk, updated_cells
from photomask.dialects import tasks
from photomask.dialects.decomp import Decomposition, decomposition_of
from photomask.dialects.program import Box, entry_function, location_of
from photomask.errors import PhotomaskError
from photomask.files import write_folder
from photomask.passes.exchanges import PruneExchanges

# Below this, starting a vector operation costs about as much as running it.
_SHORTEST_CHUNK = 16
_ELEMENT_BYTES = 4
_BUFFERS_SHOWN = 12


class Lowering:
    """One way to lower a checked module. The costly last steps are taken only when asked for."""

    def __init__(
        self, checked: ModuleOp, options: TargetOptions, chunk: int | None, prune: bool = False
    ) -> None:
        chosen: list[ModulePass] = [Admit(options.target), MapGrid(options.fabric), Chunk(chunk)]
        settings = {type(choice): choice for choice in chosen}
        self._module = checked.clone()
        *upper, self._last = PASSES
        for kind in upper:
            if prune or kind is not PruneExchanges:
                (settings.get(kind) or kind()).apply(Context(), self._module)
        self.machine = machine_of(self._module)
        self.decomposition = decomposition_of(self._module)
        memories = [op for op in self._module.ops if isinstance(op, tasks.MemoryOp)]
        self.buffers = {op.sym_name.data: op.elements * _ELEMENT_BYTES for op in memories}
        self.buffer_bytes = sum(self.buffers.values())

    @cached_property
    def module(self) -> ModuleOp:
        """In the `csl` dialect."""
        self._last().apply(Context(), self._module)
        return self._module

    @cached_property
    def sram_bytes(self) -> int:
        """Of the fullest PE. If the buffers alone are too much, their code is not counted."""
        known = self.buffer_bytes + self.machine.memcpy.bytes
        if known > self.machine.memory_bytes:
            return known
        width, height = rectangle_of(self.decomposition)
        miniature = csl.Options(
            self.machine, params={"width": min(width, 2), "height": min(height, 2)}, strict=True
        )
        with TemporaryDirectory(prefix="photomask-") as folder:
            write_folder(Path(folder), csl_sources(self.module))
            try:
                image = csl.compile_layout(Path(folder, LAYOUT), miniature)
            except csl.MemoryOverflow as overflow:
                return overflow.needed
        return max(program.sram_bytes for program in image.programs)

    @property
    def fits(self) -> bool:
        return self.sram_bytes <= self.machine.memory_bytes


def fit(checked: ModuleOp, options: TargetOptions) -> Lowering:
    """Give up first the sharing of halos, which keeps them in memory, and then whole runs."""
    if (fastest := Lowering(checked, options, None, prune=True)).fits:
        return fastest
    chunked = cache(partial(Lowering, checked, options))
    if not chunked(_SHORTEST_CHUNK).fits:
        raise _refusal(checked, options, chunked(_SHORTEST_CHUNK))
    run = updated_cells(checked).shape[fastest.decomposition.order[-1]]

    def evenly(most: int) -> Lowering:
        """As few chunks as `most` allows, but of even length."""
        return chunked(max(_SHORTEST_CHUNK, ceil(run / ceil(run / most))))

    if chunked(None).buffers != fastest.buffers and chunked(None).fits:
        return chunked(None)
    largest = _largest(evenly, _SHORTEST_CHUNK, max(run, _SHORTEST_CHUNK) + 1)
    assert largest is not None
    return largest[1]


def _largest(lower: Callable[[int], Lowering], low: int, high: int) -> tuple[int, Lowering] | None:
    """The largest n in range(low, high) for which `lower(n)` fits, and that lowering."""
    if not (smallest := lower(low)).fits:
        return None
    limit, overhead = smallest.machine.memory_bytes, smallest.sram_bytes - smallest.buffer_bytes
    best, above = smallest, lower(high)
    while True:
        # Buffers mostly grow in proportion, so interpolate; bisect in between, in case they do not.
        n, best, interpolate = low, smallest, True
        while high - n > 1:
            growth = max(above.buffer_bytes - best.buffer_bytes, 1)
            share = (limit - overhead - best.buffer_bytes) / growth if interpolate else 0.5
            guess = min(max(n + int((high - n) * share), n + 1), high - 1)
            if (trial := lower(guess)).buffer_bytes + overhead <= limit:
                n, best = guess, trial
            else:
                high, above = guess, trial
            interpolate = not interpolate
        if best.fits:
            return n, best
        high, above, overhead = n, best, best.sram_bytes - best.buffer_bytes


def _refusal(checked: ModuleOp, options: TargetOptions, tightest: Lowering) -> PhotomaskError:
    machine, decomposition = tightest.machine, tightest.decomposition
    cause = (
        f"each PE would need at least {tightest.sram_bytes:,} bytes,"
        f" but has {machine.memory_bytes:,}"
    )
    fabric = usable_fabric(machine, options.fabric)
    across = decomposition.domain.along(decomposition.axes).shape
    spans = zip(decomposition.axes, across, fabric, strict=False)
    excess = {axis: cells - pes for axis, cells, pes in spans if cells > pes}
    if excess:
        cause = (
            f"{_times(across)} cells with their halo do not fit a fabric of {_times(fabric)} PEs:"
            f" with {_times(decomposition.tile)} cells on each, {cause}"
        )
    sizes = [_times(box.shape) for box in _sizes_that_fit(checked, options, decomposition, excess)]
    now = _times(updated_cells(checked).shape)
    remedy = (
        f"the program updates {now} cells; {' or '.join(sizes)} would fit"
        if sizes
        else "no grid is small enough; use fewer fields, or split the stencil into several programs"
    )
    return PhotomaskError(cause, location_of(entry_function(checked)), remedy, _usage(tightest))


def _sizes_that_fit(
    checked: ModuleOp, options: TargetOptions, decomposition: Decomposition, excess: dict[int, int]
) -> list[Box]:
    """With shorter columns: on the same grid, or one cut to the fabric. Else smaller all round."""
    clipped = checked
    for axis, cells in excess.items():
        extent = updated_cells(checked).shape[axis]
        clipped = shrunk(clipped, [axis], max(extent - cells, 1), extent)
    columns = decomposition.order[len(decomposition.axes) :]
    grids = dict.fromkeys([clipped, checked] if columns else [])
    sizes = [size for grid in grids for size in _shrink_to_fit(grid, options, columns)]
    return sizes or _shrink_to_fit(checked, options, decomposition.order)


def _shrink_to_fit(checked: ModuleOp, options: TargetOptions, axes: Sequence[int]) -> list[Box]:
    """The cells that the program updates, once it is scaled down along `axes` until it fits."""
    whole = max(updated_cells(checked).along(axes).shape)
    scaled = partial(shrunk, checked, axes, denominator=whole)
    largest = _largest(lambda n: Lowering(scaled(n), options, _SHORTEST_CHUNK), 1, whole + 1)
    return [updated_cells(scaled(largest[0]))] if largest else []


def _usage(lowering: Lowering) -> list[str]:
    rows = sorted(lowering.buffers.items(), key=lambda row: -row[1])
    if rest := rows[_BUFFERS_SHOWN:]:
        rows[_BUFFERS_SHOWN:] = [(f"{len(rest)} smaller buffers", sum(size for _, size in rest))]
    reserve = lowering.machine.memcpy.bytes
    rows.append(("the memcpy library", reserve))
    if code := lowering.sram_bytes - lowering.buffer_bytes - reserve:
        rows.append(("code, stack and scalars (estimated)", code))
    return [f"{size:>9,} bytes  {name}" for name, size in rows]


def _times(extents: Sequence[int]) -> str:
    return "x".join(map(str, extents))
