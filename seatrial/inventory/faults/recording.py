"""Writing faults. The caller has authorised the reading, and holds the node's lock."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db.models import QuerySet

from seatrial.inventory.faults import fault_catalog
from seatrial.inventory.models import Event, Fault

_LAPSES_AFTER = {Fault.Severity.APPLICATION: timedelta(0), Fault.Severity.NOTICE: timedelta(days=7)}
_GRADED = ("occurrence", "summary", "severity", "action", "meaning", "next_step", "lapses_at")
# These already get timeline events from the ingest or the fabric.
_OFF_TIMELINE = (Fault.Kind.ECC, Fault.Kind.MISSING, Fault.Kind.NVLINK_DOWN, Fault.Kind.LINK_FLAP)


def record(faults: Sequence[Fault]) -> None:
    """Save new or altered faults, graded by what else their devices have had."""
    for fault in faults:
        _grade(fault)
        fault.save()
    by_history = defaultdict(list)
    for fault in faults:
        by_history[_history_of(fault)].append(fault)
    for own in by_history.values():
        _regrade(own)
    for fault in faults:
        if fault.is_hardware and fault.kind not in _OFF_TIMELINE:
            Event.objects.update_or_create(
                asset_id=fault.asset_id,
                kind=Event.Kind.FAULT,
                cause_kind="fault",
                cause_id=fault.pk,
                defaults={"at": fault.at, "summary": fault.summary, "device_id": fault.device_id},
            )


def recount(deleted: Sequence[Fault]) -> None:
    """Grade again the faults that counted as repeats of these."""
    firsts = {_history_of(fault): fault for fault in sorted(deleted, key=lambda x: x.at)[::-1]}
    for fault in firsts.values():
        record(list(alike(fault).filter(at__gte=fault.at).order_by("at", "pk")[:1]))


def _history_of(fault: Fault) -> tuple[object, ...]:
    return fault.asset_id, fault.device_id, fault.gpu_uuid, fault.slot, fault.symptom


def auto_resolve(faults: QuerySet[Fault], at: datetime, why: str) -> None:
    """Resolve these faults, because a reading shows that they are over."""
    if (unresolved := faults.filter(resolved_at=None).exclude(lapses_at__lte=at)).exists():
        unresolved.update(resolved_at=at, resolution=why)


def alike(fault: Fault) -> QuerySet[Fault]:
    """The same symptom on the same device, wherever it was. It includes the fault itself."""
    same = Fault.objects.filter(kind=fault.kind, xid=fault.xid, sxid=fault.sxid)
    if fault.device_id and fault.kind != Fault.Kind.LINK_FLAP:
        return same.filter(device=fault.device_id)
    return same.filter(
        asset=fault.asset_id, slot=fault.slot, device=fault.device_id, gpu_uuid=fault.gpu_uuid
    )


def _regrade(own: list[Fault]) -> None:
    """Recount occurrences, since an old log imported late can turn known faults into repeats."""
    first, in_hand = min(each.at for each in own), {each.pk: each for each in own}
    lately = alike(own[0]).filter(at__gte=first - fault_catalog.REPEATS_WITHIN).order_by("at", "pk")
    history = list(lately.values_list("at", "pk", "occurrence"))
    times = [at for at, _, _ in history]
    for place, (at, pk, was) in enumerate(history):
        occurrence = place - bisect_left(times, at - fault_catalog.REPEATS_WITHIN) + 1
        if at >= first and occurrence != was:
            fault = in_hand.get(pk) or Fault.objects.select_related("device").get(pk=pk)
            fault.occurrence = occurrence
            _grade(fault)
            fault.save(update_fields=_GRADED)


def _grade(fault: Fault) -> None:
    meant = fault_catalog.of(fault)
    fault.severity, fault.action = meant.severity, meant.action
    fault.meaning, fault.next_step = meant.meaning, meant.next_step
    code = f"{fault.symptom}, " if fault.kind in (Fault.Kind.XID, Fault.Kind.SXID) else ""
    fault.summary = f"{_subject(fault)}: {code}{meant.title}"
    if fault.kind != Fault.Kind.LINK_FLAP:
        quiet = _LAPSES_AFTER.get(Fault.Severity(meant.severity))
        fault.lapses_at = None if quiet is None else fault.last_at + quiet


def _subject(fault: Fault) -> str:
    if fault.kind == Fault.Kind.LINK_FLAP:
        return fault.slot
    if fault.kind == Fault.Kind.FABRIC_MANAGER:
        return "Fabric Manager"
    if fault.device:
        return fault.device.label
    part = "NVSwitch" if fault.kind == Fault.Kind.SXID else "GPU"
    return f"{part} at {fault.slot}" if fault.slot else f"A {part}"
