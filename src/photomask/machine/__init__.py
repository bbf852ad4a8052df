"""The wafers as data."""

from photomask.machine.description import MACHINES, WSE2, WSE3, Machine, MemcpyReserve

__all__ = ["MACHINES", "WSE2", "WSE3", "Machine", "MemcpyReserve"]
