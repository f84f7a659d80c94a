"""Faults from Xid and SXid lines, whether the probe read them or a person saved them."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from django.db import transaction
from django.db.models import Q

from seatrial.inventory.faults import bursts, recording
from seatrial.inventory.faults.bursts import Burst
from seatrial.inventory.formats import kernel_log
from seatrial.inventory.formats.base import moment
from seatrial.inventory.formats.snapshot import Xid
from seatrial.inventory.models import Asset, Device, Fault, Placement

Clock = Fault.Clock

# The probe cuts long lines, and journals differ in their spacing.
_TEXT_KEPT = 200
_LONGEST_UPTIME_S = 10 * 365 * 86400
_ZONED = re.compile(r"T.*(Z|[-+]\d\d:?\d\d)$")


@transaction.atomic
def observe_xids(node: Asset, xids: Sequence[Xid], *, at: datetime, boot_id: str) -> list[Fault]:
    """Take in the probe's reading of this boot's log. Returns the faults that are new."""
    singles = [
        _single(event, at.timestamp() - xid.age_s, Clock.EXACT, xid.uptime_s, boot_id)
        for xid in xids
        if -1 <= xid.age_s < _LONGEST_UPTIME_S
        for event in kernel_log.events_in([xid.message])
    ]
    return _take(node, bursts.group(singles), at, dated=True)


def observe_log(
    node: Asset, log: kernel_log.KernelLog, *, at: datetime, dated: bool
) -> list[Fault]:
    """Take in a log that was saved at `at`, or if it is not `dated`, no later than that."""
    return _take(node, bursts.group(_singles(log, at)), at, dated=dated)


def adopt(node: Asset, gpus: Sequence[Device], boot_id: str) -> None:
    """A GPU's Xids may be read before the report that first names it."""
    by_uuid, by_slot = {gpu.uid: gpu for gpu in gpus}, {gpu.slot: gpu for gpu in gpus}
    unowned = Q(device=None) & Q(gpu_uuid__in=["", *by_uuid])
    if boot_id:
        unowned |= Q(boot_id=boot_id, slot__in=by_slot)
    found = list(node.faults.filter(unowned, kind=Fault.Kind.XID))
    for fault in found:
        if boot_id and fault.boot_id == boot_id:
            fault.device = by_slot.get(fault.slot)
        else:
            fault.device = by_uuid.get(fault.gpu_uuid) or _only_occupant(node, fault.slot)
    recording.record([fault for fault in found if fault.device])


def _singles(log: kernel_log.KernelLog, saved_at: datetime) -> Iterator[Burst]:
    for event in log.events:
        if at := event.at or _in_latest_year(event.printed_time, saved_at):
            clock = Clock.EXACT if _ZONED.search(event.printed_time or "") else Clock.LOCAL
            yield _single(event, at.timestamp(), clock, event.uptime_s)
        else:
            age = max((log.uptime_s or 0) - event.uptime_s, 0) if event.uptime_s else 0
            yield _single(event, saved_at.timestamp() - age, Clock.UNDATED, event.uptime_s)


def _in_latest_year(printed: str | None, saved_at: datetime) -> datetime | None:
    """Syslog leaves the year out. Four years back always finds a 29 February."""
    years = range(saved_at.year + 1, saved_at.year - 5, -1) if printed else ()
    moments = (moment(f"{year} {printed}", "%Y %b %d %H:%M:%S") for year in years)
    return next((at for at in moments if at and at < saved_at + timedelta(days=1)), None)


def _single(
    event: kernel_log.Event, at: float, clock: str, uptime_s: float | None, boot_id: str = ""
) -> Burst:
    program = f"pid {event.pid} ({event.process or '?'}): " if event.pid else ""
    text = " ".join(f"{program}{event.message}".split())[:_TEXT_KEPT]
    return Burst(
        slot=event.pci_bus_id or "",
        xid=event.xid,
        sxid=event.sxid,
        clock=clock,
        gpu_uuid=event.uuid or "",
        boot_id=boot_id,
        lines=[{"text": text, "at": max(at, 0), "uptime_s": uptime_s}],
    )


