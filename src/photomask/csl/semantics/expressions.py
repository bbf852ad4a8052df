"""Literals, names, access paths and the expressions that make types."""

from __future__ import annotations

import itertools
from typing import Any

from photomask.csl import types
from photomask.csl.semantics import memory, places
from photomask.csl.semantics.coercion import coerce, construct, evaluate_as
from photomask.csl.semantics.context import Context, rule
from photomask.csl.semantics.declarations import global_place, look_up
from photomask.csl.semantics.places import Cell, Place
from photomask.csl.syntax import tree
from photomask.csl.types import ArrayType, PointerType, StructType, Type
from photomask.csl.values import Known, Memory, Value, anonymous, type_value
from photomask.errors import PhotomaskError, suggestion

_LITERAL_TYPES = {int: types.COMPTIME_INT, float: types.COMPTIME_FLOAT, bytes: types.STRING}


def known_integer(context: Context, node: tree.Node) -> Any:
    """An int, or Lanes inside a layout loop."""
    value = context.known(node)
    if not types.is_integer(value.type):
        raise PhotomaskError(f"expected an integer, got {value.type}", node.location)
    return value.data


def place(context: Context, node: tree.Node) -> Place:
    """The place that `node` denotes; for any other expression, a temporary."""
    try:
        if isinstance(node, tree.Name):
            return look_up(context, node.name)
        if isinstance(node, tree.Member):
            return member(context, place(context, node.owner), node.name)
        if isinstance(node, tree.Index):
            return _element(context, place(context, node.owner), node.indices)
        if isinstance(node, tree.Dereference):
            return _pointee(context, context.evaluate(node.pointer))
        if isinstance(node, tree.BuiltinCall) and node.name == "field" and len(node.arguments) == 2:
            name = coerce(context, context.known(node.arguments[1]), types.STRING)
            assert isinstance(name, Known)
            owner = place(context, node.arguments[0])
            return member(context, owner, name.data.decode(errors="replace"))
    except PhotomaskError as error:
        error.location = error.location or node.location
        raise
    return Cell(context, context.evaluate(node))


def member(context: Context, owner: Place, name: str) -> Place:
    type_ = owner.value.type if isinstance(owner, places.Tracked) else owner.type
    if type_ in (types.MODULE, types.TYPE):
        value = owner.read(context)
        assert isinstance(value, Known)
        if type_ is types.MODULE:
            return global_place(context.unit, value.data, name)
        known = value.data.members if isinstance(value.data, types.EnumType) else {}
        if name not in known:
            raise PhotomaskError(
                f"{value.data} has no member '{name}'", None, suggestion(name, known)
            )
        return Cell(context, Known(value.data, known[name]))
    if isinstance(type_, PointerType) and not type_.many:
        return member(context, _pointee(context, owner.read(context)), name)
    fields = type_.fields if isinstance(type_, StructType | types.PackedType) else {}
    if name not in fields:
        raise PhotomaskError(f"{type_} has no field '{name}'", None, suggestion(name, fields))
    if isinstance(type_, types.PackedType):
        return places.Bits(owner, name)
    return owner.part(context, name)


def _pointee(context: Context, pointer: Value) -> Place:
    type_ = pointer.type
    if not isinstance(type_, PointerType) or type_.many or type_.target is types.ANYOPAQUE:
        remedy = "write [0]" if isinstance(type_, PointerType) and type_.many else None
        raise PhotomaskError(f"cannot dereference {type_}", remedy=remedy)
    return places.dereference(context, pointer)


def _element(context: Context, owner: Place, nodes: list[tree.Node]) -> Place:
    type_ = owner.value.type if isinstance(owner, places.Tracked) else owner.type
    if isinstance(type_, StructType) and type_.is_tuple and len(nodes) == 1:
        return member(context, owner, str(known_integer(context, nodes[0])))
    if isinstance(type_, PointerType) and (type_.many or isinstance(type_.target, ArrayType)):
        owner = places.dereference(context, owner.read(context))
    elif not isinstance(type_, ArrayType):
        raise PhotomaskError(f"cannot index {type_}")
    bounded = owner.type if isinstance(owner.type, ArrayType) else None
    shape: tuple[int | None, ...] = bounded.shape if bounded else (None,)
    element = bounded.element if bounded else owner.type
    if isinstance(type_, PointerType) and type_.many and len(shape) > 1:
        shape, bounded = (None,), None
    if len(nodes) != len(shape):
        raise PhotomaskError(f"{type_} takes {len(shape)} indices, not {len(nodes)}")

    position, stride, terms = 0, 1, []
    for node, extent in zip(reversed(nodes), reversed(shape), strict=True):
        index = context.evaluate(node, types.I32)
        if not types.is_integer(index.type):
            raise PhotomaskError(f"an index must be an integer, not {index.type}", node.location)
        if not isinstance(index, Known):
            terms.append(
                context.out.compute("mul", memory.operand(context, index), stride * element.size)
            )
        elif extent is None or 0 <= index.data < extent:
            position += int(index.data) * stride
        else:
            raise PhotomaskError(f"index {index.data} is outside {owner.type}", node.location)
        stride *= extent or 1
    if bounded and not terms:
        return owner.part(context, position)
    base, symbol, offset = owner.locate(context)
    for term in terms:
        base = context.out.compute("add", base, term) if base else term
    return places.InMemory(
        element, Memory(base, symbol, offset + position * element.size), owner.mutable
    )


