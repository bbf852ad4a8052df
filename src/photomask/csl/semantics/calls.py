"""Functions and calls: evaluated at compile time, expanded in place, or compiled once and called.

Scalars pass in registers. An aggregate passes as the address of a value that does not change, and
comes back through an address given as a hidden first argument.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from photomask.csl import types
from photomask.csl.semantics import memory
from photomask.csl.semantics.coercion import coerce, evaluate_as
from photomask.csl.semantics.context import Context, rule
from photomask.csl.semantics.control import emit_fault
from photomask.csl.semantics.joins import Exit, Join, Jump, Unreachable
from photomask.csl.semantics.places import Cell
from photomask.csl.syntax import tree
from photomask.csl.types import FunctionType, ScalarType, Type
from photomask.csl.unit import LIBRARY
from photomask.csl.values import VOID, Held, Known, Memory, Stored, Value, identity
from photomask.errors import Location, PhotomaskError
from photomask.isa.ir import Body, Operand, Register
from photomask.isa.table import MAX_ARGUMENTS

MAX_CALL_DEPTH = 300
_MAX_NOTES = 4
_STRING_LIBRARY = LIBRARY / "string.csl"
_GENERIC = types.function((types.ANYTYPE,), types.ANYTYPE)
_COMPTIME_RESULTS = {"type", "comptime_int", "comptime_float", "comptime_string", "comptime_struct"}

# Gives an argument, as the type that its parameter has, in the context that it must come from.
Argument = Callable[[Context, Type], Value]


class Function(memory.LazyAddress):
    """A `fn` or `task` of one module."""

    def __init__(self, context: Context, node: tree.Function) -> None:
        assert node.body
        self.node, self.body, self.module = node, node.body, context.module
        self.name = context.declaring
        self.type = plain_type(context, node)

    @property
    def returns_comptime_value(self) -> bool:
        if self.type is not _GENERIC:
            return _is_comptime_value(self.type.result)
        result = self.node.signature.result
        return isinstance(result, tree.Name) and result.name in _COMPTIME_RESULTS

    def address(self, context: Context) -> Operand:
        return self.entry(context)

    def entry(self, context: Context) -> Body:
        """The one run-time copy, for a pointer, a task table or the host to call."""
        if self.type is _GENERIC or self.returns_comptime_value:
            raise PhotomaskError(f"'{self.name}' takes or gives compile-time values")
        return _instance(context, self, list(self.type.parameters), self.type.result, None)

    def scope(self, caller: Context, code: Body | None) -> Context:
        return Context(
            caller.unit,
            self.module,
            code,
            None if code else caller.block,
            self.node,
            runtime_depth=caller.runtime_depth,
            declaring=caller.declaring,
        )


def plain_type(context: Context, node: tree.Function) -> FunctionType:
    """A function's type. All generic functions share one."""
    parameters = []
    for parameter in node.signature.parameters:
        parameters.append(types.ANYTYPE if parameter.comptime else context.type(parameter.type))
        if parameters[-1].comptime_only:
            return _GENERIC
    return types.function(tuple(parameters), context.type(node.signature.result))


def _is_comptime_value(type_: Type) -> bool:
    return type_.comptime_only and type_ is not types.VOID


@rule(tree.Call)
def _call(context: Context, node: tree.Call, wanted: Type | None) -> Value:
    def argument(given: tree.Node) -> Argument:
        return lambda source, type_: evaluate_as(source, given, type_)

    return call(
        context, context.evaluate(node.callee), list(map(argument, node.arguments)), node.location
    )


def ready(value: Value) -> Argument:
    return lambda source, type_: coerce(source, value, type_)


def call(context: Context, callee: Value, arguments: Sequence[Argument], site: Location) -> Value:
    if not (isinstance(callee, Known) and isinstance(callee.data, Function)):
        return _call_pointer(context, callee, arguments)
    function = callee.data
    parameters = function.node.signature.parameters
    if function.node.is_task and isinstance(callee.type, FunctionType):
        raise PhotomaskError(f"the task '{function.name}' cannot be called", None, "use @activate")
    _check_count(f"'{function.name}'", len(parameters), arguments)
    if function.returns_comptime_value:
        context = context.at_comptime()

    scope = function.scope(context, None)
    values: list[Value] = []
    fixed: list[Known | Type] = []
    for parameter, argument in zip(parameters, arguments, strict=True):
        type_ = scope.type(parameter.type)
        early = parameter.comptime or (type_.comptime_only and type_ is not types.ANYTYPE)
        value = memory.snapshot(
            context, argument(context.at_comptime() if early else context, type_)
        )
        inlined = function.node.qualifier == "inline" and not early
        if early or (value.type.comptime_only and not inlined):
            if not isinstance(value, Known):
                raise PhotomaskError(f"'{parameter.name}' must be known at compile time")
            fixed.append(value)
        else:
            fixed.append(value.type)
        values.append(value)
        scope.names[parameter.name or ""] = Cell(scope, value, parameter.name or "")
    result = scope.type(function.node.signature.result)

    if context.code is None or _is_comptime_value(result):
        with _calling(context, function, site):
            if function.module.path == _STRING_LIBRARY:
                return _evaluate_once(scope, function, values, result)
            return _evaluate(scope, function, result)
    if function.node.qualifier == "inline":
        inner = function.scope(context, context.code)
        inner.names = scope.names
        with _calling(context, function, site):
            return _expand(inner, function, result)
    passed = [value for value, how in zip(values, fixed, strict=True) if isinstance(how, Type)]
    return emit_call(context, _instance(context, function, fixed, result, site), passed, result)


