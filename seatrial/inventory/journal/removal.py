"""Deletes the rows that came only from a withdrawn import, unless something still needs them."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from django.db.models import Q
from django.utils import timezone

from seatrial.core.actors import Actor
from seatrial.inventory.corrections import deleting
from seatrial.inventory.faults import recording
from seatrial.inventory.journal import tables
from seatrial.inventory.journal.outcome import Fate, Outcome
from seatrial.inventory.journal.tables import Table
from seatrial.inventory.models import (
    Asset,
    Device,
    Event,
    Fault,
    Hold,
    Import,
    ImportStep,
    JournalEntry,
    Link,
    Port,
)
from seatrial.inventory.services import groups, holds

WHY = "its import was withdrawn"

# Told of the faults that are about to go, once their holds are released. Repairs register here.
fault_listeners: list[Callable[[Actor, Collection[Fault], Outcome], None]] = []


class Removal:
    def __init__(self, actor: Actor, imported: Import, outcome: Outcome) -> None:
        self.actor, self.imported, self.outcome = actor, imported, outcome
        self.assets: set[int] = set()  # those that have lost something

    def remove(self, table: Table, rows: Sequence[Any]) -> list[int]:
        """Returns the IDs of those that stay."""
        if table is tables.FAULTS:
            self._end_what_follows(rows)
        if table is tables.DEVICES:
            self._detach_faults(rows)
            # MIG instances first, or they would keep their GPUs.
            if (children := [x for x in rows if x.parent_id]) and len(children) < len(rows):
                parents = [each for each in rows if not each.parent_id]
                return self.remove(table, children) + self.remove(table, parents)
        if table is tables.ASSETS:
            # The fabric's adapters are matched to nodes by name, and can do without.
            nodes = [row for row in rows if row.kind == Asset.Kind.NODE]
            Port.objects.filter(asset__in=nodes, device=None).update(asset=None)
        used = table.in_use([row.pk for row in rows])
        if table in (tables.RACKS, tables.POOLS):
            used |= {row.pk: "plans" for row in rows if groups.plans_naming(row)}
        if table is tables.ASSETS:
            used |= dict.fromkeys(deleting.obstacles(rows), "a change, a run or a repair")
        for row in rows:
            if user := used.get(row.pk):
                self.outcome.add(Fate.KEPT, table.noun, row, f"in use by {user}")
            else:
                self.outcome.add(Fate.REMOVED, table.noun, row)
        self.assets.update(filter(None, (getattr(row, "asset_id", None) for row in rows)))
        self._delete(table, [row for row in rows if row.pk not in used])
        if table is tables.FAULTS:
            why = f"{self.actor.name} withdrew the import of {self.imported}."
            recording.auto_resolve(Fault.objects.filter(pk__in=used), timezone.now(), why)
        return list(used)

    def _delete(self, table: Table, rows: list[Any]) -> None:
        pks = [row.pk for row in rows]
        if table is tables.FAULTS:
            Event.objects.filter(cause_kind="fault", cause_id__in=pks).delete()
        if table is tables.DEVICES:
            ports = Port.objects.filter(device__in=pks)
            # The fabric has seen a port that has a far end, so only its node forgets it.
            Link.objects.filter(a__in=ports, b=None).delete()
            cabled = Link.objects.filter(Q(a__in=ports) | Q(b__in=ports))
            ports.filter(Q(pk__in=cabled.values("a")) | Q(pk__in=cabled.values("b"))).update(
                device=None, reported_at=None
            )
        if table is tables.ASSETS:
            self.assets.difference_update(pks)
            deleting.erase(rows)
        else:
            _delete_with_parts(table, pks)
        JournalEntry.objects.filter(table=table.name, row__in=pks).delete()
        if table is tables.FAULTS:
            recording.recount(rows)

    def _detach_faults(self, devices: Sequence[Device]) -> None:
        """A log tells of a slot, whichever GPU is in it. A reading is about the GPU itself."""
        faults = Fault.objects.filter(device__in=devices).select_related("asset", "device")
        if of_readings := list(faults.exclude(kind__in=Fault.LOGGED)):
            self.remove(tables.FAULTS, of_readings)
        left = list(faults.exclude(device__in=tables.DEVICES.in_use([x.pk for x in devices])))
        for fault in left:
            fault.device = None
        recording.record(left)

    def _end_what_follows(self, faults: Sequence[Fault]) -> None:
        """Releases each node that was held for these faults alone."""
        pks = {fault.pk for fault in faults}
        held = Hold.objects.active().filter(asset__in={fault.asset_id for fault in faults})
        for hold in held.filter(kind=Hold.Kind.FAULT).select_related("asset"):
            critical = hold.asset.faults.open().filter(severity=Fault.Severity.CRITICAL)
            if other := critical.exclude(pk__in=pks).first():
                if hold.cause_id in pks:
                    hold.cause_id, hold.reason = other.pk, other.summary
                    hold.save(update_fields=["cause_id", "reason"])
                    self.outcome.add(Fate.KEPT, "hold", hold, "the node has another critical fault")
            elif hold.cause_id in pks or critical.exists():
                self._release(hold)
                following = held.filter(asset=hold.asset, pk__gt=hold.pk, kind=Hold.Kind.ACCEPTANCE)
                for acceptance in following.filter(reason__startswith=holds.AFTER_A_FAULT):
                    self.release_acceptance(acceptance)
        for listener in fault_listeners:
            listener(self.actor, faults, self.outcome)
        Hold.objects.filter(cause_kind="fault", cause_id__in=pks).update(
            cause_kind="", cause_id=None
        )

    def release_acceptance(self, hold: Hold) -> None:
        """Unless it took the place of an earlier one, for which the node has yet to pass."""
        earlier = Hold.objects.filter(asset=hold.asset_id, kind=hold.kind, pk__lt=hold.pk)
        if not hold.released_at and not earlier.filter(released_at__gte=hold.placed_at).exists():
            self._release(hold)

    def _release(self, hold: Hold) -> None:
        holds.release_own([hold], WHY)
        self.outcome.add(Fate.RELEASED, "hold", hold)

    def report_of(self, step: ImportStep) -> None:
        """Deletes the report with its first step, which is the last to be undone."""
        if (report := step.report) and not report.steps.exclude(pk=step.pk).exists():
            self.outcome.add(Fate.REMOVED, "report", report)
            Event.objects.filter(cause_kind="report", cause_id=report.pk).delete()
            report.delete()
            step.report = None


def _delete_with_parts(table: Table, pks: list[int]) -> None:
    for part in table.parts:
        for key in part._meta.concrete_fields:
            if key.related_model is table.model:
                part._base_manager.filter(**{f"{key.name}__in": pks}).delete()
    table.rows.filter(pk__in=pks).delete()
