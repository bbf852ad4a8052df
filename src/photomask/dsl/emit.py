"""From a trace to stencil IR.

The program is one loop, whose steps update the fields in place. For `u.next = f(u, u.prev)`:

    scf.for %step = 0 to %steps {
      %now = stencil.load %u
      %before = stencil.load %u_prev
      %new = stencil.apply f(%now, %before)
      stencil.store %now to %u_prev (the whole grid)
      stencil.store %new to %u (the cells from which f stays inside the grid)
    }

So the arguments mean the same after any number of steps; rotating buffers is left to back ends.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
from xdsl.dialects import arith, builtin, func, math, scf, stencil
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FloatAttr, IntegerAttr, StringAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from photomask.dialects.program import DEFAULT, NAME, Box, location_attribute
from photomask.dsl.trace import CONSTANT, READ, SCALAR, SHIFT, Node, Offset, Update, Version
from photomask.errors import Location, PhotomaskError
from photomask.passes.check import check

STEPS = "steps"
_OPERATIONS = {op.name: op for op in (*arith.Arith.operations, *math.Math.operations)}
_Op = TypeVar("_Op", bound=Operation)


class Step(NamedTuple):
    """All that decides a stencil's program. It is hashable, and holds no data."""

    name: str
    location: Location
    shape: tuple[int, ...]
    dtype: str
    fields: tuple[str, ...]
    scalars: tuple[str, ...]
    # For each field, the fields that hold its earlier time levels, newest first.
    histories: tuple[tuple[int, ...], ...]
    nodes: tuple[Node, ...]
    updates: tuple[Update, ...]


def emit(step: Step, defaults: Mapping[str, float]) -> builtin.ModuleOp:
    """The checked module of `step`. Its arguments are the fields, the scalars and `steps`."""
    module = builtin.ModuleOp([_Emitter(step).function(defaults)])
    for op in module.walk():
        if isinstance(op.location, builtin.UnknownLoc):
            op.location = location_attribute(step.location)
    check(module)
    return module


def _append(block: Block, op: _Op, location: Location) -> _Op:
    op.location = location_attribute(location)
    block.add_op(op)
    return op


