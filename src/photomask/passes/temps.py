"""Leave only loads, applies and extensions to make temps, and only arguments to be fields."""

from __future__ import annotations

from xdsl.dialects import func, stencil
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from photomask.dialects.program import Box, refuse_at
from photomask.passes.shapes import resize
from photomask.passes.tidy import copies_before


def simplify_temps(function: func.FuncOp) -> None:
    # Backward, so that a combine of combines has become stores before its parts are reached.
    for op in reversed(list(function.walk())):
        if isinstance(op, stencil.CombineOp):
            _store_parts(op)
        elif isinstance(op, stencil.AllocOp):
            _forward_store(op)
        elif isinstance(op, stencil.ApplyOp) and op.bounds is not None:
            for temp in op.res:
                resize(temp, Box.of(op.bounds))
            op.bounds = None


def _store_parts(combine: stencil.CombineOp) -> None:
    """Store each part to its own range. Neither need be computable on the other's side."""
    parts: list[tuple[SSAValue | None, SSAValue | None]] = [
        *zip(combine.lower, combine.upper, strict=True),
        *((temp, None) for temp in combine.lowerext),
        *((None, temp) for temp in combine.upperext),
    ]
    axis, cut = combine.dim.value.data, combine.index.value.data
    for result, pair in zip(combine.results, parts, strict=True):
        for store in [use.operation for use in result.uses]:
            if not isinstance(store, stencil.StoreOp):
                cause = f"what stencil.combine gives can only be stored, not read by {store.name}"
                refuse_at(store, cause, "store it to a field argument, and load that")
            for part, side in zip(pair, _halves(Box.of(store.bounds), axis, cut), strict=True):
                if min(side.shape) < 1:
                    continue
                if part is None:
                    cause = f"stencil.combine gives this temp no values in {side}"
                    refuse_at(store, cause, "store a smaller range")
                piece = stencil.StoreOp.build(
                    operands=[part, store.field], properties={"bounds": side.as_bounds()}
                )
                piece.location = store.location
                Rewriter.insert_op(piece, InsertPoint.before(store))
            Rewriter.erase_op(store)
    Rewriter.erase_op(combine)


def _halves(box: Box, axis: int, cut: int) -> tuple[Box, Box]:
    low, high = list(box.low), list(box.high)
    low[axis], high[axis] = max(low[axis], cut), min(high[axis], cut)
    return Box(box.low, tuple(high)), Box(tuple(low), box.high)


def _forward_store(alloc: stencil.AllocOp) -> None:
    """A field that is stored once, and then only loaded, is the temp that was stored."""
    users = [use.operation for use in alloc.field.uses]
    stores = [op for op in users if isinstance(op, stencil.StoreOp)]
    loads = [op for op in users if isinstance(op, stencil.LoadOp)]
    forwards = len(stores) == 1 and all(_follows(load, stores[0]) for load in loads)
    if len(stores) + len(loads) < len(users) or (loads and not forwards):
        cause = "a field from stencil.alloc can only be stored once, and then loaded"
        refuse_at(alloc, cause, "pass the field as an argument")
    for load in loads:
        # The copy's bounds keep readers from cells that were never stored.
        (copy,) = copies_before(stores[0], [stores[0].temp])
        Rewriter.replace_op(load, [], [resize(copy, Box.of(stores[0].bounds))])
    for op in (*stores, alloc):
        Rewriter.erase_op(op)


def _follows(later: Operation, earlier: Operation) -> bool:
    """Whether `earlier` has always just run when `later` does."""
    assert earlier.parent is not None
    sibling = earlier.parent.find_ancestor_op_in_block(later)
    return sibling is not None and earlier.is_before_in_block(sibling)
