"""Compiling and running CSL on a single PE."""

import textwrap

from photomask.csl import Options, compile_layout
from photomask.machine import MACHINES

LAYOUT = """
layout {
  @set_rectangle(1, 1);
  @set_tile_code(0, 0, "pe.csl");
}
"""
START = """
task start() void { main(); }
comptime {
  @bind_local_task(start, @get_local_task_id(20));
  @activate(@get_local_task_id(20));
}
"""


def compile_files(folder, files, machine="wse3", **options):
    for name, text in files.items():
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n"))
    return compile_layout(folder / "layout.csl", Options(MACHINES[machine], **options))


def compile_pe(folder, source, files=(), **options):
    """`source` defines `fn main() void`, which runs when the PE starts."""
    pe = textwrap.dedent(source) + START
    return compile_files(folder, {"layout.csl": LAYOUT, "pe.csl": pe, **dict(files)}, **options)


def run_pe(folder, source, files=(), **options):
    """A reader of the PE's variables once it has finished."""
    from photomask.simulator import Simulator

    simulator = Simulator(compile_pe(folder, source, files, **options))
    simulator.settle()
    return lambda name: simulator.read(0, 0, name)
