"""Procedure steps that the console runs through an API (Redfish, Kubernetes), not on the node."""

from collections.abc import Callable, Mapping
from string import Template

from seatrial.changes.actions import (
    gpu_operator,
    kubernetes,
    power,
    redfish,
    redfish_trays,
    simulated,
)
from seatrial.changes.actions.base import Action
from seatrial.changes.formats.steps import Call
from seatrial.core.errors import Invalid
from seatrial.inventory.models import Asset

KINDS: dict[str, Callable[[Asset, Mapping[str, str]], Action]] = {
    "kubernetes.read_label": kubernetes.ReadLabel,
    "kubernetes.label": kubernetes.Label,
    "gpu_operator.check": gpu_operator.Check,
    "gpu_operator.await_driver": gpu_operator.AwaitDriver,
    "gpu_operator.pause_clients": gpu_operator.PauseClients,
    "gpu_operator.resume_clients": gpu_operator.ResumeClients,
    "redfish.version": redfish.Version,
    "redfish.check": redfish.Check,
    "redfish.update": redfish_trays.update,
    "redfish.activate": redfish_trays.activate,
    "redfish.power_cycle": power.RedfishCycle,
    "ipmi.power_cycle": power.IpmiCycle,
}


def build(call: Call, node: Asset, variables: Mapping[str, str]) -> Action:
    kinds = simulated.KINDS if node.simulated else KINDS
    if call.name not in kinds:
        raise Invalid("A simulated node is behind no real API.")
    try:
        inputs = {name: Template(text).substitute(variables) for name, text in call.inputs.items()}
    except (KeyError, ValueError) as error:
        raise Invalid(f"{call.name} uses a variable that has no value: {error}.") from None
    return kinds[call.name](node, inputs)
