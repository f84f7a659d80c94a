"""A simulated node's BMC, which contacts nothing but its simulated host."""

from collections.abc import Callable, Mapping

from seatrial.changes.actions import power
from seatrial.changes.actions.base import Action
from seatrial.inventory.connectors.hosts import simulated_fleet_dir
from seatrial.inventory.connectors.simulated.host import SimulatedHost
from seatrial.inventory.models import Asset


class PowerCycle(power.IpmiCycle):
    def power(self, verb: str) -> str:
        if verb == "cycle":
            SimulatedHost(simulated_fleet_dir() / self.node.reached_as).cycle_power()
        return "on"

    def serials(self) -> dict[str, str]:
        return {}


KINDS: dict[str, Callable[[Asset, Mapping[str, str]], Action]] = {
    "redfish.power_cycle": PowerCycle,
    "ipmi.power_cycle": PowerCycle,
}
