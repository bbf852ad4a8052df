"""The wafers as data."""

from photomask.machine.costs import MODEL_ERROR, Costs
from photomask.machine.description import MACHINES, WSE2, WSE3, Machine, MemcpyReserve
from photomask.machine.overrides import read_costs, with_costs

__all__ = [
    "MACHINES",
    "MODEL_ERROR",
    "WSE2",
    "WSE3",
    "Costs",
    "Machine",
    "MemcpyReserve",
    "read_costs",
    "with_costs",
]