class _Emitter:
    def __init__(self, step: Step) -> None:
        self.step = step
        self.element = builtin.f32 if step.dtype == "float32" else builtin.f64
        self.centre = (0,) * len(step.shape)
        self.whole = Box(self.centre, step.shape)
        field = stencil.FieldType(self.whole.as_bounds(), self.element)
        types = [field] * len(step.fields) + [self.element] * len(step.scalars)
        self.entry = Block(arg_types=[*types, builtin.IndexType()])
        self.names = (*step.fields, *step.scalars, STEPS)
        for argument, name in zip(self.entry.args, self.names, strict=True):
            argument.name_hint = name if name.isascii() else None
        self.loop = Block(arg_types=[builtin.IndexType()])
        self.loads: dict[Version, SSAValue] = {}
        self.updates_made = [0] * len(step.fields)

    def function(self, defaults: Mapping[str, float]) -> func.FuncOp:
        for update in self.step.updates:
            self._update(update)
        self.loop.add_op(scf.YieldOp())
        zero, one = (arith.ConstantOp(IntegerAttr(n, builtin.IndexType())) for n in (0, 1))
        loop = scf.ForOp(zero, self.entry.args[-1], one, [], self.loop)
        self.entry.add_ops([zero, one, loop, func.ReturnOp()])
        signature = (self.entry.arg_types, ())
        attributes = ArrayAttr(self._describe(name, defaults.get(name)) for name in self.names)
        body = Region(self.entry)
        return func.FuncOp(self.step.name, signature, body, "public", arg_attrs=attributes)

    def _describe(self, name: str, default: float | None) -> DictionaryAttr:
        attributes: dict[str, Attribute] = {NAME: StringAttr(name)}
        if default is not None and name == STEPS:
            attributes[DEFAULT] = IntegerAttr(int(default), builtin.IndexType())
        elif default is not None:
            attributes[DEFAULT] = FloatAttr(default, self.element)
        return DictionaryAttr(attributes)

    def _load(self, version: Version, location: Location) -> SSAValue:
        if version not in self.loads:
            load = stencil.LoadOp(self.entry.args[version.field])
            self.loads[version] = _append(self.loop, load, location).res
        return self.loads[version]

    def _store(self, temp: SSAValue, field: int, box: Box, location: Location) -> None:
        # A later statement may yet read what this overwrites. If none does, the load is dead.
        self._load(Version(field, self.updates_made[field]), location)
        _append(self.loop, stencil.StoreOp(temp, self.entry.args[field], box.as_bounds()), location)
        self.updates_made[field] += 1

    def _update(self, update: Update) -> None:
        field, _, location = update
        wanted = self._offsets_wanted(update.node)
        reads = [o for n in wanted if self.step.nodes[n].operation == READ for o in wanted[n]]
        interior = self._interior(reads, update)
        result = self._apply(wanted, update)
        if not self.updates_made[field]:
            levels = (field, *self.step.histories[field])
            for newer, older in reversed(list(pairwise(levels))):
                self._store(self._load(Version(newer, 0), location), older, self.whole, location)
        self._store(result, field, interior, location)

    def _offsets_wanted(self, root: int) -> dict[int, list[Offset]]:
        """The nodes under `root`, in order, and the offsets at which each is needed."""
        wanted: dict[int, dict[Offset, None]] = {root: {self.centre: None}}
        for position in range(root, -1, -1):
            node = self.step.nodes[position]
            for offset in wanted.get(position, ()):
                for operand in node.operands:
                    wanted.setdefault(operand, {})[_offset_below(node, offset)] = None
        return {position: list(wanted[position]) for position in sorted(wanted)}

    def _interior(self, reads: Sequence[Offset], update: Update) -> Box:
        reach = list(zip(self.centre, *reads, strict=True))
        low = tuple(-min(offsets) for offsets in reach)
        high = tuple(n - max(offsets) for n, offsets in zip(self.step.shape, reach, strict=True))
        for axis, cells in enumerate(self.step.shape):
            if low[axis] >= high[axis]:
                span = max(reach[axis]) - min(reach[axis]) + 1
                raise PhotomaskError(
                    f"this update spans {span} cells along axis {axis}, which has only {cells}",
                    update.location,
                    "enlarge the grid: its shape includes the boundary cells",
                )
        return Box(low, high)

    def _apply(self, wanted: Mapping[int, Sequence[Offset]], update: Update) -> SSAValue:
        body = Block()
        passed: dict[SSAValue, SSAValue] = {}
        values: dict[tuple[int, Offset], SSAValue] = {}
        accesses: dict[tuple[Version, Offset], SSAValue] = {}

        def inside(outer: SSAValue) -> SSAValue:
            if outer not in passed:
                passed[outer] = body.insert_arg(outer.type, len(passed))
            return passed[outer]

        def value_of(position: int, offset: Offset) -> SSAValue:
            # Leaves are emitted where they are first used, which keeps the IR readable.
            node = self.step.nodes[position]
            while node.operation == SHIFT:
                position, offset = node.operands[0], _offset_below(node, offset)
                node = self.step.nodes[position]
            if node.operation == SCALAR:
                return inside(self.entry.args[self.names.index(node.detail)])
            if node.operation == CONSTANT:
                return _append(body, self._constant(node), node.location).result
            if node.operation != READ:
                return values[position, offset]
            if (node.detail, offset) not in accesses:
                access = stencil.AccessOp(inside(self._load(node.detail, node.location)), offset)
                accesses[node.detail, offset] = _append(body, access, node.location).res
            return accesses[node.detail, offset]

        for position, offsets in wanted.items():
            node = self.step.nodes[position]
            for offset in offsets if node.operation in _OPERATIONS else ():
                operands = [value_of(operand, offset) for operand in node.operands]
                values[position, offset] = _compute(body, node, operands)
        _append(body, stencil.ReturnOp([value_of(update.node, self.centre)]), update.location)
        temp = stencil.TempType(builtin.IntAttr(len(self.centre)), self.element)
        apply = stencil.ApplyOp(list(passed), body, [temp])
        return _append(self.loop, apply, update.location).res[0]

    def _constant(self, node: Node) -> arith.ConstantOp:
        value = float.fromhex(node.detail)
        if float(np.finfo(self.step.dtype).max) < abs(value) < np.inf:
            cause = f"{value:g} is too large for {self.step.dtype}"
            raise PhotomaskError(cause, node.location, "rescale the problem")
        return arith.ConstantOp(FloatAttr(value, self.element))


def _offset_below(node: Node, offset: Offset) -> Offset:
    """Where the operands of `node` are needed, if it is needed at `offset`."""
    if node.operation != SHIFT:
        return offset
    return tuple(a + b for a, b in zip(offset, node.detail, strict=True))


def _compute(body: Block, node: Node, operands: list[SSAValue]) -> SSAValue:
    arguments: list[object] = [*operands]
    if node.operation == "arith.cmpf":
        arguments.append(node.detail)
    elif node.operation == "math.fpowi":
        exponent = arith.ConstantOp(IntegerAttr(node.detail, builtin.i32))
        arguments.append(_append(body, exponent, node.location).result)
    op = _OPERATIONS[node.operation](*arguments)
    return _append(body, op, node.location).results[0]
