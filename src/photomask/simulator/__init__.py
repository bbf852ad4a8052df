"""The wafer simulator: runs a FabricImage, takes the host's commands, and explains what stalls."""

from photomask.simulator.commands import Command, Rectangle
from photomask.simulator.debugger import Debugger, Stop
from photomask.simulator.profile import Profile
from photomask.simulator.simulator import DEFAULT_SPIN_LIMIT, LogRecord, Simulator

__all__ = [
    "DEFAULT_SPIN_LIMIT",
    "Command",
    "Debugger",
    "LogRecord",
    "Profile",
    "Rectangle",
    "Simulator",
    "Stop",
]
