"""Takes back one step of an import. The caller holds the cluster's lock.

What a live source or a person has seen or changed since stays as it is. What a later import has
seen too becomes that import's, so that withdrawing both leaves nothing, in either order.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import datetime
from typing import Any

from django.db.models import Q
from django.utils import timezone

from seatrial.core.actors import Actor
from seatrial.core.errors import Refused
from seatrial.inventory import nvlink_domains
from seatrial.inventory.faults import from_readings, recording
from seatrial.inventory.ingest import summarise_gpus
from seatrial.inventory.ingest.version_summary import summarise_versions
from seatrial.inventory.journal import tables
from seatrial.inventory.journal.history import History, is_broken
from seatrial.inventory.journal.outcome import IN_A_LATER_IMPORT, SEEN_SINCE, Fate, Outcome
from seatrial.inventory.journal.removal import Removal
from seatrial.inventory.journal.tables import Rows, Table, Values
from seatrial.inventory.models import (
    Asset,
    Device,
    Event,
    Fault,
    Hold,
    ImportStep,
    JournalEntry,
    Link,
    Placement,
    Port,
    Transport,
    Version,
)
from seatrial.inventory.services import allocations

_AT_ONCE = 5000  # a large fabric has more ports than SQLite takes parameters
_PLACE = {"asset_id", "slot", "state"}
# The lines of a timeline that stay if a row of this table stays as the import left it.
_TOLD_AS = {
    tables.ASSETS: (Event.Kind.DISCOVERED, Event.Kind.CONTACT),
    tables.DEVICES: (Event.Kind.DEVICE,),
    tables.VERSIONS: (Event.Kind.VERSION,),
    tables.STATES: (Event.Kind.SCHEDULER,),
    tables.LINKS: (Event.Kind.LINK,),
    tables.PORTS: (Event.Kind.LINK,),
}

# Those of these nodes that have sent telemetry since. The `monitoring` app sets this at startup.
sampled_since: Callable[[Collection[int], datetime], Iterable[int]] = lambda pks, at: ()  # noqa: E731


class Undoing:
    def __init__(self, actor: Actor, step: ImportStep, outcome: Outcome) -> None:
        self.actor, self.step, self.outcome = actor, step, outcome
        self.removal = Removal(actor, step.imported, outcome)
        self.entries: dict[str, dict[int, JournalEntry]] = defaultdict(dict)
        for entry in step.entries.all():
            self.entries[entry.table][entry.row] = entry
        self.put_back: dict[Table, dict[int, Values]] = defaultdict(dict)
        self.kept: dict[Table, dict[int, int | None]] = defaultdict(dict)
        # By asset and kind of event: the step that now answers for those lines, if any does.
        self.told: dict[tuple[int, str], int | None] = {}
        self.heir: int | None = None  # the first step that inherited anything
        self.read_since: set[int] = set()

    def run(self) -> None:
        assets = list(self._histories(tables.ASSETS))
        added = [each.row.pk for each in assets if each.entry.added]
        self.read_since = self._read_since() | set(sampled_since(added, self.step.at))
        self.read_since |= self._merged_since()
        self._undo_entered()
        gone = self._undo_devices()
        self._undo_versions()
        self._undo_faults()
        self._undo_fabric()
        self._remove(tables.DEVICES, gone)
        self._undo_placements()
        self._undo_holds()
        for table in (tables.STATES, tables.LAYOUTS, tables.ALIASES, *tables.OTHERS):
            self._remove(table, self._undo(table))
        gone = self._undo(tables.ASSETS, assets, stays=self._is_known, may=self._name_is_free)
        self._undo_events()
        self._summarise([each.row for each in assets if each not in gone])
        self.removal.report_of(self.step)
        self._remove(tables.ASSETS, gone)
        for table in (tables.RACKS, tables.DOMAINS, tables.POOLS, tables.TEAMS):
            self._remove(table, self._undo(table))
        ImportStep.objects.filter(pk=self.step.pk).delete()

    def _histories(self, table: Table) -> Iterator[History]:
        if not (entries := self.entries[table.name]):
            return
        pks = self.step.entries.filter(table=table.name).values("row")
        later = defaultdict(list)
        others = JournalEntry.objects.filter(table=table.name, row__in=pks, step__gt=self.step.pk)
        for entry in others.order_by("step", "pk"):
            later[entry.row].append(entry)
        rows = table.rows.filter(pk__in=pks)
        now = table.read(rows)
        for row in rows.select_related(*table.related) if table.related else rows:
            yield History(table, entries[row.pk], later[row.pk], row, now[row.pk])

    def _assets(self) -> Rows:
        """Those that the step wrote, and those that now have its devices."""
        own = self.step.entries
        devices = Device.objects.filter(pk__in=own.filter(table=tables.DEVICES.name).values("row"))
        return tables.ASSETS.rows.filter(
            Q(pk__in=own.filter(table=tables.ASSETS.name).values("row"))
            | Q(pk__in=devices.values("asset"))
        )

    def _read_since(self) -> set[int]:
        """The step's assets that a live source has read. That confirms rows, and rewrites none."""
        assets, chains = self._assets(), defaultdict(list)
        entries = JournalEntry.objects.filter(table=tables.ASSETS.name, step__gte=self.step.pk)
        for entry in entries.filter(row__in=assets.values("pk")).order_by("step", "pk"):
            chains[entry.row].append(entry)
        return {
            pk
            for pk, now in tables.ASSETS.read(assets).items()
            if is_broken(tables.ASSETS, "observed_at", chains[pk], now, self.step.at)
        }

    def _merged_since(self) -> set[int]:
        """A merged node is also what its other record said, and no journal tells the two apart."""
        merges = Event.objects.filter(kind=Event.Kind.CORRECTION, data__has_key="merged")
        since = merges.filter(asset__in=self._assets(), at__gte=self.step.at)
        return set(since.values_list("asset", flat=True))

    def _undo(
        self,
        table: Table,
        histories: Iterable[History] | None = None,
        *,
        stays: Callable[[History], bool] = lambda each: False,
        may: Callable[[History, Values], bool] = lambda each, values: True,
    ) -> list[History]:
        """Puts values back, if `may` allows. Returns the rows that only this import had.

        `stays` says whether a live source has confirmed a row without rewriting it.
        """
        gone, altered = [], dict[int, JournalEntry]()
        for each in self._histories(table) if histories is None else histories:
            if each.witnessed or stays(each):
                self._keep(each, None)
            elif each.entry.added and not each.heir:
                gone.append(each)
            else:
                values = each.unlink()
                altered |= {entry.pk: entry for entry in each.altered}
                values = _without_dangling(table, values)
                if values and may(each, values):
                    self._put_back(each, values)
                if each.altered:
                    self._keep(each, each.altered[-1].step_id)
                elif each.row.pk not in self.put_back[table]:
                    self._keep(each, None)
        JournalEntry.objects.bulk_create(
            altered.values(),
            update_conflicts=True,
            unique_fields=["id"],
            update_fields=["added", "before", "after"],
        )
        return gone

    def _put_back(self, each: History, values: Values) -> None:
        self.outcome.restored(each.table, each.row, each.now, values)
        each.table.write(each.row.pk, values)
        self.put_back[each.table][each.row.pk] = values

    def _keep(self, each: History, step: int | None) -> None:
        """`step` is the later one that answers for the row now, if any does."""
        if not each.differs:
            return
        self.heir = self.heir or step
        self.kept[each.table][each.row.pk] = step
        is_plain = each.table is tables.ASSETS or each.row.pk in self.put_back[each.table]
        if each.entry.added or not is_plain:
            why = IN_A_LATER_IMPORT if step else SEEN_SINCE
            self.outcome.add(Fate.KEPT, each.table.noun, each.row, why)
        for asset in _assets_of(each.row):
            self.told |= {(asset, kind): step for kind in _TOLD_AS.get(each.table, ())}

    def _remove(self, table: Table, gone: list[History]) -> None:
        for first in range(0, len(gone), _AT_ONCE):
            rows = [each.row for each in gone[first : first + _AT_ONCE]]
            self._hand_on(table, self.removal.remove(table, rows), self.heir)

    def _hand_on(self, table: Table, pks: Collection[int], step: int | None) -> None:
        """Rows that stay because of a later import go when that one is withdrawn."""
        if step and pks:
            theirs = JournalEntry.objects.filter(step=step, table=table.name)
            taken = set(theirs.values_list("row", flat=True))
            entries = [self.entries[table.name][pk] for pk in pks if pk not in taken]
            JournalEntry.objects.filter(pk__in=[each.pk for each in entries]).update(step=step)

    def _undo_entered(self) -> None:
        """What people enter, as opposed to what is observed."""
        self._remove(tables.ALLOCATIONS, self._undo(tables.ALLOCATIONS, may=self._moves_end))
        for table in (tables.MEMBERSHIPS, tables.STANDARDS, tables.CABLING):
            self._undo(table)

    def _undo_holds(self) -> None:
        """The file may have held a node until it is accepted, for a new pool or for new GPUs."""
        devices_went = self.entries[tables.DEVICES.name] and not self.kept[tables.DEVICES]
        for each in self._histories(tables.HOLDS):
            hold: Hold = each.row
            if devices_went or "pool_id" in self.put_back[tables.MEMBERSHIPS].get(
                hold.asset_id, {}
            ):
                self.removal.release_acceptance(hold)

    def _moves_end(self, each: History, values: Values) -> bool:
        """Through the service, since the hardware may have gone to another team since."""
        try:
            ends_at = tables.ALLOCATIONS.field("ends_at").to_python(values["ends_at"])
            allocations.move_end(self.actor, each.row, ends_at)
        except Refused as refusal:
            self.outcome.note(f"The end of {each.row} cannot be put back. {refusal}")
            return False
        return True

    def _is_known(self, each: History) -> bool:
        return each.row.pk in self.read_since or (
            each.entry.added and each.row.transport != Transport.NONE
        )

    @staticmethod
    def _name_is_free(each: History, values: Values) -> bool:
        namesakes = tables.ASSETS.rows.filter(cluster=each.row.cluster_id, name=values.get("name"))
        return not namesakes.exists()

    def _undo_devices(self) -> list[History]:
        histories = list(self._histories(tables.DEVICES))

        def stays(each: History) -> bool:
            if each.row.asset.retired_at:
                return not each.entry.added
            is_there = each.row.state == Device.State.PRESENT or not each.entry.added
            return each.row.asset_id in self.read_since and is_there

        leaving = [x.row.pk for x in histories if x.entry.added and not x.heir and not stays(x)]
        leaving += [x.row.pk for x in histories if x.entry.before and _moved(x.entry)]

        def has_room(each: History, values: Values) -> bool:
            """A later import may have put yet another device in its slot."""
            to = each.now | values
            if _PLACE.isdisjoint(values) or not to["slot"] or to["state"] == Device.State.REMOVED:
                return True
            there = Device.objects.filter(asset=to["asset_id"], kind=each.row.kind, slot=to["slot"])
            return not there.fitted().exclude(pk__in=[each.row.pk, *leaving]).exists()

        gone = self._undo(tables.DEVICES, histories, stays=stays, may=has_room)
        for pk, values in self.put_back[tables.DEVICES].items():
            if asset := values.get("asset_id"):
                Version.objects.filter(device=pk).update(asset=asset)
                Port.objects.filter(device=pk).update(asset=asset)
        return gone

    def _undo_placements(self) -> None:
        """A placement goes back if its device did."""
        moved = {pk for pk, to in self.put_back[tables.DEVICES].items() if _PLACE & to.keys()}
        histories = [x for x in self._histories(tables.PLACEMENTS) if x.row.device_id in moved]
        Placement.objects.filter(pk__in=[x.row.pk for x in histories if x.entry.added]).delete()
        for each in histories:
            is_placed = Placement.objects.filter(device=each.row.device_id, until=None).exists()
            if not each.entry.added and not is_placed:
                tables.PLACEMENTS.write(each.row.pk, each.entry.before)
        # One that is back in a node which has been retired since is retired with it.
        stranded = Device.objects.filter(pk__in=moved).exclude(asset__retired_at=None).fitted()
        for pk, retired_at in stranded.values_list("pk", "asset__retired_at"):
            Placement.objects.filter(device=pk, until=None).update(until=retired_at)
        stranded.update(state=Device.State.REMOVED)

    def _undo_versions(self) -> None:
        def stays(each: History) -> bool:
            node = each.row.asset
            in_last_report = node.report_changed_at in (each.row.running_at, each.row.installed_at)
            return node.pk in self.read_since and in_last_report

        self._remove(tables.VERSIONS, self._undo(tables.VERSIONS, stays=stays))

    def _undo_faults(self) -> None:
        """A fault that a reading opened is open for as long as its device shows it."""

        def may(each: History, values: Values) -> bool:
            is_open = not each.row.asset.retired_at and from_readings.could_be_open(each.row)
            return "resolved_at" not in values or is_open

        gone = []
        for each in self._undo(tables.FAULTS, may=may):
            fault: Fault = each.row
            fields = from_readings.fields_behind(fault.kind)
            device = fault.device_id or 0
            is_confirmed = device in self.kept[tables.DEVICES] and fields.isdisjoint(
                self.put_back[tables.DEVICES].get(device, {})
            )
            is_open = not fault.resolved_at and from_readings.could_be_open(fault)
            if fields and is_confirmed and is_open:
                self._keep(each, step := self.kept[tables.DEVICES][device])
                self._hand_on(tables.FAULTS, [fault.pk], step)
            else:
                gone.append(each)
        self._remove(tables.FAULTS, gone)
        changed = Fault.objects.filter(pk__in=self.put_back[tables.FAULTS])
        recording.record(list(changed.select_related("device")))

    def _undo_fabric(self) -> None:
        def stays(each: History) -> bool:
            link: Link = each.row
            is_up = link.state == Link.State.UP or not each.entry.added
            return is_up and (link.b or link.a).asset_id in self.read_since

        def ports_are_free(each: History, values: Values) -> bool:
            if "state" not in values or each.now["state"] != Link.State.REMOVED:
                return True
            ends = [end.pk for end in each.row.ends]
            others = Link.objects.current().filter(Q(a__in=ends) | Q(b__in=ends))
            return not others.exists()

        histories = list(self._histories(tables.LINKS))
        added = [each for each in histories if each.entry.added]
        self._remove(tables.LINKS, self._undo(tables.LINKS, added, stays=stays))
        rest = [each for each in histories if not each.entry.added]
        self._undo(tables.LINKS, rest, stays=stays, may=ports_are_free)

        def is_read(each: History) -> bool:
            return each.row.asset_id in self.read_since

        self._remove(tables.PORTS, self._undo(tables.PORTS, stays=is_read))
        # One that was added goes with its asset.
        changed = [each for each in self._histories(tables.SWITCHES) if not each.entry.added]
        self._undo(tables.SWITCHES, changed, stays=is_read)

    def _undo_events(self) -> None:
        gone, kept = [], defaultdict(list)
        for each in self._histories(tables.EVENTS):
            event: Event = each.row
            if event.cause_kind == "fault":
                continue  # it goes with its fault
            is_joined = event.kind == Event.Kind.VERSION and _joins_next(event)
            if not is_joined and (key := (event.asset_id, event.kind)) in self.told:
                kept[self.told[key]].append(event.pk)
            else:
                gone.append(event.pk)
        for step, pks in kept.items():
            self._hand_on(tables.EVENTS, pks, step)
        Event.objects.filter(pk__in=gone).delete()

    def _summarise(self, assets: list[Asset]) -> None:
        """Brings up to date what each asset says of its own rows."""
        pks = {asset.pk for asset in assets} | self.removal.assets
        # Their next reports must be read in full, even if they are the same as their last.
        touched = tables.ASSETS.rows.filter(pk__in=pks)
        touched.update(report_digest="")
        summarise_versions(nodes := list(touched))
        for node in nodes if self.entries[tables.DEVICES.name] else []:
            if "observed_at" not in self.put_back[tables.ASSETS].get(node.pk, {}):
                summarise_gpus(node)
                node.save()
            if node.nvlink_fabric:
                nvlink_domains.assign_domain(node, timezone.now())
        self.removal.assets |= pks


