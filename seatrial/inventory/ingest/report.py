"""Ingests a node's report, running the stages for devices, ports, versions, links and faults."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import Any

from django.db import transaction
from django.utils import timezone

from seatrial.core import bulk_writes
from seatrial.core.text import count, printable
from seatrial.inventory import nvlink_domains, reports_again
from seatrial.inventory.fabric.from_host import observe_ports, take_links, with_moved_counters
from seatrial.inventory.fabric.graph import Graph
from seatrial.inventory.faults import from_logs, from_readings
from seatrial.inventory.formats.snapshot import Snapshot
from seatrial.inventory.ingest.devices import take_devices
from seatrial.inventory.ingest.intake import Intake, save_events, save_new
from seatrial.inventory.ingest.ports import take_ports
from seatrial.inventory.ingest.settings import take_settings
from seatrial.inventory.ingest.version_summary import summarise_versions
from seatrial.inventory.ingest.versions import carry_timestamps_forward, take_versions
from seatrial.inventory.models import Asset, Device, Event
from seatrial.inventory.services import holds

_GPUS_UNUSABLE = {
    *("no_nvml", "driver_not_loaded", "library_mismatch"),
    *("gpu_lost", "reset_required", "hung"),
}
# The node's fields that even an unchanged report may alter.
_OF_EVERY_REPORT = ("observed_at", "unreachable", "host_identity")
# What may differ between two snapshots of a node that has not changed. `pushed` validates these
# apart from the rest.
FLEETING = ("boot_id", "epoch", "gpu_processes", "xids")
GPU_READINGS = {"temperature_c", "memory_temperature_c"}
NOT_DIGESTED: dict[str, Any] = dict.fromkeys(FLEETING, True) | {
    "gpus": {"__all__": GPU_READINGS},
    "port_readings": {"__all__": {"counters"}},
}


class IngestResult(StrEnum):
    NEW = "new"
    CHANGED = "changed"
    UNCHANGED = "unchanged"
    OUTDATED = "outdated"
    RETIRED = "retired"


@transaction.atomic
def ingest(
    node: Asset, snapshot: Snapshot, *, at: datetime, contacted: bool = True
) -> IngestResult:
    """Store the snapshot that a source took at `at`. `contacted` is false for a saved file."""
    node.refresh_from_db(from_queryset=Asset.all_objects.select_for_update(no_key=True))
    if node.retired_at:
        reports_again.note(node, "it was read", at)
        return IngestResult.RETIRED
    if node.observed_at and at < node.observed_at:
        return IngestResult.OUTDATED
    return ingest_reports([(Intake(node, at), snapshot)], contacted=contacted)[0]


def ingest_reports(
    reports: Sequence[tuple[Intake, Snapshot]], *, contacted: bool
) -> list[IngestResult]:
    """Ingest one report of a locked node, or those of any number of blank nodes of one cluster."""
    intakes = [intake for intake, _ in reports]
    last_read = [intake.node.observed_at for intake in intakes]
    last_boot = [intake.node.host_identity.partition("/")[0] for intake in intakes]
    changed = [(intake, seen) for intake, seen in reports if _begin(intake, seen, contacted)]
    for stages in ([take_devices], [take_ports, take_versions, take_settings]):
        for intake, snapshot in changed:
            for stage in stages:
                stage(intake, snapshot)
        save_new(intakes)
    summarise_versions([intake.node for intake, _ in changed])
    for intake, snapshot in changed:
        gpus = [each for each in intake.devices.values() if each.kind == Device.Kind.GPU]
        summarise_gpus(intake.node, len(snapshot.pci_gpus or []), gpus if intake.blank else None)
        if (fabric := nvlink_domains.fabric_of(gpus)) is not None:
            intake.node.nvlink_fabric = fabric
    for intake in intakes:
        intake.node.observed_at = intake.at
    if intakes[0].blank:
        bulk_writes.update(intake.node for intake in intakes)
    else:
        intakes[0].node.save(update_fields=None if changed else _OF_EVERY_REPORT)
    for intake, _ in changed:
        nvlink_domains.assign_domain(intake.node, intake.at)
    _take_links(reports, last_read, changed=bool(changed))
    outcomes = []
    for (intake, snapshot), read, boot in zip(reports, last_read, last_boot, strict=True):
        _finish(intake, snapshot, boot, is_new=read is None)
        known = IngestResult.CHANGED if changed else IngestResult.UNCHANGED
        outcomes.append(known if read else IngestResult.NEW)
    save_new(intakes)
    return outcomes


def _begin(intake: Intake, snapshot: Snapshot, contacted: bool) -> bool:
    """Update the node's own fields. Returns whether the report differs from the last."""
    node, digest = intake.node, digest_of(snapshot)
    if contacted:
        if node.unreachable:
            intake.note(Event.Kind.CONTACT, "Reachable again")
        node.unreachable = ""
        node.host_identity = identity_of(snapshot)
    if digest == node.report_digest:
        return False
    carry_timestamps_forward(node)
    node.report_digest, node.report_changed_at = digest, intake.at
    node.architecture = snapshot.architecture or node.architecture
    node.hostname = snapshot.hostname or node.hostname
    node.time_zone = snapshot.time_zone or node.time_zone
    node.system_uuid = snapshot.system_uuid or node.system_uuid
    node.system_serial = snapshot.system_serial or node.system_serial
    if contacted:
        node.problems = [problem.model_dump() for problem in snapshot.problems]
    return True


