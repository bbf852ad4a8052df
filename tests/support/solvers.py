"""Programs with reductions, points and snapshots, and what NumPy makes of them."""

import itertools
import json

import numpy as np
from support.wafer import expand, star, weighted_sum


def bounds(box):
    return f"(<{[low for low, _ in box]}, {[high for _, high in box]}>)"


def whole(shape, halo=0):
    return [(-halo, n + halo) for n in shape]


def cells_of(array, box, halo=1):
    return array[tuple(slice(low + halo, high + halo) for low, high in box)]


def smoothed(u, periodic=False):
    """The interior after one step, in f64."""
    inner = whole([n - 2 for n in u.shape])
    if periodic:
        u = np.pad(cells_of(u, inner), 1, "wrap")
    return sum(
        weight * cells_of(u, np.array(inner) + np.array(offset)[:, None]).astype(np.float64)
        for offset, weight in star(1, u.ndim).items()
    )


def smoothing(source, rank):
    return f"""stencil.apply(%u = {source} : TEMP) -> (TEMP) {{
      {weighted_sum(star(1, rank))}
      stencil.return %result : f32
    }}"""


def reductions(shape, box):
    """Records the sum, min and max of arg0 over `box` in arg1, arg2 and arg3."""
    lines = "\n".join(
        f"""%{kind} = grid.reduce "{kind}" %cells{bounds(box)} : TEMP -> f32
        grid.record %{kind} to %{kind}s : f32, memref<?xf32>"""
        for kind in ("sum", "min", "max")
    )
    text = f"""
    func.func @all(%f: FIELD, %sums: memref<?xf32>, %mins: memref<?xf32>, %maxs: memref<?xf32>) {{
      %all = stencil.load %f : FIELD -> TEMP
      %new = {smoothing("%all", len(shape))}
      %cells = stencil.load %f : FIELD -> TEMP
      {lines}
      stencil.store %new to %f{bounds(whole(shape))} : TEMP to FIELD
      func.return
    }}"""
    return expand(text, shape, 1)


def power_iteration(shape):
    """Smooths arg0 and divides it by its norm, until it moves less than arg2 or arg3 steps pass.

    arg1 gets each step's largest move.
    """
    centre, inner = [0] * len(shape), bounds(whole(shape))
    text = f"""
    func.func @power(%f: FIELD, %moves: memref<?xf32>, %epsilon: f32, %most: i32) {{
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %steps = scf.while (%t = %zero) : (i32) -> i32 {{
        %old = stencil.load %f : FIELD -> TEMP
        %new = {smoothing("%old", len(shape))}
        %squares = stencil.apply(%v = %new : TEMP) -> (TEMP) {{
          %x = stencil.access %v{centre} : TEMP
          %xx = arith.mulf %x, %x : f32
          stencil.return %xx : f32
        }}
        %total = grid.reduce "sum" %squares{inner} : TEMP -> f32
        %norm = math.sqrt %total : f32
        %unit, %moved = stencil.apply(%v = %new : TEMP, %w = %old : TEMP, %n = %norm : f32)
            -> (TEMP, TEMP) {{
          %x = stencil.access %v{centre} : TEMP
          %y = stencil.access %w{centre} : TEMP
          %q = arith.divf %x, %n : f32
          %d = arith.subf %q, %y : f32
          %size = math.absf %d : f32
          stencil.return %q, %size : f32, f32
        }}
        stencil.store %unit to %f{inner} : TEMP to FIELD
        %move = grid.reduce "max" %moved{inner} : TEMP -> f32
        grid.record %move to %moves : f32, memref<?xf32>
        %next = arith.addi %t, %one : i32
        %large = arith.cmpf uge, %move, %epsilon : f32
        %early = arith.cmpi slt, %next, %most : i32
        %more = arith.andi %large, %early : i1
        scf.condition(%more) %next : i32
      }} do {{
      ^bb0(%count: i32):
        scf.yield %count : i32
      }}
      func.return
    }}"""
    return expand(text, shape, 1)


def numpy_power_iteration(arrays):
    """The field, and each step's largest move."""
    u, moves = arrays["arg0"].astype(np.float64), []
    inner = cells_of(u, whole([n - 2 for n in u.shape]))
    while not moves or (moves[-1] >= arrays["arg2"] and len(moves) < arrays["arg3"]):
        new = smoothed(u)
        new /= np.linalg.norm(new)
        moves.append(np.abs(new - inner).max())
        inner[...] = new
    return u, np.array(moves)


