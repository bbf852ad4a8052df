"""`photomask sdk`."""

from __future__ import annotations

from argparse import Namespace

from photomask.sdk import run_command


def main(options: Namespace) -> int:
    return run_command(options.words, options.shuffle, options.timed, options.costs)
