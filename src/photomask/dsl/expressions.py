"""Values inside a stencil. Their operators add nodes to the trace in place of computing."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np

from photomask.dsl.source import refuse
from photomask.dsl.trace import CONSTANT, SCALAR, SHIFT, Trace

_CONDITIONS = ("arith.cmpf", "arith.andi", "arith.ori", "arith.xori")
_FARTHEST = 2**31


def _binary(operation: str, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    if reflected:
        return lambda self, other: compute(operation, other, self)
    return lambda self, other: compute(operation, self, other)


def _comparison(predicate: str) -> Callable[[Value, object], Any]:
    def compare(self: Value, other: object) -> Any:
        # Outside a stencil `u in fields` must work, so equality is identity there.
        if predicate in ("oeq", "une") and not (Trace.active() and isinstance(other, Value | Real)):
            return NotImplemented
        return compute("arith.cmpf", self, other, detail=predicate)

    return compare


def _logical(operation: str) -> Callable[[Value, Value | bool], Value]:
    return lambda self, other: Expression(operation, (condition_node(self), condition_node(other)))


class Value:
    """A number at every point of the grid: a field, a scalar or an expression of them."""

    __slots__ = ()

    def _node(self) -> int:
        raise NotImplementedError

    __add__, __radd__ = _binary("arith.addf"), _binary("arith.addf", reflected=True)
    __sub__, __rsub__ = _binary("arith.subf"), _binary("arith.subf", reflected=True)
    __mul__, __rmul__ = _binary("arith.mulf"), _binary("arith.mulf", reflected=True)
    __truediv__, __rtruediv__ = _binary("arith.divf"), _binary("arith.divf", reflected=True)
    __rpow__ = _binary("math.powf", reflected=True)
    __lt__, __le__ = _comparison("olt"), _comparison("ole")
    __gt__, __ge__ = _comparison("ogt"), _comparison("oge")
    __eq__, __ne__ = _comparison("oeq"), _comparison("une")
    __and__, __or__ = _logical("arith.andi"), _logical("arith.ori")
    __xor__ = _logical("arith.xori")
    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__
    __hash__ = object.__hash__

    def __invert__(self) -> Value:
        return compute("arith.cmpf", choose(self, 1, 0), 0, detail="oeq")

    def __pos__(self) -> Value:
        return self

    def __neg__(self) -> Value:
        return compute("arith.negf", self)

    def __abs__(self) -> Value:
        return compute("math.absf", self)

    def __floordiv__(self, divisor: Operand) -> Value:
        return _divide(self, divisor)[0]

    def __rfloordiv__(self, dividend: Operand) -> Value:
        return _divide(dividend, self)[0]

    def __mod__(self, divisor: Operand) -> Value:
        return _divide(self, divisor)[1]

    def __rmod__(self, dividend: Operand) -> Value:
        return _divide(dividend, self)[1]

    def __pow__(self, exponent: Operand) -> Value:
        power = exponent.given if isinstance(exponent, IntegerScalar) else exponent
        if isinstance(power, Real) and abs(float(power)) < _FARTHEST and float(power).is_integer():
            return compute("math.fpowi", self, detail=int(float(power)))
        if isinstance(power, Real) and float(power) == 0.5:
            return compute("math.sqrt", self)
        return compute("math.powf", self, exponent)

    def __getitem__(self, offset: int | tuple[int, ...]) -> Value:
        """The value at a neighbouring point."""
        node, rank = self._node(), len(Trace.required().grid.shape)
        parts = offset if isinstance(offset, tuple) else (offset,)
        if len(parts) != rank or not all(isinstance(p, Integral | IntegerScalar) for p in parts):
            example = ", ".join(["1", "0", "0"][:rank])
            remedy = f"write u[{example}]; to compute an offset from an argument n, take int(n)"
            refuse(f"an offset on this grid is {rank} constant integers", remedy)
        return Expression(SHIFT, (node,), tuple(map(operator.index, parts)))

    def __setitem__(self, offset: object, value: object) -> NoReturn:
        refuse(
            "a field cannot be assigned by index",
            "inside a stencil write `u.next = ...`, for a part under `with u.grid.region[...]:`; "
            "outside, `u.data[...] = ...`",
        )

    def __bool__(self) -> bool:
        if Trace.active():
            refuse(
                "Python cannot branch on this value, which is not known until the stencil runs",
                "use pm.where(condition, a, b) or pm.maximum(a, b); join conditions with & and |",
            )
        return True

    def __float__(self) -> NoReturn:
        refuse("this value is not a Python number", "use pm.sqrt, pm.exp... in place of math's")

    def __iter__(self) -> NoReturn:
        refuse("a field cannot be iterated", "a stencil describes one point; u.data is the array")

    def __array__(self, *_: object, **__: object) -> NoReturn:
        refuse(
            "this value is not a NumPy array",
            "inside a stencil use pm.where, pm.sqrt...; outside, the array is u.data",
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """NumPy scalars on the left of an operator arrive here, as does `np.sqrt(u)`."""
        name = ufunc.__name__
        if method == "reduce":
            refuse("NumPy cannot reduce a field", "use pm.sum, pm.min, pm.max or pm.norm")
        if method != "__call__" or options or name not in _UFUNCS | _UFUNC_OPERATORS:
            refuse(f"numpy.{name} is not supported on a field", "docs/python.md lists what is")
        if name in _UFUNCS:
            return compute(_UFUNCS[name], *inputs)
        # As Python numbers they leave the operator to us.
        return _UFUNC_OPERATORS[name](*map(_plain, inputs))

    def __array_function__(self, function: Any, _: object, args: Any, options: Any) -> Value:
        if function is np.where and len(args) == 3:
            return choose(*args)
        if function is not np.clip or len(args) != 3 or options:
            refuse(
                f"this call of numpy.{function.__name__} is not supported on a field",
                "inside a stencil use pm.where, pm.sum...; outside, the array is u.data",
            )
        value, low, high = args
        value = value if low is None else compute("arith.maximumf", value, low)
        return compute("arith.minimumf", value, math.inf if high is None else high)


Operand = Value | float


def _hypot(a: Operand, b: Operand) -> Value:
    """Scaled by the longer side, so that no square overflows or vanishes."""
    sides = compute("math.absf", a), compute("math.absf", b)
    longer, shorter = compute("arith.maximumf", *sides), compute("arith.minimumf", *sides)
    ratio = choose(shorter < longer, shorter / longer, 1)
    return longer * compute("math.sqrt", 1 + ratio * ratio)


_AS_IN_NUMPY = """
    sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin arccos arctan
    arctan2 arcsinh arccosh arctanh floor ceil trunc copysign
