"""The output of the InfiniBand tools, and what nvidia-smi says of NVLinks and topology."""

from datetime import datetime
from typing import Any

from django.db.models import Q

from seatrial.core.text import count, some
from seatrial.inventory.fabric import layout
from seatrial.inventory.fabric.from_host import take_links
from seatrial.inventory.fabric.from_subnet import take_subnet
from seatrial.inventory.fabric.graph import Graph
from seatrial.inventory.formats import ibstat
from seatrial.inventory.formats.gpus import is_nvlink_excerpt
from seatrial.inventory.formats.infiniband import Fabric
from seatrial.inventory.formats.nvidia_smi_nvlink import NvLinkStatus
from seatrial.inventory.formats.nvidia_smi_topo import Topology
from seatrial.inventory.formats.snapshot import Gpu, Nic, NicPort, NvLink, Snapshot
from seatrial.inventory.imports import gpus
from seatrial.inventory.imports.base import Effect, Incoming
from seatrial.inventory.ingest.intake import Intake, save_new
from seatrial.inventory.ingest.ports import take_ports
from seatrial.inventory.ingest.version_summary import summarise_versions
from seatrial.inventory.ingest.versions import take_versions
from seatrial.inventory.journal import recording as journal
from seatrial.inventory.journal import tables
from seatrial.inventory.models import Asset, Device, Event, Link, NodeLayout, Port, Switch
from seatrial.inventory.models.fabric import Medium

_MAX_EVENTS_SHOWN = 200


def store_subnet(incoming: Incoming[Fabric]) -> Effect:
    _watch_fabric(incoming.cluster.pk)
    found = take_subnet(incoming.cluster.pk, incoming.output, incoming.at)
    effect = Effect()
    if found.new_links:
        effect.changes.append(f"+ {count(found.new_links, 'link')}")
    effect.changes += [_line(event) for event in found.events[:_MAX_EVENTS_SHOWN]]
    if len(found.events) > _MAX_EVENTS_SHOWN:
        effect.changes.append(
            f"~ and {len(found.events) - _MAX_EVENTS_SHOWN:,} more, on the timeline"
        )
    if found.outdated:
        effect.outdated = not effect.changes
        effect.notes.append(f"Left alone, as seen since: {count(found.outdated, 'link')}.")
    if found.unplaced:
        effect.notes.append(
            f"Left out, as their far ends are not described: {count(found.unplaced, 'cable')}."
        )
    if found.strangers:
        effect.notes.append(
            f"In no known node: {count(found.strangers, 'adapter')}. "
            "They are matched when their nodes are discovered."
        )
    return effect


def _watch_fabric(cluster_id: int) -> None:
    assets = Asset.all_objects.filter(cluster=cluster_id)
    links = Link.objects.filter(cluster=cluster_id)
    journal.watch_assets(assets, [tables.FAULTS])
    journal.watch(tables.SWITCHES, Switch.objects.filter(asset__in=assets))
    journal.watch(tables.LINKS, links)
    journal.watch(tables.PORTS, Port.objects.filter(Q(asset__in=assets) | Q(asset=None)))


def store_topology(incoming: Incoming[Topology]) -> Effect:
    node = _locked(incoming)
    if incoming.output.lost_gpus:
        return gpus.store_snapshot(incoming, Snapshot(gpus=incoming.output.lost))
    known = NodeLayout.objects.filter(asset=node).first()
    if known and incoming.output.partial:
        return Effect(notes=[f"It shows less than `topo -m`, so the layout of {node} was kept."])
    if any(seat.slot for seat in layout.seats_of(known)):
        return Effect(notes=[f"The layout of {node} is read from the node itself, and was kept."])
    if known and known.changed_at > incoming.at:
        return _outdated(node, known.changed_at)
    journal.saw(tables.LAYOUTS, node.pk)
    if not layout.keep(node, layout.from_matrix(incoming.output), incoming.at):
        return Effect()
    return Effect(changes=[f"{'~' if known else '+'} Layout: {incoming.output.summary()}"])


def store_nvlinks(incoming: Incoming[NvLinkStatus]) -> Effect:
    node, status = _locked(incoming), incoming.output
    known = {device.uid: device.nvlinks or [] for device in node.devices.all()}
    reported = []
    for gpu in status.gpus[:128]:
        up = {link.link for link in status.nvlinks if link.gpu_index == gpu.index}
        down = {link.link for link in status.inactive_nvlinks if link.gpu_index == gpu.index}
        # The file does not name the links' peers, and may say only that all are inactive.
        links = {each["link"]: each for each in known.get(gpu.uuid, [])}
        nvlinks = [
            NvLink.model_validate(links.get(number, {}) | {"link": number, "active": number in up})
            for number in sorted(up | down or links)[:64]
        ]
        seen = None if gpu.active_links is None else nvlinks
        reported.append(Gpu(index=gpu.index, uuid=gpu.uuid, name=gpu.name, nvlinks=seen))
    shown = [(x.name or "", {link.link: link.active for link in x.nvlinks or []}) for x in reported]
    if is_nvlink_excerpt(shown):
        return _store_nvlink_excerpt(incoming, reported)
    effect = gpus.store_snapshot(incoming, Snapshot(gpus=[*reported, *status.lost][:128]))
    if not effect.outdated:
        _store_nvlink_rates(node, status, incoming.at)
    return effect


