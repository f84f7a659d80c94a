"""Faults from the lines of a node's log, whether the probe read them or a person saved them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

from django.db import transaction
from django.db.models import Q

from seatrial.core import batched_writes
from seatrial.inventory.faults import log_bursts, recording
from seatrial.inventory.faults.log_bursts import Burst, Line
from seatrial.inventory.formats import kernel_log, log_lines, xid_catalog
from seatrial.inventory.formats.kernel_log import DeadGpu, Entry, Event, KernelLog, ManagerError
from seatrial.inventory.formats.snapshot import Xid
from seatrial.inventory.journal import recording as journal
from seatrial.inventory.journal import tables
from seatrial.inventory.models import Asset, Device, Fault, Placement

Clock, Kind = Fault.Clock, Fault.Kind

# The probe cuts long lines, and journals differ in their spacing.
_TEXT_KEPT = 200
_LONGEST_UPTIME_S = 10 * 365 * 86400
_AT_ONCE = 200


@dataclass(frozen=True)
class SavedLog:
    """A log that was saved at `at`, or if it is not `dated`, no later than that."""

    log: KernelLog
    at: datetime
    dated: bool
    zone: tzinfo  # of its local times
    zone_known: bool  # if so, it corrects an earlier reading of those times

    def time_of(self, entry: Entry) -> log_lines.Time | None:
        return log_lines.time_of(entry.printed_time, self.zone, self.at)

    def moment_of(self, entry: Entry) -> datetime:
        if time := self.time_of(entry):
            return time.at
        age_s = max((self.log.uptime_s or 0) - entry.uptime_s, 0) if entry.uptime_s else 0
        return self.at - timedelta(seconds=age_s)


@transaction.atomic
def observe_xids(node: Asset, records: Sequence[Xid], *, at: datetime, boot_id: str) -> list[Fault]:
    """Record the Xids that the probe read from this boot's log. Returns the new faults."""
    singles = [
        _one_line_burst(entry, at.timestamp() - record.age_s, Clock.EXACT, record.uptime_s, boot_id)
        for record, entry in kernel_log.in_records(records)
        if -1 <= record.age_s < _LONGEST_UPTIME_S
    ]
    return _store_bursts(node, log_bursts.group(singles), at, dated=True)


def observe_log(node: Asset, saved: SavedLog) -> list[Fault]:
    """Returns the faults that are new."""
    ready = next((each for each in reversed(saved.log.fabric_manager_starts) if each.ready), None)
    if ready:
        since = saved.moment_of(ready)
        earlier = node.faults.filter(kind=Kind.FABRIC_MANAGER, last_at__lte=since)
        recording.auto_resolve(earlier, min(since, saved.at), "Fabric Manager has started since.")
    singles, new = list(_one_line_bursts(saved, after_line=ready.line if ready else 0)), []
    # Concatenated logs repeat one fault, out of order and with different clocks.
    for clock in log_bursts.BEST_FIRST:
        own = {(x.key, *x.lines[0].values()): x for x in singles if x.clock == clock}.values()
        ordered = own if clock == Clock.UNDATED else sorted(own, key=lambda each: each.times)
        new += _store_bursts(node, log_bursts.group(ordered), saved.at, dated=saved.dated)
    return new


def adopt(node: Asset, gpus: Sequence[Device], boot_id: str) -> None:
    """Attach earlier faults to new GPUs: an Xid may be read before its GPU is first reported."""
    by_uuid, by_slot = {gpu.uid: gpu for gpu in gpus}, {gpu.slot: gpu for gpu in gpus}
    unowned = Q(device=None) & Q(gpu_uuid__in=["", *by_uuid])
    if boot_id:
        unowned |= Q(boot_id=boot_id, slot__in=by_slot)
    found = list(node.faults.filter(unowned, kind__in=Fault.LOGGED_OF_GPU))
    for fault in found:
        if boot_id and fault.boot_id == boot_id:
            fault.device = by_slot.get(fault.slot)
        else:
            fault.device = by_uuid.get(fault.gpu_uuid) or _only_occupant(node, fault.slot)
    recording.record([fault for fault in found if fault.device])


def _one_line_bursts(saved: SavedLog, *, after_line: int) -> Iterator[Burst]:
    """Fabric Manager's errors count only after the line on which it last became ready."""
    entries: list[Event | DeadGpu | ManagerError] = [*saved.log.events, *saved.log.dead_gpus]
    entries += [each for each in saved.log.fabric_manager_errors if each.line > after_line]
    for entry in entries:
        batched_writes.allow_commit()
        time = saved.time_of(entry)
        clock = Clock.UNDATED if not time else Clock.LOCAL if time.local else Clock.EXACT
        at = time.at if time else saved.moment_of(entry)
        single = _one_line_burst(entry, at.timestamp(), clock, entry.uptime_s)
        if clock == Clock.LOCAL:
            single.zone_known = saved.zone_known
            single.lines[0]["offset_s"] = (at.utcoffset() or timedelta()).total_seconds()
        yield single


