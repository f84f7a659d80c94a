"""One node's devices, ports and versions, each read once for all the cards of its page."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypeVar

from django.db.models import QuerySet

from seatrial.core import prepared
from seatrial.inventory.models import Asset, Device, Port, Version

Part = TypeVar("Part", Device, Port, Version)


class Adapter(NamedTuple):
    device: Device
    firmware: str
    ports: list[Port]


class NodeHardware:
    """Whoever may see a node may see all of this. A retired node has what it last had."""

    def __init__(self, node: Asset) -> None:
        self.node = node

    @cached_property
    def devices(self) -> list[Device]:
        if self.node.retired_at:
            return list(self.node.devices.last_fitted())
        return self._own(_fitted_devices)

    @cached_property
    def ports(self) -> list[Port]:
        return self._own(_ports)

    @cached_property
    def versions(self) -> list[Version]:
        subjects = {None, *(device.pk for device in self.devices)}
        return [each for each in self._own(_versions) if each.device_id in subjects]

    @property
    def gpus(self) -> list[Device]:
        return [each for each in self.devices if each.kind == Device.Kind.GPU]

    @property
    def adapters(self) -> list[Adapter]:
        firmware = {x.device_id: x.running for x in self.versions if x.component == "nic_firmware"}
        ports = defaultdict(list)
        for port in self.ports:
            ports[port.device_id].append(port)
        nics = (each for each in self.devices if each.kind == Device.Kind.NIC)
        return [Adapter(nic, firmware.get(nic.pk, ""), ports[nic.pk]) for nic in nics]

    def _own(self, read: Callable[[int], list[Part]]) -> list[Part]:
        """Each knows its node, as if it came from one of the node's related managers."""
        parts = read(self.node.pk)
        for part in parts:
            part.asset = self.node
        return parts


@prepared.rows
def _fitted_devices(node_id: int) -> QuerySet[Device]:
    return Device.objects.filter(asset=node_id).fitted()


@prepared.rows
def _ports(node_id: int) -> QuerySet[Port]:
    return Port.objects.filter(asset=node_id)


@prepared.rows
def _versions(node_id: int) -> QuerySet[Version]:
    return Version.objects.filter(asset=node_id)
