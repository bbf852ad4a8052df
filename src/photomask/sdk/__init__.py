"""The vendor SDK's commands and host API, on our compiler and simulator."""

from photomask.sdk.commands import run_command
from photomask.sdk.modules import stand_ins

__all__ = ["run_command", "stand_ins"]
