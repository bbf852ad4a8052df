"""Plan the memory of a PE."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects import builtin, scf
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from photomask.backends.wafer.lowering.cursor import Cursor
from photomask.dialects import dsd, fabric, tile
from photomask.dialects.program import Box, entry_function


@dataclass(frozen=True)
class PlanBuffers(ModulePass):
    """Let buffers that are never needed at the same time share memory.

    What is left is one allocation for each array of the PE, at the top of the function.
    """

    name = "wafer-plan-buffers"

    def apply(self, ctx: Context, op: builtin.ModuleOp) -> None:
        function = entry_function(op)
        times = {inner: time for time, inner in enumerate(function.walk())}
        lives = {alloc: _life(alloc, times) for alloc in times if isinstance(alloc, tile.AllocOp)}
        arrays: list[_Array] = []
        for alloc, life in sorted(lives.items(), key=lambda item: item[1].start):
            size = tile.box_of(alloc.buffer).size
            free = [array for array in arrays if array.free_from <= life.start]
            if not free:
                arrays += (free := [_Array()])
            # The one that has to grow least, and of those the smallest.
            array = min(free, key=lambda array: (max(size - array.size, 0), array.size))
            array.size, array.free_from = max(array.size, size), life.stop
            array.tenants.append(alloc)
        assert function.body.block.first_op is not None
        cursor = Cursor.before(function.body.block.first_op)
        buffers = [
            cursor.value(tile.AllocOp(Box((0,), (array.size,))), f"scratch{n}")
            for n, array in enumerate(arrays)
        ]
        for array, buffer in zip(arrays, buffers, strict=True):
            for tenant in array.tenants:
                Rewriter.replace_op(tenant, [], [buffer])


@dataclass
class _Array:
    size: int = 0
    free_from: int = 0
    tenants: list[tile.AllocOp] = field(default_factory=list)


def _life(alloc: tile.AllocOp, times: dict[Operation, int]) -> range:
    moments = []
    for user in _users(alloc):
        # A buffer from outside a loop must last through all its iterations.
        outer, span = user.parent_op(), user
        while outer is not None and not outer.is_ancestor(alloc):
            span = outer if isinstance(outer, scf.ForOp) else span
            outer = outer.parent_op()
        moments += [times[span], times[next(span.walk(reverse=True, region_first=True))]]
    return range(min(moments), max(moments) + 1)


def _users(alloc: tile.AllocOp) -> Iterator[Operation]:
    for use in alloc.buffer.uses:
        if not isinstance(use.operation, dsd.ViewOp | dsd.StridedViewOp):
            yield use.operation
            continue
        for user in (inner.operation for inner in use.operation.result.uses):
            yield user
            if isinstance(user, fabric.ShiftOp):
                yield _next_await(user)


def _next_await(op: Operation) -> fabric.AwaitOp:
    while not isinstance(op, fabric.AwaitOp):
        assert op.next_op is not None
        op = op.next_op
    return op