def survey(shape, sources, receivers, every=3, box=None, periodic=False):
    """Smooths u into v and back, with sources scaled by m, receivers, snapshots and a total."""
    rank, box = len(shape), box or whole(shape)
    frame = "x".join(str(high - low) for low, high in box)
    kinds = json.dumps(["periodic"] * rank)
    arguments = {
        **dict.fromkeys("uvm", "FIELD"),
        "sources": f"memref<{sources}x{rank}xf32>",
        "series": f"memref<?x{sources}xf32>",
        "receivers": f"memref<{receivers}x{rank}xf32>",
        "traces": f"memref<?x{receivers}xf32>",
        "frames": f"memref<?x{frame}xf32>",
        "totals": "memref<?xf32>",
        "gain": "f32",
        "steps": "index",
    }
    signature = ", ".join(
        f'%the_{name}: {kind} {{photomask.name = "{name}"}}' for name, kind in arguments.items()
    )
    text = """
    func.func @survey({signature}) {{
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %scale = stencil.load %the_m : FIELD -> TEMP
      %end:2 = scf.for %t = %zero to %the_steps step %one iter_args(%now = %the_u, %next = %the_v)
          -> (FIELD, FIELD) {{
        %old = stencil.load %now : FIELD -> TEMP
        {extension}
        %new = {smoothing}
        stencil.store %new to %next{inner} : TEMP to FIELD
        grid.inject %the_series at %the_sources into %next{box} times %the_gain, %scale
          : {series}, {sources}, FIELD, f32, TEMP
        %after = stencil.load %next : FIELD -> TEMP
        grid.sample %after{box} at %the_receivers to %the_traces : TEMP, {receivers}, {traces}
        grid.snapshot %after{box} to %the_frames every {every} : TEMP, {frames}
        %total = grid.reduce "sum" %after{box} : TEMP -> f32
        grid.record %total to %the_totals : f32, {totals}
        scf.yield %next, %now : FIELD, FIELD
      }}
      func.return
    }}""".format(
        signature=signature,
        extension=f"%round = grid.extend %old{bounds(whole(shape))} {kinds} : TEMP -> TEMP",
        smoothing=smoothing("%round" if periodic else "%old", rank),
        inner=bounds(whole(shape)),
        box=bounds(box),
        every=every,
        **arguments,
    )
    return expand(text, shape, 1)


def survey_arrays(shape, sources, receivers, steps, every=3, box=None, seed=0):
    """Tables have a row for each step. The outputs start as noise, which shows what is missed."""
    generator, box = np.random.default_rng(seed), box or whole(shape)
    shapes = {
        **dict.fromkeys("uvm", tuple(n + 2 for n in shape)),
        "series": (steps, len(sources)),
        "traces": (steps, len(receivers)),
        "frames": (steps // every, *(high - low for low, high in box)),
        "totals": steps,
    }
    arrays = {name: generator.uniform(0.5, 1, size) for name, size in shapes.items()}
    arrays |= {"sources": sources, "receivers": receivers, "gain": 0.75}
    arrays = {name: np.array(values, np.float32) for name, values in arrays.items()}
    return arrays | {"steps": np.array(steps)}


def _corners(positions, box):
    for point, position in enumerate(positions.astype(np.float64)):
        if not np.isfinite(position).all():
            continue
        for cell in itertools.product(*((int(p // 1), int(p // 1) + 1) for p in position)):
            if all(low <= c < high for c, (low, high) in zip(cell, box, strict=True)):
                yield point, tuple(c + 1 for c in cell), np.prod(1 - np.abs(position - cell))


def numpy_survey(arrays, every=3, box=None, periodic=False):
    out = {name: array.astype(np.float64) for name, array in arrays.items()}
    now, following = out["u"], out["v"]
    inner = whole([n - 2 for n in now.shape])
    box = box or inner
    sources, receivers = (list(_corners(arrays[name], box)) for name in ("sources", "receivers"))
    for step in range(arrays["steps"]):
        cells_of(following, inner)[...] = smoothed(now, periodic)
        for point, cell, weight in sources if step < len(out["series"]) else ():
            following[cell] += weight * out["series"][step, point] * out["gain"] * out["m"][cell]
        row = np.zeros(len(out["receivers"]))
        for point, cell, weight in receivers:
            row[point] += weight * following[cell]
        out["traces"][step : step + 1] = row
        out["totals"][step : step + 1] = cells_of(following, box).sum()
        if (step + 1) % every == 0:
            out["frames"][step // every : step // every + 1] = cells_of(following, box)
        now, following = following, now
    return {name: out[name] for name in ("u", "v", "m", "traces", "frames", "totals")}
