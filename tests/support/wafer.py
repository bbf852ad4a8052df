"""Writing stencil programs briefly, and lowering them with chosen settings."""

import tempfile
from pathlib import Path

import numpy as np

from photomask.backends import wafer
from photomask.backends.interface import TargetOptions
from photomask.backends.wafer.emit.folder import cslc_arguments, folder_of
from photomask.backends.wafer.host.simulated import simulated
from photomask.dialects import make_context
from photomask.dialects.program import arguments_of
from photomask.driver.targets import compile_for
from photomask.files import write_folder
from photomask.frontends import mlir
from photomask.passes.check import check

CONTEXT = make_context(wafer.DIALECTS)


def checked(text):
    module = mlir.parse(text, "program.mlir", CONTEXT)
    check(module)
    return module


def lower(module, *settings, until=None, skip=()):
    """Run the ladder on a copy, with `settings` in place of the default passes of their kinds."""
    module, chosen = module.clone(), {type(setting): setting for setting in settings}
    for kind in wafer.PASSES:
        if kind not in skip:
            (chosen.get(kind) or kind()).apply(CONTEXT, module)
            module.verify()
        if kind.name == until:
            break
    return module


def count(module, name):
    return sum(op.name == name for op in module.walk())


def random_arrays(module, seed=0, **given):
    generator = np.random.default_rng(seed)
    return {
        name: generator.uniform(-1, 1, shape).astype(dtype)
        if shape
        else np.array(given.get(name, default), dtype)
        for name, dtype, shape, default, _ in arguments_of(module)
    }


def copied(arrays):
    return {name: array.copy() for name, array in arrays.items()}


def run(module, arrays, target="wse3", **options):
    """The arrays after a run. Those given stay as they are."""
    executable, arrays = compile_for(module, TargetOptions(target, **options)), copied(arrays)
    try:
        executable.run(arrays, lambda done, total: None)
    finally:
        executable.close()
    return arrays


def run_lowered(lowered, arrays, shuffle=None, on_cycles=None):
    arrays = copied(arrays)
    with tempfile.TemporaryDirectory() as folder:
        write_folder(Path(folder), folder_of(lowered))
        flags, options = (
            cslc_arguments(lowered, False),
            TargetOptions(shuffle=shuffle, timed=bool(on_cycles)),
        )
        with simulated(Path(folder), flags, options, on_cycles) as runner:
            runner(arrays, lambda done: None)
    return arrays


def field_type(shape, halo=0, element="f32"):
    return f"!stencil.field<{'x'.join(f'[{-halo},{n + halo}]' for n in shape)}x{element}>"


def star(radius, rank=3):
    """A different weight for each point, so that none can stand in for another."""
    offsets = [(0,) * rank] + [
        tuple(step * (a == axis) for a in range(rank))
        for axis in range(rank)
        for step in range(-radius, radius + 1)
        if step
    ]
    return {offset: (1 + n / len(offsets)) / 1.5 / len(offsets) for n, offset in enumerate(offsets)}


def weighted_sum(weights):
    """Lines that compute %result from the temp %u."""
    lines = []
    for n, (offset, weight) in enumerate(weights.items()):
        lines += [
            f"%a{n} = stencil.access %u{list(offset)} : TEMP",
            f"%w{n} = arith.constant {weight:.9e} : f32",
            f"%p{n} = arith.mulf %w{n}, %a{n} : f32",
        ]
        if n:
            lines.append(f"%s{n} = arith.addf %{'s' if n > 1 else 'p'}{n - 1}, %p{n} : f32")
    last = f"%{'s' if len(weights) > 1 else 'p'}{len(weights) - 1}"
    return "\n".join(lines).replace(f"{last} =", "%result =")


def sweep(shape, halo, body, in_place=False):
    """arg2 steps of `body` from arg0 to arg1 and back. It has arg3 as %k, and the step as %n."""
    text = f"""
    func.func @sweep(%p: FIELD, %q: FIELD, %steps: index, %scalar: f32) {{
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %end:2 = scf.for %t = %zero to %steps step %one iter_args(%now = %p, %next = %q)
          -> (FIELD, FIELD) {{
        %old = stencil.load %now : FIELD -> TEMP
        %new = stencil.apply(%u = %old : TEMP, %k = %scalar : f32, %n = %t : index) -> (TEMP) {{
          {body}
          stencil.return %result : f32
        }}
        stencil.store %new to %{"now" if in_place else "next"}(<{[0] * len(shape)}, {list(shape)}>)
          : TEMP to FIELD
        scf.yield {"%now, %next" if in_place else "%next, %now"} : FIELD, FIELD
      }}
      func.return
    }}
    """
    return expand(text, shape, halo)


def expand(text, shape, halo):
    temp = f"!stencil.temp<{'?x' * len(shape)}f32>"
    return text.replace("FIELD", field_type(shape, halo)).replace("TEMP", temp)


def numpy_sweep(arrays, halo, weights):
    """What `sweep` of `weighted_sum(weights)` gives, in f64."""
    now, following = fields = [arrays[name].astype(np.float64) for name in ("arg0", "arg1")]

    def at(offset):
        return tuple(slice(halo + d, n - halo + d) for d, n in zip(offset, now.shape, strict=True))

    for _ in range(arrays["arg2"]):
        following[at([0] * now.ndim)] = sum(w * now[at(offset)] for offset, w in weights.items())
        now, following = following, now
    return dict(zip(("arg0", "arg1"), fields, strict=True))
