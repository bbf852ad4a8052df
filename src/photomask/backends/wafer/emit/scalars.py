"""Scalar operations as CSL expressions."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, i1, i16
from xdsl.ir import Attribute, Operation, SSAValue

from photomask.backends.wafer.lowering.admit import SCALAR_TYPES
from photomask.dialects import dsd, fabric
from photomask.dialects.csl import CallOp, Expression, LiteralOp, OperatorOp
from photomask.passes.scalars import constant_of

_OPERATORS = {
    "addf": "+",
    "subf": "-",
    "mulf": "*",
    "divf": "/",
    "negf": "-",
    "addi": "+",
    "subi": "-",
    "muli": "*",
    "andi": "&",
    "ori": "|",
    "xori": "^",
}
_ON_BOOLEANS = {"andi": "and", "ori": "or", "xori": "!="}
# Those that `<math>` lacks.
_OUR_MATH = """
    copysign trunc roundeven cbrt exp2 expm1 log2 log10 log1p erf
    tan asin acos atan atan2 sinh cosh asinh acosh atanh
"""
_FUNCTIONS = {
    **{name: f"scalar.{name}" for name in _OUR_MATH.split()},
    **{name: f"math.{name}_f32" for name in ("sqrt", "exp", "log", "sin", "cos", "tanh")},
    "floor": "math.floor_f32",
    "ceil": "math.ceil_f32",
    "absf": "math.abs_f32",
    "rsqrt": "math.invsqrt_f32",
    "powf": "math.pow_f32",
    "fpowi": "scalar.power",
    "maximumf": "scalar.maximum",
    "maxnumf": "scalar.maximum_number",
    "minimumf": "scalar.minimum",
    "minnumf": "scalar.minimum_number",
    "maxsi": "scalar.larger",
    "minsi": "scalar.smaller",
    "absi": "scalar.magnitude",
    "divsi": "scalar.quotient",
    "remsi": "scalar.remainder",
    "floordivsi": "scalar.floor_quotient",
    "ceildivsi": "scalar.ceiling_quotient",
}
_CONVERSIONS = ("index_cast", "sitofp", "uitofp", "fptosi", "extsi", "extui", "trunci")
_COMPARISONS = {
    "eq": "==",
    "ne": "!=",
    "slt": "<",
    "sle": "<=",
    "sgt": ">",
    "sge": ">=",
    "oeq": "==",
    "une": "!=",
    "olt": "<",
    "ole": "<=",
    "ogt": ">",
    "oge": ">=",
}
_TESTS = {"one": "scalar.are_apart", "ord": "scalar.are_ordered"}
# Each of these holds for a NaN, where its opposite does not.
_OPPOSITES = {"ult": "oge", "ule": "ogt", "ugt": "ole", "uge": "olt", "ueq": "one", "uno": "ord"}


def cast(kind: str, value: Expression) -> Expression:
    return CallOp("@as", LiteralOp(kind), value)


def literal(number: float, kind: Attribute) -> Expression:
    if kind == i1:
        return LiteralOp("true" if number else "false")
    if kind != f32:
        return LiteralOp(int(number))
    single = np.float32(number)
    if np.isfinite(single):
        return LiteralOp(np.format_float_positional(single, trim="0"))
    bits = cast("u32", LiteralOp(f"{int(single.view(np.uint32)):#x}"))
    return CallOp("@bitcast", LiteralOp("f32"), bits)


def instruction_of(op: dsd.IssueOp) -> str:
    """The builtin or the function that carries it out."""
    if op.instruction.data != "fmaxs":
        return f"@{op.instruction.data}"
    return "scalar.maximum_of_run" if f32 in op.operand_types else "scalar.maximum_of_runs"


def expression_of(op: Operation, operand_of: Callable[[SSAValue], Expression]) -> Expression:
    """What computes the result of `op`."""
    name, kind = op.name.partition(".")[2], op.results[0].type

    def typed(value: SSAValue) -> Expression:
        operand = operand_of(value)
        is_bare = constant_of(value) is not None and value.type != i1
        return cast(SCALAR_TYPES[value.type], operand) if is_bare else operand

    def operands() -> list[Expression]:
        # A bare literal takes its type from the other operand, if that has one.
        all_bare = all(constant_of(value) is not None for value in op.operands[:2])
        return [(typed if all_bare else operand_of)(value) for value in op.operands]

    match op:
        case fabric.PositionOp():
            return cast("i32", CallOp(f"coordinates.get_{'xy'[op.dimension.value.data]}_coord"))
        case arith.RemSIOp() if all(map(_is_natural, op.operands)) and constant_of(op.rhs):
            return OperatorOp("%", *operands())
        case dsd.ReciprocalOp():
            return CallOp(f"scalar.reciprocal_{op.part.data}", operand_of(op.divisor))
        case arith.CmpfOp():
            return _compare(arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data], operands())
        case arith.CmpiOp():
            return _compare(arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data], operands())
        case arith.SelectOp():
            return OperatorOp("if", *map(typed, op.operands))
    if name == "fma":
        first, second, addend = operands()
        return OperatorOp("+", OperatorOp("*", first, second), addend)
    if name in _CONVERSIONS:
        [source] = op.operands
        same = SCALAR_TYPES[source.type] == SCALAR_TYPES[kind]
        return typed(source) if same else cast(SCALAR_TYPES[kind], typed(source))
    if name in _FUNCTIONS:
        # The library's integers are all i32.
        wide = [cast("i32", operand_of(v)) if v.type == i16 else operand_of(v) for v in op.operands]
        call = CallOp(_FUNCTIONS[name], *wide)
        return cast("i16", call) if kind == i16 else call
    return OperatorOp((_ON_BOOLEANS if kind == i1 else _OPERATORS)[name], *operands())


def _is_natural(value: SSAValue) -> bool:
    """Whether it cannot be negative: a PE's position, a small constant, or a sum of those."""
    if isinstance(value.owner, arith.AddiOp):
        return all(map(_is_natural, value.owner.operands))
    number = constant_of(value)
    return isinstance(value.owner, fabric.PositionOp) or (
        number is not None and 0 <= number < 2**15
    )


def _compare(predicate: str, operands: list[Expression]) -> Expression:
    if predicate in _OPPOSITES:
        return OperatorOp("!", _compare(_OPPOSITES[predicate], operands))
    if predicate in _TESTS:
        return CallOp(_TESTS[predicate], *operands)
    if predicate in ("true", "false"):
        return LiteralOp(predicate)
    return OperatorOp(_COMPARISONS[predicate], *operands)
