"""Leave scalar code without branches, loops or `math.round`, which back ends do not know."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects import arith, builtin, func, math, scf, stencil
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from photomask.dialects.program import refuse_at

_DIVISIONS = frozenset(
    f"arith.{name}" for name in ("divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi")
)
_MOST_UNROLLED_OPERATIONS = 10_000


def flatten(function: func.FuncOp) -> None:
    _Flattener().visit(function.body.ops)


class _Flattener:
    def __init__(self) -> None:
        self.unrolled = 0

    def visit(self, ops: Iterable[Operation], in_apply: bool = False) -> None:
        for op in list(ops):
            # Outermost first, since an inner loop may be bounded by the outer counter.
            if in_apply and isinstance(op, scf.ForOp):
                self.visit(self.unroll(op), in_apply)
                continue
            for region in op.regions:
                self.visit(region.ops, in_apply or isinstance(op, stencil.ApplyOp))
            if isinstance(op, scf.IfOp):
                _select(op)
            elif isinstance(op, math.RoundOp):
                _round(op)

    def unroll(self, loop: scf.ForOp) -> list[Operation]:
        """Replace a loop by copies of its body, and return them."""
        first, last, step = (_constant_of(bound) for bound in (loop.lb, loop.ub, loop.step))
        if first is None or last is None or step is None:
            remedy = "give it an arith.constant for each, or move the loop around the apply"
            refuse_at(loop, "the bounds and step of a loop in an apply must be constant", remedy)
        if step <= 0:
            refuse_at(loop, f"the step of this loop is {step}", "use a positive step")
        *body, yielded = loop.body.ops
        trips = max(0, -((first - last) // step))
        self.unrolled += trips * sum(1 for _ in loop.body.walk())
        if self.unrolled > _MOST_UNROLLED_OPERATIONS:
            cause = f"loops in applies unroll to more than {_MOST_UNROLLED_OPERATIONS:,} operations"
            refuse_at(loop, cause, "move the loop around the apply, and carry a field")
        carried, copies = list(loop.iter_args), []
        for number in range(first, last, step):
            counter = _integer(loop, number, loop.lb)
            values: dict[SSAValue, SSAValue] = dict(
                zip(loop.body.block.args, [counter, *carried], strict=True)
            )
            for op in body:
                copies.append(copy := op.clone(values))
                Rewriter.insert_op(copy, InsertPoint.before(loop))
                for original, inner in zip(op.walk(), copy.walk(), strict=True):
                    inner.location = original.location
            carried = [values.get(value, value) for value in yielded.operands]
        Rewriter.replace_op(loop, [], carried)
        return copies


def _constant_of(value: SSAValue) -> int | None:
    if isinstance(value, BlockArgument):
        apply = value.block.parent_op()
        return _constant_of(apply.args[value.index]) if isinstance(apply, stencil.ApplyOp) else None
    attribute = value.owner.value if isinstance(value.owner, arith.ConstantOp) else None
    return attribute.value.data if isinstance(attribute, IntegerAttr) else None


def _before(place: Operation, op: Operation) -> SSAValue:
    op.location = place.location
    Rewriter.insert_op(op, InsertPoint.before(place))
    return op.results[0]


def _integer(place: Operation, number: int, like: SSAValue) -> SSAValue:
    assert isinstance(like.type, builtin.IntegerType | builtin.IndexType)
    return _before(place, arith.ConstantOp(IntegerAttr(number, like.type)))


def _select(branch: scf.IfOp) -> None:
    """Compute both sides, and choose. The side that is not taken divides by one."""
    sides = []
    for region in branch.regions if branch.results else ():
        *body, yielded = region.ops
        for op in body:
            op.detach()
            Rewriter.insert_op(op, InsertPoint.before(branch))
            if op.name in _DIVISIONS and (_constant_of(divisor := op.operands[1]) or 0) <= 0:
                one = _integer(op, 1, divisor)
                choices = (divisor, one) if region is branch.true_region else (one, divisor)
                op.operands[1] = _before(op, arith.SelectOp(branch.cond, *choices))
        sides.append(list(yielded.operands))
    pairs = zip(*sides, strict=True)
    chosen = [_before(branch, arith.SelectOp(branch.cond, *pair)) for pair in pairs]
    Rewriter.replace_op(branch, [], chosen)


def _round(op: math.RoundOp) -> None:
    """Halves go away from zero. Adding 0.5 would round, but taking the fraction is exact."""
    number, kind = op.operand, op.result.type
    assert isinstance(kind, builtin.AnyFloat)
    half, one = (_before(op, arith.ConstantOp(FloatAttr(c, kind))) for c in (0.5, 1.0))
    whole = _before(op, math.TruncOp(number))
    fraction = _before(op, math.AbsFOp(_before(op, arith.SubfOp(number, whole))))
    away = _before(op, arith.AddfOp(whole, _before(op, math.CopySignOp(one, number))))
    goes_away = _before(op, arith.CmpfOp(fraction, half, "oge"))
    Rewriter.replace_op(op, [], [_before(op, arith.SelectOp(goes_away, away, whole))])
