"""Redfish as a source: the firmware that only a node's BMC knows."""

import re

from pydantic import Field

from seatrial.core import credentials
from seatrial.core.actors import Actor
from seatrial.core.credentials import Credential
from seatrial.core.errors import Conflict, Invalid
from seatrial.core.models import Cluster
from seatrial.inventory import identity
from seatrial.inventory.connectors import redfish
from seatrial.inventory.formats import hostlist
from seatrial.inventory.formats.redfish import FirmwareInventory
from seatrial.inventory.imports import firmware, name_matching
from seatrial.inventory.imports.base import Effect
from seatrial.inventory.models import Asset, Source
from seatrial.inventory.sources import batched_polls
from seatrial.inventory.sources.base import Poll, PollResult, Settings


class RedfishSettings(Settings):
    interval_minutes = 360
    about = "BMC, BIOS, HGX and NVSwitch firmware, from each node’s BMC. It only reads."

    hosts: str = Field(title="Nodes", max_length=20_000, description="Such as gpu[001-128].")
    address: str = Field(
        title="BMC address",
        max_length=300,
        description="{name} is the node’s name, and {number} the last number in it: "
        "{name}-bmc.example.com, or 10.20.0.{number}.",
    )
    credential: str = Field(description="One with a username and a password. Read-only is enough.")

    @property
    def target(self) -> str:
        return self.hosts

    def check(self, actor: Actor, cluster: Cluster) -> None:
        self._credential(cluster, self.urls())

    def poll(self, poll: Poll) -> PollResult:
        urls = self.urls()
        credential = self._credential(poll.cluster, urls)
        known, _ = identity.NodeFinder(poll.cluster, urls).match()
        in_use = [name for name in urls if not (name in known and known[name].retired_at)]
        login = (credential.username or "", credential.secret(), credential.tls())

        def store(name: str, answer: FirmwareInventory) -> None:
            # Only once its BMC has answered, so that a typo in the list adds no node.
            node = name_matching.match_or_add_nodes(
                poll.cluster, [name], may_add=[name], effect=Effect()
            ).get(name)
            if not node or node.simulated:
                raise Conflict("That is not the name of a real node.")
            poll.store(firmware.store, answer, node)

        return batched_polls.poll_in_batches(
            poll,
            in_use,
            lambda name: redfish.read_firmware(urls[name], *login),
            store,
            noun="BMC",
        )

    def urls(self) -> dict[str, str]:
        pattern = self.address if "://" in self.address else f"https://{self.address}"
        pattern = pattern.rstrip("/").removesuffix("/redfish/v1")
        urls = {name: _require_filled(pattern, name) for name in hostlist.expand(self.hosts)}
        if len(set(urls.values())) < len(urls):
            raise Invalid(
                "The address is the same for several nodes. Put {name} in it.", field="address"
            )
        return urls

    def _credential(self, cluster: Cluster, urls: dict[str, str]) -> Credential:
        credential = credentials.named(self.credential, cluster.name)
        if not credential.username:
            raise Invalid(f"The credential {self.credential} has no username.", field="credential")
        for url in urls.values():
            credential.require_destination(url)
        return credential


def url_of(node: Asset) -> str:
    sources = node.cluster.sources.filter(kind=Source.Kind.REDFISH)
    for source in sources:
        urls = RedfishSettings.from_data(source.settings).urls()
        for name in (node.address, node.name, *node.aliases.values_list("name", flat=True)):
            # Another machine may have taken a name that it had.
            if name in urls and identity.find(node.cluster, name) == node:
                return urls[name]
    raise Invalid(f"No Redfish source gives the address of the BMC of {node}.")


def require_pattern(pattern: str) -> None:
    """For IPMI, whose addresses are a host and perhaps a port."""
    filled = _filled(pattern, "node1")
    if filled == pattern or not re.fullmatch(r"\w[\w.-]*(:[0-9]{1,5})?", filled, re.ASCII):
        raise Invalid(
            "Give the BMCs' address like {name}-bmc.example.com or 10.20.0.{number}.",
            field="address",
        )


def own_address(node: Asset, pattern: str) -> str:
    """Refuses one that another node would have too, since only one of them can be right."""
    require_pattern(pattern)
    address = _require_filled(pattern, _host_name(node.address, node.name))
    others = node.cluster.assets.nodes().exclude(pk=node.pk).values_list("address", "name")
    if any(_filled(pattern, _host_name(*names)) == address for names in others):
        raise Invalid(f"{pattern} gives {node} the same BMC as another node.")
    return address


def _host_name(address: str, name: str) -> str:
    """What a node is reached as, unless that is an IP address, whose number is not the node's."""
    return name if re.fullmatch(r"[0-9.]*", address) else address


def _filled(pattern: str, name: str) -> str:
    address = pattern.replace("{name}", name)
    numbers = re.findall(r"\d+", name.partition(".")[0])
    return address.replace("{number}", str(int(numbers[-1]))) if numbers else address


def _require_filled(pattern: str, name: str) -> str:
    if {"{", "}"} & set(address := _filled(pattern, name)):
        raise Invalid(
            f"The address does not work for {name}. It may use {{name}} and, if the name "
            "has one, {number}.",
            field="address",
        )
    return address
