"""An interpreter for checked modules. An apply is evaluated on slices, not point by point."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects import scf, stencil
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from photomask.backends.interface import Arrays, OnProgress
from photomask.backends.reference.scalars import Meaning, meaning_of
from photomask.dialects.program import (
    DTYPES,
    Box,
    arguments_of,
    axes_of,
    entry_function,
    location_of,
)
from photomask.errors import PhotomaskError

# An apply is evaluated in slabs of about this many cells, so that its values stay small.
_SLAB_CELLS = 1 << 16
_StencilOp = stencil.LoadOp | stencil.ApplyOp | stencil.StoreOp


def evaluate(
    module: ModuleOp, arguments: Arrays, on_progress: OnProgress, *, in_double: bool = False
) -> None:
    """Run the program on `arguments`, in place.

    With `in_double` every float is an f64, as the arguments must then be.
    """
    total = count_steps(module, arguments)
    on_progress(0, total)
    _Evaluator(lambda done: on_progress(done, total), in_double).run(module, arguments)


def count_steps(module: ModuleOp, arguments: Arrays) -> int:
    """How often the innermost loops run, all told. A program without a loop is one step."""
    counter = _Counter()
    counter.run(module, arguments)
    return counter.steps if _has_loop(entry_function(module).body.block) else 1


def _has_loop(block: Block) -> bool:
    return any(isinstance(op, scf.ForOp) for op in block.ops)


class _Cells(NamedTuple):
    """A field or a temp: an array, and the coordinates of its first cell."""

    array: NDArray[Any]
    origin: tuple[int, ...]

    def within(self, box: Box) -> NDArray[Any]:
        ranges = zip(box.low, box.high, self.origin, strict=True)
        return self.array[tuple(slice(low - first, high - first) for low, high, first in ranges)]


class _Counter:
    """Follows a program's scalars and loops, and passes over its stencils."""

    def __init__(self, in_double: bool = False) -> None:
        self.steps = 0
        self.values: dict[SSAValue, Any] = {}
        self._meanings: dict[Operation, Meaning] = {}
        self._in_double = in_double

    def run(self, module: ModuleOp, arguments: Arrays) -> None:
        body = entry_function(module).body.block
        inputs: list[Any] = []
        for value, argument in zip(body.args, arguments_of(module), strict=True):
            array = arguments[argument.name]
            inputs.append(_Cells(array, Box.of(value.type).low) if argument.shape else array)
        with np.errstate(all="ignore"):
            self.run_block(body, inputs, self.execute)

    def run_block(
        self, block: Block, inputs: Sequence[Any], execute: Callable[[Operation], Sequence[Any]]
    ) -> list[Any]:
        """The operands of the block's terminator."""
        self.values.update(zip(block.args, inputs, strict=True))
        *body, terminator = block.ops
        for op in body:
            self.values.update(zip(op.results, execute(op), strict=True))
        return self.operands(terminator)

    def operands(self, op: Operation) -> list[Any]:
        return [self.values[operand] for operand in op.operands]

    def dtype(self, scalar: Attribute) -> np.dtype[Any]:
        dtype = DTYPES[scalar]
        return np.dtype(np.float64) if self._in_double and dtype.kind == "f" else dtype

    def execute(self, op: Operation) -> Sequence[Any]:
        if isinstance(op, scf.ForOp):
            return self.loop(op)
        if isinstance(op, _StencilOp):
            return self.execute_stencil(op)
        if op not in self._meanings:
            self._meanings[op] = meaning_of(op, self.dtype(op.results[0].type))
        return [self._meanings[op](*self.operands(op))]

    def execute_stencil(self, op: _StencilOp) -> Sequence[Any]:
        return [None] * len(op.results)

    def loop(self, loop: scf.ForOp) -> Sequence[Any]:
        first, last, step = (int(self.values[bound]) for bound in (loop.lb, loop.ub, loop.step))
        if step <= 0:
            cause = f"the step of this loop is {step}"
            raise PhotomaskError(cause, location_of(loop), "use a positive step")
        carried = [self.values[value] for value in loop.iter_args]
        innermost = not _has_loop(loop.body.block)
        if innermost and self.may_skip(loop):
            self.steps += max(0, -((first - last) // step))
            return carried
        counter_type = DTYPES[loop.lb.type]
        for counter in range(first, last, step):
            inputs = [np.asarray(counter, counter_type), *carried]
            carried = self.run_block(loop.body.block, inputs, self.execute)
            if innermost:
                self.finish_step()
        return carried

    def may_skip(self, loop: scf.ForOp) -> bool:
        return not any(result.uses and result.type in DTYPES for result in loop.res)

    def finish_step(self) -> None:
        self.steps += 1


class _Evaluator(_Counter):
    def __init__(self, on_step: Callable[[int], None], in_double: bool) -> None:
        super().__init__(in_double)
        self._on_step = on_step

    def may_skip(self, loop: scf.ForOp) -> bool:
        return False

    def finish_step(self) -> None:
        super().finish_step()
        self._on_step(self.steps)

    def execute_stencil(self, op: _StencilOp) -> Sequence[Any]:
        if isinstance(op, stencil.ApplyOp):
            return self._apply(op)
        if isinstance(op, stencil.LoadOp):
            box = Box.of(op.res.type)
            return [_Cells(self.values[op.field].within(box).copy(), box.low)]
        box = Box.of(op.bounds)
        self.values[op.field].within(box)[...] = self.values[op.temp].within(box)
        return []

    def _apply(self, apply: stencil.ApplyOp) -> list[_Cells]:
        box = Box.of(apply.res[0].type)
        results = [
            _Cells(np.empty(box.shape, self.dtype(result.type.element_type)), box.low)
            for result in apply.res
        ]
        thickness = max(1, _SLAB_CELLS * box.shape[0] // box.size)
        for start in range(box.low[0], box.high[0], thickness):
            stop = min(start + thickness, box.high[0])
            slab = Box((start, *box.low[1:]), (stop, *box.high[1:]))
            for result, values in zip(results, self._apply_on(apply, slab), strict=True):
                result.within(slab)[...] = values
        return results

    def _apply_on(self, apply: stencil.ApplyOp, slab: Box) -> list[Any]:
        def spread(array: NDArray[Any], axes: Sequence[int]) -> NDArray[Any]:
            return array.reshape([n if axis in axes else 1 for axis, n in enumerate(slab.shape)])

        def execute(op: Operation) -> Sequence[Any]:
            if isinstance(op, stencil.AccessOp):
                read = slab.along(axes_of(op)).moved(tuple(op.offset))
                return [spread(self.values[op.temp].within(read), axes_of(op))]
            if isinstance(op, stencil.IndexOp):
                axis, moved = op.dim.value.data, slab.moved(tuple(op.offset))
                return [spread(np.arange(moved.low[axis], moved.high[axis], dtype="i8"), [axis])]
            return self.execute(op)

        return self.run_block(apply.region.block, self.operands(apply), execute)
