"""Data structure registers and FIFOs."""

from __future__ import annotations

from photomask.csl import types
from photomask.csl.builtins import staging
from photomask.csl.builtins.descriptors import blank, sized, tensor_pointer
from photomask.csl.builtins.invocation import Invocation, builtin, known_data
from photomask.csl.builtins.tasks import handle, task_id
from photomask.csl.semantics import memory
from photomask.csl.semantics.context import Context
from photomask.csl.unit import FifoRequest
from photomask.csl.values import Address, Known, Value
from photomask.errors import PhotomaskError
from photomask.isa.image import FifoAction
from photomask.isa.table import DsrFile
from photomask.isa.vector import Word

_FIFO_DSRS = {types.DSR_FIFO_DEST: types.DSR_DEST, types.DSR_FIFO_SRC1: types.DSR_SRC1}
# Where each builtin takes its descriptor, and which kinds it loads.
_LOADS = {
    "load_to_dsr": (1, (types.MEM1D, types.FABIN, types.FABOUT)),
    "load_to_dsr_xdsr": (2, (types.CIRCULAR,)),
    "load_to_dsr_xdsr_sr": (3, (types.MEM4D,)),
}
_FIFO_FIELDS = ("activate_push", "activate_pop", "empty_action", "full_action", "priority")


@builtin("get_dsr", 2)
def _get_dsr(call: Invocation) -> Value:
    type_, number = call.type(0), call.context.known(call.nodes[1])
    if not isinstance(type_, types.HandleType) or type_ not in staging.DSR_FILES:
        raise PhotomaskError(f"{type_} is not a kind of DSR", call.nodes[0].location)
    if number.type is _FIFO_DSRS.get(type_):
        return Known(type_, number.data)
    return handle(call.context, number, type_, range(call.context.machine.dsrs))


def _load(context: Context, register: Value, descriptor: Value) -> None:
    staging.stage(context, 0, descriptor)
    file = staging.DSR_FILES[register.type]
    context.out.emit("load_dsr", file.value, memory.operand(context, register))


@builtin("load_to_dsr", 2, 3)
@builtin("load_to_dsr_xdsr", 3, 4)
@builtin("load_to_dsr_xdsr_sr", 4, 5)
def _load_to_dsr(call: Invocation) -> None:
    position, kinds = _LOADS[call.name]
    register = call.value(0)
    if position > 1:
        call.value(1, types.XDSR)
    if position > 2:
        call.known(2)
    descriptor = call.value(position)
    if register.type not in staging.DSR_FILES or register.type in _FIFO_DSRS:
        raise PhotomaskError(f"cannot load into {register.type}", call.nodes[0].location)
    if descriptor.type is types.MEM4D and position == 1:
        call.context.outdated("@load_to_dsr of a mem4d_dsd", "use @load_to_dsr_xdsr_sr")
    elif descriptor.type not in kinds:
        raise PhotomaskError(
            f"@{call.name} cannot load {descriptor.type}", call.nodes[position].location
        )
    is_destination = staging.DSR_FILES[register.type] is DsrFile.DEST
    if descriptor.type is (types.FABIN if is_destination else types.FABOUT):
        raise PhotomaskError(f"a {register.type} cannot hold a {descriptor.type}")
    settings = call.settings(position + 1, (*staging.ASYNC_FIELDS, "save_address", "single_step"))
    staging.stage_options(call.effect(), staging.options(call, settings))
    _load(call.effect(), register, descriptor)


@builtin("set_dsr_base_addr", 2)
def _set_dsr_base_addr(call: Invocation) -> None:
    register, context = call.value(0), call.effect()
    base = tensor_pointer(call.context, call.nodes[1])
    if register.type not in staging.DSR_FILES or not isinstance(base.type, types.PointerType):
        raise PhotomaskError(f"expected a DSR and a pointer, got {register.type} and {base.type}")
    staging.stage(context, 0, register)
    for word in (Word.ADDRESS, Word.ANCHOR):
        context.out.emit("operand_patch", 0, word.value, memory.operand(context, base))
    context.out.emit(
        "load_dsr", staging.DSR_FILES[register.type].value, memory.operand(context, register)
    )


@builtin("allocate_fifo", 1, 2)
def _allocate_fifo(call: Invocation) -> Value:
    context, tile = call.context, call.context.tile
    if context.code or not context.declaring:
        raise PhotomaskError("a FIFO must be the value of a global constant")
    buffer = tensor_pointer(context, call.nodes[0])
    pointer = buffer.type
    array = pointer.target if isinstance(pointer, types.PointerType) and not pointer.const else None
    address = memory.operand(context, buffer) if isinstance(array, types.ArrayType) else None
    if not (array and array.size and isinstance(address, Address)):
        raise PhotomaskError("a FIFO needs a global var array", call.nodes[0].location)
    settings = call.settings(1, (*_FIFO_FIELDS, "simd_mode", "dest", "src", "xdsr"))
    names = [action.name.lower() for action in FifoAction]
    empty, full = (
        FifoAction[(settings.choice(name, names) or names[0]).upper()]
        for name in ("empty_action", "full_action")
    )
    if not context.machine.queues_carry_colors and (
        "full_action" in settings or empty > FifoAction.TERMINATE
    ):
        raise PhotomaskError(f"{context.machine.name} does not have this FIFO action")
    push, pop = (
        task_id(call, settings[name], activating=True) if name in settings else None
        for name in ("activate_push", "activate_pop")
    )
    fifo = blank(context, types.FIFO, {Word.FIFO: len(tile.fifos)})
    tile.fifos.append(FifoRequest(address, array.size, empty, full, push, pop))
    if {"dest", "src", "xdsr"} & set(settings):
        settings.value("xdsr", types.XDSR)
        start = context.scope()
        start.code = tile.setup
        _load(start, settings.value("dest", types.DSR_DEST), fifo)
        _load(start, settings.value("src", types.DSR_SRC1), fifo)
    return fifo


@builtin("set_fifo_read_length set_fifo_write_length", 2)
def _set_fifo_length(call: Invocation) -> None:
    fifo = known_data(call.value(0, types.FIFO))[Word.FIFO]
    length = sized(call.context, call.value(1), types.U16)
    call.code.emit(call.name.removeprefix("set_"), fifo, memory.operand(call.context, length))
