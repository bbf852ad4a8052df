"""Putting the operands and options of a vector operation in their slots."""

from __future__ import annotations

from typing import NamedTuple

from photomask.csl import types
from photomask.csl.builtins.invocation import Invocation, Settings
from photomask.csl.builtins.reserved import unreserved
from photomask.csl.builtins.tasks import task_id
from photomask.csl.semantics import memory
from photomask.csl.semantics.context import Context
from photomask.csl.values import Address, Known, Patched, Stored, Value
from photomask.errors import PhotomaskError
from photomask.isa.ir import ZERO, Operand
from photomask.isa.table import DsrFile, Option

DSR_FILES: dict[types.Type, DsrFile] = {
    types.DSR_DEST: DsrFile.DEST,
    types.DSR_SRC0: DsrFile.SRC0,
    types.DSR_SRC1: DsrFile.SRC1,
    types.DSR_FIFO_DEST: DsrFile.DEST,
    types.DSR_FIFO_SRC1: DsrFile.SRC1,
}
ASYNC_FIELDS = ("async", "activate", "unblock", "on_control", "priority", "ut_id")
_PRIORITIES = ("low", "medium", "high")


class PooledDescriptor(NamedTuple):
    """A constant descriptor. The linker gives it a place in the program's shared pool."""

    words: tuple[int | Address, ...]
    pool: dict[tuple[int | Address, ...], int]

    def resolve(self) -> int:
        return self.pool[self.words]


def is_vector(value: Value) -> bool:
    return isinstance(value.type, types.DescriptorType) or value.type in DSR_FILES


def stage(context: Context, slot: int, value: Value) -> None:
    code = context.out
    if value.type in DSR_FILES:
        code.emit("operand_dsr", slot, DSR_FILES[value.type].value, memory.operand(context, value))
    elif isinstance(value, Patched):
        stage(context, slot, value.base)
        for word, change in value.changes.items():
            code.emit("operand_patch", slot, int(word), memory.operand(context, change))
    elif isinstance(value, Stored):
        code.emit("operand_stored", slot, value.at.base or ZERO, value.at.displacement)
    elif isinstance(value, Known) and is_vector(value):
        code.emit("operand_constant", slot, PooledDescriptor(value.data, context.tile.descriptors))
    else:
        is_pointer = isinstance(value.type, types.PointerType)
        code.emit(
            "operand_pointer" if is_pointer else "operand_scalar",
            slot,
            memory.operand(context, value),
        )


def options(call: Invocation, settings: Settings) -> dict[Option, Operand]:
    context = call.context
    chosen: dict[Option, Operand] = {}
    for name in ("async", "save_address", "single_step"):
        if settings.flag(name):
            chosen[Option[name.upper()]] = 1
    control = settings.nested("on_control", ("terminate", "activate", "unblock"))
    for source, prefix in ((settings, ""), (control, "CONTROL_")):
        if "activate" in source and "unblock" in source:
            raise PhotomaskError("an operation can activate or unblock a task, not both")
        for name in ("activate", "unblock"):
            if name in source:
                chosen[Option[prefix + name.upper()]] = task_id(
                    call, source[name], name == "activate"
                )
    if control.flag("terminate"):
        chosen[Option.CONTROL_TERMINATE] = 1
    if "index" in settings:
        index = settings["index"]
        fitting = index if index.type is types.I16 else settings.value("index", types.U16)
        chosen[Option.INDEX] = memory.operand(context, fitting)
    if "ut_id" in settings:
        chosen[Option.MICROTHREAD] = memory.operand(
            context, unreserved(call, settings.value("ut_id", types.MICROTHREAD))
        )
    if priority := settings.choice("priority", _PRIORITIES):
        chosen[Option.PRIORITY] = _PRIORITIES.index(priority)
    return chosen


def stage_options(context: Context, chosen: dict[Option, Operand]) -> None:
    for option, value in chosen.items():
        context.out.emit("option", option.value, value)
