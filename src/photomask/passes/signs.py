"""Write unsigned operations as signed ones, where no operand can be negative."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects import arith, builtin, func, scf, stencil
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from photomask.dialects.program import DTYPES, Box, refuse_at


class _Range(NamedTuple):
    """The least and the most that an integer can be, read as signed."""

    least: int
    most: int


def make_signed(function: func.FuncOp) -> None:
    """The temps must be sized, since their bounds are those of `stencil.index`."""
    known: dict[SSAValue, _Range] = {}
    for op in list(function.walk()):
        given = [known.get(operand) or _any_of(operand) for operand in op.operands]
        if isinstance(op, stencil.ApplyOp):
            known.update(zip(op.region.block.args, given, strict=True))
        elif isinstance(op, scf.ForOp):
            first, last = given[:2]
            known[op.body.block.args[0]] = _Range(first.least, max(first.least, last.most - 1))
        elif op.dialect_name() == "arith" or isinstance(op, stencil.IndexOp):
            current = _rewritten(op, given)
            found, held = _range_of(current, given), _any_of(current.results[0])
            # What may wrap around can be anything.
            if found and held.least <= found.least and found.most <= held.most:
                known[current.results[0]] = found


def _any_of(value: SSAValue) -> _Range:
    dtype = DTYPES.get(value.type)
    if dtype is None or dtype.kind != "i":
        return _Range(-1, 0)
    return _Range(np.iinfo(dtype).min, np.iinfo(dtype).max)


def _rewritten(op: Operation, given: Sequence[_Range]) -> Operation:
    signed: Operation
    match op:
        case _ if any(operand.least < 0 for operand in given):
            if isinstance(op, arith.DivUIOp | arith.RemUIOp):
                cause = f"{op.name} is supported only where its operands cannot be negative"
                remedy = f"use {op.name[:-2]}si, or clamp each operand with arith.maxsi and 0"
                refuse_at(op, cause, remedy)
            return op
        case arith.DivUIOp():
            signed = arith.DivSIOp(op.lhs, op.rhs)
        case arith.RemUIOp():
            signed = arith.RemSIOp(op.lhs, op.rhs)
        case arith.CmpiOp():
            predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
            if not predicate.startswith("u"):
                return op
            signed = arith.CmpiOp(op.lhs, op.rhs, f"s{predicate[1:]}")
        case _:
            return op
    signed.location = op.location
    Rewriter.replace_op(op, signed)
    return signed


def _range_of(op: Operation, given: Sequence[_Range]) -> _Range | None:
    if op.results[0].type == builtin.i1:
        return None
    match op, given:
        case arith.ConstantOp(value=IntegerAttr() as number), _:
            return _Range(number.value.data, number.value.data)
        case stencil.IndexOp() as index, _:
            cells = Box.of(index.get_apply().res[0].type).moved(tuple(index.offset))
            return _Range(cells.low[index.dim.value.data], cells.high[index.dim.value.data] - 1)
        case arith.IndexCastOp() | arith.ExtSIOp() | arith.TruncIOp(), [only]:
            return only
        case arith.AddiOp(), [a, b]:
            return _Range(a.least + b.least, a.most + b.most)
        case arith.SubiOp(), [a, b]:
            return _Range(a.least - b.most, a.most - b.least)
        case arith.MuliOp(), [a, b]:
            products = [x * y for x in a for y in b]
            return _Range(min(products), max(products))
        case arith.MinSIOp(), [a, b]:
            return _Range(*map(min, a, b))
        case arith.MaxSIOp(), [a, b]:
            return _Range(*map(max, a, b))
        case arith.SelectOp(), [_, a, b]:
            return _Range(min(a.least, b.least), max(a.most, b.most))
        case arith.DivSIOp() | arith.RemSIOp(), [a, b] if a.least >= 0 and b.least >= 0:
            return _Range(0, a.most)
    return None