def _one_line_burst(
    entry: Event | DeadGpu | ManagerError,
    at: float,
    clock: str,
    uptime_s: float | None,
    boot_id: str = "",
) -> Burst:
    burst, text = Burst("", None, None, clock, boot_id=boot_id), entry.message
    if isinstance(entry, ManagerError):
        burst.kind = Kind.FABRIC_MANAGER
    else:
        burst.slot, burst.gpu_uuid = entry.pci_bus_id or "", entry.uuid or ""
    if isinstance(entry, DeadGpu):
        burst.kind = entry.kind
    elif isinstance(entry, Event):
        burst.xid, burst.sxid = xid_catalog.cause_of(entry), entry.sxid
        burst.kind = Kind.SXID if entry.xid is None else Kind.XID
        text = f"pid {entry.pid} ({entry.process or '?'}): {text}" if entry.pid else text
        text = text if burst.xid == entry.xid else f"Xid {entry.xid}, {text}"
    text = " ".join(text.split())[:_TEXT_KEPT]
    burst.lines = [Line(text=text, at=max(at, 0), uptime_s=uptime_s)]
    return burst


def _store_bursts(
    node: Asset, found: list[Burst], read_at: datetime, *, dated: bool
) -> list[Fault]:
    if not found:
        return []
    Asset.all_objects.select_for_update(no_key=True).only("pk").get(pk=node.pk)
    related = Q(xid__in={each.xid for each in found}) | Q(sxid__in={each.sxid for each in found})
    if uncoded := {each.kind for each in found} - {Kind.XID, Kind.SXID}:
        related |= Q(kind__in={*uncoded, Kind.OFF_BUS}) | Q(xid__in=xid_catalog.OF_DEAD_GPUS)
    candidates = node.faults.filter(related)
    if boot_id := found[0].boot_id:
        # This is asked every minute, so leave out what has long since left the node's log.
        oldest = datetime.fromtimestamp(found[0].times[0], UTC) - timedelta(days=1)
        candidates = candidates.filter(Q(boot_id="") | Q(boot_id=boot_id, last_at__gte=oldest))
    known = list(candidates.select_related("device").order_by("at", "pk"))
    earlier = [_burst_of(fault) for fault in known]
    found = log_bursts.without_duplicates(found, earlier)
    pairs = log_bursts.pair(found, earlier)
    paired = [(burst, known[pairs[n]] if n in pairs else None) for n, burst in enumerate(found)]
    return [
        fault
        for piece in batched_writes.pieces(paired, _AT_ONCE)
        for fault in _record(node, piece, read_at, dated=dated)
    ]


def _record(
    node: Asset, paired: Sequence[tuple[Burst, Fault | None]], read_at: datetime, *, dated: bool
) -> list[Fault]:
    """Each burst is paired with the known fault that it matches, if any. Returns new faults."""
    new, altered = [], {}
    for burst, fault in paired:
        if fault is None:
            codes = {"kind": burst.kind, "xid": burst.xid, "sxid": burst.sxid}
            new.append(fault := Fault(asset=node, slot=burst.slot, **codes))
            _fill(fault, burst, read_at, dated=dated)
            continue
        if batched_writes.is_accepted() and fault.pk not in altered:
            fault.refresh_from_db()  # someone may have resolved it between two batches
        journal.saw(tables.FAULTS, fault.pk)
        was = _burst_of(fault)
        if (merged := log_bursts.merge(was, burst)) != was:
            _fill(fault, merged, read_at, dated=dated)
            altered[fault.pk] = fault
    recording.record([*new, *altered.values()])
    return new


def _burst_of(fault: Fault) -> Burst:
    codes = fault.slot, fault.xid, fault.sxid
    return Burst(*codes, fault.clock, fault.gpu_uuid, fault.boot_id, fault.lines, fault.kind)


def _fill(fault: Fault, burst: Burst, read_at: datetime, *, dated: bool) -> None:
    before = fault.clock, fault.gpu_uuid, fault.at
    fault.clock, fault.gpu_uuid, fault.boot_id = burst.clock, burst.gpu_uuid, burst.boot_id
    fault.lines = burst.lines
    # Local time that is read in the wrong zone could otherwise put it in the future.
    latest = max(read_at, fault.last_at or read_at).timestamp()
    fault.at, fault.last_at = (
        datetime.fromtimestamp(min(pick(burst.times), latest), UTC) for pick in (min, max)
    )
    moved = burst.clock == Clock.LOCAL and fault.at != before[2]
    knows_more = before[:2] != (burst.clock, burst.gpu_uuid) or moved or not fault.device
    if knows_more and fault.kind in Fault.LOGGED_OF_GPU:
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
    placements = _slot_placements(fault.asset, fault.slot)
    # Nobody swaps a GPU without a reboot, though Seatrial may notice the swap hours later.
    if fault.boot_id:
        return next((placement.device for placement in placements if not placement.until), None)
    then = next(
        (placement for placement in placements if placement.since <= fault.at),
        placements[-1] if placements else None,
    )
    return then.device if then and (not then.until or then.until >= fault.at) else None


def _only_occupant(node: Asset, slot: str) -> Device | None:
    occupants = {placement.device for placement in _slot_placements(node, slot)}
    return occupants.pop() if len(occupants) == 1 else None


def _slot_placements(node: Asset, slot: str) -> list[Placement]:
    """Newest first."""
    placements = node.placements.filter(slot=slot, device__kind=Device.Kind.GPU)
    return list(placements.select_related("device")) if slot else []
