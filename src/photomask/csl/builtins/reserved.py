"""Hardware that memcpy keeps for itself."""

from __future__ import annotations

from collections.abc import Collection

from photomask.csl import types
from photomask.csl.builtins.invocation import Invocation
from photomask.csl.types import Type
from photomask.csl.values import Known, Value
from photomask.errors import PhotomaskError
from photomask.machine import Machine

# Official examples borrow these between transfers.
_BORROWABLE = (types.OUTPUT_QUEUE, types.MICROTHREAD)


def _reserved(machine: Machine) -> dict[Type, tuple[str, Collection[int]]]:
    memcpy, by_queue = machine.memcpy, machine.queues_carry_colors
    # On WSE-2 a colour is also a task id.
    local_ids = memcpy.local_task_ids | (frozenset() if by_queue else memcpy.colors)
    return {
        types.COLOR: ("colour", memcpy.colors),
        types.INPUT_QUEUE: ("input queue", memcpy.input_queues),
        types.OUTPUT_QUEUE: ("output queue", memcpy.output_queues),
        types.MICROTHREAD: ("microthread", memcpy.microthreads),
        types.LOCAL_TASK_ID: ("local task id", local_ids),
        types.CONTROL_TASK_ID: ("control task id", memcpy.control_task_ids),
        types.DATA_TASK_ID: ("data task id", memcpy.input_queues if by_queue else memcpy.colors),
    }


def unreserved(call: Invocation, resource: Value, once_legal: bool = False) -> Value:
    """The same colour, queue or id, once checked. Older SDKs allowed the `once_legal` uses."""
    session = call.context.unit.session
    name, taken = _reserved(call.context.machine)[resource.type]
    if session.options.memcpy and isinstance(resource, Known) and int(resource.data) in taken:
        cause = f"memcpy uses {name} {resource.data}"
        remedy = f"choose one outside {', '.join(map(str, sorted(taken)))}"
        if resource.type not in _BORROWABLE and (session.options.strict or not once_legal):
            raise PhotomaskError(cause, remedy=remedy)
        session.warn(cause, call.location, remedy)
    return resource
