"""From the nodes of an expression to scalar operations."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from xdsl.dialects import arith, builtin, math
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Block, Operation, SSAValue

from photomask.dialects.program import location_attribute
from photomask.dsl.step import Step, offset_below
from photomask.dsl.trace import CONSTANT, SHIFT, Node, Offset
from photomask.errors import Location, PhotomaskError

ELEMENTS: dict[str, builtin.AnyFloat] = {"float32": builtin.f32, "float64": builtin.f64}
_OPERATIONS = {op.name: op for op in (*arith.Arith.operations, *math.Math.operations)}
_Op = TypeVar("_Op", bound=Operation)


def append(block: Block, op: _Op, location: Location) -> _Op:
    op.location = location_attribute(location)
    block.add_op(op)
    return op


def compute(
    step: Step, root: int, block: Block, leaf: Callable[[Node, Offset], SSAValue]
) -> SSAValue:
    """Append the operations for `root` to `block`. `leaf` gives fields and scalars."""
    values: dict[tuple[int, Offset], SSAValue] = {}

    def value_of(position: int, offset: Offset) -> SSAValue:
        # Leaves are emitted where they are first used, which keeps the IR readable.
        node = step.nodes[position]
        while node.operation == SHIFT:
            position, offset = node.operands[0], offset_below(node, offset)
            node = step.nodes[position]
        if node.operation == CONSTANT:
            return append(block, _constant(node, step.dtype), node.location).result
        return values[position, offset] if node.operation in _OPERATIONS else leaf(node, offset)

    for position, offsets in step.offsets_wanted(root).items():
        node = step.nodes[position]
        for offset in offsets if node.operation in _OPERATIONS else ():
            operands = [value_of(operand, offset) for operand in node.operands]
            values[position, offset] = _operation(block, node, operands)
    return value_of(root, step.whole.low)


def _constant(node: Node, dtype: str) -> arith.ConstantOp:
    value = float.fromhex(node.detail)
    if float(np.finfo(dtype).max) < abs(value) < np.inf:
        cause = f"{value:g} is too large for {dtype}"
        raise PhotomaskError(cause, node.location, "rescale the problem")
    return arith.ConstantOp(FloatAttr(value, ELEMENTS[dtype]))


def _operation(block: Block, node: Node, operands: list[SSAValue]) -> SSAValue:
    arguments: list[object] = [*operands]
    if node.operation == "arith.cmpf":
        arguments.append(node.detail)
    elif node.operation == "math.fpowi":
        exponent = arith.ConstantOp(IntegerAttr(node.detail, builtin.i32))
        arguments.append(append(block, exponent, node.location).result)
    op = _OPERATIONS[node.operation](*arguments)
    return append(block, op, node.location).results[0]
