"""Opens and resolves faults from the readings of GPUs and links, as opposed to logs."""

from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import datetime
from typing import Any

from seatrial.inventory.faults import recording
from seatrial.inventory.formats.snapshot import Gpu
from seatrial.inventory.models import Asset, Device, Fault, Link

Kind = Fault.Kind

# Faults that stay open while a reading shows them: the fields that each depends on, and a function
# that gives the reading.
_ONGOING_FAULTS: dict[str, tuple[set[str], Callable[[Device], object]]] = {
    Kind.REMAP_PENDING: ({"remap_pending"}, lambda gpu: gpu.remap_pending),
    Kind.REMAP_FAILED: ({"remap_failed"}, lambda gpu: gpu.remap_failed),
    Kind.SRAM: ({"sram_threshold_exceeded"}, lambda gpu: gpu.sram_threshold_exceeded),
    Kind.RECOVERY: ({"recovery_action"}, lambda gpu: gpu.recovery_action),
    Kind.FABRIC: ({"fabric_state", "fabric_health"}, lambda gpu: gpu.fabric_troubles),
    Kind.NVLINK_DOWN: (
        {"nvlinks", "nvlinks_expected"},
        lambda gpu: gpu.lacks_nvlinks and [gpu.active_nvlinks, gpu.nvlinks_expected],
    ),
}

# The faults that a source with no UUIDs can report for an unknown GPU, and their fields.
_UNKNOWN_GPU_FIELDS: dict[str, str] = {
    Kind.ECC: "ecc_uncorrected",
    Kind.REMAP_PENDING: "remap_pending",
    Kind.REMAP_FAILED: "remap_failed",
    Kind.SRAM: "sram_threshold_exceeded",
    Kind.RECOVERY: "recovery_action",
}


def gpu_changed(gpu: Device, earlier: dict[str, Any], at: datetime) -> None:
    """`earlier` has the former value of each field that differs: None, for a new GPU."""
    if gpu.state == Device.State.REMOVED:
        recording.auto_resolve(gpu.faults.all(), at, "The GPU is no longer in the node.")
        return
    if "asset_id" in earlier:
        recording.auto_resolve(
            gpu.faults.exclude(asset=gpu.asset_id), at, "The GPU has been moved."
        )
    faults = []
    for kind, begun, why_over in _transitions(gpu, earlier):
        if why_over:
            recording.auto_resolve(gpu.faults.filter(kind=kind), at, why_over)
        if begun:
            faults.append(_new_fault(gpu, kind, at))
    recording.record([*faults, *_ongoing_faults(gpu, earlier, at)])


def could_be_open(fault: Fault) -> bool:
    """Whether its GPU, as stored now, agrees. A log's fault needs only the GPU to be there."""
    if not (gpu := Device.objects.filter(pk=fault.device_id or 0).first()):
        return True
    if gpu.asset_id != fault.asset_id or gpu.state == Device.State.REMOVED:
        return False
    if fault.kind in _ONGOING_FAULTS:
        return bool(_ONGOING_FAULTS[fault.kind][1](gpu))
    if fault.kind == Kind.MISSING:
        return gpu.state == Device.State.MISSING
    return fault.kind != Kind.ECC or bool(gpu.ecc_uncorrected)


def fields_behind(kind: str) -> set[str]:
    """The fields of a GPU from which a fault of this kind is read, if it is."""
    if kind in _ONGOING_FAULTS:
        return _ONGOING_FAULTS[kind][0]
    counted: dict[str, set[str]] = {Kind.MISSING: {"state"}, Kind.ECC: {"ecc_uncorrected"}}
    return counted.get(kind, set())


def unknown_gpus_lost(node: Asset, slots: Collection[str], at: datetime) -> None:
    """Record lost GPUs that no source had identified, and that are known only by their slots."""
    faults = [Fault(kind=Kind.MISSING, asset=node, slot=slot, at=at, last_at=at) for slot in slots]
    recording.record(faults)


