"""Run a compiled folder in this process, on our CSL compiler and simulator."""

from __future__ import annotations

import runpy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from photomask.backends.interface import Arrays, TargetOptions
from photomask.backends.wafer.host.run import Outcome
from photomask.errors import PhotomaskError

# Runs the program on the arrays, and reports the steps done as it goes.
Runner = Callable[[Arrays, Callable[[int], None]], Outcome]


@contextmanager
def simulated(
    folder: Path,
    flags: list[str],
    options: TargetOptions,
    on_cycles: Callable[[int], None] | None = None,
) -> Iterator[Runner]:
    # Imported late, since compiling needs no simulator.
    from photomask.sdk import stand_ins
    from photomask.sdk.cslc import compile_command

    compile_command(flags, folder, strict=True)
    script = runpy.run_path(str(folder / "run.py"))
    listeners: list[Callable[[int], None]] = []

    def on_tick(peek: Callable[[str, int, int], bytes]) -> None:
        begun = int.from_bytes(peek("steps", 0, 0)[:4], "little", signed=True)
        for listener in listeners:
            listener(max(begun - 1, 0))

    # Our programs count their steps, so one that stays on a single PE for long is not spinning.
    with stand_ins(options.shuffle, on_tick, options.timed, options.costs, spin_limit=2**63):
        wafer = script["Wafer"](folder)

    def run(arrays: Arrays, on_step: Callable[[int], None]) -> Outcome:
        listeners[:] = [on_step]
        before = wafer.runtime.profile().launched if options.timed else 0
        try:
            outcome = Outcome(*wafer.run(arrays))
        except script["Refusal"] as refusal:
            raise PhotomaskError(str(refusal)) from None
        if options.timed and on_cycles:
            on_cycles(int((wafer.runtime.profile().launched - before).max()))
        return outcome

    # It is not stopped: that would first finish an interrupted run, and there is nothing to flush.
    yield run
