"""The vendor's ways of saying where a program runs. Here it is always the simulator."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import NoReturn

from photomask.errors import PhotomaskError

__all__ = [
    "SdkCompileArtifacts",
    "SdkExecutionPlatform",
    "SdkTarget",
    "SimfabConfig",
    "get_platform",
    "get_simulator",
    "get_system",
]


class SdkTarget(Enum):
    WSE2 = "wse2"
    WSE3 = "wse3"


@dataclass
class SimfabConfig:
    """Only `dump_core` has an effect: it lifts the size limit on what `stop` saves."""

    num_threads: int = 16
    suppress_trace: bool = False
    dump_core: bool = False
    core_path: Path | str | None = None


@dataclass
class SdkExecutionPlatform:
    config: SimfabConfig = field(default_factory=SimfabConfig)
    target: SdkTarget = SdkTarget.WSE3

    def is_simulation(self) -> bool:
        return True

    def is_system(self) -> bool:
        return False


@dataclass
class SdkCompileArtifacts:
    artifacts_path: Path | str

    def __fspath__(self) -> str:
        return str(self.artifacts_path)


def get_simulator(
    config: SimfabConfig | None = None, target: SdkTarget = SdkTarget.WSE3
) -> SdkExecutionPlatform:
    return SdkExecutionPlatform(config or SimfabConfig(), target)


def get_system(cmaddr: str) -> NoReturn:
    raise PhotomaskError(
        f"photomask's SdkRuntime is a simulator, and cannot reach the system at {cmaddr}",
        remedy="leave out cmaddr to simulate, or run this script with the vendor's SDK",
    )


def get_platform(
    cmaddr: str | None = None,
    config: SimfabConfig | None = None,
    target: SdkTarget = SdkTarget.WSE3,
) -> SdkExecutionPlatform:
    return get_system(cmaddr) if cmaddr else get_simulator(config, target)
