"""Binding queues to colours, and the handlers that run when a colour or a queue drains."""

from __future__ import annotations

from photomask.csl import types
from photomask.csl.builtins.invocation import Invocation, builtin, known_data
from photomask.csl.builtins.reserved import unreserved
from photomask.csl.semantics import memory
from photomask.csl.values import Value
from photomask.errors import PhotomaskError
from photomask.isa.ir import Body


def _queue(call: Invocation, position: int) -> tuple[Value, bool]:
    """A queue, and whether it is an input queue."""
    queue = call.value(position)
    if queue.type not in (types.INPUT_QUEUE, types.OUTPUT_QUEUE):
        raise PhotomaskError(f"expected a queue, got {queue.type}", call.nodes[position].location)
    return queue, queue.type is types.INPUT_QUEUE


@builtin("initialize_queue", 1, 2, block="comptime")
def _initialize_queue(call: Invocation) -> None:
    context, tile, machine = call.context, call.context.tile, call.context.machine
    queue, is_input = _queue(call, 0)
    number = int(known_data(queue))
    name = f"{'input' if is_input else 'output'} queue {number}"
    if number in (tile.input_colors if is_input else tile.output_colors):
        raise PhotomaskError(f"{name} is initialised twice")
    unreserved(call, queue)

    if machine.queues_carry_colors:
        settings = call.settings(1, ("color", "dense_mode", *["ctrl_table_id"] * is_input))
        if settings.number("ctrl_table_id"):
            raise PhotomaskError("a control task table for each queue is not implemented")
        # Dense mode changes how half wavelets travel, not what arrives.
        settings.flag("dense_mode")
    else:
        settings = call.settings(1, ("color", "priority") if is_input else ("color",))
        settings.choice("priority", ("high", "medium", "low"))
    if is_input or machine.queues_carry_colors:
        # Older programs bind the colour of launches themselves.
        bound = unreserved(call, settings.value("color", types.COLOR), once_legal=is_input)
        color = int(known_data(bound))
        if is_input and color in tile.input_colors.values():
            context.unit.session.warn(f"colour {color} is bound to two input queues", call.location)
        (tile.input_colors if is_input else tile.output_colors)[number] = color
    else:
        if "color" in settings:
            context.outdated("a colour on a WSE-2 output queue", "name it in the fabout_dsd")
        tile.output_colors[number] = None


@builtin("queue_flush", 1, machine="wse3")
def _queue_flush(call: Invocation) -> None:
    queue, is_input = _queue(call, 0)
    call.context.out.emit(
        "flush_input" if is_input else "flush_output", memory.operand(call.context, queue)
    )


def _set_handler(call: Invocation, handlers: dict[int, Body], key: int) -> None:
    function = call.function(0)
    if function.type is not types.function((), types.VOID):
        raise PhotomaskError(f"a handler must be a fn() void, not {function.type}")
    if key in handlers:
        raise PhotomaskError("this already has a handler", call.nodes[1].location)
    handlers[key] = function.entry(call.context)


@builtin("set_teardown_handler", 2, block="comptime")
def _set_teardown_handler(call: Invocation) -> None:
    _set_handler(call, call.context.tile.teardown_handlers, int(call.known(1, types.COLOR)))


@builtin("set_empty_queue_handler", 2, block="comptime", machine="wse3")
def _set_empty_queue_handler(call: Invocation) -> None:
    (queue, is_input), tile = _queue(call, 1), call.context.tile
    handlers = tile.input_empty_handlers if is_input else tile.output_empty_handlers
    _set_handler(call, handlers, int(known_data(queue)))
