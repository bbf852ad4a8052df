"""Run a compiled folder in this process, on our CSL compiler and simulator."""

from __future__ import annotations

import runpy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from photomask.backends.interface import Arrays, TargetOptions
from photomask.backends.wafer.host.run import Outcome
from photomask.errors import PhotomaskError

if TYPE_CHECKING:
    from photomask.simulator import Profile

# Runs the program on the arrays, and reports the steps done as it goes.
Runner = Callable[[Arrays, Callable[[int], None]], Outcome]


def clocks(profile: Profile, manifest: Mapping[str, Any]) -> NDArray[np.uint64]:
    """The cycles that each PE has spent in runs. With tables a launch ends before its run does."""
    if manifest.get("tables"):
        return np.full_like(profile.launched, profile.cycles)
    return profile.launched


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
        before = clocks(wafer.runtime.profile(), wafer.manifest) if options.timed else 0
        try:
            outcome = Outcome(*wafer.run(arrays))
        except script["Refusal"] as refusal:
            raise PhotomaskError(str(refusal)) from None
        if options.timed and on_cycles:
            on_cycles(int((clocks(wafer.runtime.profile(), wafer.manifest) - before).max()))
        return outcome

    # It is not stopped: that would first finish an interrupted run, and there is nothing to flush.
    yield run
