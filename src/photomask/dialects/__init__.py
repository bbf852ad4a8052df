"""The IR: xDSL's `stencil` dialect and our `grid` say a program; the rest lie below them."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.context import Context
from xdsl.dialects import arith, builtin, func, get_all_dialects, math, scf, stencil
from xdsl.ir import Dialect

from photomask.dialects.grid import Grid


def make_context(extra: Iterable[Dialect] = ()) -> Context:
    """A context that parses stencil programs, and the `extra` dialects."""
    context = Context()
    loaded = (builtin.Builtin, func.Func, arith.Arith, math.Math, scf.Scf, stencil.Stencil, Grid)
    for dialect in (*loaded, *extra):
        context.load_dialect(dialect)
    # Programs mention `llvm` for their timers. It is slow to import, so it loads on first use.
    for name in ("llvm", "memref"):
        context.register_dialect(name, get_all_dialects()[name])
    return context
