"""Keeps the journal while a file is stored. At any other time, these functions do nothing.

The code that stores a file says which rows it may touch, with `watch`, and the journal finds the
differences. A row that the file only confirms shows none, so that takes a call to `saw`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

from django.db.models import Max

from seatrial.core import batched_writes, bulk_writes
from seatrial.core.actors import Actor
from seatrial.core.models import Cluster
from seatrial.inventory.journal import tables
from seatrial.inventory.journal.tables import Rows, Table, Values
from seatrial.inventory.models import (
    Asset,
    Event,
    Hold,
    Import,
    ImportStep,
    JournalEntry,
    NvLinkDomain,
    Report,
)

OF_NODES = {
    tables.DEVICES: "asset",
    tables.PLACEMENTS: "asset",
    tables.VERSIONS: "asset",
    tables.FAULTS: "asset",
    tables.STATES: "asset",
    tables.LAYOUTS: "asset",
    tables.PORTS: "asset",
    tables.LINKS: "a__asset",
}


class Recorder:
    def __init__(self, imported: Import) -> None:
        self.imported = imported
        self.watched: dict[Table, list[Rows]] = defaultdict(list)
        self.before: dict[Table, dict[int, Values]] = defaultdict(dict)
        self.seen: dict[Table, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
        self.steps: list[int] = []  # since the last report
        # An asset is added before it can be watched, so a new one is known by its ID.
        self.last_asset = _last(tables.ASSETS)
        self.known_assets: set[int] = set()  # those after it that need no entry for being new
        self._begin()

    def _begin(self) -> None:
        self.last_event = _last(tables.EVENTS)  # a timeline is too long to read
        for table, watched in self.watched.items():
            self.before[table] = self._read(table, watched)

    def watch(self, table: Table, rows: Rows, *, is_empty: bool = False) -> None:
        self.watched[table].append(rows)
        if not is_empty:
            self.before[table] = self._read(table, [rows]) | self.before[table]

    def _read(self, table: Table, watched: list[Rows]) -> dict[int, Values]:
        if table is tables.EVENTS:
            watched = [rows.filter(pk__gt=self.last_event) for rows in watched]
        return {pk: values for rows in watched for pk, values in table.read(rows).items()}

    def save(self) -> None:
        entries = [entry for table in self.watched for entry in self._entries(table)]
        if entries:
            step = ImportStep.objects.create(imported=self.imported)
            self.steps.append(step.pk)
            for entry in entries:
                entry.step = step
            bulk_writes.insert(entries)
        self.seen.clear()
        self.known_assets.update(x.row for x in entries if x.table == tables.ASSETS.name)

    def is_new_asset(self, pk: int) -> bool:
        return pk > self.last_asset and pk not in self.known_assets

    def _entries(self, table: Table) -> Iterator[JournalEntry]:
        for pk, now in self._read(table, self.watched[table]).items():
            was = self.before[table].get(pk)
            is_new = was is None or (table.model is Asset and self.is_new_asset(pk))
            if is_new and not table.aspect:
                after = {name: now[name] for name in now if now[name] != table.defaults[name]}
                yield JournalEntry(table=table.name, row=pk, added=True, seen=True, after=after)
                continue
            was = table.defaults if is_new or was is None else was
            names = {name for name in now if now[name] != was[name]}
            if witnessed := not names.isdisjoint(table.witnesses):
                names = set(now)
            seen = witnessed or pk in self.seen[table]
            if seen or names:
                names |= self.seen[table].get(pk, set())
                before, after = ({name: values[name] for name in names} for values in (was, now))
                yield JournalEntry(table=table.name, row=pk, seen=seen, before=before, after=after)

    def end_step(self) -> None:
        if self.watched:
            self.save()
            self.watched.clear()
            self.before.clear()
            self._begin()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """What others write between two batches is not the import's."""
        self.save()
        last = _last(tables.ASSETS)
        yield
        self.known_assets.update(range(last + 1, _last(tables.ASSETS) + 1))
        self._begin()


def _last(table: Table) -> int:
    return table.rows.aggregate(pk=Max("pk"))["pk"] or 0


_recorder: ContextVar[Recorder | None] = ContextVar("recorder", default=None)


def import_of(actor: Actor, cluster: Cluster, name: str, kind: str, digest: str) -> Import:
    """The same file again, as after a crash, adds to its first import. One withdrawal takes all."""
    known = Import.objects.standing().filter(cluster=cluster, digest=digest).first()
    return known or Import.objects.create(
        cluster=cluster, file_name=name, kind=kind, digest=digest, imported_by=actor.name
    )


@contextmanager
def of(imported: Import) -> Iterator[None]:
    """The caller holds the cluster's lock."""
    recorder = Recorder(imported)
    token = _recorder.set(recorder)
    try:
        with batched_writes.around_commits(recorder.paused):
            yield
        recorder.save()
    finally:
        _recorder.reset(token)


def watch(table: Table, rows: Rows) -> None:
    """Call it before writing. The queryset must also match the rows afterwards, and new ones."""
    if recorder := _recorder.get():
        recorder.watch(table, rows)


def watch_assets(assets: Rows, of_each: Iterable[Table] = OF_NODES) -> None:
    """Watches the assets, with their rows in these tables, and locks them against other sources."""
    if not (recorder := _recorder.get()):
        return
    locked = assets.order_by("pk").select_for_update(no_key=True)
    pks = list(locked.values_list("pk", flat=True))
    # New assets have no rows to read yet, which halves the cost for a fleet's first import.
    add = partial(recorder.watch, is_empty=bool(pks) and all(map(recorder.is_new_asset, pks)))
    add(tables.ASSETS, assets)
    add(tables.MEMBERSHIPS, assets)
    for table in of_each:
        add(table, table.rows.filter(**{f"{OF_NODES[table]}__in": assets}))
    # The lines about holds and reports go where those do.
    lines = Event.objects.exclude(kind__in=[Event.Kind.HOLD, Event.Kind.REPORT])
    add(tables.EVENTS, lines.filter(asset__in=assets))
    add(tables.HOLDS, Hold.objects.filter(asset__in=assets, kind=Hold.Kind.ACCEPTANCE))
    watch(tables.DOMAINS, NvLinkDomain.objects.filter(cluster=recorder.imported.cluster_id))


def watch_nodes(pks: Collection[int], of_each: Iterable[Table] = OF_NODES) -> None:
    if pks:
        watch_assets(tables.ASSETS.rows.filter(pk__in=pks), of_each)


def saw(table: Table, pk: int, fields: Iterable[str] | None = None) -> None:
    """The file says that this watched row exists, with these of its fields: by default, all."""
    if recorder := _recorder.get():
        recorder.seen[table][pk].update(table.fields if fields is None else fields)


def imported_among(table: Table, pks: Collection[int]) -> set[int]:
    """For a poll: those that a file wrote, which it must mark as seen even if nothing is new."""
    if _recorder.get():
        return set()
    entries = JournalEntry.objects.filter(table=table.name, row__in=pks)
    return set(entries.values_list("row", flat=True))


def end_step() -> None:
    """Saves the differences so far, and stops watching."""
    if recorder := _recorder.get():
        recorder.end_step()


def end_report(report: Report, *, outdated: bool) -> None:
    """Ties the steps since the last report to this one, which always gets a step."""
    if recorder := _recorder.get():
        recorder.end_step()
        steps = ImportStep.objects.filter(pk__in=recorder.steps)
        if not steps.update(report=report, outdated=outdated):
            ImportStep.objects.create(imported=recorder.imported, report=report, outdated=outdated)
        recorder.steps.clear()