def _check_count(what: str, count: int, arguments: Sequence[Argument]) -> None:
    if len(arguments) != count:
        raise PhotomaskError(
            f"{what} takes {count} argument{'s' * (count != 1)}, not {len(arguments)}"
        )


def _call_pointer(context: Context, callee: Value, arguments: Sequence[Argument]) -> Value:
    target = callee.type.target if isinstance(callee.type, types.PointerType) else None
    if not isinstance(target, FunctionType):
        raise PhotomaskError(f"cannot call a value of type {callee.type}")
    _check_count("this function", len(target.parameters), arguments)
    pairs = zip(arguments, target.parameters, strict=True)
    values = [memory.snapshot(context, argument(context, type_)) for argument, type_ in pairs]
    pointer = context.out.in_register(memory.operand(context, callee))
    return emit_call(context, pointer, values, target.result)


@contextmanager
def _calling(context: Context, function: Function, site: Location | None) -> Iterator[None]:
    """Bound the depth of calls, and tell an error how it was reached."""
    unit = context.unit
    unit.spend(3)
    if unit.call_depth >= MAX_CALL_DEPTH:
        raise PhotomaskError(
            f"calls of '{function.name}' nest more than {MAX_CALL_DEPTH} deep at compile time",
            site,
            "check that the recursion ends",
        )
    unit.call_depth += 1
    try:
        yield
    except PhotomaskError as error:
        if site and error.location and error.location.file.startswith(str(LIBRARY)):
            # Users can mend their call, not our library.
            error.location = site
        elif site and len(error.notes) < _MAX_NOTES:
            note = f"in '{function.name}', called from {site}"
            error.notes += [note] * (note not in error.notes)
        raise
    finally:
        unit.call_depth -= 1


def _evaluate_once(scope: Context, function: Function, values: list[Value], result: Type) -> Value:
    """For a function without effects, whose result depends on its arguments alone."""
    plain = [v.data for v in values if isinstance(v, Known) and isinstance(v.data, bytes | int)]
    if len(plain) < len(values):
        return _evaluate(scope, function, result)
    key, remembered = (function.node, *plain), scope.unit.session.remembered
    if key not in remembered:
        value = _evaluate(scope, function, result)
        assert isinstance(value, Known)
        remembered[key] = value
    return remembered[key]


def _evaluate(scope: Context, function: Function, result: Type) -> Value:
    try:
        scope.scope(Exit("function", wanted=result)).evaluate(function.body)
    except Jump as jump:
        return jump.value or VOID
    if result is not types.VOID:
        raise PhotomaskError(f"'{function.name}' ends without a value", function.node.location)
    return VOID


def _write_body(
    scope: Context, function: Function, result: Type, leave: Callable[[Value], None]
) -> None:
    with suppress(Unreachable):
        scope.scope(Exit("function", wanted=result, leave=leave)).evaluate(function.body)
        if result is types.VOID:
            leave(VOID)
        else:
            emit_fault(scope, f"'{function.name}' ended without returning a value")


def _expand(scope: Context, function: Function, result: Type) -> Value:
    join, code = Join(scope, result), scope.out
    pinned = code.pinned
    # A fault inside a library is reported at the user's line.
    code.pinned = pinned or function.module.in_library
    try:
        _write_body(scope, function, result, join.arrive)
    finally:
        code.pinned = pinned
    return join.finish()


def _instance(
    context: Context,
    function: Function,
    parameters: list[Known | Type],
    result: Type,
    site: Location | None,
) -> Body:
    unit = context.unit
    key = function, tuple(p if isinstance(p, Type) else identity(p) for p in parameters)
    if key not in unit.instances:
        unit.spend(250)
        body = unit.instances[key] = Body(function.name, function.node.location)
        scope = Context(unit, function.module, body, function=function.node)
        unit.unwritten[body] = partial(_write_instance, scope, function, parameters, result, site)
    return unit.instances[key]


def _write_instance(
    scope: Context,
    function: Function,
    parameters: list[Known | Type],
    result: Type,
    site: Location | None,
) -> None:
    code = scope.out

    def receive(type_: Type) -> Held | Stored:
        memory.require_runtime(scope, type_)
        code.parameters.append(register := Register())
        if isinstance(type_, ScalarType):
            return Held(type_, register)
        return Stored(type_, Memory(register, None))

    def leave(value: Value) -> None:
        if isinstance(destination, Stored):
            memory.store(scope, destination.at, value)
        code.leave(memory.operand(scope, value) if isinstance(result, ScalarType) else None)

    with _calling(scope, function, site):
        destination = receive(result) if _returned_in_memory(result) else None
        for parameter, how in zip(function.node.signature.parameters, parameters, strict=True):
            value = receive(how) if isinstance(how, Type) else how
            scope.names[parameter.name or ""] = Cell(scope, value, parameter.name or "")
        _write_body(scope, function, result, leave)


def _returned_in_memory(result: Type) -> bool:
    return result is not types.VOID and not isinstance(result, ScalarType)


def emit_call(
    context: Context, callee: Body | Register, values: Sequence[Value], result: Type
) -> Value:
    code = context.out
    returned = (
        Stored(result, memory.temporary(code, result)) if _returned_in_memory(result) else None
    )
    operands = [
        memory.operand(context, value)
        if isinstance(value.type, ScalarType)
        else memory.address_of(context, memory.in_memory(context, value))
        for value in ([returned] if returned else []) + list(values)
    ]
    if len(operands) > MAX_ARGUMENTS:
        raise PhotomaskError(
            f"calls with more than {MAX_ARGUMENTS} arguments are not implemented",
            remedy="pass some of them in a struct",
        )
    register = code.call(callee, operands)
    return Held(result, register) if isinstance(result, ScalarType) else returned or VOID
