"""Stores GPUs from nvidia-smi and dcgm-exporter, by the same path as a snapshot from the probe."""

import re
from datetime import datetime
from typing import Any

from django.db.models import Max

from seatrial.core.errors import Conflict, Forbidden, Invalid
from seatrial.core.text import count
from seatrial.inventory.faults import from_readings
from seatrial.inventory.formats import tables
from seatrial.inventory.formats.base import only
from seatrial.inventory.formats.bug_report import BugReport
from seatrial.inventory.formats.dcgm_exporter import Scrape
from seatrial.inventory.formats.gpus import GpuReport, ReportedGpu
from seatrial.inventory.formats.snapshot import Gpu, Snapshot
from seatrial.inventory.imports.base import Effect, Incoming
from seatrial.inventory.ingest import IngestResult, health, ingest
from seatrial.inventory.ingest.devices import reported_devices
from seatrial.inventory.ingest.intake import assign
from seatrial.inventory.journal import recording as journal
from seatrial.inventory.journal.tables import DEVICES, VERSIONS
from seatrial.inventory.models import Asset, Device, Fault, Transport, Version

KINDS = (
    *("nvidia-smi-xml", "nvidia-smi-csv", "nvidia-smi-text", "nvidia-smi-table"),
    *("nvidia-smi-nvlink", "nvidia-smi-error", "nvidia-bug-report", "dcgm-exporter"),
)
_FIELDS = (
    *("state", "slot", "model", "serial", "memory_mib"),
    *("mig_enabled", "ecc_enabled", "ecc_uncorrected", "power_limit_w"),
)
MASKED_UUID = re.compile(r"(GPU-)?[0xX*-]+")

Facts = dict[tuple[str, str], tuple[str, dict[str, str]]]


def store_report(incoming: Incoming[GpuReport]) -> Effect:
    report = incoming.output
    effect = store_snapshot(incoming, report.snapshot)
    if not effect.outdated:
        effect.changes += _store_pending_mig(incoming.node, report.gpus)
    if isinstance(report, BugReport):
        effect.notes += report.errors
    return effect


def store_scrape(incoming: Incoming[Scrape]) -> Effect:
    """An exporter may watch only some GPUs, so a GPU that it omits is not marked as missing."""
    gpus = incoming.output.gpus
    if len(gpus) > 128:
        raise Invalid(f"The scrape has {len(gpus):,} GPUs, too many for one node.")
    devices = incoming.node.devices.gpus()
    known = {device.uid: device for device in devices.all()}
    snapshot = Snapshot(
        driver_version=only(gpu.driver_version for gpu in gpus),
        gpus=[health.with_peers(gpu, known.get(gpu.uuid)) for gpu in gpus],
    )
    effect = store_snapshot(incoming, snapshot)
    if not effect.outdated:
        by_uuid = {gpu.uuid: gpu for gpu in gpus}
        readings = {device: by_uuid[device.uid] for device in devices.filter(uid__in=by_uuid)}
        effect.changes += map(
            _fault_line, health.take_last_xids(incoming.node, readings, incoming.at)
        )
    return effect


def store_snapshot(incoming: Incoming[Any], snapshot: Snapshot) -> Effect:
    node, effect = incoming.node, Effect()
    node.refresh_from_db(from_queryset=Asset.all_objects.select_for_update(no_key=True))
    snapshot = _identified(node, snapshot, effect)
    before, known_faults = _facts(node), set(node.faults.values_list("pk", flat=True))
    if (known_at := _last_certain_reading(node)) and incoming.at < known_at:
        _fill_blanks(node, snapshot)
        effect.outdated = True
        effect.notes.append(
            f"It is dated {incoming.at:%Y-%m-%d %H:%M} UTC and {node} has been read since "
            f"({known_at:%Y-%m-%d %H:%M} UTC), so it overwrote nothing. If that date is wrong, "
            "import it again with the right one."
        )
    else:
        _check_gpu_moves(incoming, snapshot)
        _ingest(node, snapshot, incoming.at)
        _journal_sightings(node, snapshot)
        from_readings.unknown_gpus_read(
            node, [gpu for gpu in snapshot.gpus if not gpu.uuid], incoming.at
        )
    effect.changes = _differences(before, _facts(node))
    new_faults = (fault for fault in node.faults.order_by("pk") if fault.pk not in known_faults)
    effect.changes += map(_fault_line, new_faults)
    return effect


