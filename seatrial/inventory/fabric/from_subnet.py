"""Updates switches and links from a whole or partial report of an InfiniBand subnet."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from django.db import transaction

from seatrial.core import bulk_writes
from seatrial.core.text import count
from seatrial.inventory import reports_again
from seatrial.inventory.fabric import link_roles, port_names
from seatrial.inventory.fabric.from_host import is_up
from seatrial.inventory.fabric.graph import DOWN, UNKNOWN, UP, Graph
from seatrial.inventory.formats import infiniband
from seatrial.inventory.formats.host_names import short_name
from seatrial.inventory.formats.infiniband import LANE_GBIT_S, Fabric
from seatrial.inventory.models import Asset, Event, Link, Port, Switch, Transport
from seatrial.inventory.models.fabric import Medium

# SHARP's engine inside a switch, which shows as an adapter on a port that takes no cable.
_INTERNAL = "Aggregation Node"
# Ports may claim to support 12 lanes, but a cable has four.
_FULL_WIDTH = 4
_OUT_OF_SIGHT = "It is no longer in the fabric."

Address = tuple[str, int]  # a device's GUID and a port's number, as the report has them


@dataclass
class Differences:
    new_links: int = 0
    outdated: int = 0  # ports for which the inventory has newer data
    unplaced: int = 0  # cables to a device that neither the report nor the inventory describes
    strangers: int = 0  # adapters in no known node
    events: list[Event] = field(default_factory=list)


@transaction.atomic
def take_subnet(
    cluster_id: int, seen: Fabric, at: datetime, *, simulated: bool = False
) -> Differences:
    graph = Graph.of_cluster(cluster_id, at)
    update = _SubnetUpdate(graph, seen, simulated)
    update.take_switches()
    update.take_ports()
    update.take_cables()
    # Only a topology file leaves out what is down. A list of ports may have been through grep.
    if seen.complete and seen.node_guids:
        update.take_absences()
    if graph.needs_review:
        link_roles.infer_roles_and_rates(graph)
    graph.invalidate_node_digests()
    graph.save()
    update.confirm_switches()
    update.differences.events = graph.events
    return update.differences


class _SubnetUpdate:
    def __init__(self, graph: Graph, seen: Fabric, simulated: bool) -> None:
        self.graph, self.simulated, self.differences = graph, simulated, Differences()
        self.devices = {each.guid: each for each in seen.devices}
        internal = {each.guid for each in seen.devices if _INTERNAL in each.description}
        self.rows = {
            (row.guid, row.port): row
            for row in seen.ports
            if not {row.guid, row.peer_guid} & internal
            and _INTERNAL not in (row.peer_description or "")
        }
        self.switches = {switch.uid: switch for switch in graph.switches.values()}
        self.ends: dict[Address, Port] = {}
        self.cabled: set[int] = set()  # ports

    def take_switches(self) -> None:
        graph, taken = self.graph, {asset.name: asset for asset in self.graph.assets.values()}
        new = []
        for device in self.devices.values():
            if device.type != "switch":
                continue
            name = port_names.of_switch(device.description)
            switch = self.switches.get(device.guid) or self._predecessor(device, taken.get(name))
            if switch is None:
                if not name or name in taken:
                    name = f"{name or 'switch'}-{device.guid[2:]}"
                transport = Transport.SIMULATED if self.simulated else Transport.NONE
                taken[name] = Asset(
                    cluster_id=graph.cluster_id, kind="switch", name=name, transport=transport
                )
                new.append((taken[name], device))
            elif not self._is_newer(switch.asset):
                self._update(switch, device)
                if name and name not in taken:
                    graph.tell(switch.asset, f"Renamed from {switch} to {name}", Event.Kind.DEVICE)
                    graph.set(switch.asset, name=name)
                    taken[name] = switch.asset
        Asset.objects.bulk_create(asset for asset, _ in new)
        for switch in Switch.objects.bulk_create(
            Switch(asset=asset, medium=Medium.INFINIBAND, **_switch_fields(device))
            for asset, device in new
        ):
            self.switches[switch.uid] = graph.switches[switch.pk] = switch
            graph.assets[switch.pk] = switch.asset
            ports = f", with {count(switch.port_count, 'port')}" if switch.port_count else ""
            graph.tell(switch.asset, f"First seen{ports}", Event.Kind.DISCOVERED)

    def _predecessor(self, device: infiniband.Device, same_name: Asset | None) -> Switch | None:
        """The switch that this one replaces: gone, with the same name and a peer in common."""
        old = self.graph.switches.get(same_name.pk) if same_name else None
        if old is None or old.uid in self.devices:
            return None
        uids = {switch.pk: uid for uid, switch in self.switches.items()}
        peers = {
            uids.get(end.asset_id or 0, end.guid)
            for link in self.graph.links
            if any(end.asset_id == old.pk for end in link.ends)
            for end in link.ends
        }
        facing = (row for row in self.rows.values() if row.peer_guid == device.guid)
        if not any({row.guid, row.port_guid} & peers for row in facing):
            return None
        self.switches[device.guid] = self.switches.pop(old.uid)
        return old

    def _update(self, switch: Switch, device: infiniband.Device) -> None:
        if switch.uid != device.guid:
            words = f"Replaced: GUID {switch.uid} → {device.guid}"
            self.graph.tell(switch.asset, words, Event.Kind.DEVICE)
        self.graph.set(switch, **_switch_fields(device))
        if self.graph.set(switch.asset, unreachable=""):
            self.graph.tell(switch.asset, "Back in the fabric", Event.Kind.CONTACT)

    def take_ports(self) -> None:
        graph = self.graph
        on_switches = {(port.asset_id, port.number): port for port in graph.ports if port.on_switch}
        # A port that its own host has reported outranks one known only from the fabric.
        by_rank = sorted(graph.ports, key=lambda port: port.device_id is not None)
        on_adapters = {port.guid: port for port in by_rank if port.guid}
        wanted = dict.fromkeys(self.rows, False)
        for address, row in self.rows.items():
            if peer := _peer(row):
                wanted[address] = wanted[peer] = True
        new = []
        for (guid, number), is_cabled in wanted.items():
            own, device = self.rows.get((guid, number)), self.devices.get(guid)
            if switch := self.switches.get(guid):
                port = on_switches.get((switch.pk, number))
                if port is None and is_cabled:
                    new.append(port := Port(asset=switch.asset, number=number, name=str(number)))
            else:
                port_guid = (own.port_guid if own else None) or guid
                port = on_adapters.get(port_guid)
                if port is None and is_cabled and device:
                    new.append(port := Port(guid=port_guid, number=number, name=str(number)))
                    on_adapters[port_guid] = port
                if port and device and not self._has_changed_since(port):
                    _name_adapter(graph, port, device.description)
            if port:
                self.ends[guid, number] = port
        graph.ports += new
        link_roles.match_hosts(graph, simulated=self.simulated)
        bulk_writes.insert(new)

    def _has_changed_since(self, port: Port) -> bool:
        link = self.graph.link_at(port)
        return bool(link and link.b and self._is_newer(link.b.asset) and link.b.on_switch)

    def take_cables(self) -> None:
        graph = self.graph
        # A subnet's first report adds an event for each switch, but not for each cable.
        graph.quiet = {pk for pk, switch in graph.switches.items() if not switch.asset.observed_at}
        for address, row in self.rows.items():
            port, peer = self.ends.get(address), _peer(row)
            if port is None or port.pk in self.cabled:
                continue
            if peer and peer in self.ends:
                self._take_cable(row, port, self.ends[peer])
            elif peer or row.peer_port is not None:
                self.cabled.add(port.pk)
                self.differences.unplaced += 1
            elif row.state and not is_up(row.state) and (link := graph.link_at(port)):
                self._take_down(link)
        self.differences.strangers = sum(port.asset is None for port in self.ends.values())

    def _take_cable(self, row: infiniband.Port, port: Port, peer: Port) -> None:
        graph = self.graph
        a, b = sorted((port, peer), key=lambda end: (end.on_switch, end.pk))
        self.cabled |= {a.pk, b.pk}
        if retired := [end.asset for end in (a, b) if end.asset and end.asset.retired_at]:
            if is_up(row.state or "active"):
                reports_again.note(retired[0], "its adapter is up in the fabric", graph.at)
            return
        known = [link for link in (graph.link_at(a), graph.link_at(b)) if link]
        newer = [
            link
            for link in {link.a_id: link for link in known}.values()
            if self._has_newer_reading(link)
        ]
        if any(link.b for link in newer) or any(
            end.on_switch and self._is_newer(end.asset) for end in (a, b)
        ):
            self.differences.outdated += 1
            return
        is_news = bool(known) or graph.quiet.isdisjoint((a.asset_id, b.asset_id))
        link = graph.connect(a, b, Medium.INFINIBAND, is_news=is_news)
        self.differences.new_links += link.pk is None
        # The far end is worth learning even from a report that is older than the node's own.
        if any(link is each for each in newer):
            return
        lane = LANE_GBIT_S.get(row.speed or "")
        rate = lane * row.width if lane and row.width else None
        graph.observe(link, up=is_up(row.state or "active"), rate=rate, width=row.width)
        if row.could_be and lane and row.width:
            lane, width = _supported_rate(row.could_be, lane, row.width)
            graph.could_run_at(link, lane * width, width)

    def _take_down(self, link: Link) -> None:
        if link.state != DOWN and self._has_newer_reading(link):
            self.differences.outdated += 1
        else:
            self.graph.observe(link, up=False)

    def take_absences(self) -> None:
        """Mark unreported links as down, and the switches behind them as unreachable.

        Only the ports of switches in this report count, so other subnets are left alone.
        """
        graph, listed = self.graph, self._listed()
        neighbours: dict[int | None, list[Link]] = defaultdict(list)
        lost = []
        for link in graph.links:
            for end in link.ends:
                neighbours[end.asset_id].append(link)
            on_listed_switch = any(end.asset_id in listed for end in link.ends)
            if on_listed_switch and not any(end.pk in self.cabled for end in link.ends):
                was = link.state
                self._take_down(link)
                lost += link.ends if link.state != was else []
        while lost:
            asset = (end := lost.pop()).asset
            if not (asset and end.on_switch) or asset.pk in listed or self._is_newer(asset):
                continue
            if graph.set(asset, unreachable=_OUT_OF_SIGHT):
                graph.tell(asset, "No longer in the fabric", Event.Kind.CONTACT)
                for link in neighbours[asset.pk]:
                    if link.state == UP and not self._has_newer_reading(link):
                        graph.set(link, state=UNKNOWN, changed_at=graph.at)
                        lost += link.ends

    def confirm_switches(self) -> None:
        older = Asset.objects.filter(pk__in=self._listed()).exclude(observed_at__gt=self.graph.at)
        older.update(observed_at=self.graph.at)

    def _listed(self) -> set[int]:
        return {switch.pk for guid, switch in self.switches.items() if guid in self.devices}

    def _is_newer(self, asset: Asset | None) -> bool:
        return bool(asset and asset.observed_at and asset.observed_at > self.graph.at)

    def _has_newer_reading(self, link: Link) -> bool:
        moments = [link.changed_at, *(end.seen_at for end in link.ends)]
        moments += [end.asset.observed_at for end in link.ends if end.asset and end.on_switch]
        return max(filter(None, moments)) > self.graph.at


def _peer(row: infiniband.Port) -> Address | None:
    return (row.peer_guid, row.peer_port) if row.peer_guid and row.peer_port is not None else None


def _switch_fields(device: infiniband.Device) -> dict[str, object]:
    facts = {"uid": device.guid, "description": device.description[:300]}
    return {**facts, "port_count": device.port_count} if device.port_count else {**facts}


def _name_adapter(graph: Graph, port: Port, description: str) -> None:
    host, adapter = port_names.of_adapter(description)
    # While a host boots, its adapters revert to the vendor's default description.
    if host:
        alias = port_names.port_name(adapter, port.number)
        graph.set(port, host=short_name(host), alias=alias)
        if port.device_id is None:
            graph.set(port, name=alias)


def _supported_rate(words: str, lane: float, width: int) -> tuple[float, int]:
    """What both ends support, from a remark of iblinkinfo's such as `4X 106.25 Gbps`."""
    if found := re.search(r"\b(\d{1,2})X", words):
        width = max(width, min(int(found[1]), _FULL_WIDTH))
    if found := re.search(r"\b(\d{1,3}(?:\.\d{1,9})?) Gbps", words):
        signalled = float(found[1])
        lane = max((each for each in LANE_GBIT_S.values() if each <= signalled), default=lane)
    return lane, width