def _take_links(
    reports: Sequence[tuple[Intake, Snapshot]], last_read: list[datetime | None], *, changed: bool
) -> None:
    first, snapshot = reports[0]
    if first.blank:
        graph = Graph(first.node.cluster_id, first.at, [])
        for intake, snapshot in reports:
            observe_ports(graph, intake.node, intake.ports, snapshot, None)
        graph.save()
    elif changed or with_moved_counters({first.node: snapshot}):
        take_links(first.node, snapshot, first.at, last_read[0])


def _finish(intake: Intake, snapshot: Snapshot, last_boot: str, *, is_new: bool) -> None:
    node = intake.node
    if is_new:
        intake.events.clear()
        intake.note(Event.Kind.DISCOVERED, f"First seen, with {count(node.gpu_count, 'GPU')}")
    if intake.blank:
        intake.new_rows += intake.events
    else:
        save_events(node, intake.events)
    _take_faults(intake, snapshot, last_boot)
    if intake.new_gpus and not is_new:
        holds.place_until_accepted(node, f"It has {count(len(intake.new_gpus), 'new GPU')}")


@transaction.atomic
def note_unreachable(node: Asset, reason: str) -> None:
    node.refresh_from_db(from_queryset=Asset.all_objects.select_for_update(no_key=True))
    if node.retired_at:
        return
    if not node.unreachable:
        event = Event(asset=node, kind=Event.Kind.CONTACT, at=timezone.now(), summary="Unreachable")
        save_events(node, [event])
    node.unreachable = printable(reason) or "No answer"
    node.save(update_fields=["unreachable"])


def identity_of(snapshot: Snapshot) -> str:
    """The same for two names of one host; it differs between clones of one image."""
    return f"{snapshot.boot_id}/{snapshot.epoch}" if snapshot.boot_id and snapshot.epoch else ""


def summarise_gpus(node: Asset, on_bus: int = 0, gpus: list[Device] | None = None) -> None:
    """Update the node's fields that summarise its GPUs. The caller saves."""
    if gpus is None:
        fitted = Device.objects.gpus().fitted().filter(asset=node)
        gpus = list(fitted.only("model", "state", "slot"))
    node.emptied_slots = sorted(set(node.emptied_slots) - {gpu.slot for gpu in gpus})
    node.gpu_count = max(len(gpus) + len(node.emptied_slots), on_bus)
    node.gpu_model = Counter(gpu.model for gpu in gpus).most_common(1)[0][0] if gpus else ""
    missing = sum(gpu.state == Device.State.MISSING for gpu in gpus) + len(node.emptied_slots)
    faults = [each["detail"] for each in node.problems if each["kind"] in _GPUS_UNUSABLE]
    if missing:
        node.impairment = f"{count(missing, 'GPU')} missing"
    elif faults and node.gpu_count:
        node.impairment = faults[0]
    elif on_bus > len(gpus):
        node.impairment = f"{count(on_bus - len(gpus), 'GPU')} on the bus but not in the driver"
    else:
        node.impairment = ""


def _take_faults(intake: Intake, snapshot: Snapshot, last_boot: str) -> None:
    node, at, boot_id = intake.node, intake.at, snapshot.boot_id or ""
    if intake.new_gpus and not intake.blank:
        from_logs.adopt(node, intake.new_gpus, boot_id)
        from_readings.slots_filled(node, [gpu.slot for gpu in intake.new_gpus], at)
    from_readings.unknown_gpus_lost(node, intake.lost_slots, at)
    # First, so that an imported line that is still in the log is known to be of this boot.
    if snapshot.xids:
        from_logs.observe_xids(node, snapshot.xids, at=at, boot_id=boot_id)
    if boot_id and last_boot and boot_id != last_boot:
        from_readings.rebooted(node, boot_id, at)
    for device, earlier in intake.altered:
        if device.kind == Device.Kind.GPU:
            from_readings.gpu_changed(device, earlier, at)


def digest_of(snapshot: Snapshot) -> str:
    return hashlib.sha256(snapshot.model_dump_json(exclude=NOT_DIGESTED).encode()).hexdigest()
