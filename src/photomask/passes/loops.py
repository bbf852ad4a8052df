"""Write `scf.while` as `scf.for` with `grid.until`, so that back ends know one kind of loop."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.builder import Builder
from xdsl.dialects import arith, builtin, func, scf
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from photomask.dialects import grid

# The most steps that a 32-bit counter allows.
STEP_LIMIT = 2**31 - 2


def count_while_loops(function: func.FuncOp) -> None:
    for loop in reversed(list(function.walk())):
        if isinstance(loop, scf.WhileOp):
            _Conversion(loop).run()


class _Conversion:
    def __init__(self, loop: scf.WhileOp) -> None:
        self.loop = loop
        self.before, self.after = loop.before_region.block, loop.after_region.block
        self.builder = Builder(InsertPoint.before(loop))

    def run(self) -> None:
        # A do-while has its work before the test. Any other loop is tested once ahead of its steps.
        only_yields = len(self.after.ops) == 1 and self.after.last_op is not None
        tests_last = only_yields and list(_terminator(self.after).operands) == list(self.after.args)
        if tests_last:
            initial = [self.constant(0, builtin.i1), *self.loop.arguments]
        else:
            initial = self.test(self.loop.arguments)
        first, last, step = (self.constant(n, builtin.i32) for n in (0, STEP_LIMIT, 1))
        body = Block(arg_types=[builtin.i32, *(value.type for value in initial)])
        counted = self.add(scf.ForOp(first, last, step, initial, body))
        self.builder = Builder(InsertPoint.at_end(body))
        _, done, *carried = body.args
        self.add(grid.UntilOp(done))
        self.add(scf.YieldOp(*self.test(self.inline(self.after, carried))))
        Rewriter.replace_op(self.loop, [], counted.results[1:])

    def test(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        """Whether the loop is done, then the values that it passes on."""
        goes_on, *passed = self.inline(self.before, values)
        return [self.add(arith.XOrIOp(goes_on, self.constant(1, builtin.i1))).results[0], *passed]

    def inline(self, block: Block, arguments: Sequence[SSAValue]) -> list[SSAValue]:
        values: dict[SSAValue, SSAValue] = dict(zip(block.args, arguments, strict=True))
        for op in list(block.ops)[:-1]:
            copy = self.builder.insert(op.clone(values))
            for original, inner in zip(op.walk(), copy.walk(), strict=True):
                inner.location = original.location
        return [values.get(value, value) for value in _terminator(block).operands]

    def constant(self, number: int, kind: builtin.IntegerType) -> SSAValue:
        return self.add(arith.ConstantOp(builtin.IntegerAttr(number, kind))).results[0]

    def add(self, op: Operation) -> Operation:
        op.location = self.loop.location
        return self.builder.insert(op)


def _terminator(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op
