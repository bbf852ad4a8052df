"""The `photomask` command. Each subcommand imports what it needs, so that `--help` is instant."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from photomask.cli.options import parse
from photomask.errors import PhotomaskError
from photomask.progress import tell

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    try:
        options = parse(sys.argv[1:] if argv is None else argv)
        status: int = import_module(f"photomask.cli.{options.command}").main(options)
        sys.stdout.flush()
    except PhotomaskError as error:
        tell(error)
        return 1
    except MemoryError:
        tell(PhotomaskError("this machine ran out of memory", remedy="run a smaller grid"))
        return 1
    except KeyboardInterrupt:
        tell("interrupted")
        return _INTERRUPTED
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status
