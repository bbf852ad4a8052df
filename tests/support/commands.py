"""Running the `photomask` command, in this process or in its own."""

import contextlib
import io
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import numpy as np

from photomask.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
COMMAND = [sys.executable, "-m", "photomask"]


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str


def photomask(*words):
    stdout, stderr = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
    return Outcome(status, stdout.getvalue(), stderr.getvalue())


def photomask_process(*words, **options):
    command = [*COMMAND, *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    return Outcome(done.returncode, done.stdout, done.stderr)


def write(path, text):
    path.write_text(textwrap.dedent(text).lstrip("\n"))
    return path


def run_mlir(folder, text, inputs, *options):
    """The fields that a program leaves, by name."""
    program, given, result = folder / "program.mlir", folder / "in.npz", folder / "out.npz"
    np.savez(given, **inputs)
    outcome = photomask("run", write(program, text), "--input", given, "--output", result, *options)
    assert outcome.status == 0, outcome.stderr
    with np.load(result) as fields:
        return dict(fields)
