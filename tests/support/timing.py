"""Timed runs, with some costs replaced."""

from photomask.machine import MACHINES, with_costs
from photomask.simulator import DEFAULT_SPIN_LIMIT, Simulator


def timed(image, spin_limit=DEFAULT_SPIN_LIMIT, **costs):
    machine = with_costs(MACHINES[image.machine], costs)
    simulator = Simulator(image, spin_limit=spin_limit, machine=machine, timed=True)
    simulator.settle()
    return simulator


def cycles(image, **costs):
    return timed(image, **costs).profile().cycles
