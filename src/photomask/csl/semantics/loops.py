"""Loops: emitted for run time, run at compile time, or run many iterations at once in a layout."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from photomask.csl import types
from photomask.csl.lanes import Divergence, NeedsOrder, spread
from photomask.csl.semantics import memory
from photomask.csl.semantics.coercion import evaluate_as, members
from photomask.csl.semantics.context import Context, rule
from photomask.csl.semantics.declarations import look_up
from photomask.csl.semantics.joins import Exit, Join, Jump, Unreachable
from photomask.csl.semantics.places import Cell
from photomask.csl.syntax import tree
from photomask.csl.types import Type
from photomask.csl.values import VOID, Held, Known, Memory, Value
from photomask.errors import PhotomaskError
from photomask.isa.ir import Label, Register

# Shorter loops are quicker one by one, and no side of a wafer is longer.
_LANE_COUNTS = range(6, 4096)
_INDEX = types.U16


def _emit_loop(
    context: Context,
    node: tree.While | tree.For,
    test: Callable[[Context], Value],
    advance: Callable[[Context], None],
    begin: Callable[[Context], None] | None = None,
) -> Value:
    code, join, top, next_ = context.out, Join(context, types.VOID), Label(), Label()
    exit_ = Exit("loop", node.label, None, join.arrive, lambda: code.emit("jump", next_))
    inner = context.scope(exit_, conditional=True)
    code.mark(top)
    going_on = test(inner)
    if not isinstance(going_on, Known):
        join.arrivals.append((VOID, []))
        code.emit("jump_unless", memory.operand(context, going_on), join.end)
    elif not going_on.data:
        return VOID
    if begin:
        begin(inner)
    with suppress(Unreachable):
        inner.evaluate(node.body, types.VOID)
    code.mark(next_)
    with suppress(Unreachable):
        advance(inner)
        code.emit("jump", top)
    return join.finish()


def _run_body(context: Context, node: tree.While | tree.For, bindings: dict[str, Value]) -> bool:
    """One compile-time iteration. False if it ends the loop."""
    context.unit.spend()
    exit_ = Exit("loop", node.label)
    inner = context.scope(exit_)
    _bind(inner, bindings)
    try:
        inner.evaluate(node.body, types.VOID)
    except Jump as jump:
        if jump.exit is not exit_:
            raise
        return jump.value is None
    return True


def _bind(context: Context, bindings: dict[str, Value]) -> None:
    context.names.update({name: Cell(context, value, name) for name, value in bindings.items()})


def _may_run_together(context: Context, node: tree.Node) -> bool:
    return context.block == "layout" and node not in context.unit.ordered_loops


def _run_together(
    context: Context, node: tree.While | tree.For, columns: dict[str, tuple[Type, Sequence[int]]]
) -> bool:
    """Run all iterations as lanes. False, with no effect, if they depend on their order."""
    unit = context.unit
    depth, placed = len(unit.lanes), len(unit.placements)
    arrays = {name: np.array(values, np.int64) for name, (_, values) in columns.items()}
    groups = [np.arange(len(next(iter(arrays.values()))))]
    try:
        while groups:
            group, placed_before = groups.pop(), len(unit.placements)
            shape = (len(group),) + (1,) * depth
            bindings: dict[str, Value] = {
                name: Known(type_, spread(arrays[name][group].reshape(shape)))
                for name, (type_, _) in columns.items()
            }
            unit.lanes.append(len(group))
            try:
                if not _run_body(context, node, bindings):
                    raise NeedsOrder
            except Divergence as divergence:
                if (split := divergence.groups(depth)) is None:
                    raise
                del unit.placements[placed_before:]
                groups += [group[part] for part in reversed(split)]
            finally:
                unit.lanes.pop()
    except (NeedsOrder, Jump, PhotomaskError) as obstacle:
        del unit.placements[placed:]
        # An error may come from an iteration that an earlier `break` would have prevented.
        if not isinstance(obstacle, PhotomaskError):
            unit.ordered_loops.add(node)
        return False
    return True


@rule(tree.While)
def _while(context: Context, node: tree.While, wanted: Type | None) -> Value:
    def test(scope: Context) -> Value:
        return evaluate_as(scope, node.condition, types.BOOL)

    def advance(scope: Context) -> None:
        if node.step:
            scope.evaluate(node.step, types.VOID)

    def holds() -> bool:
        truth = test(context)
        if not isinstance(truth, Known):
            raise PhotomaskError("this must be known at compile time", node.condition.location)
        return bool(truth.data)

    if context.code:
        return _emit_loop(context, node, test, advance)
    if counter := _counter(context, node):
        first, taken = counter.value, list[int]()
        while len(taken) < _LANE_COUNTS.stop and holds():
            assert isinstance(counter.value, Known)
            taken.append(int(counter.value.data))
            advance(context)
        if len(taken) in _LANE_COUNTS and max(map(abs, taken)) < 1 << 62:
            if _run_together(context, node, {counter.name: (counter.type, taken)}):
                return VOID
        else:
            context.unit.ordered_loops.add(node)
        counter.write(context, first)
    while holds() and _run_body(context, node, {}):
        advance(context)
    return VOID


def _counter(context: Context, node: tree.While) -> Cell | None:
    """The variable of a layout's `while (i < n) : (i += 1)`, which is a `for` in all but name."""
    step, condition = node.step, node.condition
    if not (
        _may_run_together(context, node)
        and isinstance(step, tree.Assignment)
        and isinstance(step.target, tree.Name)
        and step.operator in ("+", "-")
        and isinstance(step.value, tree.Literal)
        and step.target.name not in node.changed
        and _is_arithmetic(condition)
    ):
        return None
    counter = look_up(context, step.target.name)
    if isinstance(counter, Cell) and counter.mutable and types.is_integer(counter.type):
        return counter
    return None


