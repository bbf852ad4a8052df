"""Keep the two sources of an instruction out of each other's memory banks."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from photomask.dialects import dsd, tasks
from photomask.passes.scalars import constant_of

# Eight banks of two bytes hold this many elements, and then begin again.
BANK_PERIOD = 4
# Cycles lost on each element, by how far apart the sources are. Others take two elements at once.
_LOSSES = {"fmuls": (1, 0, 0, 0), "fmacs": (1, 0, 0, 0)}
_PAIRED_LOSS = (0.5, 0.5, 0, 0.5)
_TYPICAL_LENGTH = 32


@dataclass(frozen=True)
class SpreadOverBanks(ModulePass):
    """Pad each array by up to three elements, so that the next one starts in a good bank.

    This counts on a linker that keeps arrays in their order. With another, only speed is lost.
    """

    name = "wafer-banks"

    def apply(self, ctx: Context, op: builtin.ModuleOp) -> None:
        arrays = {a.sym_name.data: a for a in op.ops if isinstance(a, tasks.MemoryOp)}
        meetings = _meetings(op)
        starts = [
            {name: n * gap % BANK_PERIOD for n, name in enumerate(arrays)} for gap in range(3)
        ]
        _, banks = min((_improved(start, meetings) for start in starts), key=lambda pair: pair[0])
        contested = {name for meeting in meetings for name in (meeting.one, meeting.other)}
        end, previous = 0, None
        for name, array in arrays.items():
            if name in contested and (padding := (banks[name] - end) % BANK_PERIOD):
                end += padding
                if previous:
                    previous.padding = builtin.IntegerAttr(padding, builtin.i64)
            end, previous = end + array.elements, array


class _Meeting(NamedTuple):
    """`instruction` reads two arrays in step, `lead` elements further into the first."""

    instruction: str
    one: str
    other: str
    lead: int

    def loss(self, banks: dict[str, int]) -> float:
        apart = (banks[self.one] + self.lead - banks[self.other]) % BANK_PERIOD
        return _LOSSES.get(self.instruction, _PAIRED_LOSS)[apart]


def _name_of(buffer: SSAValue) -> str:
    return buffer.owner.symbol.string_value() if isinstance(buffer.owner, tasks.GetOp) else ""


def _targets(module: builtin.ModuleOp) -> dict[str, set[str]]:
    """The arrays that each global may stand for."""
    targets: dict[str, set[str]] = defaultdict(set)
    targets |= {
        a.sym_name.data: {a.sym_name.data} for a in module.ops if isinstance(a, tasks.MemoryOp)
    }
    copies = [
        (symbol.string_value(), _name_of(value))
        for op in module.walk()
        if isinstance(op, tasks.SetOp)
        for symbol, value in zip(op.symbols, op.values, strict=True)
    ]
    while behind := [(to, source) for to, source in copies if targets[source] - targets[to]]:
        for to, source in behind:
            targets[to] |= targets[source]
    return targets


def _meetings(module: builtin.ModuleOp) -> dict[_Meeting, float]:
    """With the elements of each. A position that is not known is taken for whole periods."""
    targets = _targets(module)
    meetings: dict[_Meeting, float] = defaultdict(float)
    for issue in (op for op in module.walk() if isinstance(op, dsd.IssueOp)):
        views = [source.owner for source in issue.sources if isinstance(source.owner, dsd.ViewOp)]
        names = [_name_of(view.buffer) for view in views]
        if len(set(names)) <= 1:
            continue
        lead = (views[0].offset.value.data - views[1].offset.value.data) % BANK_PERIOD
        pairs = [p for p in product(*(sorted(targets[name]) for name in names)) if p[0] != p[1]]
        for one, other in pairs:
            elements = (constant_of(views[0].length) or _TYPICAL_LENGTH) / len(pairs)
            meetings[_Meeting(issue.instruction.data, one, other, lead)] += elements
    return meetings


def _improved(
    banks: dict[str, int], meetings: dict[_Meeting, float]
) -> tuple[float, dict[str, int]]:
    """Move one array at a time for as long as that helps. Give the cycles still lost, too."""

    def loss(choice: dict[str, int]) -> float:
        return sum(meeting.loss(choice) * elements for meeting, elements in meetings.items())

    least, before = loss(banks), None
    while least != before:
        before = least
        for name, bank in product(banks, range(BANK_PERIOD)):
            if (lost := loss(banks | {name: bank})) < least:
                least, banks = lost, banks | {name: bank}
    return least, banks
