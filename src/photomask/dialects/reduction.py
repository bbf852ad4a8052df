"""A reduction, as the PEs share it: each folds its own cells, then they combine the results."""

from __future__ import annotations

from xdsl.dialects.builtin import I64, IntegerAttr, StringAttr, f32, i64
from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, prop_def, result_def
from xdsl.utils.exceptions import VerifyException

from photomask.dialects.grid import REDUCTIONS
from photomask.dialects.tile import BufferType, box_of


def _verify_kind(kind: StringAttr) -> None:
    if kind.data not in REDUCTIONS:
        raise VerifyException(f"a reduction is one of {', '.join(REDUCTIONS)}")


@irdl_op_definition
class FillOp(IRDLOperation):
    """Set the first `length` elements of a buffer, which are all of it until buffers are shared."""

    name = "reduction.fill"

    buffer = operand_def(BufferType)
    value = operand_def(f32)
    length = prop_def(IntegerAttr[I64])

    assembly_format = "$buffer `length` $length `with` $value attr-dict `:` type($buffer)"

    def __init__(self, buffer: SSAValue, value: SSAValue) -> None:
        properties = {"length": IntegerAttr(box_of(buffer).size, i64)}
        super().__init__(operands=[buffer, value], properties=properties)


@irdl_op_definition
class FoldOp(IRDLOperation):
    """Reduce the first `length` elements of this PE's buffer, and leave them undefined."""

    name = "reduction.fold"

    kind = prop_def(StringAttr)
    buffer = operand_def(BufferType)
    length = prop_def(IntegerAttr[I64])
    result = result_def(f32)

    assembly_format = "$kind $buffer `length` $length attr-dict `:` type($buffer)"

    def __init__(self, kind: str, buffer: SSAValue) -> None:
        properties = {"kind": StringAttr(kind), "length": IntegerAttr(box_of(buffer).size, i64)}
        super().__init__(operands=[buffer], properties=properties, result_types=[f32])

    def verify_(self) -> None:
        _verify_kind(self.kind)


@irdl_op_definition
class CombineOp(IRDLOperation):
    """Reduce `value` over each line of PEs along x (0) or y (1). All of them get the result."""

    name = "reduction.combine"

    kind = prop_def(StringAttr)
    value = operand_def(f32)
    dimension = prop_def(IntegerAttr[I64])
    result = result_def(f32)

    assembly_format = "$kind $value `along` $dimension attr-dict"

    def __init__(self, kind: str, value: SSAValue, dimension: int) -> None:
        properties = {"kind": StringAttr(kind), "dimension": IntegerAttr(dimension, i64)}
        super().__init__(operands=[value], properties=properties, result_types=[f32])

    def verify_(self) -> None:
        _verify_kind(self.kind)
        if self.dimension.value.data not in (0, 1):
            raise VerifyException("the fabric has dimensions 0 and 1")


Reduction = Dialect("reduction", [FillOp, FoldOp, CombineOp])
