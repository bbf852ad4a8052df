"""Refuse what we do not support, and the faults that xDSL's verifier lets through."""

from __future__ import annotations

from xdsl.dialects import arith, builtin, func, scf, stencil
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, StringAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue

from photomask.dialects import grid
from photomask.dialects.program import DEFAULT, DTYPES, NAME, Box, axes_of, refuse_at

_ARITH = """
    constant select cmpf cmpi addf subf mulf divf negf maximumf minimumf maxnumf minnumf
    addi subi muli divsi remsi floordivsi ceildivsi minsi maxsi andi ori xori
    index_cast sitofp uitofp fptosi extf truncf extsi extui trunci
"""
_MATH = """
    absf absi copysign fma fpowi powf sqrt rsqrt cbrt exp exp2 expm1 log log2 log10 log1p erf
    sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh floor ceil trunc roundeven
"""
SCALAR_OPERATIONS = frozenset(
    [*(f"arith.{name}" for name in _ARITH.split()), *(f"math.{name}" for name in _MATH.split())]
)
# `check` rewrites the rest of these in terms of the former.
_SCALAR_INPUT = SCALAR_OPERATIONS | {"math.round", "arith.divui", "arith.remui"}
_IN_BRANCH = _SCALAR_INPUT | {"scf.if", "scf.yield"}
_IN_FUNCTION = _IN_BRANCH | {
    *("stencil.load", "stencil.apply", "stencil.store", "stencil.combine", "stencil.alloc"),
    *("scf.for", "scf.while", "scf.condition", "func.return"),
    *(op.name for op in grid.Grid.operations),
}
_IN_APPLY = _IN_BRANCH | {"stencil.access", "stencil.index", "stencil.return", "scf.for"}
_REMEDIES = {
    "scf.while": "in an apply, use an scf.for with constant bounds",
    "func.call": "inline the function",
    "stencil.buffer": "give its result the type of its operand",
    "stencil.cast": "cast each argument to one size",
    "stencil.reduce": "reduce the apply's result with grid.reduce",
    "stencil.store_result": "give it a value; to leave cells alone, store a smaller range",
    "stencil.dyn_access": "use stencil.access, with constant offsets",
}
# Coordinates are 32-bit on every target.
_COORDINATE_LIMIT = 2**31


def validate(function: func.FuncOp) -> None:
    _check_arguments(function)
    _check_block(function.body.block, set(), _IN_FUNCTION)


def _check_arguments(function: func.FuncOp) -> None:
    names = set()
    for argument, attributes in zip(function.args, function.arg_attrs or (), strict=True):
        name, default = attributes.data[NAME], attributes.data.get(DEFAULT)
        if not isinstance(name, StringAttr) or not name.data.isidentifier() or name in names:
            refuse_at(function, f"{name} cannot name an argument", "use distinct identifiers")
        names.add(name)
        if isinstance(argument.type, stencil.FieldType):
            if not isinstance(argument.type.bounds, stencil.StencilBoundsAttr):
                refuse_at(
                    function, f"{name.data} has no size", "give its bounds, as in [-1,65]x..."
                )
        elif isinstance(argument.type, builtin.MemRefType):
            if not isinstance(default, IntegerAttr) or default.value.data < 0:
                refuse_at(function, f"the default of {name.data} is not a number of rows")
            _check_type(function, argument.type.element_type)
            continue
        elif argument.type not in DTYPES:
            cause = f"{name.data} has the unsupported type {argument.type}"
            refuse_at(function, cause, "pass a !stencil.field or a scalar")
        elif not isinstance(default, FloatAttr | IntegerAttr) or default.type != argument.type:
            refuse_at(function, f"the default of {name.data} is not of type {argument.type}")
        _check_type(function, argument.type)


def _check_block(block: Block, outer: set[SSAValue], allowed: frozenset[str]) -> None:
    defined = outer | set(block.args)
    for op in block.ops:
        if op.name not in allowed:
            misplaced = op.name in _IN_FUNCTION | _IN_APPLY
            refuse_at(
                op,
                f"{op.name} is not supported" + (" here" if misplaced else ""),
                _REMEDIES.get(op.name, "docs/mlir.md lists the supported operations"),
            )
        if not defined.issuperset(op.operands):
            refuse_at(op, "an operand is used before it is defined", "move its definition up")
        for result in op.results:
            _check_type(op, result.type)
        _check_operation(op)
        if isinstance(op, scf.IfOp):
            _check_branch(op, in_apply=allowed is _IN_APPLY)
        if isinstance(op, scf.ForOp | scf.WhileOp | scf.IfOp):
            for inner in (inner for region in op.regions for inner in region.blocks):
                _check_block(inner, defined, allowed)
        elif isinstance(op, stencil.ApplyOp):
            _check_block(op.region.block, set(), _IN_APPLY)
        defined.update(op.results)


