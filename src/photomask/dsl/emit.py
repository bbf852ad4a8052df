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

from xdsl.dialects import arith, builtin, func, scf, stencil
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DictionaryAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from photomask.dialects import grid
from photomask.dialects.program import DEFAULT, NAME, Box, location_attribute
from photomask.dsl import trace
from photomask.dsl.arithmetic import ELEMENTS, append, compute
from photomask.dsl.step import Step
from photomask.dsl.trace import Node, Offset, Points, Statement, Version
from photomask.errors import PhotomaskError
from photomask.passes.check import check


def emit(step: Step, defaults: Mapping[str, float]) -> builtin.ModuleOp:
    """The checked module of `step`. `defaults` are the scalars' values and the tables' rows."""
    module = builtin.ModuleOp([_Emitter(step).function(defaults)])
    for op in module.walk():
        if isinstance(op.location, builtin.UnknownLoc):
            op.location = location_attribute(step.location)
    check(module)
    return module


class _Emitter:
    def __init__(self, step: Step) -> None:
        self.step = step
        self.element = ELEMENTS[step.dtype]
        self.location = step.location
        self.boundary: trace.Boundary = ()
        self.entry = Block()
        self.arguments: dict[str, SSAValue] = {}
        for field in step.fields:
            bounds = step.whole.along(field.axes).as_bounds()
            self._argument(field.name, stencil.FieldType(bounds, self.element))
        self.scalars = {name: self._argument(name, self.element) for name in step.scalars}
        self._argument(trace.STEPS, IndexType())
        self.loop = Block(arg_types=[IndexType()])
        self.loads: dict[Version, SSAValue] = {}
        self.extensions: dict[tuple[Version, tuple[str, ...]], SSAValue] = {}
        self.updates_made = [0] * len(step.fields)
        self.reduced: dict[int, SSAValue] = {}
        self.time: SSAValue | None = None
        # For each value that passes from step to step, how it starts and how a step leaves it.
        self.initial: list[SSAValue] = []
        self.yielded: dict[SSAValue, SSAValue] = {}

    def function(self, defaults: Mapping[str, float]) -> func.FuncOp:
        self._body()
        zero, one = (self._before_loop(IntegerAttr(n, IndexType())) for n in (0, 1))
        loop = scf.ForOp(zero, self.arguments[trace.STEPS], one, self.initial, self.loop)
        self.entry.add_op(loop)
        if self.step.residual is not None:
            self.entry.add_op(grid.RecordOp(loop.res[-1], self._table(trace.RESIDUAL, ())))
        self.entry.add_op(func.ReturnOp())
        signature = (self.entry.arg_types, ())
        attributes = ArrayAttr(self._describe(name, defaults.get(name)) for name in self.arguments)
        body = Region(self.entry)
        return func.FuncOp(self.step.name, signature, body, "public", arg_attrs=attributes)

    def _body(self) -> None:
        for statement in self.step.statements:
            if isinstance(action := statement.action, trace.Assign):
                self.scalars[action.scalar] = self._carry(self.scalars[action.scalar])
        if self.step.residual is not None:
            done = self._carry(self._before_loop(IntegerAttr(0, builtin.i1)))
            last = self._carry(self._before_loop(FloatAttr(0, self.element)))
            self.loop.add_op(grid.UntilOp(done))
        for position, statement in enumerate(self.step.statements):
            self.location, self.boundary = statement.location, statement.boundary
            self._statement(position, statement)
        if self.step.residual is not None:
            self.yielded[last] = self._scalar(self.step.residual)
            tolerance = self._argument(trace.UNTIL, self.element)
            # Unordered, since a residual that is NaN will never improve.
            self.yielded[done] = self._add(arith.CmpfOp(self.yielded[last], tolerance, "ult"))
        self.loop.add_op(scf.YieldOp(*(self.yielded[value] for value in self.loop.args[1:])))

    def _argument(self, name: str, kind: Attribute) -> SSAValue:
        if name not in self.arguments:
            self.arguments[name] = self.entry.insert_arg(kind, len(self.arguments))
            self.arguments[name].name_hint = name if name.isascii() else None
        return self.arguments[name]

    def _table(self, name: str, row: Sequence[int]) -> SSAValue:
        return self._argument(name, MemRefType(self.element, (DYNAMIC_INDEX, *row)))

    def _points(self, points: Points) -> SSAValue:
        shape = (points.size, len(self.step.shape))
        return self._argument(points.name, MemRefType(self.element, shape))

    def _describe(self, name: str, default: float | None) -> DictionaryAttr:
        attributes: dict[str, Attribute] = {NAME: StringAttr(name)}
        kind = self.arguments[name].type
        if default is not None and kind == self.element:
            attributes[DEFAULT] = FloatAttr(default, self.element)
        elif default is not None:
            integer = kind if isinstance(kind, builtin.IntegerType | IndexType) else builtin.i64
            attributes[DEFAULT] = IntegerAttr(int(default), integer)
        return DictionaryAttr(attributes)

    def _before_loop(self, value: FloatAttr | IntegerAttr) -> SSAValue:
        return append(self.entry, arith.ConstantOp(value), self.location).result

    def _carry(self, initial: SSAValue) -> SSAValue:
        self.initial.append(initial)
        carried = self.loop.insert_arg(initial.type, len(self.initial))
        carried.name_hint = initial.name_hint
        return carried

    def _do(self, op: Operation) -> None:
        append(self.loop, op, self.location)

    def _add(self, op: Operation) -> SSAValue:
        self._do(op)
        return op.results[0]

    def _statement(self, position: int, statement: Statement) -> None:
        action, node, cells = statement.action, statement.node, self.step.cells_of(statement)
        match action:
            case trace.Update():
                result = self._apply(node, cells)
                self._do(stencil.StoreOp(result, self._updated(action.field), cells.as_bounds()))
            case trace.Inject():
                self._inject(action, node, cells)
            case trace.Reduce():
                temp = self._temp(node, cells)
                self.reduced[position] = self._add(grid.ReduceOp(action.kind, temp, cells))
            case trace.Sample():
                points = self._points(action.points)
                table = self._table(action.table, [action.points.size])
                self._do(grid.SampleOp(self._temp(node, cells), cells, points, table))
            case trace.Snapshot():
                table = self._table(action.table, cells.shape)
                self._do(grid.SnapshotOp(self._temp(node, cells), cells, table, action.every))
            case trace.Assign():
                value = self.yielded[self.scalars[action.scalar]] = self._scalar(node)
                self._do(grid.RecordOp(value, self._table(action.table, ())))

    def _inject(self, action: trace.Inject, scale: int, cells: Box) -> None:
        factor, varying = self._add(arith.ConstantOp(FloatAttr(1, self.element))), None
        node = self.step.nodes[scale]
        uniform = [n for n in node.operands if not self.step.nodes[n].varies]
        if not node.varies:
            factor = self._scalar(scale)
        elif node.operation == "arith.mulf" and uniform:
            # A scalar times a field, the usual scale, then takes no sweep over the grid.
            factor = self._scalar(uniform[0])
            varying = self._temp(next(n for n in node.operands if n not in uniform), cells)
        else:
            varying = self._temp(scale, cells)
        points, table = self._points(action.points), self._table(action.table, [action.points.size])
        self._do(grid.InjectOp(table, points, self._updated(action.field), cells, factor, varying))

    def _field(self, field: int) -> SSAValue:
        return self.arguments[self.step.fields[field].name]

    def _load(self, version: Version) -> SSAValue:
        if version not in self.loads:
            self.loads[version] = self._add(stencil.LoadOp(self._field(version.field)))
        return self.loads[version]

    def _updated(self, field: int) -> SSAValue:
        """The field, about to change. If this is the step's first change, its levels move back."""
        levels = () if self.updates_made[field] else (field, *self.step.fields[field].history)
        for newer, older in reversed(list(pairwise(levels))):
            saved = self._load(Version(newer, 0))
            self._do(stencil.StoreOp(saved, self._overwritten(older), self.step.whole.as_bounds()))
        return self._overwritten(field)

    def _overwritten(self, field: int) -> SSAValue:
        # A later statement may yet read what is there now. If none does, the load is dead.
        self._load(Version(field, self.updates_made[field]))
        self.updates_made[field] += 1
        return self._field(field)

    def _scalar(self, root: int) -> SSAValue:
        return compute(self.step, root, self.loop, lambda node, _: self._uniform(node))

    def _uniform(self, leaf: Node) -> SSAValue:
        if leaf.operation == trace.SCALAR:
            return self.scalars[leaf.detail]
        if leaf.operation == trace.REDUCED:
            return self.reduced[leaf.detail]
        if self.time is None:
            counter = self._add(arith.IndexCastOp(self.loop.args[0], builtin.i32))
            time = self._add(arith.AddiOp(counter, self._argument(trace.FIRST_STEP, builtin.i32)))
            self.time = self._add(arith.SIToFPOp(time, self.element))
        return self.time

    def _temp(self, root: int, cells: Box) -> SSAValue:
        node = self.step.nodes[root]
        if node.operation == trace.READ and self._has_every_axis(node.detail):
            return self._load(node.detail)
        return self._apply(root, cells)

    def _has_every_axis(self, version: Version) -> bool:
        return len(self.step.fields[version.field].axes) == len(self.step.shape)

    def _extensions_for(self, root: int, cells: Box) -> dict[Version, SSAValue]:
        """The fields that are read outside the grid, each continued along the axes that need it."""
        needed: dict[Version, list[str]] = {}
        for version, axis, distance in self.step.reads(self.step.offsets_wanted(root)):
            if self.step.leaves(cells, axis, self.step.shortened(version.field, axis, distance)):
                kinds = needed.setdefault(version, [grid.FIXED] * len(cells.low))
                kinds[axis] = self.step.fields[version.field].boundary[axis]
        return {version: self._extend(version, tuple(kinds)) for version, kinds in needed.items()}

    def _extend(self, version: Version, kinds: tuple[str, ...]) -> SSAValue:
        if (version, kinds) not in self.extensions:
            temp = self._load(version)
            if not self._has_every_axis(version):
                body = Block(arg_types=[temp.type])
                axes = self.step.fields[version.field].axes
                access = stencil.AccessOp(body.args[0], [0] * len(axes), axes)
                temp = self._finish([temp], body, append(body, access, self.location).res)
            self.extensions[version, kinds] = self._add(grid.ExtendOp(temp, self.step.whole, kinds))
        return self.extensions[version, kinds]

    def _apply(self, root: int, cells: Box) -> SSAValue:
        body = Block()
        passed: dict[SSAValue, SSAValue] = {}
        leaves: dict[tuple[object, Offset], SSAValue] = {}
        extended = self._extensions_for(root, cells)

        def inside(outer: SSAValue) -> SSAValue:
            if outer not in passed:
                passed[outer] = body.insert_arg(outer.type, len(passed))
            return passed[outer]

        def read(node: Node, offset: Offset) -> SSAValue:
            if node.operation == trace.INDEX:
                return self._index(body, node, offset, cells)
            version = node.detail
            offset = tuple(
                self.step.shortened(version.field, *along) for along in enumerate(offset)
            )
            if version in extended:
                access = stencil.AccessOp(inside(extended[version]), offset)
            else:
                axes = self.step.fields[version.field].axes
                mapping = None if self._has_every_axis(version) else axes
                temp = inside(self._load(version))
                access = stencil.AccessOp(temp, [offset[axis] for axis in axes], mapping)
            return append(body, access, node.location).res

        def leaf(node: Node, offset: Offset) -> SSAValue:
            if not node.varies:
                return inside(self._uniform(node))
            if (node.detail, offset) not in leaves:
                leaves[node.detail, offset] = read(node, offset)
            return leaves[node.detail, offset]

        result = compute(self.step, root, body, leaf)
        return self._finish(list(passed), body, result)

    def _index(self, body: Block, node: Node, offset: Offset, cells: Box) -> SSAValue:
        def add(op: Operation) -> SSAValue:
            return append(body, op, node.location).results[0]

        def constant(value: int) -> SSAValue:
            return add(arith.ConstantOp(IntegerAttr(value, builtin.i32)))

        def moved(by: Offset) -> SSAValue:
            properties = {
                "dim": IntegerAttr(axis, IndexType()),
                "offset": stencil.IndexAttr.from_indices(*by),
            }
            index = add(stencil.IndexOp.build(properties=properties, result_types=[IndexType()]))
            return add(arith.IndexCastOp(index, builtin.i32))

        axis = node.detail
        kind, size = self.boundary[axis], self.step.shape[axis]
        if kind == grid.FIXED or not self.step.leaves(cells, axis, offset[axis]):
            return add(arith.SIToFPOp(moved(offset), self.element))
        if kind is None:
            raise PhotomaskError(
                f"this reads an index past the edge of axis {axis}, "
                "along which its fields are both periodic and mirror",
                self.location,
                "put the index in a field with the boundary that you mean",
            )
        # A mirrored axis repeats too, after going there and back.
        period = size if kind == grid.PERIODIC else max(2 * size - 2, 1)
        ahead = add(arith.AddiOp(moved(self.step.whole.low), constant(offset[axis] % period)))
        cell = add(arith.RemSIOp(ahead, constant(period)))
        if kind == grid.MIRROR:
            cell = add(arith.MinSIOp(cell, add(arith.SubiOp(constant(period), cell))))
        return add(arith.SIToFPOp(cell, self.element))

    def _finish(self, operands: Sequence[SSAValue], body: Block, result: SSAValue) -> SSAValue:
        append(body, stencil.ReturnOp([result]), self.location)
        temp = stencil.TempType(builtin.IntAttr(len(self.step.shape)), self.element)
        return self._add(stencil.ApplyOp(operands, body, [temp]))
