"""Where evaluation stands: the scope, the module, and the function that receives code."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from photomask.csl import types
from photomask.csl.syntax import tree
from photomask.csl.types import Type
from photomask.csl.unit import LIBRARY, Tile, Unit
from photomask.csl.values import Known, Value
from photomask.errors import Location, PhotomaskError
from photomask.isa.ir import Body
from photomask.machine import Machine

if TYPE_CHECKING:
    from photomask.csl.semantics.joins import Exit
    from photomask.csl.semantics.places import Place

# The last argument is the type that the surroundings want, if they know.
Rule = Callable[["Context", Any, Type | None], Value]
_R = TypeVar("_R", bound=Rule)
_RULES: dict[type[tree.Node], Rule] = {}


def rule(node_type: type[tree.Node]) -> Callable[[_R], _R]:
    def register(function: _R) -> _R:
        _RULES[node_type] = function
        return function

    return register


@dataclass(eq=False)
class Module:
    """One import of a file, with its own globals."""

    path: Path
    file: tree.File
    params: dict[str, Known]
    # What its globals are called from outside, such as "comms.".
    prefix: str
    depth: int = 0
    globals: dict[str, Place] = field(default_factory=dict)
    unfinished: set[str] = field(default_factory=set)
    params_read: set[str] = field(default_factory=set)

    @property
    def in_library(self) -> bool:
        return LIBRARY in self.path.parents


@dataclass(slots=True, eq=False)
class Context:
    unit: Unit
    module: Module
    # None at compile time.
    code: Body | None = None
    # "layout" or "comptime" inside a top-level block of that kind.
    block: str | None = None
    function: tree.Function | None = None
    # What `break`, `continue` and `return` can reach, the innermost last.
    exits: tuple[Exit, ...] = ()
    # Branches and loops around this point that only run time decides.
    runtime_depth: int = 0
    parent: Context | None = None
    names: dict[str, Place] = field(default_factory=dict)
    # The global whose initialiser this is.
    declaring: str = ""

    def scope(self, *exits: Exit, conditional: bool = False) -> Context:
        return Context(
            self.unit,
            self.module,
            self.code,
            self.block,
            self.function,
            self.exits + exits,
            self.runtime_depth + conditional,
            self,
            {},
            self.declaring,
        )

    def at_comptime(self) -> Context:
        if self.code is None:
            return self
        context = self.scope()
        context.code = None
        return context

    def evaluate(self, node: tree.Node, wanted: Type | None = None) -> Value:
        code = self.code if self.code and not self.code.pinned else None
        if code:
            outer, code.location = code.location, node.location
        try:
            return _RULES[type(node)](self, node, wanted)
        except PhotomaskError as error:
            error.location = error.location or node.location
            raise
        finally:
            if code:
                code.location = outer

    def known(self, node: tree.Node, wanted: Type | None = None) -> Known:
        value = self.at_comptime().evaluate(node, wanted)
        if not isinstance(value, Known):
            raise PhotomaskError("this must be known at compile time", node.location)
        return value

    def type(self, node: tree.Node) -> Type:
        value = self.known(node)
        if value.type is not types.TYPE:
            raise PhotomaskError(
                f"expected a type, got a value of type {value.type}", node.location
            )
        type_: Type = value.data
        return type_

    @property
    def out(self) -> Body:
        """The function that receives run-time code."""
        if self.code is None:
            if self.block == "comptime" and self.module.in_library:
                # Our libraries read and change registers there; that happens as the PE starts.
                return self.tile.setup
            raise PhotomaskError("this needs run time, but is evaluated at compile time")
        return self.code

    @property
    def machine(self) -> Machine:
        return self.unit.session.options.machine

    @property
    def tile(self) -> Tile:
        if self.unit.tile is None:
            raise PhotomaskError("this belongs in a PE's code, not in the layout")
        return self.unit.tile

    def outdated(self, what: str, remedy: str, location: Location | None = None) -> None:
        """Note a form of SDK 1.4 that 2.10 dropped. Our own libraries must serve both."""
        if self.unit.session.options.strict and not self.module.in_library:
            raise PhotomaskError(f"{what} is not part of SDK 2.10", location, remedy)
