"""Updates a node's links from its own report."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta

from seatrial.inventory.fabric import link_errors, port_names
from seatrial.inventory.fabric.graph import Graph
from seatrial.inventory.formats.host_names import short_name
from seatrial.inventory.formats.snapshot import Neighbour, Nic, NicPort, PortReading, Snapshot
from seatrial.inventory.models import Asset, Device, Event, Link, Port, Switch, Transport
from seatrial.inventory.models.fabric import Medium

# In the states before active, the cable works but the subnet manager has not brought the port up.
_CABLED = ("active", "init", "armed", "dormant")


def is_up(state: str) -> bool:
    return state.startswith(_CABLED)


def with_moved_counters(reports: Mapping[Asset, Snapshot]) -> set[Asset]:
    """The nodes whose port counters have changed.

    Counters are left out of the report's digest, so that they never make a report look changed.
    """
    read = {
        (node.pk, each.pci_bus_id, each.port): each.counters
        for node, snapshot in reports.items()
        for each in snapshot.port_readings
        if each.counters
    }
    ports = Port.objects.filter(asset__in={pk for pk, *_ in read}, counters__isnull=False)
    known = ports.order_by().values_list("asset", "device__slot", "number", "counters")
    moved = {row[0] for row in known if read.get(row[:3], row[3]) != row[3]}
    return {node for node in reports if node.pk in moved}


def take_links(
    node: Asset, snapshot: Snapshot, at: datetime, last_read: datetime | None = None
) -> None:
    """Call this under the node's lock, after its devices and ports have been ingested."""
    graph = Graph.of_node(node, at)
    observe_ports(graph, node, graph.ports, snapshot, last_read)
    graph.save()


def observe_ports(
    graph: Graph, node: Asset, ports: list[Port], snapshot: Snapshot, last_read: datetime | None
) -> None:
    """The graph must already contain these ports' links. The caller saves it."""
    at = graph.at
    graph.quiet.add(node.pk)  # its own ports' events say the same
    nics = {nic.uid: nic for nic in snapshot.nics or []}
    gpus = {gpu.uuid: gpu for gpu in snapshot.gpus}
    readings = {(each.pci_bus_id, each.port): each for each in snapshot.port_readings}
    for port in ports:
        device, link = port.device, graph.link_at(port)
        if device is None:
            continue
        if link and (device.state == Device.State.REMOVED or link.cluster_id != node.cluster_id):
            graph.remove(link, "taken out")
        elif link and _has_newer_reading(link, at):
            graph.set(node, report_digest="")  # so that an identical report is not skipped
        elif link and device.state == Device.State.MISSING:
            graph.observe(link, up=False)
        elif (gpu := gpus.get(device.uid)) and gpu.nvlinks:
            active = sum(each.active for each in gpu.nvlinks)
            _observe_link(graph, port, Medium.NVLINK, up=active > 0, width=active)
        elif nic := nics.get(device.uid):
            reading = readings.get((nic.pci_bus_id, port.number))
            _take_port(graph, node, port, nic, reading, at - (last_read or at))


def _has_newer_reading(link: Link, at: datetime) -> bool:
    switch = link.b.asset if link.b and link.medium == Medium.INFINIBAND else None
    return link.changed_at > at or bool(switch and switch.observed_at and switch.observed_at > at)


def _observe_link(
    graph: Graph, port: Port, medium: str, *, up: bool, width: int | None, rate: float | None = None
) -> Link | None:
    """A port that has never been up is unused, and has no link to be down."""
    if not (up or graph.link_at(port)):
        return None
    link = graph.connect(port, None, medium)
    graph.observe(link, up=up, rate=rate, width=width)
    return link


def _take_port(
    graph: Graph, node: Asset, port: Port, nic: Nic, reading: PortReading | None, gap: timedelta
) -> None:
    seen = next((each for each in nic.ports if each.port == port.number), NicPort(port=0))
    if not seen.state or seen.link_layer not in Medium.values:
        return
    assert seen.link_layer
    reading = reading or PortReading.model_construct(pci_bus_id=nic.pci_bus_id, port=port.number)
    if reading.neighbour and is_up(seen.state):
        _follow_lldp(graph, node, port, reading.neighbour)
    up, rate = is_up(seen.state), seen.rate_gbit_s
    link = _observe_link(graph, port, seen.link_layer, up=up, width=reading.width, rate=rate)
    if link:
        for kind, amount in link_errors.growth(port.counters or {}, reading.counters, gap).items():
            graph.count(link, kind, amount)
    if reading.counters:
        graph.set(port, counters=reading.counters)


def _follow_lldp(graph: Graph, node: Asset, port: Port, neighbour: Neighbour) -> None:
    switch = _switch_of(node, neighbour, graph.at)
    link = graph.link_at(port)
    if link and link.b and (link.b.asset_id, link.b.name) == (switch.pk, neighbour.port):
        return
    if link and link.b:
        was, now = f"{link.b.owner_name} {link.b.label}", f"{switch} {neighbour.port}"
        graph.tell(node, f"{port.label}: recabled from {was} to {now}").device = port.device
    # A row for each cable's end: the functions of one card, or several hosts, may share a port.
    far = Port.objects.create(asset=switch, name=neighbour.port, number=0)
    graph.connect(port, far, Medium.ETHERNET)


def _switch_of(node: Asset, neighbour: Neighbour, at: datetime) -> Asset:
    known = Asset.objects.filter(cluster=node.cluster_id, switch__uid=neighbour.chassis)
    if asset := known.first():
        return asset
    transport = Transport.SIMULATED if node.simulated else Transport.NONE
    name = short_name(port_names.of_switch(neighbour.name))
    tail = re.sub(r"[^A-Za-z0-9]", "", neighbour.chassis)
    for each in filter(None, (name, f"{name or 'switch'}-{tail}", f"switch-{node.pk}-{tail}")):
        asset, is_new = Asset.all_objects.get_or_create(
            cluster_id=node.cluster_id,
            name=each,
            defaults={"kind": Asset.Kind.SWITCH, "transport": transport, "observed_at": at},
        )
        if is_new:
            description = neighbour.description
            Switch.objects.create(
                asset=asset, uid=neighbour.chassis, medium=Medium.ETHERNET, description=description
            )
            Event.objects.create(
                asset=asset, at=at, kind=Event.Kind.DISCOVERED, summary="First seen, by LLDP"
            )
        # Its other nodes are read at the same time, and one of them may have just made it.
        if known.exists():
            break
    return known.get()
