"""Faults that a reading shows: memory errors, row remaps, missing GPUs and flapping links."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from seatrial.inventory.faults import recording
from seatrial.inventory.models import Asset, Device, Fault, Link

Kind = Fault.Kind

_FLAGS = {"remap_pending": Kind.REMAP_PENDING, "remap_failed": Kind.REMAP_FAILED}


def gpu_changed(gpu: Device, earlier: dict[str, Any], at: datetime) -> None:
    """`earlier` has the former value of each field that differs: None, for a new GPU."""
    if gpu.state == Device.State.REMOVED:
        recording.settle(gpu.faults.all(), at, "The GPU is no longer in the node.")
        return
    if "asset_id" in earlier:
        recording.settle(gpu.faults.exclude(asset=gpu.asset_id), at, "The GPU has been moved.")
    new = []
    for kind, begun, why_over in _turns(gpu, earlier):
        if why_over:
            recording.settle(gpu.faults.filter(kind=kind), at, why_over)
        if begun:
            place = {"asset_id": gpu.asset_id, "slot": gpu.slot, "device": gpu}
            new.append(Fault(kind=kind, at=at, last_at=at, **place))
    recording.record(new)


def rebooted(node: Asset, boot_id: str, at: datetime) -> None:
    """That is the cure for most Xids. Those that call for an inspection wait for a person."""
    logged = node.faults.filter(kind__in=(Kind.XID, Kind.SXID)).exclude(boot_id=boot_id)
    recording.settle(logged.exclude(action=Fault.Action.SERVICE), at, "The node has rebooted.")


def link_flapping(link: Link, at: datetime) -> None:
    """It is one fault for as long as the link goes on flapping."""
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


def _turns(gpu: Device, earlier: dict[str, Any]) -> Iterator[tuple[str, bool, str]]:
    """For each kind of fault: whether one begins now, and why the one before is over, if it is."""
    if "state" in earlier:
        missing = gpu.state == Device.State.MISSING
        yield Kind.MISSING, missing, "" if missing else "The GPU is back."
    if "ecc_uncorrected" in earlier:
        # The count falls only when the driver starts again.
        fell = (gpu.ecc_uncorrected or 0) < (earlier["ecc_uncorrected"] or 0)
        yield Kind.ECC, bool(gpu.ecc_uncorrected), "The GPU has been reset." if fell else ""
    for name, kind in _FLAGS.items():
        cleared = earlier.get(name) and not getattr(gpu, name)
        # A GPU that is moved takes its trouble with it.
        if name in earlier or "asset_id" in earlier:
            yield kind, bool(getattr(gpu, name)), "The GPU no longer says so." if cleared else ""