def _check_type(op: Operation, kind: Attribute) -> None:
    if isinstance(kind, stencil.StencilType):
        if kind.get_num_dims() > 3:
            refuse_at(op, f"{kind} has more than three axes")
        if isinstance(kind.bounds, stencil.StencilBoundsAttr):
            box = Box.of(kind)
            if max(map(abs, box.low + box.high)) >= _COORDINATE_LIMIT:
                refuse_at(op, f"the bounds {box} are too large", "keep coordinates within 32 bits")
        kind = kind.element_type
    if kind not in DTYPES:
        refuse_at(op, f"the type {kind} is not supported", f"use {', '.join(map(str, DTYPES))}")


def _check_operation(op: Operation) -> None:
    match op:
        case stencil.ApplyOp():
            _check_apply(op)
        case stencil.CombineOp():
            _check_combine(op)
        case stencil.AllocOp() if not isinstance(op.field.type.bounds, stencil.StencilBoundsAttr):
            refuse_at(op, "this field has no size", "give its bounds, as in [-1,65]x...")
        case stencil.LoadOp() | stencil.StoreOp():
            _check_ranks(op)
        case stencil.AccessOp() if min(axes_of(op)) < 0:
            refuse_at(op, "this access names a negative axis")
        case stencil.IndexOp():
            _check_index(op)
        case stencil.ReturnOp() if op.unroll is not None:
            refuse_at(op, "unrolled applies are not supported", "leave unrolling to the compiler")
        case scf.ForOp():
            _check_loop(op)
        case scf.WhileOp():
            _check_while(op)
        case _ if op.name in _SCALAR_INPUT:
            _check_scalar(op)


def _check_apply(apply: stencil.ApplyOp) -> None:
    if apply.dest or any(isinstance(a.type, stencil.FieldType) for a in apply.args):
        cause = "an apply on fields is not supported"
        refuse_at(apply, cause, "give it temps from stencil.load, and stencil.store its results")
    if apply.bounds is not None:
        box, result = Box.of(apply.bounds), apply.res[0].type
        sized = isinstance(result.bounds, stencil.StencilBoundsAttr)
        if len(box.low) != apply.get_rank() or (sized and Box.of(result) != box):
            refuse_at(apply, f"the bounds {box} are not those of {result}", "leave out `to`")
    if any(isinstance(value.type, builtin.MemRefType) for value in apply.args):
        refuse_at(apply, "an apply cannot take a memref", "pass it a temp or a scalar")
    body = apply.region.block
    if len(body.args) != len(apply.args):
        refuse_at(
            apply, f"this apply has {len(apply.args)} operands for {len(body.args)} arguments"
        )
    if not isinstance(body.last_op, stencil.ReturnOp):
        refuse_at(apply, "this apply does not end in stencil.return")


def _check_combine(combine: stencil.CombineOp) -> None:
    def kinds(*temps: SSAValue) -> list[tuple[int, Attribute]]:
        held = [temp.type for temp in temps if isinstance(temp.type, stencil.TempType)]
        return [(kind.get_num_dims(), kind.element_type) for kind in held]

    results = kinds(*combine.results)
    parts = kinds(*combine.lower, *combine.lowerext, *combine.upperext)
    if parts != results or kinds(*combine.lower) != kinds(*combine.upper):
        refuse_at(combine, "the parts and the results differ in number, axes or element type")
    if not all(0 <= combine.dim.value.data < rank for rank, _ in results):
        refuse_at(combine, f"there is no axis {combine.dim.value.data}")


def _check_ranks(op: stencil.LoadOp | stencil.StoreOp) -> None:
    field, temp = op.field.type, (op.res if isinstance(op, stencil.LoadOp) else op.temp).type
    assert isinstance(field, stencil.FieldType) and isinstance(temp, stencil.TempType)
    if field.get_num_dims() != temp.get_num_dims():
        refuse_at(op, f"the field has {field.get_num_dims()} axes, the temp {temp.get_num_dims()}")
    if isinstance(op, stencil.StoreOp) and not Box.of(field).covers(Box.of(op.bounds)):
        cause = f"the range {Box.of(op.bounds)} is not within the field's {Box.of(field)}"
        refuse_at(op, cause, "store a smaller range, or enlarge the field")


