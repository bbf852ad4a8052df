"""The record of one step of a stencil: a list of nodes, and the updates made from them.

A node refers to earlier nodes by position. Two traces that are equal make the same program, which
is how a stencil knows that it need not be compiled again.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

from photomask.dsl.source import caller, refuse
from photomask.errors import Location

if TYPE_CHECKING:
    from photomask.dsl.grid import Field, Grid

Offset = tuple[int, ...]

# The nodes that are not named after an operation of the IR, and the `detail` of each.
CONSTANT = "constant"  # Its value, in hexadecimal, so that -0.0 and NaN compare as they should.
SCALAR = "scalar"  # Its name.
READ = "read"  # A `Version`.
SHIFT = "shift"  # An `Offset`.


class Node(NamedTuple):
    operation: str
    operands: tuple[int, ...]
    detail: Any
    location: Location


class Version(NamedTuple):
    """A field as it stands after so many of this step's updates to it."""

    field: int
    updates: int


class Update(NamedTuple):
    field: int
    node: int
    location: Location


_active: ContextVar[Trace | None] = ContextVar("trace", default=None)


class Trace:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.updates: list[Update] = []
        self.fields: list[Field] = []
        self.names: list[str] = []

    @staticmethod
    def active() -> Trace | None:
        return _active.get()

    @staticmethod
    def required() -> Trace:
        return _active.get() or refuse(
            "this works only inside a stencil that is being run or compiled",
            "decorate the function with @pm.stencil; outside it, use the NumPy array u.data",
        )

    @contextmanager
    def recording(self) -> Iterator[None]:
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)

    @property
    def grid(self) -> Grid:
        if not self.fields:
            refuse("the stencil has no field to work on", "pass it one from grid.field(...)")
        return self.fields[0].grid

    def add(self, operation: str, operands: tuple[int, ...] = (), detail: Hashable = None) -> int:
        # A scalar is made at the call of run(), whose place must not tell two traces apart.
        location = Location("") if operation == SCALAR else caller()
        self.nodes.append(Node(operation, operands, detail, location))
        return len(self.nodes) - 1

    def number(self, field: Field, name: str | None = None) -> int:
        """The position of `field` among the program's fields, to which it is added if new."""
        for position, known in enumerate(self.fields):
            if known is field:
                return position
        if self.fields and field.grid != self.grid:
            refuse(f"fields on {self.grid} and on {field.grid} are mixed", "use one grid")
        self.fields.append(field)
        self.names.append(name or f"field{len(self.names)}")
        return len(self.fields) - 1

    def updates_to(self, field: int) -> int:
        return sum(update.field == field for update in self.updates)
