"""Ingests a node's devices: which it has, the slot of each, and which have gone."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.db.models import Q

from seatrial.inventory.formats.gpu_health import fabric_health
from seatrial.inventory.formats.nvlink_counts import nvlinks_expected
from seatrial.inventory.formats.snapshot import Gpu, Snapshot
from seatrial.inventory.ingest.intake import Devices, Intake, assign
from seatrial.inventory.ingest.version_summary import summarise_versions
from seatrial.inventory.models import Asset, Device, Event, Placement, Port, Version
from seatrial.probe.nics import NVSWITCH_BRIDGE

Kind, State = Device.Kind, Device.State

_COPIED = (
    *("index", "serial", "vgpu", "remap_pending", "remap_failed", "sram_threshold_exceeded"),
    *("recovery_action", "fabric_state", "fabric_cluster", "fabric_clique"),
)
_SETTINGS = {
    "mig_enabled": "MIG",
    "ecc_enabled": "ECC",
    "power_limit_w": "power limit (W)",
    "ecc_uncorrected": "uncorrected ECC errors",
    "memory_mib": "memory (MiB)",
}


@dataclass
class ReportedDevice:
    kind: str
    uid: str
    values: dict[str, object]
    parent_uid: str | None = None


def take_devices(intake: Intake, snapshot: Snapshot) -> None:
    reported = {(each.kind, each.uid): each for each in reported_devices(snapshot)}
    here_or_seen = Q(asset=intake.node) | Q(uid__in=[uid for _, uid in reported])
    rows = [] if intake.blank else Device.objects.filter(here_or_seen)
    known, present = {(each.kind, each.uid): each for each in rows}, intake.devices
    _expect_nvlinks(intake, snapshot, reported, known)
    placed = []
    for key, seen in reported.items():
        device = known.get(key) or Device(kind=seen.kind, uid=seen.uid, asset=intake.node)
        if seen.parent_uid:
            if (parent := present.get((Kind.GPU, seen.parent_uid))) is None:
                continue
            device.parent = parent
        if device.pk is None:
            intake.altered.append((device, assign(device, seen.values)))
            device.label = device.label or f"{device.get_kind_display()} {device.slot or '?'}"
            placed.append(device)
        elif _seen_elsewhere_since(intake, device):
            continue
        elif _update(intake, device, seen):
            placed.append(device)
        present[key] = device
    _place(intake, placed)
    intake.new_gpus = [device for device in placed if device.kind == Kind.GPU]
    taken = {(device.kind, device.slot) for device in present.values() if device.slot}
    for key, device in known.items():
        if key not in present and device.asset_id == intake.node.pk:
            _note_absence(intake, snapshot, device, slot_taken=(device.kind, device.slot) in taken)
    _note_lost_unknown_gpus(intake, snapshot, [*known.values(), *present.values()])


def reported_devices(snapshot: Snapshot) -> Iterator[ReportedDevice]:
    for gpu in snapshot.gpus:
        if gpu.uuid and not gpu.lost:
            links = None if gpu.nvlinks is None else [link.model_dump() for link in gpu.nvlinks]
            values = gpu.model_dump(include={*_COPIED, *_SETTINGS}) | {
                "slot": gpu.pci_bus_id,
                "label": None if gpu.index is None else f"GPU {gpu.index}",
                "model": gpu.name,
                "vbios": gpu.vbios or None,
                "memory_mib": gpu.memory_total_mib,
                "nvlinks": links,
                "fabric_health": fabric_health(gpu.fabric_health_mask, gpu.fabric_health_summary),
            }
            yield ReportedDevice(Kind.GPU, gpu.uuid, values)
    by_index = {gpu.index: gpu for gpu in snapshot.gpus}
    for mig in snapshot.mig_devices or []:
        if (parent := by_index.get(mig.gpu_index)) and parent.uuid:
            # Not its UUID, which saved reports lack.
            instance = f"{mig.gpu_instance_id}/{mig.compute_instance_id}"
            values = {
                "slot": f"{parent.pci_bus_id}/{instance}",
                "label": f"GPU {mig.gpu_index} MIG {instance}",
                "index": mig.gpu_instance_id,
                "memory_mib": mig.memory_total_mib,
            }
            yield ReportedDevice(Kind.MIG, f"{parent.uuid}/{instance}", values, parent.uuid)
    for nic in snapshot.nics or []:
        if nic.model != NVSWITCH_BRIDGE:
            values = {"slot": nic.pci_bus_id, "label": nic.name, "model": nic.model}
            yield ReportedDevice(Kind.NIC, nic.uid, values)


def _expect_nvlinks(
    intake: Intake,
    snapshot: Snapshot,
    reported: dict[tuple[str, str], ReportedDevice],
    known: Devices,
) -> None:
    """Adds, to each GPU whose links the source can see, how many should be up."""
    named = {
        (Kind.GPU, gpu.uuid): gpu for gpu in snapshot.gpus if gpu.uuid and gpu.nvlinks is not None
    }
    gpus = [_filled_in(gpu, known.get(key)) for key, gpu in named.items()]
    # A report of GPU 6 alone still shows that the node has more.
    last = max((gpu.index or 0 for gpu in snapshot.gpus), default=0)
    counts = nvlinks_expected(gpus, max(len(snapshot.gpus), intake.node.gpu_count, last + 1))
    for key, expected in zip(named, counts, strict=True):
        was = known.get(key)
        had = was.nvlinks_expected if was and was.asset_id == intake.node.pk else None
        if key in reported:
            # A failed bridge looks like no bridge, so keep expecting what the GPU had before.
            wanted = 0 if expected is None else max(expected, had or 0)
            reported[key].values["nvlinks_expected"] = wanted


def _filled_in(gpu: Gpu, device: Device | None) -> Gpu:
    """Fill in stored values, since a source that reports NVLinks may report nothing else."""
    if device is None:
        return gpu
    stored = {"name": device.model, "mig_enabled": device.mig_enabled, "vgpu": device.vgpu}
    return gpu.model_copy(update={k: v for k, v in stored.items() if getattr(gpu, k) is None})


def _seen_elsewhere_since(intake: Intake, device: Device) -> bool:
    if device.asset_id == intake.node.pk or device.state != State.PRESENT:
        return False
    return device.asset.observed_at is not None and device.asset.observed_at > intake.at


def _update(intake: Intake, device: Device, seen: ReportedDevice) -> bool:
    """Returns whether the device needs a new placement."""
    moved = device.asset_id != intake.node.pk
    if moved:
        _leave_former_node(intake, device)
    earlier = assign(device, seen.values | {"asset_id": intake.node.pk, "state": State.PRESENT})
    if earlier:
        device.save()
        intake.altered.append((device, earlier))
    if earlier.get("state") == State.MISSING and not moved:
        intake.note(
            Event.Kind.DEVICE, f"{device} is back", device, field="state", before=State.MISSING
        )
    for name, words in _SETTINGS.items():
        if earlier.get(name) is not None:
            before, after = _in_words(earlier[name]), _in_words(getattr(device, name))
            intake.note(
                Event.Kind.DEVICE,
                f"{device}: {words} {before} → {after}",
                device,
                field=name,
                before=earlier[name],
            )
    if isinstance(links := earlier.get("nvlinks"), list):
        was_active = sum(link["active"] for link in links)
        if was_active != device.active_nvlinks:
            summary = f"{device}: active NVLinks {was_active} → {device.active_nvlinks}"
            intake.note(Event.Kind.LINK, summary, device)
    return moved or "slot" in earlier or earlier.get("state") == State.REMOVED


def _leave_former_node(intake: Intake, device: Device) -> None:
    Version.objects.filter(device=device).update(asset=intake.node)
    Port.objects.filter(device=device).update(asset=intake.node)
    if device.state != State.REMOVED:
        summary = f"{device} ({device.uid}) turned up in another node"
        Event.objects.create(
            asset=device.asset, device=device, at=intake.at, kind=Event.Kind.DEVICE, summary=summary
        )
        former = Asset.all_objects.select_for_update(no_key=True).get(pk=device.asset_id)
        if device.kind == Kind.GPU:
            former.emptied_slots.append(device.slot)
        # Its next report must be read in full, even if it is the same as its last.
        former.report_digest, former.impairment = "", f"{device} turned up in another node"
        former.save(update_fields=["emptied_slots", "report_digest", "impairment"])
        summarise_versions([former])


def _place(intake: Intake, devices: list[Device]) -> None:
    moved = [device for device in devices if device.pk]
    if moved:
        Placement.objects.filter(device__in=moved, until=None).update(until=intake.at)
    intake.new_rows += [device for device in devices if device.pk is None]
    intake.new_rows += [
        Placement(device=device, asset=intake.node, slot=device.slot, since=intake.at)
        for device in devices
    ]
    if intake.blank:
        return  # ingest drops a new node's events for “First seen”, so building them is waste
    for device in devices:
        identity = device.serial or device.uid
        intake.note(Event.Kind.DEVICE, f"{device} ({identity}) fitted at {device.slot}", device)


def _note_absence(intake: Intake, snapshot: Snapshot, device: Device, *, slot_taken: bool) -> None:
    if device.state == State.REMOVED or not (slot_taken or _is_gone(snapshot, device)):
        return
    identity, before = device.serial or device.uid, device.state
    # An earlier report mistook an NVSwitch bridge for an adapter, so it is removed, not missing.
    bridge = any(
        (nic.uid, nic.model) == (device.uid, NVSWITCH_BRIDGE) for nic in snapshot.nics or []
    )
    if slot_taken or bridge or device.kind == Kind.MIG:
        device.state = State.REMOVED
        Placement.objects.filter(device=device, until=None).update(until=intake.at)
        summary = f"{device} ({identity}) was {'replaced' if slot_taken else 'removed'}"
    elif device.state == State.PRESENT:
        device.state = State.MISSING
        summary = f"{device} ({identity}) is missing from {device.slot}"
    else:
        return
    device.save(update_fields=["state"])
    intake.altered.append((device, {"state": before}))
    intake.note(Event.Kind.DEVICE, summary, device, field="state", before=before)


def _note_lost_unknown_gpus(intake: Intake, snapshot: Snapshot, devices: list[Device]) -> None:
    """A lost GPU that the inventory never knew still leaves its node one short."""
    node = intake.node
    own = [
        each
        for each in devices
        if (each.kind, each.asset_id) == (Kind.GPU, node.pk) and each.state != State.REMOVED
    ]
    for gpu in snapshot.gpus:
        slot = gpu.pci_bus_id
        is_unknown = gpu.lost and not any(
            _is_same_gpu(gpu, each) or each.slot == slot for each in own
        )
        if is_unknown and slot and slot not in node.emptied_slots:
            node.emptied_slots.append(slot)
            intake.lost_slots.append(slot)
            intake.note(Event.Kind.DEVICE, f"The GPU at {slot} is lost")


def _is_same_gpu(gpu: Gpu, device: Device) -> bool:
    """Whether a reported GPU is this device. A lost GPU may have neither UUID nor address."""
    if gpu.uuid:
        return gpu.uuid == device.uid
    if gpu.pci_bus_id and device.slot:
        return gpu.pci_bus_id == device.slot
    return gpu.index is not None and gpu.index == device.index


def _is_gone(snapshot: Snapshot, device: Device) -> bool:
    """Whether this source would have shown the device, had it been there."""
    if device.kind == Kind.NIC:
        return snapshot.nics is not None
    if device.kind == Kind.MIG:
        parent_listed = any(device.uid.startswith(f"{gpu.uuid}/") for gpu in snapshot.gpus)
        return snapshot.mig_devices is not None and (parent_listed or snapshot.gpus_complete)
    if any(gpu.lost and _is_same_gpu(gpu, device) for gpu in snapshot.gpus):
        return True
    if any(gpu.pci_bus_id == device.slot for gpu in snapshot.gpus):
        return False  # something answers in its slot, but would not give its UUID
    off_the_bus = snapshot.pci_gpus is not None and device.slot not in snapshot.pci_gpus
    return snapshot.gpus_complete or off_the_bus


def _in_words(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return f"{value:g}" if isinstance(value, float) else str(value)
