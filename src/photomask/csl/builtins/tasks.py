"""Identifiers of hardware resources, and binding and scheduling tasks."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from photomask.csl import types
from photomask.csl.builtins.invocation import Invocation, builtin
from photomask.csl.builtins.reserved import unreserved
from photomask.csl.semantics import memory
from photomask.csl.semantics.calls import Function, emit_call
from photomask.csl.semantics.coercion import coerce, reinterpret
from photomask.csl.semantics.context import Context
from photomask.csl.types import HandleType
from photomask.csl.values import Known, Value
from photomask.errors import PhotomaskError
from photomask.isa.image import Task, TaskKind
from photomask.isa.ir import Body, Operand, Register
from photomask.machine import Machine

_HANDLES: dict[str, tuple[HandleType, Callable[[Machine], range]]] = {
    "get_color": (types.COLOR, lambda m: range(m.colors)),
    "get_input_queue": (types.INPUT_QUEUE, lambda m: range(len(m.input_queue_depths))),
    "get_output_queue": (types.OUTPUT_QUEUE, lambda m: range(len(m.output_queue_depths))),
    "get_local_task_id": (types.LOCAL_TASK_ID, lambda m: m.local_task_ids),
    "get_control_task_id": (types.CONTROL_TASK_ID, lambda m: range(m.task_ids)),
    "get_ut_id": (types.MICROTHREAD, lambda m: range(m.microthreads)),
    "get_xdsr": (types.XDSR, lambda m: range(m.dsrs)),
    "get_sr": (types.STRIDE_REGISTER, lambda m: range(m.dsrs)),
}
_BINDINGS = {
    "bind_local_task": (TaskKind.LOCAL, types.LOCAL_TASK_ID, range(1)),
    "bind_data_task": (TaskKind.DATA, types.DATA_TASK_ID, range(1, 3)),
    "bind_control_task": (TaskKind.CONTROL, types.CONTROL_TASK_ID, range(3)),
}


def handle(context: Context, number: Value, type_: HandleType, valid: range) -> Value:
    if not isinstance(number, Known):
        return reinterpret(context, coerce(context, number, types.U16), type_)
    if not types.is_integer(number.type):
        raise PhotomaskError(f"expected an integer, got {number.type}")
    if not valid.start <= number.data < valid.stop:
        raise PhotomaskError(
            f"{context.machine.name} has no {type_} {number.data}",
            remedy=f"choose from {valid[0]} to {valid[-1]}",
        )
    return Known(type_, number.data)


@builtin(" ".join(_HANDLES), 1)
def _get_handle(call: Invocation) -> Value:
    type_, valid = _HANDLES[call.name]
    if type_ is types.MICROTHREAD and not call.context.machine.queues_carry_colors:
        raise PhotomaskError("@get_ut_id needs wse3", remedy='guard it with @is_arch("wse3")')
    return handle(call.context, call.value(0), type_, valid(call.context.machine))


def _data_source(machine: Machine) -> HandleType:
    return types.INPUT_QUEUE if machine.queues_carry_colors else types.COLOR


@builtin("get_data_task_id", 1)
def _get_data_task_id(call: Invocation) -> Value:
    source = call.value(0, _data_source(call.context.machine))
    return reinterpret(call.context, source, types.DATA_TASK_ID)


def raw_entry(context: Context, function: Function, split_wavelet: bool) -> Body:
    """An entry that takes 32-bit words, from a wavelet or the host, and narrows them."""
    entry, parameters = function.entry(context), function.type.parameters
    scalars = [type_ for type_ in parameters if isinstance(type_, types.ScalarType)]
    widest = 32 // max(1, len(parameters)) if split_wavelet else 32
    if len(scalars) < len(parameters) or any(type_.bits > widest for type_ in scalars):
        raise PhotomaskError(f"each parameter of '{function.name}' must fit in {widest} bits")
    if all(type_.bits == 32 and not type_.signed for type_ in scalars):
        return entry
    inner = context.scope()
    code = inner.code = Body(function.name, function.node.location)
    code.parameters = [Register() for _ in (scalars[:1] if split_wavelet else scalars)]
    words: list[Register] = code.parameters
    if split_wavelet:
        words = [code.compute("shr", words[0], widest * half) for half in range(len(scalars))]
    values = [
        memory.compute(inner, t, "move", word) for t, word in zip(scalars, words, strict=True)
    ]
    emit_call(inner, entry, values, function.type.result)
    code.leave()
    return code


@builtin(" ".join(_BINDINGS), 2, block="comptime")
def _bind_task(call: Invocation) -> None:
    context, tile, function = call.context, call.context.tile, call.function(0)
    kind, id_type, counts = _BINDINGS[call.name]
    number = int(call.known(1, id_type))
    if not function.node.is_task:
        raise PhotomaskError(f"'{function.name}' is a function", remedy="declare it with 'task'")
    if len(function.node.signature.parameters) not in counts:
        takes = "no parameters" if kind is TaskKind.LOCAL else "a wavelet, whole or in two halves"
        raise PhotomaskError(f"a {kind.name.lower()} task takes {takes}")
    if function.type.result is not types.VOID:
        raise PhotomaskError("a task returns nothing", remedy="declare it void")
    if any(type_.size not in (2, 4) for type_ in function.type.parameters):
        raise PhotomaskError("a task's parameters have 16 or 32 bits")
    unreserved(call, Known(id_type, number))
    task = Task(kind, number, len(tile.tasks))
    tile.tasks[task] = raw_entry(context, function, split_wavelet=True), call.location
    tile.task_ids[function] = Known(id_type, number)


@builtin("set_control_task_table", 0, 1, block="comptime", machine="wse3")
def _set_control_task_table(call: Invocation) -> None:
    call.settings(0, ("instructions", "stride"))
    call.context.tile.own_control_table = True


class BoundId:
    """The id of a task named in place of its id; the binding may come later in the file."""

    def __init__(self, lookup: Callable[[], int]) -> None:
        self.resolve = lookup


def task_id(call: Invocation, target: Value, activating: bool) -> Operand:
    """The id behind something that can be activated, or blocked and unblocked."""
    context = call.context
    if isinstance(target, Known) and isinstance(target.data, Function):
        return BoundId(partial(_bound_id, call, target.data, activating))
    allowed = [types.LOCAL_TASK_ID]
    if not activating:
        allowed += [types.DATA_TASK_ID, _data_source(context.machine)]
    if target.type not in allowed:
        raise PhotomaskError(f"expected {' or '.join(map(str, allowed))}, got {target.type}")
    return memory.operand(context, target)


def _bound_id(call: Invocation, task: Function, activating: bool) -> int:
    bound = call.context.tile.task_ids.get(task)
    if bound is None or (activating and bound.type is not types.LOCAL_TASK_ID):
        cause = f"'{task.name}' is not bound as a {'local ' * activating}task"
        raise PhotomaskError(cause, call.location, "bind it in a comptime block")
    return int(bound.data)


@builtin("activate block unblock", 1)
def _schedule(call: Invocation) -> None:
    target = call.value(0)
    if target.type is types.MICROTHREAD and call.name != "activate":
        call.code.emit(f"{call.name}_thread", memory.operand(call.context, target))
    else:
        call.code.emit(call.name, task_id(call, target, call.name == "activate"))
