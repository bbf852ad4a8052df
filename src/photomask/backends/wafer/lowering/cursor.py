"""Building IR that remembers which line of the user's program it came from."""

from __future__ import annotations

from typing import NamedTuple, TypeVar

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from photomask.passes.scalars import constant

_Op = TypeVar("_Op", bound=Operation)


class Cursor(NamedTuple):
    point: InsertPoint
    location: LocationAttr

    @staticmethod
    def before(op: Operation) -> Cursor:
        return Cursor(InsertPoint.before(op), op.location)

    def inside(self, block: Block) -> Cursor:
        """At the end of `block`, but before its terminator if `block` holds nothing else."""
        return Cursor(InsertPoint(block, block.first_op), self.location)

    def at(self, source: Operation) -> Cursor:
        return Cursor(self.point, source.location)

    def add(self, op: _Op) -> _Op:
        op.location = self.location
        Rewriter.insert_op(op, self.point)
        return op

    def move(self, op: Operation) -> None:
        op.detach()
        Rewriter.insert_op(op, self.point)

    def value(self, op: Operation, name: str | None = None) -> SSAValue:
        result = self.add(op).results[0]
        result.name_hint = name
        return result

    def constant(self, number: float, kind: Attribute) -> SSAValue:
        return self.value(constant(number, kind))