def unknown_gpus_read(node: Asset, gpus: Iterable[Gpu], at: datetime) -> None:
    """Record the faults of unidentified GPUs against their slots, until a source names them."""
    for gpu in (each for each in gpus if each.pci_bus_id and not each.lost):
        place = {"asset": node, "slot": gpu.pci_bus_id, "device": None}
        for kind, name in _UNKNOWN_GPU_FIELDS.items():
            unresolved = Fault.objects.filter(kind=kind, resolved_at=None, **place)
            if reading := getattr(gpu, name):
                fault = unresolved.first() or Fault(kind=kind, at=at, **place)
                fault.reading, fault.last_at = reading, at
                recording.record([fault])
            elif reading is not None:
                recording.auto_resolve(unresolved, at, "The GPU no longer says so.")


def slots_filled(node: Asset, slots: Collection[str], at: datetime) -> None:
    without_device = node.faults.filter(device=None, slot__in=slots)
    recording.auto_resolve(without_device.filter(kind=Kind.MISSING), at, "The GPU is back.")
    # The fault moves to the GPU and stays open, unless the new source reads that field too.
    for fault in without_device.filter(kind__in=_UNKNOWN_GPU_FIELDS, resolved_at=None):
        gpus, name = (
            node.devices.gpus().fitted().filter(slot=fault.slot),
            _UNKNOWN_GPU_FIELDS[fault.kind],
        )
        if gpus.filter(**{name: None}).update(**{name: fault.reading}):
            fault.device = gpus.first()
            recording.record([fault])
        else:
            recording.auto_resolve(
                without_device.filter(pk=fault.pk), at, "The GPU has been read in full."
            )


def rebooted(node: Asset, boot_id: str, at: datetime) -> None:
    """Resolve the logged faults of earlier boots, except those that need an inspection."""
    logged = node.faults.filter(kind__in=Fault.LOGGED).exclude(boot_id=boot_id)
    recording.auto_resolve(
        logged.exclude(action=Fault.Action.SERVICE), at, "The node has rebooted."
    )


def link_flapping(link: Link, at: datetime) -> None:
    """Open a fault for a flapping link, or extend the one that is already open."""
    end = next((each for each in link.ends if each.asset_id), None)
    if end is None:
        return
    place = {"asset_id": end.asset_id, "slot": end.label, "device_id": end.device_id}
    going_on = Fault.objects.filter(
        kind=Kind.LINK_FLAP, resolved_at=None, lapses_at__gt=at, **place
    )
    if not going_on.update(last_at=at, lapses_at=link.flapping_until):
        fault = Fault(kind=Kind.LINK_FLAP, at=at, last_at=at, **place)
        fault.lapses_at = link.flapping_until
        recording.record([fault])


def _transitions(gpu: Device, earlier: dict[str, Any]) -> Iterator[tuple[str, bool, str]]:
    """For each kind of fault: whether one begins now, and why the one before is over, if it is."""
    if "state" in earlier:
        missing = gpu.state == Device.State.MISSING
        yield Kind.MISSING, missing, "" if missing else "The GPU is back."
    if "ecc_uncorrected" in earlier:
        # The count falls only when the driver starts again.
        fell = (gpu.ecc_uncorrected or 0) < (earlier["ecc_uncorrected"] or 0)
        yield Kind.ECC, bool(gpu.ecc_uncorrected), "The GPU has been reset." if fell else ""


def _ongoing_faults(gpu: Device, earlier: dict[str, Any], at: datetime) -> Iterator[Fault]:
    """Resolve the faults that have cleared, and yield those that are new or have a new reading."""
    for kind, (fields, read) in _ONGOING_FAULTS.items():
        # A GPU that has moved gets the same fault on its new node.
        if not (fields | {"asset_id"}) & earlier.keys():
            continue
        if reading := read(gpu):
            fault = gpu.faults.filter(kind=kind, resolved_at=None).first()
            fault = fault or _new_fault(gpu, kind, at)
            fault.reading, fault.last_at = reading, at
            yield fault
        elif any(earlier.get(name) not in (None, "") for name in fields):
            recording.auto_resolve(gpu.faults.filter(kind=kind), at, "The GPU no longer says so.")


def _new_fault(gpu: Device, kind: str, at: datetime) -> Fault:
    return Fault(kind=kind, at=at, last_at=at, asset_id=gpu.asset_id, slot=gpu.slot, device=gpu)