def _take(node: Asset, found: list[Burst], read_at: datetime, *, dated: bool) -> list[Fault]:
    if not found:
        return []
    Asset.objects.select_for_update(no_key=True).only("pk").get(pk=node.pk)
    candidates = node.faults.filter(
        Q(xid__in={burst.xid for burst in found}) | Q(sxid__in={burst.sxid for burst in found})
    )
    if boot_id := found[0].boot_id:
        # This is asked every minute, so leave out what has long since left the node's log.
        oldest = datetime.fromtimestamp(found[0].times[0], UTC) - timedelta(days=1)
        candidates = candidates.filter(Q(boot_id="") | Q(boot_id=boot_id, last_at__gte=oldest))
    known = list(candidates.select_related("device").order_by("at", "pk"))
    pairs = bursts.pair(found, [_burst_of(fault) for fault in known])
    new, altered = [], {}
    for place, burst in enumerate(found):
        if place not in pairs:
            kind = Fault.Kind.SXID if burst.xid is None else Fault.Kind.XID
            fault = Fault(asset=node, kind=kind, slot=burst.slot, xid=burst.xid, sxid=burst.sxid)
            _fill(fault, burst, read_at, dated=dated)
            new.append(fault)
            continue
        fault = known[pairs[place]]
        was = _burst_of(fault)
        if (merged := bursts.merge(was, burst)) != was:
            _fill(fault, merged, read_at, dated=dated)
            altered[fault.pk] = fault
    recording.record([*new, *altered.values()])
    return new


def _burst_of(fault: Fault) -> Burst:
    return Burst(
        fault.slot, fault.xid, fault.sxid, fault.clock, fault.gpu_uuid, fault.boot_id, fault.lines
    )


def _fill(fault: Fault, burst: Burst, read_at: datetime, *, dated: bool) -> None:
    knows_more = (fault.clock, fault.gpu_uuid) != (burst.clock, burst.gpu_uuid) or not fault.device
    fault.clock, fault.gpu_uuid, fault.boot_id = burst.clock, burst.gpu_uuid, burst.boot_id
    fault.lines = burst.lines
    # Local time east of Greenwich would otherwise put it in the future.
    latest = max(read_at, fault.last_at or read_at).timestamp()
    fault.at, fault.last_at = (
        datetime.fromtimestamp(min(pick(burst.times), latest), UTC) for pick in (min, max)
    )
    if knows_more and fault.kind == Fault.Kind.XID:
        fault.device = _gpu_of(fault, dated=dated or burst.clock != Clock.UNDATED)
    gpu = fault.device
    if gpu and (gpu.state == Device.State.REMOVED or gpu.asset_id != fault.asset_id):
        if not fault.resolved_at:
            fault.resolved_at, fault.resolution = read_at, "The GPU is no longer in the node."
    elif fault.resolved_at and fault.last_at > fault.resolved_at:
        fault.resolved_at, fault.resolution, fault.hold_decision = None, "", ""


def _gpu_of(fault: Fault, *, dated: bool) -> Device | None:
    """The GPU that the log names, or else the one that was in the slot at the time."""
    if fault.gpu_uuid:
        here = Device.objects.gpus().filter(placements__asset__cluster=fault.asset.cluster_id)
        return here.filter(uid=fault.gpu_uuid).first()
    if not dated:
        return _only_occupant(fault.asset, fault.slot)
    stays = _stays(fault.asset, fault.slot)
    # Nobody swaps a GPU without a reboot, though Seatrial may notice the swap hours later.
    if fault.boot_id:
        return next((stay.device for stay in stays if not stay.until), None)
    then = next((stay for stay in stays if stay.since <= fault.at), stays[-1] if stays else None)
    return then.device if then and (not then.until or then.until >= fault.at) else None


def _only_occupant(node: Asset, slot: str) -> Device | None:
    occupants = {stay.device for stay in _stays(node, slot)}
    return occupants.pop() if len(occupants) == 1 else None


def _stays(node: Asset, slot: str) -> list[Placement]:
    """Newest first."""
    stays = node.placements.filter(slot=slot, device__kind=Device.Kind.GPU)
    return list(stays.select_related("device")) if slot else []
