"""Leaving a construct, and meeting again after it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from photomask.csl import types
from photomask.csl.semantics import memory
from photomask.csl.semantics.coercion import coerce, peer_type
from photomask.csl.semantics.context import Context
from photomask.csl.syntax import tree
from photomask.csl.types import ScalarType, Type
from photomask.csl.values import VOID, Held, Known, Stored, Value, identity
from photomask.errors import PhotomaskError
from photomask.isa.ir import Items, Label, Register


class Unreachable(Exception):
    """The code just emitted never falls through, so what follows is skipped unchecked."""


@dataclass(eq=False)
class Exit:
    """A block, loop or function that a jump can name."""

    kind: str
    label: str | None = None
    wanted: Type | None = None
    # These emit the jumps. They are None for a construct that runs at compile time.
    leave: Callable[[Value], None] | None = None
    repeat: Callable[[], None] | None = None


class Jump(Exception):
    """A compile-time `break` or `return`; with no value, `continue`."""

    def __init__(self, exit_: Exit, value: Value | None) -> None:
        self.exit = exit_
        self.value = value


class Join:
    """Gathers run-time paths. Its type is known only at the end, so each path leaves a gap."""

    def __init__(self, context: Context, wanted: Type | None) -> None:
        self.context = context
        self.wanted = wanted
        self.end = Label()
        self.arrivals: list[tuple[Value, Items]] = []

    def arrive(self, value: Value) -> None:
        code = self.context.out
        self.arrivals.append((VOID if self.wanted is types.VOID else value, code.gap()))
        code.emit("jump", self.end)

    def follow(self, context: Context, node: tree.Node) -> None:
        try:
            self.arrive(context.evaluate(node, self.wanted))
        except Unreachable:
            return

    def finish(self) -> Value:
        code, values = self.context.out, [value for value, _ in self.arrivals]
        if not values:
            raise Unreachable
        code.mark(self.end)
        if not all(isinstance(value, Known | Held) for value in values):
            # The values may lie in frame space that their statements have given back.
            code.frame_top = code.frame_size
        if len(values) == 1:
            return values[0]
        known = [identity(value) for value in values if isinstance(value, Known)]
        if values[0].type.comptime_only and known.count(known[0] if known else None) == len(values):
            return values[0]
        type_ = peer_type(values, self.wanted)
        if type_.comptime_only and self.wanted:
            type_ = self.wanted
        if type_.comptime_only:
            raise PhotomaskError(
                f"run time chooses this value, so it cannot have the type {type_}",
                remedy="give it a run-time type, as in @as(i16, 1)",
            )
        return self._merge(type_)

    def _merge(self, type_: Type) -> Value:
        context, code = self.context, self.context.out
        result: Held | Stored
        if isinstance(type_, ScalarType):
            result = Held(type_, Register())
        else:
            result = Stored(type_, memory.temporary(code, type_))
        items = code.items
        for arrived, gap in self.arrivals:
            code.items = gap
            value = coerce(context, arrived, type_)
            if isinstance(result, Held):
                code.emit("move", result.register, memory.operand(context, value))
            else:
                memory.store(context, result.at, value)
        code.items = items
        return result
