import hashlib
from collections import Counter
from datetime import datetime
from enum import StrEnum

from django.db import transaction
from django.utils import timezone

from seatrial.core.text import count, printable
from seatrial.inventory import holds
from seatrial.inventory.fabric.from_host import counters_moved, take_links
from seatrial.inventory.faults import conditions, logs
from seatrial.inventory.formats.snapshot import Snapshot
from seatrial.inventory.ingest.devices import take_devices
from seatrial.inventory.ingest.intake import Intake, save_events
from seatrial.inventory.ingest.ports import take_ports
from seatrial.inventory.ingest.settings import take_settings
from seatrial.inventory.ingest.versions import carry_ages, take_versions
from seatrial.inventory.models import Asset, Device, Event

_GPUS_UNUSABLE = {"no_nvml", "driver_not_loaded", "library_mismatch", "gpu_lost", "hung"}


class Outcome(StrEnum):
    NEW = "new"
    CHANGED = "changed"
    UNCHANGED = "unchanged"
    OUTDATED = "outdated"


@transaction.atomic
def ingest(node: Asset, snapshot: Snapshot, *, at: datetime, contacted: bool = True) -> Outcome:
    """Take in what a source saw at a time. `contacted` is false for a saved file."""
    node.refresh_from_db(from_queryset=Asset.objects.select_for_update(no_key=True))
    if node.observed_at and at < node.observed_at:
        return Outcome.OUTDATED
    is_new = node.observed_at is None
    intake, last_boot = Intake(node, at), node.host_identity.partition("/")[0]
    if contacted:
        if node.unreachable:
            intake.note(Event.Kind.CONTACT, "Reachable again")
        node.unreachable = ""
        node.host_identity = identity_of(snapshot)
    digest = _digest(snapshot)
    changed = digest != node.report_digest
    if changed:
        carry_ages(node)
        devices = take_devices(intake, snapshot)
        take_ports(intake, snapshot, devices)
        take_versions(intake, snapshot, devices)
        take_settings(intake, snapshot)
        node.report_digest, node.report_changed_at = digest, at
        node.architecture = snapshot.architecture or node.architecture
        if contacted:
            node.problems = [problem.model_dump() for problem in snapshot.problems]
        summarise_gpus(node, on_bus=len(snapshot.pci_gpus or []))
    last_read, node.observed_at = node.observed_at, at
    node.save()
    if changed or counters_moved(node, snapshot):
        take_links(node, snapshot, at, last_read)
    if is_new:
        intake.events.clear()
        intake.note(Event.Kind.DISCOVERED, f"First seen, with {count(node.gpu_count, 'GPU')}")
    save_events(node, intake.events)
    _take_faults(intake, snapshot, last_boot)
    if intake.new_gpus and not is_new:
        holds.place_until_accepted(node, f"It has {count(len(intake.new_gpus), 'new GPU')}")
    return Outcome.NEW if is_new else Outcome.CHANGED if changed else Outcome.UNCHANGED


@transaction.atomic
def note_unreachable(node: Asset, reason: str) -> None:
    node.refresh_from_db(from_queryset=Asset.objects.select_for_update(no_key=True))
    if not node.unreachable:
        event = Event(asset=node, kind=Event.Kind.CONTACT, at=timezone.now(), summary="Unreachable")
        save_events(node, [event])
    node.unreachable = printable(reason) or "No answer"
    node.save(update_fields=["unreachable"])


def identity_of(snapshot: Snapshot) -> str:
    """The same for two names of one host; it differs between clones of one image."""
    return f"{snapshot.boot_id}/{snapshot.epoch}" if snapshot.boot_id and snapshot.epoch else ""


def summarise_gpus(node: Asset, on_bus: int = 0) -> None:
    """Bring up to date the node's own fields that sum up its GPUs. The caller saves."""
    gpus = list(Device.objects.gpus().fitted().filter(asset=node).only("model", "state", "slot"))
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
    if intake.new_gpus:
        logs.adopt(node, intake.new_gpus, boot_id)
    if boot_id and last_boot and boot_id != last_boot:
        conditions.rebooted(node, boot_id, at)
    if snapshot.xids:
        logs.observe_xids(node, snapshot.xids, at=at, boot_id=boot_id)
    for device, earlier in intake.altered:
        if device.kind == Device.Kind.GPU:
            conditions.gpu_changed(device, earlier, at)


def _digest(snapshot: Snapshot) -> str:
    stable = snapshot.model_dump_json(
        exclude={
            "boot_id": True,
            "epoch": True,
            "gpu_processes": True,
            "xids": True,
            "port_readings": {"__all__": {"counters"}},
            "gpus": {"__all__": {"temperature_c", "memory_temperature_c"}},
        }
    )
    return hashlib.sha256(stable.encode()).hexdigest()
