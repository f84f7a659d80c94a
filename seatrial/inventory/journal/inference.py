"""Works out the journal of an import that version 0.1.0 stored, as far as that can be known.

Whatever an import wrote bears its report's time, and the timeline has many of the earlier values.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Exists, Min, OuterRef, Q, QuerySet

from seatrial.core.models import AuditEntry
from seatrial.inventory.imports import gpus
from seatrial.inventory.journal import tables
from seatrial.inventory.journal.tables import Rows, Table, plain
from seatrial.inventory.models import (
    Asset,
    Device,
    Event,
    Fault,
    ImportStep,
    JournalEntry,
    Link,
    NodeLayout,
    Placement,
    Port,
    Report,
    Scheduler,
    SchedulerState,
    Transport,
    Version,
)

CAVEAT = (
    "Version 0.1.0 stored this import, and kept no record of what it wrote. What it added is known "
    "by its time, and versions and GPUs' states by the timeline. Any other value that it overwrote "
    "stays until the node is read again, and so do jobs, and any node that was in a rack or a pool."
)
# What the step wrote bears these times, for as long as nothing else has seen the row.
_TIMES = {
    tables.ASSETS: ("observed_at", "report_changed_at"),
    tables.VERSIONS: ("running_at", "installed_at"),
    tables.PORTS: ("reported_at",),
}
# The kinds by which 0.1.0 changed the inventory.
_OF_FABRIC, _OF_SCHEDULERS = ("ibnetdiscover", "iblinkinfo"), ("slurm-nodes", "k8s-nodes")
_OF_CLUSTER = (*_OF_FABRIC, *_OF_SCHEDULERS)
_OF_NODES = (
    *gpus.KINDS,
    *("nvidia-smi-topo", "ibstat", "redfish", "kernel-log", "fabric-manager-log"),
)
_LONGEST_IMPORT = timedelta(hours=1)


def complete(step: ImportStep) -> None:
    if step.report and (step.report.kind in (_OF_NODES if step.report.asset_id else _OF_CLUSTER)):
        entries = _Inference(step.report).entries()
        unique = {(each.table, each.row): each for each in entries}
        for entry in unique.values():
            entry.step = step
        JournalEntry.objects.bulk_create(unique.values())


class _Inference:
    def __init__(self, report: Report) -> None:
        self.report, self.at = report, report.taken_at
        self.assets = Asset.all_objects.filter(cluster=report.cluster_id)
        self.states = SchedulerState.objects.filter(asset__in=self.assets, observed_at=self.at)
        if report.asset_id:
            self.assets = self.assets.filter(pk=report.asset_id)
        elif report.kind in _OF_FABRIC:
            self.assets = self.assets.filter(kind=Asset.Kind.SWITCH)
        else:
            self.assets = self.assets.filter(pk__in=self.states.values("asset"))

    def entries(self) -> Iterator[JournalEntry]:
        """Of two for one row, the later counts."""
        kind = self.report.kind
        if self.report.asset_id:
            yield from self._faults()
        if kind in _OF_SCHEDULERS:
            scheduler = Scheduler.SLURM if kind == "slurm-nodes" else Scheduler.KUBERNETES
            yield from self._added(tables.STATES, self.states.filter(scheduler=scheduler))
            # A node's own report of the same moment answers for the rest of its rows.
            self.assets = self.assets.exclude(observed_at=self.at)
        if self._shares_its_time():
            return
        here = Q(asset__in=self.assets)
        yield from self._confirmed()
        yield from self._overwritten()
        yield from self._added(tables.EVENTS, self.events)
        yield from self._added(tables.VERSIONS, Version.objects.filter(here, first_read_at=self.at))
        yield from self._devices()
        yield from self._added(tables.LAYOUTS, NodeLayout.objects.filter(here, changed_at=self.at))
        if kind not in _OF_SCHEDULERS:
            yield from self._fabric()
        yield from self._assets()

    @property
    def events(self) -> QuerySet[Event]:
        lines = Event.objects.filter(asset__in=self.assets, at=self.at)
        return lines.exclude(kind__in=[Event.Kind.HOLD, Event.Kind.REPORT, Event.Kind.FAULT])

    def _shares_its_time(self) -> bool:
        """Then nothing tells which of two files a row came from. The last to go takes them."""
        report = self.report
        family = next(x for x in (_OF_NODES, _OF_FABRIC, _OF_SCHEDULERS) if report.kind in x)
        alike = Report.objects.filter(cluster=report.cluster_id, asset=report.asset_id)
        others = alike.filter(kind__in=family, taken_at=self.at).exclude(pk=report.pk)
        return others.filter(steps__journalled=False).exists()

    def _added(self, table: Table, rows: Rows) -> Iterator[JournalEntry]:
        for pk, now in table.read(rows).items():
            then = {name: plain(self.at) for name in _TIMES.get(table, ()) if now[name]}
            yield JournalEntry(table=table.name, row=pk, added=True, seen=True, after=now | then)

    def _faults(self) -> Iterator[JournalEntry]:
        """Those recorded between the making of the report and the import's audit entry."""
        audited = AuditEntry.objects.filter(subject_kind="report", subject_id=str(self.report.pk))
        began = self.report.imported_at
        ended = audited.filter(at__range=(began, began + _LONGEST_IMPORT)).aggregate(at=Min("at"))
        faults = Fault.objects.filter(asset__in=self.assets, boot_id="")
        if ended["at"]:
            faults = faults.filter(recorded_at__range=(began, ended["at"]))
            yield from self._added(tables.FAULTS, faults.filter(last_at__lte=ended["at"]))

    def _confirmed(self) -> Iterator[JournalEntry]:
        """Without this report, these were last read with the one before."""
        for row in Version.objects.filter(asset__in=self.assets, running_at=self.at):
            before = {"running_at": self._confirmed_before(row)}
            after = {"running_at": plain(self.at)}
            yield JournalEntry(table=tables.VERSIONS.name, row=row.pk, before=before, after=after)

    def _overwritten(self) -> Iterator[JournalEntry]:
        changes: dict[tuple[Table, int], dict[str, tuple[Any, Any]]] = defaultdict(dict)
        for event in self.events.select_related("device"):
            data = event.data
            if event.kind == Event.Kind.VERSION and "aspect" in data:
                rows = event.asset.versions.filter(device=event.device, component=data["component"])
                for row in rows:
                    aspect, before = (
                        data["aspect"],
                        self._confirmed_before(row),
                    )
                    changes[tables.VERSIONS, row.pk] |= {
                        aspect: (data["before"], data["after"]),
                        f"{aspect}_at": (before, plain(self.at)),
                    }
            if event.device and (name := data.get("field")) in tables.DEVICES.fields:
                later = event.device.events.filter(at__gt=self.at, data__field=name)
                if not later.exists():
                    both = data["before"], getattr(event.device, name)
                    changes[tables.DEVICES, event.device.pk][name] = both
            if event.device and data.get("component") == "vbios":
                changes[tables.DEVICES, event.device.pk]["vbios"] = data["before"], data["after"]
        for ended in Placement.objects.filter(until=self.at).select_related("device"):
            moved_to = ended.device.placements.filter(since=self.at, asset__in=self.assets).first()
            if moved_to:
                changes[tables.DEVICES, ended.device_id] |= {
                    "asset_id": (ended.asset_id, moved_to.asset_id),
                    "slot": (ended.slot, moved_to.slot),
                }
            if moved_to or self.assets.filter(pk=ended.asset_id).exists():
                changes[tables.PLACEMENTS, ended.pk]["until"] = None, plain(self.at)
        for (table, pk), pairs in changes.items():
            before, after = ({name: pair[n] for name, pair in pairs.items()} for n in (0, 1))
            yield JournalEntry(table=table.name, row=pk, before=before, after=after)

    def _confirmed_before(self, row: Version) -> object:
        return plain(max(filter(None, [self._read_before(row.asset_id), row.first_read_at])))

    def _read_before(self, asset: int) -> datetime | None:
        """When the node's GPUs were last reported before this, if a file did that."""
        earlier = Report.objects.filter(asset=asset, kind__in=gpus.KINDS, taken_at__lt=self.at)
        return earlier.values_list("taken_at", flat=True).first()

    def _devices(self) -> Iterator[JournalEntry]:
        placed = Placement.objects.filter(asset__in=self.assets, since=self.at)
        yield from self._added(tables.PLACEMENTS, placed)
        earlier = Placement.objects.filter(device=OuterRef("pk"), since__lt=self.at)
        new = Q(~Exists(earlier), pk__in=placed.values("device"))
        if self.report.kind == "ibstat":  # which gives its adapters no slots
            adapters = Version.objects.filter(asset__in=self.assets, first_read_at=self.at)
            new = Q(pk__in=adapters.values("device"), slot="")
        yield from self._added(tables.DEVICES, Device.objects.filter(new))

    def _fabric(self) -> Iterator[JournalEntry]:
        links = Link.objects.filter(cluster=self.report.cluster_id)
        if self.report.asset_id:
            links = links.filter(a__asset=self.report.asset_id, b=None)
        first = {pk: history[0][0] for pk, history in links.values_list("pk", "history") if history}
        new = links.filter(pk__in=[pk for pk, at in first.items() if at == self.at.timestamp()])
        yield from self._added(tables.LINKS, new)
        ends = Port.objects.filter(Q(pk__in=new.values("a")) | Q(pk__in=new.values("b")))
        yield from self._added(tables.PORTS, ends.filter(device=None))

    def _assets(self) -> Iterator[JournalEntry]:
        first_seen = self.events.filter(kind=Event.Kind.DISCOVERED).values("asset")
        mine = self.assets
        if not self.report.asset_id:
            mine = mine.filter(Q(pk__in=first_seen) | Q(kind=Asset.Kind.NODE, observed_at=None))
        # A sheet, NetBox or an earlier file leaves some trace on a node that it adds.
        older = Event.objects.filter(asset=OuterRef("pk"), at__lt=self.at).exclude(
            kind=Event.Kind.FAULT
        )
        unknown = mine.filter(~Exists(older), transport=Transport.NONE, rack=None, pool=None)
        for entry in self._added(tables.ASSETS, unknown):
            if entry.after["observed_at"] and not self._was_read(entry.row):
                entry.after |= {"observed_at": None, "report_changed_at": None}
            yield entry
        for asset in mine.exclude(pk__in=unknown).filter(observed_at=self.at):
            before = {"observed_at": plain(self._read_before(asset.pk))}
            after = {"observed_at": plain(self.at)}
            yield JournalEntry(table=tables.ASSETS.name, row=asset.pk, before=before, after=after)

    def _was_read(self, asset: int) -> bool:
        return self.events.filter(asset=asset, kind=Event.Kind.DISCOVERED).exists()
