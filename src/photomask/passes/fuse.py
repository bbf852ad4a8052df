"""Fuse applies where that saves a buffer and costs nothing."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import builtin, scf, stencil
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from photomask.dialects import grid


@dataclass(frozen=True)
class FuseApplies(ModulePass):
    """Move an apply into its only reader, if that reads just the cell that it is computing.

    A result read at offsets stays in its buffer: fusing would compute it once for each offset.
    """

    name = "fuse-applies"

    def apply(self, ctx: Context, op: builtin.ModuleOp) -> None:
        work = [found for found in op.walk() if isinstance(found, stencil.ApplyOp)]
        for producer in work:
            if reader := _reader_of(producer):
                work[work.index(reader)] = _fuse(producer, reader)


def _reader_of(producer: stencil.ApplyOp) -> stencil.ApplyOp | None:
    uses = [use for result in producer.res for use in result.uses]
    reader = uses[0].operation
    if not isinstance(reader, stencil.ApplyOp) or any(use.operation is not reader for use in uses):
        return None
    if reader.res[0].type.bounds != producer.res[0].type.bounds:
        return None
    for use in uses:
        for read in reader.region.block.args[use.index].uses:
            assert isinstance(read.operation, stencil.AccessOp)
            if any(read.operation.offset):
                return None
    # Reading the producer's operands after a write could force a copy of them.
    op = producer.next_op
    while op is not reader:
        if op is None or isinstance(op, stencil.StoreOp | grid.InjectOp | scf.ForOp):
            return None
        op = op.next_op
    return reader


def _fuse(producer: stencil.ApplyOp, reader: stencil.ApplyOp) -> stencil.ApplyOp:
    source, body = producer.region.block, reader.region.block
    inside: dict[SSAValue, SSAValue] = dict(zip(reader.args, body.args, strict=True))
    operands = list(reader.args)
    for operand, argument in zip(producer.args, source.args, strict=True):
        if operand not in inside:
            inside[operand] = body.insert_arg(operand.type, len(body.args))
            operands.append(operand)
        argument.replace_all_uses_with(inside[operand])
    *moved, returned = source.ops
    for op in moved:
        op.detach()
    Rewriter.insert_op(moved, InsertPoint.at_start(body))
    computed: dict[SSAValue, SSAValue] = dict(zip(producer.res, returned.operands, strict=True))
    for operand, argument in zip(operands, body.args, strict=True):
        if operand in computed:
            for read in list(argument.uses):
                Rewriter.replace_op(read.operation, [], [computed[operand]])
            body.erase_arg(argument)
    kept = [operand for operand in operands if operand not in computed]
    fused = stencil.ApplyOp(kept, reader.region.detach_block(body), [r.type for r in reader.res])
    fused.location = reader.location
    Rewriter.replace_op(reader, fused)
    Rewriter.erase_op(producer)
    return fused
