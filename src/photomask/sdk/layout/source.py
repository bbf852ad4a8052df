"""The text of the `layout.csl` that a set of wired regions stands for."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise

from photomask.errors import PhotomaskError
from photomask.files import read_source
from photomask.isa.image import Direction
from photomask.sdk.layout.elements import Color, IntVector, Position
from photomask.sdk.layout.region import CodeRegion
from photomask.sdk.layout.wiring import ColorKey, Net

# A builtin, and its arguments after the coordinates.
Call = tuple[str, str]


def color_typed_params(region: CodeRegion) -> set[str]:
    """SDK 1.4 hands a Color to a `param c: color`; SDK 2.10 hands its id to a `param c: u16`."""
    text = re.sub(r"//.*", "", read_source(region.source))
    return set(re.findall(r"\bparam\s+(\w+)\s*:\s*color\b", text))


def layout_source(regions: Sequence[CodeRegion], nets: Mapping[ColorKey, Net]) -> str:
    code = _tile_code(regions, nets)
    used = set(code).union(*(net.pes for net in nets.values()))
    width, height = (1 + max(axis) for axis in zip(*used, strict=True))

    calls: defaultdict[Call, list[IntVector]] = defaultdict(list)
    for pe in (IntVector(x, y) for y in range(height) for x in range(width)):
        calls["@set_tile_code", code.get(pe, '"<empty>"')].append(pe)
    for net in dict.fromkeys(nets.values()):
        texts = {route: _color_config(route) for route in set(net.routes.values())}
        for pe, route in net.routes.items():
            calls["@set_color_config", f"@get_color({net.color}), {texts[route]}"].append(pe)

    lines = [
        "// Written by SdkLayout.compile.",
        "layout {",
        f"  @set_rectangle({width}, {height});",
    ]
    for (builtin, arguments), pes in calls.items():
        for columns, rows in _rectangles(pes):
            (outer, x), (inner, y) = _loop("x", columns), _loop("y", rows)
            ends = " }" * (bool(outer) + bool(inner))
            lines.append(f"  {outer}{inner}{builtin}({x}, {y}, {arguments});{ends}")
    return "\n".join([*lines, "}", ""])


def _tile_code(regions: Sequence[CodeRegion], nets: Mapping[ColorKey, Net]) -> dict[IntVector, str]:
    code: dict[IntVector, str] = {}
    for region in regions:
        colors = color_typed_params(region)
        path = json.dumps(str(region.source), ensure_ascii=False)
        for local in region.within(region.whole):
            fields = []
            for name, value in region.params[local].items():
                number = nets[value.key].color if isinstance(value, Color) else value
                fields.append(f".{name} = {f'@get_color({number})' if name in colors else number}")
            if (pe := region.absolute(local)) in code:
                raise PhotomaskError(
                    f"the region {region.name} overlaps another at {tuple(pe)}",
                    remedy="move it with place(x, y)",
                )
            code[pe] = f"{path}, .{{ {', '.join(fields)} }}"
    return code


def _color_config(positions: tuple[Position, ...]) -> str:
    switches = []
    for number, (before, after) in enumerate(pairwise(positions), start=1):
        changes = []
        if after.rx and after.rx != before.rx:
            changes.append(f".rx = {_directions(after.rx)}")
        if after.tx != before.tx or not changes:
            changes.append(f".tx = {_directions(after.tx)}")
        switches.append(f".pos{number} = .{{ {', '.join(changes)} }}")
    rx, tx = map(_directions, positions[0])
    rest = f", .switches = .{{ {', '.join(switches)} }}" if switches else ""
    return f".{{ .routes = .{{ .rx = {rx}, .tx = {tx} }}{rest} }}"


def _directions(sides: Direction) -> str:
    names = [str(side.name) for side in sides]
    return names[0] if len(names) == 1 else f".{{ {', '.join(names)} }}"


def _loop(name: str, values: range) -> tuple[str, str]:
    """The head of a loop over `values`, if there are several, and the expression for one."""
    if len(values) == 1:
        return "", str(values.start)
    return f"for (@range(u16, {values.start}, {values.stop}, 1)) |{name}| {{ ", name


def _rectangles(pes: list[IntVector]) -> Iterator[tuple[range, range]]:
    """Cover `pes`, so that the text does not grow with a region's area."""
    rows_of: defaultdict[range, list[int]] = defaultdict(list)
    for y, row in groupby(sorted(pes, key=lambda pe: (pe.y, pe.x)), key=lambda pe: pe.y):
        for columns in _runs([pe.x for pe in row]):
            rows_of[columns].append(y)
    for columns, rows in rows_of.items():
        for run in _runs(rows):
            yield columns, run


def _runs(numbers: list[int]) -> Iterator[range]:
    for _, pairs in groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0]):
        run = [number for _, number in pairs]
        yield range(run[0], run[-1] + 1)