"""
_UFUNCS = {
    **{name: f"math.{name.replace('arc', 'a')}" for name in _AS_IN_NUMPY.split()},
    "rint": "math.roundeven",
    "minimum": "arith.minimumf",
    "maximum": "arith.maximumf",
}
_UFUNC_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": operator.pow,
    "negative": operator.neg,
    "absolute": operator.abs,
    "fabs": operator.abs,
    "hypot": _hypot,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "square": lambda x: x * x,
    "sign": lambda x: (x > 0) - (x < 0),
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}


class Expression(Value):
    __slots__ = ("_position", "_trace")

    def __init__(self, operation: str, operands: tuple[int, ...], detail: Hashable = None) -> None:
        self._trace = Trace.required()
        self._position = self._trace.add(operation, operands, detail)

    @staticmethod
    def at(position: int) -> Expression:
        """The value of a node that the trace already has."""
        found = object.__new__(Expression)
        found._trace, found._position = Trace.required(), position
        return found

    def _node(self) -> int:
        if self._trace is not Trace.required():
            refuse("this value is left over from another run of a stencil", "compute it afresh")
        return self._position


class IntegerScalar(Expression):
    """A run-time scalar that was given as an integer, so that it can also shape the stencil.

    As an offset, an order, an exponent or in `int(n)` it is a constant, and another value then
    means another program.
    """

    __slots__ = ("given",)

    def __init__(self, name: str, given: int) -> None:
        super().__init__(SCALAR, (), name)
        self.given = given

    def __index__(self) -> int:
        return self.given

    def __int__(self) -> int:
        return self.given


def _plain(operand: object) -> Operand:
    if isinstance(operand, Value):
        return operand
    # NumPy hands over its scalars as they are, or as arrays without axes.
    number = _real(operand)
    return bool(number) if np.asarray(operand).dtype == bool else number


def _real(number: object) -> float:
    if isinstance(number, np.ndarray) and number.ndim == 0:
        number = number.item()
    if isinstance(number, np.ndarray):
        refuse("a NumPy array cannot take part in a stencil", "wrap it: grid.field(array)")
    if not isinstance(number, Real | np.bool_):
        refuse(f"{type(number).__name__} is not a real number, a scalar or a field")
    return float(number)


def representable(number: object, dtype: np.dtype[Any]) -> float:
    """A real number that does not overflow `dtype`."""
    value = _real(number)
    if math.isfinite(value) and abs(value) > float(np.finfo(dtype).max):
        refuse(f"{value:g} is too large for {dtype}", "rescale the problem")
    return value


def is_condition(node: int) -> bool:
    nodes = Trace.required().nodes
    while nodes[node].operation == SHIFT:
        (node,) = nodes[node].operands
    return nodes[node].operation in _CONDITIONS


def number_node(operand: object) -> int:
    """The node of `operand` as a number. A condition counts as 1 or 0."""
    if not isinstance(operand, Value):
        return Trace.required().add(CONSTANT, (), _real(operand).hex())
    node = operand._node()
    return choose(operand, 1, 0)._node() if is_condition(node) else node


def uniform_node(operand: object, role: str) -> int:
    """The node of a number that is the same at every cell."""
    node = number_node(operand)
    if Trace.required().nodes[node].varies:
        cause = f"{role} must be one number, but this differs from cell to cell"
        refuse(cause, "reduce it with pm.sum, pm.min, pm.max or pm.norm")
    return node


def condition_node(operand: object) -> int:
    if isinstance(operand, bool | np.bool_):
        operand = compute("arith.cmpf", operand, 0, detail="une")
    if not isinstance(operand, Value) or not is_condition(node := operand._node()):
        refuse("this needs a condition", "write a comparison, in brackets: (u > 0) & (v < 1)")
    return node


def compute(operation: str, *operands: object, detail: Hashable = None) -> Value:
    return Expression(operation, tuple(map(number_node, operands)), detail)


def choose(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    operands = (condition_node(condition), number_node(if_true), number_node(if_false))
    return Expression("arith.select", operands)


def _divide(dividend: Operand, divisor: Operand) -> tuple[Value, Value]:
    """The quotient rounded down, and the remainder, which has the sign of the divisor."""
    a, b = (Expression.at(number_node(x)) for x in (dividend, divisor))
    quotient = compute("math.floor", a / b)
    remainder = a - quotient * b
    # Rounding can carry a / b across a whole number, which the remainder then shows.
    signed = choose(b < 0, -remainder, remainder)
    error = (signed >= abs(b)) - (signed < 0)
    return quotient + error, remainder - error * b