def _fault_line(fault: Fault) -> str:
    return f"+ Fault ({fault.severity}): {fault}"


def _identified(node: Asset, snapshot: Snapshot, effect: Effect) -> Snapshot:
    """Gives each GPU a unique UUID where it can, since the inventory identifies GPUs by UUID.

    A GPU without one is not stored. If it has no PCI address either, the list counts as incomplete.
    """
    indexes = dict(node.devices.filter(kind=Device.Kind.GPU).values_list("uid", "index"))
    by_slot = {gpu.slot: gpu for gpu in node.devices.gpus().fitted()}
    listed = [_by_slot(gpu, by_slot.get(gpu.pci_bus_id or "?")) for gpu in snapshot.gpus]
    gpus: dict[str, Gpu] = {}
    for place, gpu in enumerate(listed):
        if not (uuid := gpu.uuid):
            continue
        if MASKED_UUID.fullmatch(uuid):
            # A blanked-out UUID must not make one GPU of all that have it.
            if uuid in gpus or Device.objects.filter(uid=uuid).exclude(asset=node).exists():
                uuid = f"{uuid}-{node.pk}-{place}"
        elif uuid in gpus:
            raise Invalid(f"Two GPUs in the report have the UUID {uuid}.")
        index = indexes.get(uuid) if gpu.index is None else gpu.index
        gpus[uuid] = gpu.model_copy(update={"uuid": uuid, "index": index})
    nameless = [gpu for gpu in listed if not gpu.uuid]
    if left_out := sum(not gpu.lost for gpu in nameless):
        effect.notes.append(
            f"{count(left_out, 'GPU')} without a UUID cannot go in the inventory. Add uuid "
            "to --query-gpu, or save the whole of `nvidia-smi -q -x`."
        )
    complete = snapshot.gpus_complete and all(gpu.pci_bus_id for gpu in nameless)
    return snapshot.model_copy(
        update={"gpus": [*gpus.values(), *nameless], "gpus_complete": complete}
    )


def _by_slot(gpu: Gpu, known: Device | None) -> Gpu:
    """Identifies a GPU with no UUID as the one known at its address, unless the models differ."""
    if gpu.uuid or not known:
        return gpu
    # The table cuts long names short, and before R470 no name began with the maker's.
    name, model = (each.removeprefix("NVIDIA ") for each in (gpu.name or "", known.model))
    if model and not model.startswith(name.removesuffix("...")):
        return gpu
    return gpu.model_copy(update={"uuid": known.uid, "name": None if model else gpu.name})


def _store_pending_mig(node: Asset, gpus: list[ReportedGpu]) -> list[str]:
    """Records pending MIG mode changes among the node's problems, in the probe's wording."""
    indexes = dict(node.devices.gpus().values_list("uid", "index"))
    seen = {indexes.get(x.uuid or "", x.index): x for x in gpus if x.mig_pending is not None}
    subjects = {f"GPU {index}" for index in seen}
    problems = [
        each
        for each in node.problems
        if each["kind"] != "mig_pending" or each["subject"] not in subjects
    ] + [
        _pending_mig(index, enabled=bool(gpu.mig_enabled))
        for index, gpu in seen.items()
        if gpu.mig_pending and index is not None
    ]
    changes = [f"+ {each['detail']}" for each in problems if each not in node.problems]
    changes += [f"- {each['detail']}" for each in node.problems if each not in problems]
    if changes:
        # Its next report must be read in full, even if it is the same as its last.
        Asset.objects.filter(pk=node.pk).update(problems=problems, report_digest="")
    return changes


def _pending_mig(index: int, *, enabled: bool) -> dict[str, str]:
    detail = (
        f"GPU {index} will turn MIG {'off' if enabled else 'on'} at its next reset or reboot."
        f" To cancel that, run nvidia-smi -i {index} -mig {int(enabled)}."
    )
    return {"kind": "mig_pending", "subject": f"GPU {index}", "detail": detail}


