"""Find the best lowering that fits a PE's memory.

Buffers are counted exactly, from the plan. The rest (code, stack, memcpy) is whatever the CSL
compiler finds for a miniature layout that holds both classes of PE.
"""

from __future__ import annotations

from functools import cached_property
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from photomask import csl
from photomask.backends.wafer.emit.folder import csl_sources
from photomask.backends.wafer.emit.program import LAYOUT
from photomask.backends.wafer.ladder import PASSES
from photomask.backends.wafer.lowering.admit import Admit, machine_of
from photomask.backends.wafer.lowering.chunk import Chunk
from photomask.backends.wafer.lowering.layouts import ELEMENT_BYTES, CostModel
from photomask.backends.wafer.lowering.mapping import MapGrid, rectangle_of, usable_fabric
from photomask.dialects import stream, tasks
from photomask.dialects.decomp import MAPPING, Decomposition, MappingAttr
from photomask.files import write_folder
from photomask.passes.exchanges import PruneExchanges

# Below this, starting a vector operation costs about as much as running it.
_SHORTEST_CHUNK = 16
# The size of code is an estimate, so a choice of chunks leaves this much free if it can.
_SLACK_BYTES = 1024
# Assumed of a program until its code has been compiled.
_TYPICAL_CODE_BYTES = 3072
# How many layouts are lowered before the one that needs least memory.
_TRIES = 2


def admitted(checked: ModuleOp, target: str) -> ModuleOp:
    """A copy that has been through the passes that do not depend on the layout."""
    module = checked.clone()
    for kind in PASSES[: PASSES.index(MapGrid)]:
        (Admit(target) if kind is Admit else kind()).apply(Context(), module)
    return module


class Lowering:
    """One way to lower an admitted module. The costly last steps are taken only when asked for."""

    def __init__(
        self, source: ModuleOp, decomposition: Decomposition, chunk: int | None, prune: bool
    ) -> None:
        self.machine = machine_of(source)
        self.decomposition = decomposition
        self.chunk = chunk
        self._module = source.clone()
        self._module.attributes[MAPPING] = MappingAttr(decomposition)
        *upper, self._last = PASSES[PASSES.index(MapGrid) + 1 :]
        for kind in upper:
            step: ModulePass = Chunk(chunk) if kind is Chunk else kind()
            if prune or kind is not PruneExchanges:
                step.apply(Context(), self._module)
        self.buffers: dict[str, int] = {}
        for op in self._module.ops:
            if isinstance(op, tasks.MemoryOp):
                self.buffers[op.sym_name.data] = op.elements * ELEMENT_BYTES
            elif isinstance(op, stream.TableOp):
                self.buffers[op.sym_name.data] = op.bytes
        self.buffer_bytes = sum(self.buffers.values())

    @cached_property
    def module(self) -> ModuleOp:
        """In the `csl` dialect."""
        self._last().apply(Context(), self._module)
        return self._module

    @cached_property
    def code_bytes(self) -> int | None:
        """Code, stack and scalars. They are not counted if the buffers alone are too much."""
        known = self.buffer_bytes + self.machine.memcpy.bytes
        if known > self.machine.memory_bytes:
            return None
        width, height = rectangle_of(self.decomposition)
        miniature = csl.Options(
            self.machine, params={"width": min(width, 2), "height": min(height, 2)}, strict=True
        )
        with TemporaryDirectory(prefix="photomask-") as folder:
            write_folder(Path(folder), csl_sources(self.module))
            try:
                image = csl.compile_layout(Path(folder, LAYOUT), miniature)
            except csl.MemoryOverflow as overflow:
                return overflow.needed - known
        return max(program.sram_bytes for program in image.programs) - known

    @property
    def sram_bytes(self) -> int:
        """Of the fullest PE."""
        return self.buffer_bytes + self.machine.memcpy.bytes + (self.code_bytes or 0)

    @property
    def spare_bytes(self) -> int:
        return self.machine.memory_bytes - self.sram_bytes

    @property
    def fits(self) -> bool:
        return self.spare_bytes >= 0

    @property
    def room(self) -> int:
        """The bytes that its code leaves for buffers."""
        code = self.code_bytes or _TYPICAL_CODE_BYTES
        return self.machine.memory_bytes - self.machine.memcpy.bytes - code


def fit(source: ModuleOp, fabric: tuple[int, int] | None) -> Lowering:
    """The best lowering of an admitted module that fits; or else the one that comes nearest."""
    machine, model = machine_of(source), CostModel(source)
    owners = usable_fabric(machine, fabric)
    layouts, leanest = model.ranked(owners), model.leanest(owners)
    allowance: float = machine.memory_bytes - machine.memcpy.bytes
    for _ in range(_TRIES):
        layout = next((d for d in layouts if model.bytes(d) <= allowance), leanest)
        lowering = _chunked_to_fit(source, layout)
        if lowering.fits or layout == leanest or lowering.room <= 0:
            return lowering
        # The model leaves out scratch space, so scale it by how wrong it was.
        share = min(lowering.room / lowering.buffer_bytes, 0.9)
        allowance = model.bytes(layout) * share
    return _chunked_to_fit(source, leanest)


def _chunked_to_fit(source: ModuleOp, layout: Decomposition) -> Lowering:
    """Give up first the sharing of halos, which keeps them in memory, and then whole runs."""
    fastest = Lowering(source, layout, None, prune=True)
    if fastest.spare_bytes >= _SLACK_BYTES or fastest.room <= 0:
        return fastest
    whole = Lowering(source, layout, None, prune=False)
    if whole.buffers != fastest.buffers and whole.spare_bytes >= _SLACK_BYTES:
        return whole
    tightest = Lowering(source, layout, _SHORTEST_CHUNK, prune=False)
    if tightest.buffer_bytes >= whole.buffer_bytes or not tightest.fits:
        return next((option for option in (fastest, whole) if option.fits), tightest)
    # Scratch space grows in proportion to the chunk.
    run = layout.tile[layout.order[-1]]
    bytes_per_cell = (whole.buffer_bytes - tightest.buffer_bytes) / (run - _SHORTEST_CHUNK)
    longest = _SHORTEST_CHUNK + int((tightest.spare_bytes - _SLACK_BYTES) / bytes_per_cell)
    while longest > _SHORTEST_CHUNK:
        even = ceil(run / ceil(run / longest))
        if (trial := Lowering(source, layout, even, prune=False)).spare_bytes >= _SLACK_BYTES:
            return trial
        longest = min(even * 9 // 10, even - 1)
    return tightest
