"""One node's devices, ports and versions, each read once for all the cards of its page."""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from seatrial.inventory.models import Asset, Device, Port, Version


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
        own = self.node.devices
        return list(own.last_fitted() if self.node.retired_at else own.fitted())

    @cached_property
    def ports(self) -> list[Port]:
        return list(self.node.ports.all())

    @cached_property
    def versions(self) -> list[Version]:
        subjects = {None, *(device.pk for device in self.devices)}
        return [each for each in self.node.versions.all() if each.device_id in subjects]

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
