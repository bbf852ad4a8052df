"""`@pm.stencil`: tracing a function, and running or compiling what it does."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple, NoReturn

import numpy as np

from photomask.backends.interface import Executable, TargetOptions
from photomask.driver import session
from photomask.driver.program import Program
from photomask.driver.report import Report
from photomask.driver.targets import BACKENDS
from photomask.dsl.emit import STEPS, Step, emit
from photomask.dsl.expressions import Expression, IntegerScalar, representable
from photomask.dsl.grid import Field
from photomask.dsl.source import raised_at, refuse
from photomask.dsl.trace import SCALAR, Trace
from photomask.errors import Location, PhotomaskError

_OPTIONS = (STEPS, "target", "check")
_PROGRAMS_KEPT = 8
_OMITTED = object()


class _Call(NamedTuple):
    step: Step
    fields: Sequence[Field]
    scalars: Mapping[str, float]


class Stencil:
    """A function that describes one time step.

    It is traced on every run, which is quick, so a changed global is never missed. It is compiled
    only when the trace differs from those before it.
    """

    def __init__(self, function: Callable[..., object]) -> None:
        if not inspect.isfunction(function):
            refuse("@pm.stencil takes a function", "write it on the line above a def")
        functools.update_wrapper(self, function)
        self._function = function
        self._name = function.__name__.strip("<>")
        self._location = Location(function.__code__.co_filename, function.__code__.co_firstlineno)
        self._signature = inspect.signature(function)
        self._programs: dict[tuple[Step, TargetOptions], Program] = {}
        for name in _OPTIONS:
            if name in self._signature.parameters:
                refuse(f"{name} is an option of run(), so it cannot be a parameter", "rename it")

    def __call__(self, *args: object, **kwargs: object) -> object:
        """Inside another stencil, make this one's updates part of that step."""
        if not Trace.active():
            refuse("a stencil is not called directly", f"use {self._name}.run(..., steps=n)")
        return self._function(*args, **kwargs)

    def run(
        self,
        /,
        *args: object,
        steps: int = 1,
        target: str | None = None,
        check: bool = False,
        **kwargs: object,
    ) -> Report:
        """Advance the fields by `steps` steps, in place. With `check`, against the reference."""
        options = _options_for(target)
        call = self._trace(self._bind(args, kwargs, complete=True))
        scalars = {**call.scalars, STEPS: _step_count(steps)}
        key = (call.step, options)
        program = self._programs.pop(key, None)
        program = program or session.current().compile(emit(call.step, scalars), options)
        self._programs[key] = program
        if len(self._programs) > _PROGRAMS_KEPT:
            del self._programs[next(iter(self._programs))]

        arrays = {name: f.data for name, f in zip(call.step.fields, call.fields, strict=True)}
        arrays |= {name: np.array(value, call.step.dtype) for name, value in call.scalars.items()}
        arrays[STEPS] = np.array(scalars[STEPS], np.int64)
        return session.current().run(program, arrays, check)

    def compile(
        self, /, *args: object, steps: int = 1, target: str | None = None, **kwargs: object
    ) -> Executable:
        """Generate code without running it. Scalars may be left out, as they are run-time values.

        Those given, and `steps`, are what the saved program uses when it gets no input file.
        """
        options = _options_for(target)
        call = self._trace(self._bind(args, kwargs, complete=False))
        module = emit(call.step, {**call.scalars, STEPS: _step_count(steps)})
        return session.current().compile(module, options).executable

    def _bind(
        self, args: Sequence[object], kwargs: Mapping[str, object], complete: bool
    ) -> inspect.BoundArguments:
        if Trace.active():
            refuse("a stencil cannot be run inside another", f"call it: {self._name}(...)")
        bind = self._signature.bind if complete else self._signature.bind_partial
        try:
            bound = bind(*args, **kwargs)
        except TypeError as error:
            refuse(f"{self._name}{self._signature}: {error}")
        bound.apply_defaults()
        bound.arguments = {
            name: bound.arguments.get(name, _OMITTED) for name in self._signature.parameters
        }
        return bound

    def _trace(self, bound: inspect.BoundArguments) -> _Call:
        trace = Trace()
        given = dict(bound.arguments)
        scalars = [name for name, value in given.items() if _is_scalar(value)]
        with trace.recording():
            for name, value in given.items():
                if isinstance(value, Field):
                    trace.number(value, name)
                elif isinstance(value, Integral) and name in scalars:
                    bound.arguments[name] = IntegerScalar(name, int(value))
                elif name in scalars:
                    bound.arguments[name] = Expression(SCALAR, (), name)
            try:
                self._function(*bound.args, **bound.kwargs)
            except PhotomaskError:
                raise
            except Exception as error:
                self._explain(error, given)
            if not trace.updates:
                cause = f"{self._name} updates no field"
                raise PhotomaskError(cause, self._location, "assign to u.next")
            histories = {
                update.field: tuple(f._number() for f in trace.fields[update.field]._history())
                for update in trace.updates
            }
        used = {operand for node in trace.nodes for operand in node.operands}
        used |= {update.node for update in trace.updates}
        # The scalars are the first nodes. One that only shaped the stencil is no argument of it.
        scalars = [name for position, name in enumerate(scalars) if position in used]
        step = Step(
            self._name,
            self._location,
            trace.grid.shape,
            trace.grid.dtype.name,
            _distinct(trace.names, taken=[*scalars, STEPS]),
            tuple(scalars),
            tuple(histories.get(field, ()) for field in range(len(trace.fields))),
            tuple(trace.nodes),
            tuple(trace.updates),
        )
        values = {
            name: representable(given[name], trace.grid.dtype)
            for name in scalars
            if given[name] is not _OMITTED
        }
        return _Call(step, trace.fields, values)

    def _explain(self, error: Exception, given: Mapping[str, object]) -> NoReturn:
        """Turn what Python raised in the function's body into a located message."""
        remedy = None
        if any(isinstance(value, np.ndarray) and value.ndim > 1 for value in given.values()):
            remedy = "pass fields, not NumPy arrays: grid.field(array)"
        elif "'Expression' object" in str(error):
            remedy = "only a field has .next and .prev; to count with an integer n, take int(n)"
        raise PhotomaskError(
            f"{type(error).__name__}: {error}", raised_at(error), remedy
        ) from error


def stencil(function: Callable[..., object]) -> Stencil:
    """Make a stencil of a function that assigns to the `.next` of one or more fields."""
    return Stencil(function)


def _is_scalar(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 0
    return value is _OMITTED or (isinstance(value, Real) and not isinstance(value, bool))


def _options_for(target: str | None) -> TargetOptions:
    if target is not None and target not in tuple(BACKENDS):
        refuse(f"there is no target {target!r}", f"choose from {', '.join(BACKENDS)}")
    return session.current().options_for(target)


def _step_count(steps: object) -> int:
    if not isinstance(steps, Integral) or not 0 <= int(steps) < 2**63:
        refuse(f"steps={steps!r} is not a number of steps", "give an integer, 0 or more")
    return int(steps)


def _distinct(names: Sequence[str], taken: Sequence[str]) -> tuple[str, ...]:
    """A parameter may already be called `u_prev`; what comes later then gets underscores."""
    chosen = list(taken)
    for name in names:
        while name in chosen:
            name += "_"
        chosen.append(name)
    return tuple(chosen[len(taken) :])
