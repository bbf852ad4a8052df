"""A user's changes to a machine's costs, from Python or from a JSON file."""

from __future__ import annotations

import difflib
import json
from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from photomask.errors import Location, PhotomaskError
from photomask.machine.costs import Costs
from photomask.machine.description import MACHINES, Machine

FORMAT_VERSION = 1
_EXAMPLE = 'a file of costs looks like {"version": 1, "costs": {"hop_latency": 2}}'


def with_costs(machine: Machine, changes: Mapping[str, Any]) -> Machine:
    """The machine with some costs replaced. `simd_widths` need name only the widths that change."""
    _check_names(changes, [spec.name for spec in fields(Costs)], "cost")
    merged = dict(changes)
    if isinstance(widths := merged.get("simd_widths"), Mapping):
        _check_names(widths, machine.costs.simd_widths, "operation")
        merged["simd_widths"] = {**machine.costs.simd_widths, **widths}
    return replace(machine, costs=replace(machine.costs, **merged))


def read_costs(path: Path) -> dict[str, Any]:
    """The changes that a file asks for, checked."""
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise PhotomaskError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise PhotomaskError(f"{path} is not JSON: {error}", remedy=_EXAMPLE) from None
    where = Location(str(path))
    if not isinstance(document, dict) or "version" not in document:
        raise PhotomaskError("this file has no version", where, _EXAMPLE)
    if document["version"] != FORMAT_VERSION:
        cause = f"this file has version {document['version']!r}, and only {FORMAT_VERSION} is known"
        raise PhotomaskError(cause, where)
    changes = document.get("costs")
    if not isinstance(changes, dict) or len(document) != len(("version", "costs")):
        raise PhotomaskError('this file must hold "version" and "costs" alone', where, _EXAMPLE)
    try:
        for machine in MACHINES.values():
            with_costs(machine, changes)
    except PhotomaskError as error:
        raise PhotomaskError(error.cause, where, error.remedy) from None
    return changes


def _check_names(given: Collection[str], known: Collection[str], noun: str) -> None:
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(str(name), known, 1)
            remedy = f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}"
            raise PhotomaskError(f"there is no {noun} named {name!r}", remedy=remedy)