def _is_arithmetic(node: tree.Node) -> bool:
    """Whether evaluating `node` ahead of time can have no effect."""
    if isinstance(node, tree.Binary):
        return _is_arithmetic(node.left) and _is_arithmetic(node.right)
    if isinstance(node, tree.BuiltinCall) and node.name == "as":
        return all(map(_is_arithmetic, node.arguments))
    return isinstance(node, tree.Name | tree.Literal)


@rule(tree.For)
def _for(context: Context, node: tree.For, wanted: Type | None) -> Value:
    sequence = memory.snapshot(context, _sequence(context, node))
    type_ = sequence.type
    if context.code and not (type_.comptime_only or node.inline):
        return _emit_for(context, node, sequence)
    if not isinstance(sequence, Known):
        raise PhotomaskError("this must be known at compile time", node.sequence.location)
    elements: Iterable[Value] = sequence.data
    if isinstance(type_, types.StructType):
        element = type_.fields["start"]
        numbers = range(*(part.data for part in sequence.data.values()))
        few = len(numbers[: _LANE_COUNTS.stop]) in _LANE_COUNTS
        small = few and max(abs(numbers[0]), abs(numbers[-1])) < 1 << 62
        if small and not context.code and _may_run_together(context, node):
            columns = [(element, numbers), (_INDEX, range(len(numbers)))]
            if _run_together(context, node, dict(zip(node.captures, columns, strict=False))):
                return VOID
        elements = (Known(element, number) for number in numbers)
    iterations = (_captures(node, value, Known(_INDEX, i)) for i, value in enumerate(elements))
    if context.code:
        return _unroll(context, node, iterations)
    for bindings in iterations:
        if not _run_body(context, node, bindings):
            break
    return VOID


def _sequence(context: Context, node: tree.For) -> Value:
    sequence = context.evaluate(node.sequence)
    type_ = sequence.type
    if isinstance(type_, types.ArrayType) or (
        isinstance(type_, types.StructType) and type_.kind == "range"
    ):
        return sequence
    raise PhotomaskError(f"expected an array or a @range, got {type_}", node.sequence.location)


def _captures(node: tree.For, element: Value, index: Value) -> dict[str, Value]:
    return dict(zip(node.captures, (element, index), strict=False))


def _unroll(context: Context, node: tree.For, iterations: Iterable[dict[str, Value]]) -> Value:
    """Run-time code for each element of an `inline for`, or of a compile-time-only array."""
    code, join = context.out, Join(context, types.VOID)
    for bindings in iterations:
        context.unit.spend(20)
        next_ = Join(context, types.VOID)
        inner = context.scope(
            Exit("loop", node.label, None, join.arrive, partial(next_.arrive, VOID))
        )
        _bind(inner, bindings)
        next_.follow(inner, node.body)
        if not next_.arrivals:
            return join.finish()
        code.mark(next_.end)
    join.arrive(VOID)
    return join.finish()


def _emit_for(context: Context, node: tree.For, sequence: Value) -> Value:
    code, type_ = context.out, sequence.type
    # The position is 64 bits wide, so a range that ends at its type's limit cannot wrap.
    position, index = Register(), Register()
    if isinstance(type_, types.ArrayType):
        first = Cell(context, sequence).locate(context)
        start = memory.address_of(context, first._replace(symbol=None, offset=0))
        bounds = [start, code.compute("add", start, type_.size), type_.element.size]
    else:
        parts = members(context, sequence)
        bounds = [memory.operand(context, part) for part in parts.values()]
    start, stop, step = bounds
    code.emit("move", position, start)
    code.emit("move", index, 0)

    def test(inner: Context) -> Value:
        if isinstance(step, int):
            more = code.compute("lt" if step > 0 else "gt", position, stop, signed=True)
        else:
            left = code.compute("mul", code.compute("sub", stop, position), step)
            more = code.compute("gt", left, 0, signed=True)
        return Held(types.BOOL, more)

    def begin(inner: Context) -> None:
        if isinstance(type_, types.ArrayType):
            element = memory.load(
                context, type_.element, Memory(position, first.symbol, first.offset)
            )
        else:
            scalar = parts["start"].type
            assert isinstance(scalar, types.ScalarType)
            element = Held(scalar, position)
        _bind(inner, _captures(node, element, Held(_INDEX, index)))

    def advance(inner: Context) -> None:
        code.emit("add", position, position, step)
        if len(node.captures) > 1:
            code.emit("add", index, index, 1)

    return _emit_loop(context, node, test, advance, begin)
