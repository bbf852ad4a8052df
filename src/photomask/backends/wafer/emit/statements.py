"""Building blocks of the `csl` dialect."""

from __future__ import annotations

from typing import TypeVar

from xdsl.dialects.builtin import I64, IntegerAttr
from xdsl.ir import Block, Operation

from photomask.dialects.csl import CallOp, DeclareOp, DoOp, Expression, LiteralOp

_Statement = TypeVar("_Statement", bound=Operation)


def add(block: Block, statement: _Statement) -> _Statement:
    """Append `statement`, after the expressions that it is made of."""
    for operand in statement.operands:
        assert isinstance(operand.owner, Expression)
        add(block, operand.owner)
    block.add_op(statement)
    return statement


def do(block: Block, callee: str, *arguments: Expression, remark: str | None = None) -> None:
    add(block, DoOp(CallOp(callee, *arguments), remark))


def string(text: str) -> Expression:
    return LiteralOp(f'"{text}"')


def identifier(kind: str, number: IntegerAttr[I64]) -> Expression:
    """A colour, a queue or a task id."""
    return CallOp(f"@get_{kind}", LiteralOp(number.value.data))


def import_module(block: Block, name: str, path: str, *parameters: Expression) -> None:
    add(block, DeclareOp("const", name, None, CallOp("@import_module", string(path), *parameters)))
