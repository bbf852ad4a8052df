"""Breakpoints and single steps, from Python."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from photomask.errors import Location, PhotomaskError
from photomask.isa.encoding import decode
from photomask.isa.image import Program
from photomask.isa.table import OPCODES, Field
from photomask.simulator.simulator import Simulator

Pe = tuple[int, int]
# A step runs through our libraries without stopping.
_OUR_FILES = str(Path(__file__).resolve().parents[1])


class Stop(NamedTuple):
    """A PE that is about to run a line."""

    x: int
    y: int
    task: str
    location: Location | None


class Debugger:
    """Runs a simulator's queued commands, and stops where it is told to.

    While it is stopped, `Simulator.read`, `.pe` and `.router` show the state of any PE.
    """

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self._programs = simulator.image.programs
        # For each program, the PEs that stop at each word. None stands for all of them.
        self._breakpoints: list[dict[int, set[Pe | None]]] = [{} for _ in self._programs]
        self._stop: Stop | None = None

    def break_at(self, file: str, line: int, pe: Pe | None = None) -> None:
        """Stop before a source line. `file` may be just the end of the path."""
        suffix = Path(file).parts

        def words(program: Program) -> Iterable[int]:
            for word, location in _line_starts(program).items():
                if location.line == line and Path(location.file).parts[-len(suffix) :] == suffix:
                    yield word

        self._add(words, pe, f"no code comes from {file}:{line}")

    def break_in(self, name: str, pe: Pe | None = None) -> None:
        """Stop at the start of a task or function."""

        def words(program: Program) -> Iterable[int]:
            return (routine.entry for routine in program.functions if routine.name == name)

        self._add(words, pe, f"there is no task or function named `{name}`")

    def clear(self) -> None:
        self._breakpoints = [{} for _ in self._programs]

    def resume(self) -> Stop | None:
        """Run to the next breakpoint. None means that every command is done and all is quiet."""
        return self._run(None)

    def step(self) -> Stop | None:
        """Run until the stopped PE starts another line, or any PE meets a breakpoint."""
        if self._stop is None:
            raise PhotomaskError("no PE is stopped", remedy="set a breakpoint and call resume()")
        return self._run(self._stop[:2])

    def _add(self, words: Callable[[Program], Iterable[int]], pe: Pe | None, missing: str) -> None:
        only = None if pe is None else self._simulator._wafer.program(*pe)
        found = [
            (breakpoints, word)
            for program, breakpoints in zip(self._programs, self._breakpoints, strict=True)
            if only is None or program is only
            for word in words(program)
        ]
        if not found:
            raise PhotomaskError(missing)
        for breakpoints, word in found:
            breakpoints.setdefault(word, set()).add(pe)

    def _run(self, stepping: Pe | None) -> Stop | None:
        simulator = self._simulator
        engine = simulator._engine
        stepped = None if stepping is None else simulator._wafer.program(*stepping)
        for index, program in enumerate(self._programs):
            starts = _line_starts(program) if program is stepped else {}
            lines = [word for word, at in starts.items() if not at.file.startswith(_OUR_FILES)]
            engine.set_breakpoints(index, sorted({*self._breakpoints[index], *lines}))

        def should_stop() -> bool:
            pe = engine.stopped()
            assert pe is not None
            word = engine.describe_pe(*pe)[1]
            wanted = self._breakpoints[simulator.image.program_of[pe[1], pe[0]]].get(word, set())
            return pe == stepping or bool(wanted & {pe, None})

        self._stop = None
        try:
            if not simulator._run(lambda: False, None, should_stop):
                simulator._check_settled()
                return None
        finally:
            for index in range(len(self._programs)):
                engine.set_breakpoints(index, [])
        pe = engine.stopped()
        assert pe is not None
        state = simulator.pe(*pe)
        self._stop = Stop(*pe, str(state.task), state.location)
        return self._stop


def _line_starts(program: Program) -> dict[int, Location]:
    """The words at which control reaches a line from another line."""
    instructions = list(decode(program.words))
    locations = program.locations
    lines = [location and location[:2] for location in locations]
    starts = {routine.entry for routine in program.functions}
    previous = None
    for word, instruction in instructions:
        if lines[word] != previous:
            starts.add(word)
        previous = lines[word] or previous
        jumps = OPCODES[instruction.opcode].fields[2] is Field.TARGET
        if jumps and lines[instruction.c] != lines[word]:
            starts.add(instruction.c)
    return {word: location for word in sorted(starts) if (location := locations[word])}
