"""Refuse what we do not support, and the faults that xDSL's verifier lets through."""

from __future__ import annotations

from typing import NoReturn

from xdsl.dialects import arith, builtin, func, scf, stencil
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, StringAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue

from photomask.dialects.program import DEFAULT, DTYPES, NAME, Box, axes_of, location_of
from photomask.errors import PhotomaskError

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
_IN_FUNCTION = SCALAR_OPERATIONS | {
    *("stencil.load", "stencil.apply", "stencil.store"),
    *("scf.for", "scf.yield", "func.return"),
}
_IN_APPLY = SCALAR_OPERATIONS | {"stencil.access", "stencil.index", "stencil.return"}
_REMEDIES = {
    "scf.if": "choose between values with arith.select",
    "func.call": "inline the function",
    "stencil.alloc": "pass the field as an argument",
    "stencil.buffer": "give its result the type of its operand",
    "stencil.cast": "cast each argument to one size",
    "stencil.combine": "store each part to its own range of the field",
    "stencil.dyn_access": "use stencil.access, with constant offsets",
}
# Coordinates are 32-bit on every target.
_COORDINATE_LIMIT = 2**31


def validate(function: func.FuncOp) -> None:
    _check_arguments(function)
    _check_block(function.body.block, set(), _IN_FUNCTION)


def _refuse(op: Operation, cause: str, remedy: str | None = None) -> NoReturn:
    raise PhotomaskError(cause, location_of(op), remedy)


def _check_arguments(function: func.FuncOp) -> None:
    names = set()
    for argument, attributes in zip(function.args, function.arg_attrs or (), strict=True):
        name, default = attributes.data[NAME], attributes.data.get(DEFAULT)
        if not isinstance(name, StringAttr) or not name.data.isidentifier() or name in names:
            _refuse(function, f"{name} cannot name an argument", "use distinct identifiers")
        names.add(name)
        if isinstance(argument.type, stencil.FieldType):
            if not isinstance(argument.type.bounds, stencil.StencilBoundsAttr):
                _refuse(function, f"{name.data} has no size", "give its bounds, as in [-1,65]x...")
        elif argument.type not in DTYPES:
            cause = f"{name.data} has the unsupported type {argument.type}"
            _refuse(function, cause, "pass a !stencil.field or a scalar")
        elif not isinstance(default, FloatAttr | IntegerAttr) or default.type != argument.type:
            _refuse(function, f"the default of {name.data} is not of type {argument.type}")
        _check_type(function, argument.type)


def _check_block(block: Block, outer: set[SSAValue], allowed: frozenset[str]) -> None:
    defined = outer | set(block.args)
    for op in block.ops:
        if op.name not in allowed:
            misplaced = op.name in _IN_FUNCTION | _IN_APPLY
            _refuse(
                op,
                f"{op.name} is not supported" + (" here" if misplaced else ""),
                _REMEDIES.get(op.name, "docs/mlir.md lists the supported operations"),
            )
        if not defined.issuperset(op.operands):
            _refuse(op, "an operand is used before it is defined", "move its definition up")
        for result in op.results:
            _check_type(op, result.type)
        _check_operation(op)
        if isinstance(op, scf.ForOp):
            _check_block(op.body.block, defined, _IN_FUNCTION)
        elif isinstance(op, stencil.ApplyOp):
            _check_block(op.region.block, set(), _IN_APPLY)
        defined.update(op.results)


def _check_type(op: Operation, kind: Attribute) -> None:
    if isinstance(kind, stencil.StencilType):
        if kind.get_num_dims() > 3:
            _refuse(op, f"{kind} has more than three axes")
        if isinstance(kind.bounds, stencil.StencilBoundsAttr):
            box = Box.of(kind)
            if max(map(abs, box.low + box.high)) >= _COORDINATE_LIMIT:
                _refuse(op, f"the bounds {box} are too large", "keep coordinates within 32 bits")
        kind = kind.element_type
    if kind not in DTYPES:
        _refuse(op, f"the type {kind} is not supported", f"use {', '.join(map(str, DTYPES))}")