def _store_nvlink_excerpt(incoming: Incoming[NvLinkStatus], reported: list[Gpu]) -> Effect:
    """Stores a partial list of NVLinks only where none are known. Its count raises no fault."""
    unlinked = [gpu.model_copy(update={"nvlinks": None}) for gpu in reported]
    effect = gpus.store_snapshot(incoming, Snapshot(gpus=[*unlinked, *incoming.output.lost][:128]))
    for gpu in [] if effect.outdated else reported:
        blank = incoming.node.devices.filter(uid=gpu.uuid, nvlinks__isnull=True)
        blank.update(nvlinks=[link.model_dump() for link in gpu.nvlinks or []])
    effect.notes.append(
        "It lists only a few of each GPU's NVLinks, so it says nothing of the rest."
    )
    return effect


def _store_nvlink_rates(node: Asset, status: NvLinkStatus, at: datetime) -> None:
    graph = Graph.of_node(node, at)
    bundles = {link.a.name: link for link in graph.links if link.medium == Medium.NVLINK}
    for gpu in status.gpus:
        speeds = [link.speed_gb_s or 0 for link in status.nvlinks if link.gpu_index == gpu.index]
        if speeds and (link := bundles.get(f"GPU {gpu.index}")):
            graph.observe(link, up=True, rate=round(8 * sum(speeds), 3), width=len(speeds))
    graph.save()


def store_ports(incoming: Incoming[ibstat.PortStatus]) -> Effect:
    """ibstat lists only RDMA adapters, so an adapter that it omits is not marked as missing."""
    node, effect = _locked(incoming), Effect()
    readings = (port.seen_at for port in node.ports.all())
    if (latest := max(filter(None, readings), default=None)) and latest > incoming.at:
        return _outdated(node, latest)
    nics = _adapters(incoming.output)
    # The fabric may have shown these ports already, in no known node.
    guids = [port.guid for nic in nics for port in nic.ports if port.guid]
    journal.watch(tables.PORTS, Port.objects.filter(guid__in=guids))
    journal.watch(tables.LINKS, Link.objects.filter(a__guid__in=guids))
    switches = Asset.objects.filter(cluster=node.cluster_id, kind=Asset.Kind.SWITCH)
    journal.watch(tables.EVENTS, Event.objects.filter(asset__in=switches, at=incoming.at))
    devices = _devices(node, nics, effect)
    intake = Intake(node, incoming.at, devices=devices)
    snapshot = Snapshot.model_construct(nics=nics)
    take_ports(intake, snapshot)
    take_versions(intake, snapshot)
    save_new([intake])
    summarise_versions([node])
    Event.objects.bulk_create(intake.events)
    take_links(node, snapshot, incoming.at)
    # Its next report must be read in full, even if it is the same as its last.
    Asset.objects.filter(pk=node.pk).update(report_digest="")
    effect.changes += [f"~ {event}" for event in intake.events]
    return effect


def _adapters(status: ibstat.PortStatus) -> list[Nic]:
    nics: dict[str, Nic] = {}
    for port in status.ports:
        guid = port.guid if int(port.guid, 16) else None
        uid = port.node_guid if int(port.node_guid or "0", 16) else guid
        if not uid:
            continue
        facts = {"model": port.model, "firmware_version": port.firmware_version}
        nic = Nic.model_validate({"name": port.device, "uid": uid, "pci_bus_id": "00:00", **facts})
        layer = {"ib": "infiniband"}.get(layer := (port.link_layer or "ib").lower(), layer)
        values = port.model_dump() | {"link_layer": layer, "guid": guid}
        nics.setdefault(uid, nic).ports.append(NicPort.model_validate(values))
    return list(nics.values())


def _devices(node: Asset, nics: list[Nic], effect: Effect) -> dict[tuple[str, str], Device]:
    adapters = Device.objects.filter(kind=Device.Kind.NIC)
    known = {each.uid: each for each in adapters.filter(uid__in=[nic.uid for nic in nics])}
    # The probe leaves out virtual functions, and would take one added here for a missing card.
    is_probed = adapters.filter(asset=node).exclude(slot="").exists()
    devices: dict[tuple[str, str], Device] = {}
    left_out = []
    for nic in nics:
        device = known.get(nic.uid)
        if device is None and not is_probed:
            device = adapters.create(
                kind=Device.Kind.NIC, uid=nic.uid, asset=node, label=nic.name, model=nic.model or ""
            )
            effect.changes.append(f"+ {nic.name}: {nic.model or 'adapter'}, {nic.uid}")
        if device and device.asset_id == node.pk:
            devices[device.kind, device.uid] = device
            journal.saw(tables.DEVICES, device.pk, ["asset_id", "state", "model"])
        else:
            left_out.append(nic.name)
    if left_out:
        effect.notes.append(f"Left out, as not known to be in {node}: {some(left_out)}.")
    return devices


def _locked(incoming: Incoming[Any]) -> Asset:
    incoming.node.refresh_from_db(from_queryset=Asset.all_objects.select_for_update(no_key=True))
    return incoming.node


def _outdated(node: Asset, since: datetime) -> Effect:
    note = f"{node} has been read since ({since:%Y-%m-%d %H:%M} UTC), so it overwrote nothing."
    return Effect(notes=[note], outdated=True)


def _line(event: Event) -> str:
    if event.kind == Event.Kind.DISCOVERED:
        return f"+ Switch {event.asset}"
    return f"~ {event.asset}: {event}"