def _check_index(index: stencil.IndexOp) -> None:
    rank = index.get_apply().get_rank()
    if not 0 <= index.dim.value.data < rank:
        refuse_at(index, f"there is no axis {index.dim.value.data}", f"use 0 to {rank - 1}")
    if len(index.offset) != rank or max(map(abs, index.offset)) >= _COORDINATE_LIMIT:
        refuse_at(index, f"the offset must be {rank} integers of at most 32 bits")


def _check_branch(branch: scf.IfOp, in_apply: bool) -> None:
    remedy = (
        "do the work at every step, and choose the old or the new value in the apply; "
        "for work at every nth step, nest two scf.for"
    )
    for op in branch.walk():
        if not in_apply and op.name in _IN_FUNCTION - _IN_BRANCH:
            refuse_at(branch, f"scf.if chooses between scalars, and cannot hold {op.name}", remedy)
    if any(kind not in DTYPES for kind in branch.result_types):
        refuse_at(branch, "scf.if chooses between scalars, not fields or temps", remedy)
    for region in branch.regions:
        if not region.blocks and not branch.results:
            continue
        last = region.block.last_op if len(region.blocks) == 1 else None
        if not isinstance(last, scf.YieldOp) or last.operand_types != branch.result_types:
            refuse_at(branch, "each side of scf.if must yield values of the types of its results")


def _check_carried(loop: Operation) -> None:
    if any(
        isinstance(kind, stencil.TempType) for kind in (*loop.operand_types, *loop.result_types)
    ):
        refuse_at(loop, "a loop cannot carry a temp", "store it to a field, and carry the field")
    for kind in loop.operand_types:
        _check_type(loop, kind)


def _check_while(loop: scf.WhileOp) -> None:
    _check_carried(loop)
    before, after = loop.before_region.block, loop.after_region.block
    test, repeat = before.last_op, after.last_op
    if not isinstance(test, scf.ConditionOp) or not isinstance(repeat, scf.YieldOp):
        refuse_at(loop, "the regions of scf.while must end in scf.condition and scf.yield")
    if not tuple(test.args.types) == after.arg_types == tuple(loop.result_types):
        refuse_at(test, "these values differ in type from the results of the loop")
    if not tuple(repeat.operand_types) == before.arg_types == tuple(loop.operand_types):
        refuse_at(repeat, "these values differ in type from the operands of the loop")


def _check_loop(loop: scf.ForOp) -> None:
    _check_carried(loop)
    if loop.res.types != loop.iter_args.types:
        refuse_at(loop, "the results of this loop differ in type from its iter_args")
    if not isinstance(loop.body.block.last_op, scf.YieldOp):
        refuse_at(loop, "this loop does not end in scf.yield")
    step = loop.step.owner
    constant = step.value if isinstance(step, arith.ConstantOp) else None
    if isinstance(constant, IntegerAttr) and constant.value.data <= 0:
        refuse_at(loop, f"the step of this loop is {constant.value.data}", "use a positive step")


def _check_scalar(op: Operation) -> None:
    if any(value.type not in DTYPES for value in (*op.operands, *op.results)):
        refuse_at(op, f"{op.name} works on scalars only", "read a temp with stencil.access")
    if isinstance(op, arith.ConstantOp) and not isinstance(op.value, FloatAttr | IntegerAttr):
        refuse_at(op, "this constant is not a number")
    if isinstance(op, arith.CmpfOp | arith.CmpiOp):
        floating = isinstance(op, arith.CmpfOp)
        predicates = (
            arith.CMPF_COMPARISON_OPERATIONS if floating else arith.CMPI_COMPARISON_OPERATIONS
        )
        if not 0 <= op.predicate.value.data < len(predicates):
            refuse_at(op, f"{op.name} has no predicate {op.predicate.value.data}")
        if op.lhs.type != op.rhs.type or isinstance(op.lhs.type, builtin.AnyFloat) != floating:
            refuse_at(op, f"{op.name} cannot compare {op.lhs.type} with {op.rhs.type}")
