"""What a compilation is asked to do; the counterpart of the flags of `cslc`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from photomask.machine import Machine


@dataclass(frozen=True)
class Options:
    machine: Machine
    params: Mapping[str, int] = field(default_factory=dict)
    colors: Mapping[str, int] = field(default_factory=dict)
    # By default, the smallest fabric and offset that hold the program.
    fabric_size: tuple[int, int] | None = None
    offset: tuple[int, int] | None = None
    memcpy: bool = True
    west_buffer: int = 0
    east_buffer: int = 0
    fp16_format: str = "f16"
    # Fabric DSDs with no `.simd_mode` carry two 16-bit elements to a wavelet, as under SdkLayout.
    pack_16bit: bool = False
    import_paths: tuple[Path, ...] = ()
    # Accept the SDK 2.10 dialect alone, not that of 1.4.
    strict: bool = False