def _without_dangling(table: Table, values: Values) -> Values:
    """A rack or a node that a row pointed at may have been removed since."""
    for name, value in list(values.items()):
        if value and name.endswith("_id") and (model := table.field(name).related_model):
            assert not isinstance(model, str)
            if not model._base_manager.filter(pk=value).exists():
                if not table.field(name).null:
                    return {}
                values[name] = None
    return values


def _moved(entry: JournalEntry) -> bool:
    return any(entry.before.get(name) != entry.after.get(name) for name in ("asset_id", "slot"))


def _assets_of(row: Any) -> list[int]:
    if isinstance(row, Asset):
        return [row.pk]
    places = row.ends if isinstance(row, Link) else [row]
    return [pk for each in places if (pk := getattr(each, "asset_id", None))]


def _joins_next(event: Event) -> bool:
    """Makes one change of 570 → 580 and 580 → 590, and none of 570 → 580 and 580 → 570."""
    same = Event.objects.filter(asset=event.asset_id, device=event.device_id, kind=event.kind)
    same = same.filter(data__component=event.data["component"], data__aspect=event.data["aspect"])
    following = same.filter(pk__gt=event.pk).order_by("pk").first()
    if not following or following.data["before"] != event.data["after"]:
        return False
    before = following.data["before"] = event.data["before"]
    if before == following.data["after"]:
        following.delete()
    else:
        subject = following.summary.partition(": ")[0]
        following.summary = f"{subject}: {before} → {following.data['after']}"
        following.save()
    return True
