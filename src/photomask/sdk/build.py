"""The folder that compiling leaves for the host: the image, `out.json` and the stream ports."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from photomask.errors import PhotomaskError
from photomask.files import write_folder
from photomask.isa.image import Direction, FabricImage
from photomask.isa.storage import load_image, save_image
from photomask.progress import tell

IMAGE_FILE = "image.photomask"
CORE_FILE = "core.npz"
_SUMMARY_FILE = "out.json"
_SUMMARY_VERSION = 1


class Stream(NamedTuple):
    """Where the host's wavelets cross into or out of a router, in a program without memcpy."""

    is_input: bool
    x: int
    y: int
    side: Direction
    color: int


def save_build(folder: Path, image: FabricImage, streams: Mapping[str, Stream]) -> None:
    summary = {
        "version": _SUMMARY_VERSION,
        "arch": image.machine,
        # Text, as on the command line: host scripts all apply int().
        "params": {name: str(value) for name, value in image.params.items()},
        "colors": {name: str(value) for name, value in image.colors.items()},
        "streams": streams,
    }
    write_folder(folder, {})
    save_image(image, folder / IMAGE_FILE)
    write_folder(folder, {_SUMMARY_FILE: json.dumps(summary, indent=2) + "\n"})
    exports = {"rpc_symbols": list(_describe_exports(image))}
    write_folder(folder / "bin", {"out_rpc.json": json.dumps(exports, indent=2) + "\n"})
    (folder / CORE_FILE).unlink(missing_ok=True)


def _describe_exports(image: FabricImage) -> Iterator[dict[str, object]]:
    """In the vendor's format, which host scripts read to check names and types."""
    data = {name: item for p in image.programs for name, item in p.exported_data.items()}
    functions = {name: item for p in image.programs for name, item in p.exported_functions.items()}
    for number, (name, type_) in enumerate(
        zip(image.exported_names, image.exported_types, strict=True)
    ):
        entry: dict[str, object] = {"id": number, "name": name, "type": type_}
        if name in data:
            yield entry | {"kind": "Var", "immutable": int(not data[name].mutable)}
        elif name in functions:
            inputs = [{"name": n, "type": t} for n, t in functions[name].parameters]
            yield entry | {"kind": "Func", "inputs": inputs}


def load_build(folder: Path) -> FabricImage:
    if not (folder / IMAGE_FILE).exists():
        raise PhotomaskError(
            f"{folder} holds no program compiled by photomask",
            remedy="give the folder that `cslc -o` wrote under `photomask sdk`",
        )
    return load_image(folder / IMAGE_FILE)


def load_streams(folder: Path) -> dict[str, Stream]:
    path = folder / _SUMMARY_FILE
    try:
        return {
            name: Stream(bool(is_input), int(x), int(y), Direction(side), int(color))
            for name, (is_input, x, y, side, color) in json.loads(path.read_bytes())[
                "streams"
            ].items()
        }
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise PhotomaskError(
            f"{path} is missing or damaged", remedy="compile the program again"
        ) from None


def show_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        tell(warning)
