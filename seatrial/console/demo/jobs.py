"""The demo's simulated Slurm: some weeks of jobs, and a queue."""

from seatrial.console.demo.layout import Layout
from seatrial.inventory.connectors.hosts import simulated_fleet_dir
from seatrial.inventory.connectors.simulated.slurm import SimulatedSlurm


def scheduler(layout: Layout) -> SimulatedSlurm:
    """The first node is also the login node."""
    return SimulatedSlurm(simulated_fleet_dir() / layout.names[0])
