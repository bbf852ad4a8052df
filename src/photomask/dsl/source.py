"""Finding the place in the user's Python that an operation or an error belongs to."""

from __future__ import annotations

import sys
import traceback
from functools import lru_cache
from itertools import islice
from types import CodeType, FrameType
from typing import NoReturn

from photomask.errors import Location, PhotomaskError

_LIBRARIES = ("photomask", "numpy", "contextlib")


def _is_users(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES


@lru_cache(maxsize=4096)
def _location(file: str, code: CodeType, instruction: int) -> Location:
    line, _, column, _ = next(islice(code.co_positions(), instruction // 2, None))
    return Location(file, line or 0, 0 if column is None else column + 1)


def caller() -> Location:
    """What the user's code is executing."""
    frame = sys._getframe(1)
    while not _is_users(frame) and frame.f_back:
        frame = frame.f_back
    # Equal code in two files compares equal, so the file is part of the cache's key.
    return _location(frame.f_code.co_filename, frame.f_code, frame.f_lasti)


def raised_at(error: BaseException) -> Location | None:
    """The last line of the user's code on the way to `error`."""
    steps = reversed(list(traceback.walk_tb(error.__traceback__)))
    places = (Location(frame.f_code.co_filename, line) for frame, line in steps if _is_users(frame))
    return next(places, None)


def refuse(cause: str, remedy: str | None = None) -> NoReturn:
    raise PhotomaskError(cause, caller(), remedy)
