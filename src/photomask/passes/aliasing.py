"""Which fields or buffers may be the same memory, given that loops rotate them."""

from __future__ import annotations

from xdsl.dialects import scf
from xdsl.ir import BlockArgument, OpResult, SSAValue


def _carried_from(value: SSAValue) -> tuple[SSAValue, SSAValue] | None:
    """The initial and the yielded value behind an argument or a result of a loop."""
    assert isinstance(value, BlockArgument | OpResult)
    is_argument = isinstance(value, BlockArgument)
    loop = value.owner.parent_op() if is_argument else value.owner
    if not isinstance(loop, scf.ForOp):
        return None
    slot, yielded = value.index - is_argument, loop.body.block.last_op
    assert yielded is not None
    return loop.iter_args[slot], yielded.operands[slot]


def origins(value: SSAValue) -> set[SSAValue]:
    """The arguments and allocations to which `value` may refer."""
    seen, work = {value}, [value]
    while work:
        sources = set(_carried_from(work.pop()) or ()) - seen
        seen |= sources
        work += sources
    return {found for found in seen if _carried_from(found) is None}


def may_alias(first: SSAValue, second: SSAValue) -> bool:
    """Two values of one loop are distinct if they start distinct and are yielded distinct."""
    seen, work = set(), [(first, second)]
    while work:
        pair = one, other = work.pop()
        if pair in seen:
            continue
        seen.add(pair)
        ones, others = _carried_from(one), _carried_from(other)
        if ones and others and one is not other and one.owner is other.owner:
            work += zip(ones, others, strict=True)
        elif origins(one) & origins(other):
            return True
    return False
