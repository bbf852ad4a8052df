"""Which temps need memory of their own, and which can live in a field's."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects import builtin, scf, stencil
from xdsl.ir import Operation, SSAValue, Use

from photomask.backends.wafer.lowering.relays import hops_for, landing_of
from photomask.dialects import grid
from photomask.dialects.decomp import ExchangeOp, decomposition_of
from photomask.dialects.program import Box
from photomask.passes.aliasing import may_alias
from photomask.passes.exchanges import may_write, offsets_of
from photomask.passes.ghosts import fills_of

_COPIED = "tile.copied"


def uses_of(temp: SSAValue) -> Iterator[Use]:
    """The uses of `temp`, and of what exchanging or extending it gives."""
    for use in temp.uses:
        yield use
        if isinstance(use.operation, ExchangeOp | grid.ExtendOp):
            yield from uses_of(use.operation.results[0])


def _lifetime(load: stencil.LoadOp) -> list[Operation]:
    """What follows `load` in its block, up to the last operation that uses it or holds a use."""
    assert load.parent is not None
    waiting = {load.parent.find_ancestor_op_in_block(use.operation) for use in uses_of(load.res)}
    span: list[Operation] = [load]
    while waiting:
        assert span[-1].next_op is not None
        span.append(span[-1].next_op)
        waiting.discard(span[-1])
    return span[1:]


def keep_halos_out_of_fields(module: builtin.ModuleOp) -> None:
    """Have each load copied whose halo would lie in a margin. The copies can share their memory."""
    decomposition = decomposition_of(module)
    for load in (op for op in module.walk() if isinstance(op, stencil.LoadOp)):
        users = [use.operation for use in uses_of(load.res)]
        halo = [box for user in users if isinstance(user, ExchangeOp) for box in user.halo]
        if any(not any(landing_of(decomposition, h.owner)) for h in hops_for(decomposition, halo)):
            load.attributes[_COPIED] = builtin.UnitAttr()


def needs_snapshot(load: stencil.LoadOp) -> bool:
    """Whether the field may change while the temp is still in use, or has no room for its halo."""
    return _COPIED in load.attributes or any(may_write(op, load.field) for op in _lifetime(load))


def extends_in_place(extend: grid.ExtendOp) -> bool:
    """Whether its ghost cells can lie beside its operand's, where no other cells or ghosts do."""
    source, held = extend.temp.owner, Box.of(extend.temp.type)
    rivals = [op for op in extend.get_toplevel_object().walk() if isinstance(op, grid.ExtendOp)]
    if isinstance(source, stencil.LoadOp) and not needs_snapshot(source):
        held = Box.of(source.field.type)
        rivals = [op for op in rivals if _lives_in(op.temp, source.field)]
    else:
        rivals = [op for op in rivals if op.temp is extend.temp]
    axes = [fills[0].axis for fills in fills_of(extend)]
    return not axes or (
        Box.of(extend.bounds).along(axes).covers(held.along(axes))
        and len({(op.kinds, op.bounds) for op in rivals}) == 1
    )


def direct_store(result: SSAValue) -> stencil.StoreOp | None:
    """The store of an apply's result, if the apply can write straight into that field."""
    apply, store = result.owner, result.get_user_of_unique_use()
    assert isinstance(apply, stencil.ApplyOp)
    if not isinstance(store, stencil.StoreOp) or store.parent is not apply.parent:
        return None
    if Box.of(store.bounds) != Box.of(result.type):
        return None
    op = apply.next_op
    while op is not store:
        assert op is not None
        if isinstance(op, scf.ForOp) or _touches(op, store.field):
            return None
        op = op.next_op
    return store if _reads_only_the_cell_written(apply, store.field) else None


def _touches(op: Operation, field: SSAValue) -> bool:
    if isinstance(op, stencil.LoadOp | stencil.StoreOp | grid.InjectOp) and may_alias(
        op.field, field
    ):
        return True
    return any(_lives_in(operand, field) for operand in op.operands)


def _lives_in(temp: SSAValue, field: SSAValue) -> bool:
    source = temp.owner
    if isinstance(source, ExchangeOp | grid.ExtendOp):
        return _lives_in(source.temp, field)
    return (
        isinstance(source, stencil.LoadOp)
        and may_alias(source.field, field)
        and not needs_snapshot(source)
    )


def _reads_only_the_cell_written(apply: stencil.ApplyOp, field: SSAValue) -> bool:
    """Or that cell in another PE's column, which has been sent by the time it is overwritten."""
    decomposition = decomposition_of(apply)
    return all(
        landing_of(decomposition, offset) == offset
        for operand, argument in zip(apply.args, apply.region.block.args, strict=True)
        if _lives_in(operand, field)
        for offset in offsets_of(argument)
    )
