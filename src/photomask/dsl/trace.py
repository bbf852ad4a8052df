"""The record of one step of a stencil: a list of nodes, and the statements made from them.

A node refers to earlier nodes by position. Two traces that are equal make the same program, which
is how a stencil knows that it need not be compiled again.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from photomask.dialects.grid import FIXED
from photomask.dialects.program import Box
from photomask.dsl.source import caller, refuse
from photomask.errors import Location

if TYPE_CHECKING:
    from photomask.dsl.grid import Field, Grid

Offset = tuple[int, ...]
# A kind for each axis, or None where periodic and mirror fields meet.
Boundary = tuple[str | None, ...]

# The arguments that a program has for the options of run(), and the table for its residual.
STEPS, FIRST_STEP, UNTIL, RESIDUAL = RESERVED = ("steps", "first_step", "until", "until_residual")

# The nodes that are not named after an operation of the IR, and the `detail` of each.
CONSTANT = "constant"  # Its value, in hexadecimal, so that -0.0 and NaN compare as they should.
SCALAR = "scalar"  # Its name.
READ = "read"  # A `Version`.
SHIFT = "shift"  # An `Offset`.
INDEX = "index"  # An axis.
TIME = "time"
REDUCED = "reduced"  # The position of the statement that reduces.


class Node(NamedTuple):
    operation: str
    operands: tuple[int, ...]
    detail: Any
    location: Location
    # Whether it differs from cell to cell.
    varies: bool


class Version(NamedTuple):
    """A field as it stands after so many of this step's updates to it."""

    field: int
    updates: int


class Points(NamedTuple):
    """The argument that holds some positions, and how many they are."""

    name: str
    size: int


# What a statement does with its node.
class Update(NamedTuple):
    field: int


class Inject(NamedTuple):
    field: int
    points: Points
    table: str


class Reduce(NamedTuple):
    kind: str


class Sample(NamedTuple):
    points: Points
    table: str


class Snapshot(NamedTuple):
    every: int
    table: str


class Assign(NamedTuple):
    scalar: str
    table: str


Action = Update | Inject | Reduce | Sample | Snapshot | Assign


class Statement(NamedTuple):
    action: Action
    node: int
    region: Box
    location: Location
    # For what has no boundary of its own, such as an index.
    boundary: Boundary


class Output(NamedTuple):
    """A table that gains a row every so many steps, and who keeps the rows."""

    every: int
    keep: Callable[[NDArray[Any]], None]


_active: ContextVar[Trace | None] = ContextVar("trace", default=None)


class Trace:
    def __init__(self, parameters: Mapping[str, object]) -> None:
        self.nodes: list[Node] = []
        self.statements: list[Statement] = []
        self.fields: list[Field] = []
        self.regions: list[Box] = []
        # By the name of the argument: numbers, positions, series with a row for each step.
        self.scalars: dict[str, object] = {}
        self.positions: dict[str, NDArray[Any]] = {}
        self.series: dict[str, NDArray[Any]] = {}
        self.outputs: dict[str, Output] = {}
        # Each object is held, so that no other can take its id.
        self._names: dict[int, tuple[str, object]] = {}
        for name, value in parameters.items():
            self._names.setdefault(id(value), (name, value))
        self._taken = {*parameters, *RESERVED}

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

    @property
    def region(self) -> Box:
        shape = self.grid.shape
        return self.regions[-1] if self.regions else Box((0,) * len(shape), shape)

    def add(self, operation: str, operands: tuple[int, ...] = (), detail: Hashable = None) -> int:
        # A scalar is made at the call of run(), whose place must not tell two traces apart.
        location = Location("") if operation == SCALAR else caller()
        varies = operation in (READ, INDEX) or any(self.nodes[n].varies for n in operands)
        self.nodes.append(Node(operation, operands, detail, location, varies))
        return len(self.nodes) - 1

    def state(self, action: Action, node: int) -> int:
        boundary = (
            self.fields[action.field]._boundary
            if isinstance(action, Update | Inject)
            else self.boundary_of(node)
        )
        self.statements.append(Statement(action, node, self.region, caller(), boundary))
        return len(self.statements) - 1

    def boundary_of(self, root: int) -> Boundary:
        """That of the fields which `root` reads, or of all if it reads none. Fixed gives way."""
        under = {root}
        for position in range(root, -1, -1):
            if position in under:
                under.update(self.nodes[position].operands)
        reads = (self.nodes[n].detail for n in under if self.nodes[n].operation == READ)
        fields = [self.fields[version.field] for version in reads] or self.fields
        axes = range(len(self.grid.shape))
        kinds = ({field._boundary[axis] for field in fields} - {FIXED} or {FIXED} for axis in axes)
        return tuple(found.pop() if len(found) == 1 else None for found in kinds)

    def fresh(self, name: str) -> str:
        """A name for an argument. A parameter may already be called `u_prev`; then, underscores."""
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def name_of(self, thing: object, fallback: str = "") -> str:
        """The parameter that `thing` was passed as, or else a name of its own."""
        if id(thing) not in self._names:
            self._names[id(thing)] = self.fresh(fallback), thing
        return self._names[id(thing)][0]

    def number(self, field: Field, name: str | None = None) -> int:
        """The position of `field` among the program's fields, to which it is added if new."""
        for position, known in enumerate(self.fields):
            if known is field:
                return position
        if self.fields and field.grid != self.grid:
            refuse(f"fields on {self.grid} and on {field.grid} are mixed", "use one grid")
        self.name_of(field, name or f"field{len(self.fields)}")
        self.fields.append(field)
        return len(self.fields) - 1

    def updates_to(self, field: int) -> int:
        actions = (statement.action for statement in self.statements)
        return sum(isinstance(a, Update | Inject) and a.field == field for a in actions)