def _check_operation(op: Operation) -> None:
    match op:
        case stencil.ApplyOp():
            _check_apply(op)
        case stencil.LoadOp() | stencil.StoreOp():
            _check_ranks(op)
        case stencil.AccessOp() if min(axes_of(op)) < 0:
            _refuse(op, "this access names a negative axis")
        case stencil.IndexOp():
            _check_index(op)
        case stencil.ReturnOp() if op.unroll is not None:
            _refuse(op, "unrolled applies are not supported", "leave unrolling to the compiler")
        case scf.ForOp():
            _check_loop(op)
        case _ if op.name in SCALAR_OPERATIONS:
            _check_scalar(op)


def _check_apply(apply: stencil.ApplyOp) -> None:
    if apply.dest or apply.bounds or any(isinstance(a.type, stencil.FieldType) for a in apply.args):
        cause = "an apply on fields is not supported"
        _refuse(apply, cause, "give it temps from stencil.load, and stencil.store its results")
    body = apply.region.block
    if len(body.args) != len(apply.args):
        _refuse(apply, f"this apply has {len(apply.args)} operands for {len(body.args)} arguments")
    if not isinstance(body.last_op, stencil.ReturnOp):
        _refuse(apply, "this apply does not end in stencil.return")


def _check_ranks(op: stencil.LoadOp | stencil.StoreOp) -> None:
    field, temp = op.field.type, (op.res if isinstance(op, stencil.LoadOp) else op.temp).type
    assert isinstance(field, stencil.FieldType) and isinstance(temp, stencil.TempType)
    if field.get_num_dims() != temp.get_num_dims():
        _refuse(op, f"the field has {field.get_num_dims()} axes, the temp {temp.get_num_dims()}")
    if isinstance(op, stencil.StoreOp) and not Box.of(field).covers(Box.of(op.bounds)):
        cause = f"the range {Box.of(op.bounds)} is not within the field's {Box.of(field)}"
        _refuse(op, cause, "store a smaller range, or enlarge the field")


def _check_index(index: stencil.IndexOp) -> None:
    apply = index.parent_op()
    assert isinstance(apply, stencil.ApplyOp)
    rank = apply.get_rank()
    if not 0 <= index.dim.value.data < rank:
        _refuse(index, f"there is no axis {index.dim.value.data}", f"use 0 to {rank - 1}")
    if len(index.offset) != rank or max(map(abs, index.offset)) >= _COORDINATE_LIMIT:
        _refuse(index, f"the offset must be {rank} integers of at most 32 bits")


def _check_loop(loop: scf.ForOp) -> None:
    if any(isinstance(value.type, stencil.TempType) for value in loop.iter_args):
        _refuse(loop, "a loop cannot carry a temp", "store it to a field, and carry the field")
    if loop.res.types != loop.iter_args.types:
        _refuse(loop, "the results of this loop differ in type from its iter_args")
    step = loop.step.owner
    constant = step.value if isinstance(step, arith.ConstantOp) else None
    if isinstance(constant, IntegerAttr) and constant.value.data <= 0:
        _refuse(loop, f"the step of this loop is {constant.value.data}", "use a positive step")


def _check_scalar(op: Operation) -> None:
    if any(value.type not in DTYPES for value in (*op.operands, *op.results)):
        _refuse(op, f"{op.name} works on scalars only", "read a temp with stencil.access")
    if isinstance(op, arith.ConstantOp) and not isinstance(op.value, FloatAttr | IntegerAttr):
        _refuse(op, "this constant is not a number")
    if isinstance(op, arith.CmpfOp | arith.CmpiOp):
        floating = isinstance(op, arith.CmpfOp)
        predicates = (
            arith.CMPF_COMPARISON_OPERATIONS if floating else arith.CMPI_COMPARISON_OPERATIONS
        )
        if not 0 <= op.predicate.value.data < len(predicates):
            _refuse(op, f"{op.name} has no predicate {op.predicate.value.data}")
        if op.lhs.type != op.rhs.type or isinstance(op.lhs.type, builtin.AnyFloat) != floating:
            _refuse(op, f"{op.name} cannot compare {op.lhs.type} with {op.rhs.type}")