def _last_certain_reading(node: Asset) -> datetime | None:
    """When the node was last read, ignoring an undated file if the node is known only from files.

    An undated file is given the time of its import, and that guess must not outrank a real date.
    """
    reports = node.reports.filter(kind__in=KINDS)
    guessed = node.observed_at and reports.filter(dated=False, taken_at=node.observed_at).exists()
    if not guessed or node.transport != Transport.NONE:
        return node.observed_at
    latest: datetime | None = reports.filter(dated=True).aggregate(at=Max("taken_at"))["at"]
    return latest


def _check_gpu_moves(incoming: Incoming[Any], snapshot: Snapshot) -> None:
    """Refuses to move a GPU from a cluster the actor cannot operate, or against a newer reading."""
    uuids = [gpu.uuid for gpu in snapshot.gpus if gpu.uuid]
    elsewhere = Device.objects.gpus().filter(uid__in=uuids).exclude(asset=incoming.node)
    if elsewhere.exclude(asset__in=Asset.all_objects.operable_by(incoming.actor)).exists():
        raise Forbidden("A GPU in this report belongs to a cluster that you do not operate.")
    journal.watch_nodes(set(elsewhere.values_list("asset", flat=True)))
    since = elsewhere.filter(state=Device.State.PRESENT, asset__observed_at__gte=incoming.at)
    if gpu := since.first():
        raise Conflict(
            f"{gpu.uid} is in {gpu.asset}, by a reading at least as new as this one. Check the "
            f"name {incoming.node}; if the GPU has moved, give the report a later date."
        )


def _ingest(node: Asset, snapshot: Snapshot, at: datetime) -> None:
    if node.observed_at and at < node.observed_at:
        Asset.objects.filter(pk=node.pk).update(observed_at=at)  # it was only a guess
    expected, impairment = node.gpu_count, node.impairment
    outcome = ingest(node, snapshot, at=at, contacted=False)
    if outcome is IngestResult.CHANGED and node.gpu_count < expected and impairment:
        # The probe saw a GPU on the bus that the driver, and so any file, knows nothing of.
        Asset.objects.filter(pk=node.pk).update(gpu_count=expected, impairment=impairment)


def _journal_sightings(node: Asset, snapshot: Snapshot) -> None:
    """What the file only confirms is not rewritten, so the journal would not notice it."""
    known = dict(node.devices.values_list("uid", "pk"))
    for seen in reported_devices(snapshot):
        if pk := known.get(seen.uid):
            given = (name for name, value in seen.values.items() if value is not None)
            journal.saw(DEVICES, pk, {"asset_id", "state", *given})
    for pk in node.versions.filter(running_at=node.report_changed_at).values_list("pk", flat=True):
        journal.saw(VERSIONS, pk)


def _fill_blanks(node: Asset, snapshot: Snapshot) -> None:
    """Fills in unchanging facts (model, serial, memory) that the newer report did not have."""
    devices = {device.uid: device for device in node.devices.filter(kind=Device.Kind.GPU)}
    for gpu in snapshot.gpus:
        if not (device := devices.get(gpu.uuid or "")):
            continue
        lasting = {"model": gpu.name, "serial": gpu.serial, "memory_mib": gpu.memory_total_mib}
        if assign(device, {name: v for name, v in lasting.items() if not getattr(device, name)}):
            device.save()


def _facts(node: Asset) -> Facts:
    """The label and the fields of the node and of each device, by identity."""
    facts: Facts = {("node", ""): ("", {})}
    for device in node.devices.exclude(kind=Device.Kind.NIC):
        fields = {tables.label(name): tables.cell(name, getattr(device, name)) for name in _FIELDS}
        facts[device.kind, device.uid] = device.label, fields
    for version in Version.objects.filter(asset=node).select_related("device"):
        key = (version.device.kind, version.device.uid) if version.device else ("node", "")
        if key in facts:
            facts[key][1][version.label] = version.running
    return facts


def _differences(before: Facts, after: Facts) -> list[str]:
    lines = []
    for key, (label, fields) in after.items():
        if key not in before:
            what = ", ".join(filter(None, (fields["Model"], key[1], fields["Slot"])))
            lines.append(f"+ {label}: {what}")
            continue
        for name, now in fields.items():
            if now != (was := before[key][1].get(name, "")):
                subject = f"{label}, {name}" if label else name
                lines.append(f"~ {subject}: {was} → {now}" if was else f"+ {subject}: {now}")
    return lines
