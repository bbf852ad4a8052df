"""Compute each scalar once: at compile time if it can be, and else outside every loop it can be."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects import arith, builtin, math
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsolatedFromAbove, Pure

from photomask.dialects.program import DTYPES

# Each works on 64-bit NumPy scalars, and its result is then rounded to the operation's type.
_FOLDS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("arith.addf", "arith.addi"), operator.add),
    **dict.fromkeys(("arith.subf", "arith.subi"), operator.sub),
    **dict.fromkeys(("arith.mulf", "arith.muli"), operator.mul),
    **dict.fromkeys(("math.fpowi", "math.powf"), operator.pow),
    **dict.fromkeys(("arith.sitofp", "arith.index_cast", "arith.extsi"), operator.pos),
    **dict.fromkeys(("arith.truncf", "arith.extf"), operator.pos),
    "arith.divf": operator.truediv,
    "arith.negf": operator.neg,
    "math.absf": abs,
    **{f"math.{name}": getattr(np, name) for name in ("sqrt", "exp", "log", "sin", "cos", "tanh")},
}
_LARGEST_EXPANDED_POWER = 16


@dataclass(frozen=True)
class SimplifyScalars(ModulePass):
    """Fold constants, expand small powers, merge equal scalars and hoist invariant ones.

    Before:  scf.for ... { %k = arith.mulf %dt, %alpha ... }
    After:   %k = arith.mulf %dt, %alpha
             scf.for ... { ... }

    Nothing is reassociated. A hoisted operation may run where it did not, so none may trap.
    """

    name = "simplify-scalars"

    def apply(self, ctx: Context, op: builtin.ModuleOp) -> None:
        simplify_scalars(op)


def simplify_scalars(root: Operation) -> None:
    known: dict[Hashable, Operation] = {}
    for original in [op for op in root.walk() if _is_scalar(op)]:
        for op in _folded(original):
            _hoist(op)
            first = known.setdefault(_identity(op), op)
            if first is not op:
                Rewriter.replace_op(op, [], first.results)
    _erase_unused(root)


def fold_doubles(root: Operation) -> None:
    """Compute the f64 constants, so that none is left of those that the program narrows itself."""
    for op in list(root.walk()):
        if _is_scalar(op) and builtin.f64 in (*op.operand_types, *op.result_types):
            _folded(op)
    _erase_unused(root)


def _erase_unused(root: Operation) -> None:
    for op in reversed(list(root.walk())):
        if _is_scalar(op) and not op.results[0].uses:
            Rewriter.erase_op(op)


def constant_of(value: SSAValue) -> float | int | None:
    """The number that `value` always is, if it is a constant."""
    op = value.owner
    if isinstance(op, arith.ConstantOp) and isinstance(op.value, FloatAttr | IntegerAttr):
        return op.value.value.data
    return None


def constant(number: float, kind: Attribute) -> arith.ConstantOp:
    if isinstance(kind, builtin.AnyFloat):
        return arith.ConstantOp(FloatAttr(float(number), kind))
    assert isinstance(kind, builtin.IntegerType | builtin.IndexType)
    return arith.ConstantOp(IntegerAttr(int(number), kind))


def _is_scalar(op: Operation) -> bool:
    pure = op.dialect_name() in ("arith", "math") or op.has_trait(Pure)
    return pure and not op.regions and len(op.results) == 1 and op.results[0].type in DTYPES


def _identity(op: Operation) -> Hashable:
    # By text, since 0.0 and -0.0 are equal as numbers.
    settings = str(constant_of(op.results[0])), *op.properties.items(), *op.attributes.items()
    return op.parent, op.name, tuple(op.operands), op.results[0].type, settings


def _folded(op: Operation) -> list[Operation]:
    """Replace `op` by something simpler, if there is such a thing; give what stands there now."""
    kind, numbers = op.results[0].type, [constant_of(operand) for operand in op.operands]
    replacement: list[Operation]
    if op.name in _FOLDS and None not in numbers and builtin.i1 not in (kind, *op.operand_types):
        with np.errstate(all="ignore"):
            exact = _FOLDS[op.name](*(np.array(number)[()] for number in numbers))
            replacement = [constant(exact.astype(DTYPES[kind]).item(), kind)]
    elif (
        isinstance(op, math.FPowIOp | math.PowFOp)
        and (exponent := numbers[1]) is not None
        and 0 < abs(exponent) <= _LARGEST_EXPANDED_POWER
        and exponent == int(exponent)
    ):
        replacement = _power(op.lhs, int(exponent))
    else:
        return [op]
    for new in replacement:
        new.location = op.location
    Rewriter.replace_op(
        op, replacement, replacement[-1].results if replacement else [op.operands[0]]
    )
    return replacement


def _power(base: SSAValue, exponent: int) -> list[Operation]:
    """Square and multiply. The last operation gives the power; there is none for exponent 1."""
    ops: list[Operation] = []
    power = base
    for bit in f"{abs(exponent):b}"[1:]:
        for factor in [power, base][: 1 + int(bit)]:
            ops.append(arith.MulfOp(power, factor))
            power = ops[-1].results[0]
    if exponent < 0:
        one = constant(1, base.type)
        ops += [one, arith.DivfOp(one, power)]
    return ops


def _hoist(op: Operation) -> None:
    homes = {_block_of(operand) for operand in op.operands}
    anchor = op
    while anchor.parent not in homes:
        outer = anchor.parent_op()
        if outer is None or outer.has_trait(IsolatedFromAbove):
            break
        anchor = outer
    if anchor is not op:
        op.detach()
        Rewriter.insert_op(op, InsertPoint.before(anchor))


def _block_of(value: SSAValue) -> Block | None:
    return value.owner if isinstance(value.owner, Block) else value.owner.parent
