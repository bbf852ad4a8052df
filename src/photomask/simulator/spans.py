"""When each task and each asynchronous operation of some PEs began and ended."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from photomask.errors import Location
from photomask.isa.encoding import decode
from photomask.isa.image import FabricImage
from photomask.isa.vector import VECTOR_OPERATIONS
from photomask.simulator._engine import Engine


class Span(NamedTuple):
    x: int
    y: int
    # A microthread, or None for a task.
    thread: int | None
    name: str
    location: Location | None
    start: int
    # None if it had not ended when the record did.
    end: int | None


def read_spans(image: FabricImage, engine: Engine) -> list[Span]:
    """Those of each PE are in the order in which they began."""

    @cache
    def operations(number: int) -> dict[int, str]:
        code = decode(image.programs[number].words)
        return {w: VECTOR_OPERATIONS[step.c].name for w, step in code if step.opcode == "vector"}

    spans: list[Span] = []
    unfinished: dict[tuple[int, int, int], int] = {}
    for (x, y), thread, what, cycle in engine.marks():
        if what is None:
            if (index := unfinished.pop((x, y, thread), None)) is not None:
                spans[index] = spans[index]._replace(end=cycle)
            continue
        unfinished[x, y, thread] = len(spans)
        number = int(image.program_of[y, x])
        program = image.programs[number]
        if thread == Engine.MAIN_THREAD:
            name, entry = program.functions[what]
            spans.append(Span(x, y, None, name, program.locations[entry], cycle, None))
        else:
            name = f"@{operations(number)[what]}"
            spans.append(Span(x, y, thread, name, program.locations[what], cycle, None))
    return spans