@rule(tree.Name)
def _name(context: Context, node: tree.Name, wanted: Type | None) -> Value:
    return look_up(context, node.name).read(context)


@rule(tree.Member)
@rule(tree.Index)
@rule(tree.Dereference)
def _access(context: Context, node: tree.Node, wanted: Type | None) -> Value:
    return place(context, node).read(context)


@rule(tree.AddressOf)
def _address_of(context: Context, node: tree.AddressOf, wanted: Type | None) -> Value:
    target = place(context, node.operand)
    if isinstance(target.type, types.FunctionType):
        return coerce(context, target.read(context), types.pointer(target.type, False, True))
    if target.type.comptime_only or (isinstance(target, Cell) and not target.name):
        raise PhotomaskError(f"this {target.type} has no address", remedy="put it in a variable")
    return target.pointer(context)


@rule(tree.Literal)
def _literal(context: Context, node: tree.Literal, wanted: Type | None) -> Value:
    return Known(_LITERAL_TYPES[type(node.value)], node.value)


@rule(tree.Initializer)
def _initializer(context: Context, node: tree.Initializer, wanted: Type | None) -> Value:
    declared = context.type(node.type) if node.type else None
    guide = declared or wanted
    fields = guide.fields if isinstance(guide, StructType | types.PackedType) else {}
    values = {}
    for name, part in node.values.items():
        type_ = guide.element if isinstance(guide, ArrayType) else fields.get(name)
        value = (
            evaluate_as(context, part, type_)
            if declared and type_
            else context.evaluate(part, type_)
        )
        values[name] = memory.snapshot(context, value)
    return construct(context, declared, values) if declared else anonymous(values)


def _stored_type(context: Context, node: tree.Node) -> Type:
    type_ = context.type(node)
    if type_ in (types.ANYOPAQUE, types.ANYTYPE):
        raise PhotomaskError(f"{type_} has no size", node.location)
    return type_


@rule(tree.ArrayOf)
def _array_of(context: Context, node: tree.ArrayOf, wanted: Type | None) -> Value:
    shape = tuple(int(known_integer(context, size)) for size in node.shape)
    element = _stored_type(context, node.element)
    if not shape or min(shape) < 0:
        raise PhotomaskError("an array needs sizes of 0 or more")
    if isinstance(element, ArrayType):
        raise PhotomaskError("an array's element cannot be an array", remedy="write [m, n]T")
    return type_value(types.array(element, shape))


@rule(tree.PointerTo)
def _pointer_to(context: Context, node: tree.PointerTo, wanted: Type | None) -> Value:
    target = context.type(node.target)
    sizeless = target is types.ANYOPAQUE or isinstance(target, types.FunctionType)
    if target.comptime_only and (node.many or not sizeless):
        raise PhotomaskError(f"there are no pointers to {target}")
    return type_value(types.pointer(target, node.many, node.const))


@rule(tree.Signature)
def _function_type(context: Context, node: tree.Signature, wanted: Type | None) -> Value:
    parameters = tuple(context.type(parameter.type) for parameter in node.parameters)
    return type_value(types.function(parameters, context.type(node.result)))


@rule(tree.Container)
def _container(context: Context, node: tree.Container, wanted: Type | None) -> Value:
    fields = tuple((name, _stored_type(context, field)) for name, field in node.fields.items())
    if node.qualifier != "packed":
        return type_value(types.struct(fields, node.keyword, node))
    scalars = tuple((name, t) for name, t in fields if isinstance(t, types.ScalarType))
    if len(scalars) < len(fields):
        raise PhotomaskError("a packed type holds only numbers, booleans, enums and pointers")
    return type_value(types.packed(scalars, node.keyword == "union", node))


@rule(tree.Enum)
def _enum(context: Context, node: tree.Enum, wanted: Type | None) -> Value:
    backing = context.type(node.backing) if node.backing else types.U16
    if not isinstance(backing, types.IntType):
        raise PhotomaskError(f"an enum needs a sized integer type, not {backing}")
    given = {name: int(known_integer(context, v)) for name, v in node.members.items() if v}
    taken = set(given.values())
    unused = (number for number in itertools.count() if number not in taken)
    numbers = {name: given[name] if name in given else next(unused) for name in node.members}
    if len(taken) < len(given) or not all(
        backing.low <= n <= backing.high for n in numbers.values()
    ):
        raise PhotomaskError(f"an enum's values must differ, and fit in {backing}")
    return type_value(types.enum(backing, tuple(numbers.items()), node))
