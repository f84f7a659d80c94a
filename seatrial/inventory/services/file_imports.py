"""The service that imports files. Each is stored whole or not at all."""

import hashlib
import json
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from seatrial.core import audit, batched_writes
from seatrial.core.actors import Actor
from seatrial.core.errors import Invalid, Refused
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.core.text import printable
from seatrial.inventory import identity, reports_again
from seatrial.inventory.formats import csaf, hostlist
from seatrial.inventory.formats.base import Output, Results
from seatrial.inventory.formats.file_reader import Part, Reading
from seatrial.inventory.formats.host_names import same_host
from seatrial.inventory.formats.kinds import KINDS
from seatrial.inventory.formats.nccl_tests import NcclResults
from seatrial.inventory.imports import node_names, spreadsheets
from seatrial.inventory.imports.base import Effect, Incoming
from seatrial.inventory.imports.results import COMPANION, FileResult, ImportResult, PartResult
from seatrial.inventory.imports.stores import STORES
from seatrial.inventory.journal import recording as journal
from seatrial.inventory.journal.tables import ALIASES, ASSETS
from seatrial.inventory.models import Alias, Asset, Event, Import, ImportStep, Report
from seatrial.inventory.models.reports import FOR_TEAM_OWNERS
from seatrial.inventory.sheets.sheet_reader import Book
from seatrial.inventory.unfinished_imports import UnfinishedImport

# A name, and a function that gives the bytes, so that only one file is in memory at a time.
File = tuple[str, Callable[[], bytes]]


@dataclass(frozen=True)
class _Import:
    actor: Actor
    cluster: Cluster
    node: str
    name_by: str
    taken_at: datetime | None
    zone: tzinfo | None
    dry_run: bool

    def known_zone(self, node: Asset | None) -> tzinfo | None:
        return self.zone or (_zone_named(node.time_zone) if node else None)

    def date_of(self, output: Output, node: Asset | None = None) -> datetime | None:
        zone = self.known_zone(node) or timezone.get_default_timezone()
        return self.taken_at or output.taken_in(zone)


def import_files(
    actor: Actor,
    cluster: Cluster,
    files: Iterable[File],
    *,
    node: str = "",
    name_by: str = "",
    taken_at: datetime | None = None,
    time_zone: str = "",
    dry_run: bool = False,
    on_result: Callable[[FileResult], None] = lambda result: None,
) -> list[FileResult]:
    """A dry run does the same work and then rolls back, so its diff is the real one."""
    actor.require(Permission.OPERATE, cluster.pk)
    node = node.strip() and hostlist.check_name(node.strip())
    if (zone := _zone_named(time_zone)) is None and time_zone.strip():
        raise Invalid(f"“{time_zone[:80]}” is not a time zone like Europe/Oslo.", field="time_zone")
    job = _Import(actor, cluster, node, name_by, taken_at, zone, dry_run)
    options = {"node": node, "name_by": name_by, "taken_at": taken_at, "time_zone": time_zone}
    results: dict[int, FileResult] = {}
    readings, books, companions = [], [], []

    def finish(result: FileResult) -> None:
        # A long dry run starts again, on a copy of the database.
        if id(result) not in results:
            results[id(result)] = result
            on_result(result)

    for name, content in files:
        result = FileResult(printable(name).replace("\n", " ")[-255:])
        try:
            found = spreadsheets.read_any(saved := content())
            if isinstance(found, Book):
                books.append((result, found))
            else:
                readings.append((result, found, zlib.compress(saved, 1)))
        except Refused as refusal:
            result.problems = refusal.problems
            if csaf.COMPANION.search(name):
                companions.append(result)
            else:
                finish(result)
    # A folder of bulletins has their checksums and the like, which are nobody's mistake.
    has_bulletins = any(reading.kind.name == csaf.KIND for _, reading, _ in readings)
    for result in companions:
        if has_bulletins:
            result.kind, result.problems = COMPANION, []
        finish(result)
    # Oldest first, so that a folder of reports replays history. Undated ones count as of now.
    now = timezone.now()
    readings.sort(key=lambda each: min(job.date_of(each[1].parts[0].output) or now, now))

    def store_one(name: str, reading: Reading, packed: bytes) -> list[PartResult]:
        user = actor.user.pk if actor.user else None
        unfinished = UnfinishedImport(user, cluster.pk, name, options=options)
        return batched_writes.store(
            lambda: _store_journalled(job, name, reading, packed),
            meanwhile=lambda: unfinished.noted(zlib.decompress(packed)),
        )

    def store_all() -> None:
        for result, reading, packed in readings:
            result.kind, result.skipped = reading.kind, reading.skipped
            try:
                result.parts = store_one(result.name, reading, packed)
            except Refused as refusal:
                result.problems = refusal.problems
            finish(result)
        # Last, since they may name nodes and GPUs that the other files add.
        for result, book in sorted(books, key=lambda each: each[1].order):
            spreadsheets.store(actor, cluster, book, result)
            finish(result)

    if dry_run:
        batched_writes.store(store_all, dry_run=True)
    else:
        store_all()
    return list(results.values())


def apply_again(actor: Actor, step: ImportStep) -> bool:
    """Applies a report that was kept only as history. Returns whether it is now the newest."""
    report, imported = step.report, step.imported
    assert report
    job = _Import(actor, imported.cluster, "", "", None, None, dry_run=False)
    with suppress(Refused), transaction.atomic(), journal.of(imported):
        journal.watch_nodes([report.asset_id] if report.asset_id else [])
        effect = _apply(
            STORES[report.kind], job, KINDS[report.kind].restore(report.content), report
        )
        report.steps.update(outdated=effect.outdated)
        journal.end_report(report, outdated=effect.outdated)
        return not effect.outdated
    return False


def _store_journalled(job: _Import, name: str, reading: Reading, packed: bytes) -> list[PartResult]:
    clusters.lock(job.cluster.pk)
    digest = hashlib.sha256(json.dumps([name, job.node, job.name_by]).encode() + packed).hexdigest()
    imported = journal.import_of(job.actor, job.cluster, _short(name), reading.kind.name, digest)
    with journal.of(imported):
        results = _store_file(job, name, reading)
    nodes = {part.node for part in results if part.node}
    imported.summary = hostlist.fold(nodes) if nodes else results[0].summary
    imported.save(update_fields=["summary"])
    imported = _join_same(imported)
    for part in results:
        part.import_id = None if job.dry_run else imported.pk
    return results


def _join_same(imported: Import) -> Import:
    """Under another name, or with other line ends, a file with the same reports is the same."""
    reports = set(imported.steps.values_list("report", flat=True))
    sharing = Import.objects.filter(steps__report=next(filter(None, reports), 0))
    for other in sharing.exclude(pk=imported.pk).distinct():
        if set(other.steps.values_list("report", flat=True)) == reports:
            imported.steps.update(imported=other)
            imported.delete()
            return other
    return imported


def _short(name: str) -> str:
    return "/".join(name.split("/")[-2:])


def _store_file(job: _Import, name: str, reading: Reading) -> list[PartResult]:
    now = timezone.now()
    results, earlier = [], set[str]()
    for part in node_names.name_parts(
        job.cluster, reading, name, node=job.node, name_by=job.name_by
    ):
        batched_writes.allow_commit()
        try:
            journal.watch(ALIASES, Alias.objects.filter(name=part.node or ""))
            node, is_new = node_names.node_for(job.cluster, part, earlier)
            earlier.add(str(node))
            date = job.date_of(part.output, node)
            report = _report(job, name, reading.kind.name, part.output, node)
            # A clock that is ahead must not lock out the readings that follow.
            report.taken_at, report.dated = min(date or now, now), date is not None
            if node and node.retired_at:
                results.append(_left_retired(node, report))
                continue
            stored = _store_part(job, part, report, is_new=is_new)
            results.append(_under_its_name(node, stored) if node else stored)
            for section in part.sections:
                inner = replace(job, node=node.name if node else "", taken_at=date)
                results += _store_file(inner, name, section)
        except Refused as refusal:
            if not batched_writes.is_accepted():
                raise
            results.append(_overtaken(job, name, part, refusal))
    return results


def _report(job: _Import, name: str, kind: str, output: Output, node: Asset | None) -> Report:
    content = output.model_dump(mode="json")
    return Report(
        cluster=job.cluster,
        asset=node,
        kind=kind,
        summary=output.summary(),
        result=_result(output),
        content=content,
        digest=hashlib.sha256(json.dumps([kind, content]).encode()).hexdigest(),
        file_name=_short(name),
        imported_by=job.actor.name,
        site_wide=kind == csaf.KIND and job.actor.can(Permission.OPERATE, None),
    )


def _under_its_name(node: Asset, result: PartResult) -> PartResult:
    if result.node and not same_host(result.node, node.name):
        result.notes.append(f"{result.node} is the machine that is known as {node}.")
    return replace(result, node=node.name)


def _left_retired(node: Asset, report: Report) -> PartResult:
    reports_again.note(node, f"{report.file_name} was imported for it", report.taken_at)
    notes = [reports_again.explanation(node)]
    return PartResult(node.name, ImportResult.RETIRED, report.summary, [], notes, None)


def _overtaken(job: _Import, name: str, part: Part, refusal: Refused) -> PartResult:
    words = f"Left {part.node or 'a part'} out of the import of {name}, for a later edit: {refusal}"
    audit.record(job.actor, "import.overtaken", job.cluster, words, cluster_id=job.cluster.pk)
    summary = part.output.summary()
    return PartResult(part.node, ImportResult.OVERTAKEN, summary, [], refusal.problems, None)


def _store_part(job: _Import, part: Part, report: Report, *, is_new: bool) -> PartResult:
    duplicates = Report.objects.filter(
        cluster=job.cluster, asset=report.asset, digest=report.digest
    )
    duplicate = duplicates.defer("content").first()
    store = STORES.get(report.kind)
    redated = duplicate and (job.taken_at or job.zone) and report.taken_at != duplicate.taken_at
    # The same undated output again says that the hardware is still, or once more, like that.
    is_news = not duplicate or redated or (store and not report.dated)
    if duplicate and report.site_wide and duplicates.filter(site_wide=False).update(site_wide=True):
        is_news = True
    effect = Effect()
    if report.asset:
        journal.watch_nodes([report.asset.pk], journal.OF_NODES if is_news and store else ())
        journal.saw(ASSETS, report.asset.pk, [])
    if is_news and store:
        effect = _apply(store, job, part.output, report)
    if not report.dated and any(line.startswith(("~", "-")) for line in effect.changes):
        effect.notes.append("It has no date, so it counts as of now. If it is old, give its date.")
    if is_new:
        effect.changes.insert(0, f"+ Node {report.asset}")
    if not report.asset and part.output.of_one_node:
        effect.notes.append("It names no known node, so it is filed under the cluster.")
    if duplicate and is_news:
        duplicates.update(taken_at=report.taken_at, dated=report.dated)
        if redated:
            lines = Event.objects.filter(asset=report.asset) if report.asset else Event.objects
            lines.filter(cause_kind="report", cause_id=duplicate.pk).update(at=report.taken_at)
    elif not duplicate:
        report.save()
        _note_on_timelines(report, part.output)
    kept = duplicate or report
    journal.end_report(kept, outdated=effect.outdated)
    if is_news:
        words = f"Imported {report.file_name} ({report.kind})"
        audit.record(job.actor, "report.import", kept, words, cluster_id=job.cluster.pk)
    outcome = ImportResult.DUPLICATE if duplicate and not effect.changes else ImportResult.STORED
    return PartResult(
        node=part.node,
        outcome=ImportResult.OUTDATED if effect.outdated else outcome,
        summary=report.summary,
        changes=effect.changes,
        notes=effect.notes,
        report_id=None if job.dry_run else kept.pk,
    )


def _apply(
    store: Callable[[Incoming[Output]], Effect], job: _Import, output: Output, report: Report
) -> Effect:
    last = Event.objects.aggregate(pk=Max("pk"))["pk"] or 0
    when = report.taken_at, report.dated, job.known_zone(report.asset)
    effect = store(Incoming(job.actor, job.cluster, report.asset, output, *when))
    if not effect.changes:
        events = Event.objects.filter(pk__gt=last, asset__cluster=job.cluster).order_by("pk")
        lines = events.values_list("asset__name", "summary")
        effect.changes = [f"~ {name}: {summary}" for name, summary in lines]
    return effect


def _zone_named(name: str) -> tzinfo | None:
    try:
        return ZoneInfo(name.strip())
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None


def _result(output: Output) -> str:
    if not isinstance(output, Results):
        return ""
    return Report.Result.PASSED if output.passed else Report.Result.FAILED


def _note_on_timelines(report: Report, output: Output) -> None:
    nodes = {report.asset} if report.asset else set()
    if isinstance(output, NcclResults):
        hosts = {host for test in output.tests for host in test.hosts}
        ranks, _ = identity.NodeFinder(report.cluster, hosts).match(once=False)
        nodes |= {it for it in ranks.values() if it.kind == Asset.Kind.NODE and not it.simulated}
    Event.objects.bulk_create(
        Event(
            asset=node,
            at=report.taken_at,
            kind=Event.Kind.REPORT,
            summary=f"{report.title}: {report.summary}",
            data={"for_team_owners": report.kind in FOR_TEAM_OWNERS},
            cause_kind="report",
            cause_id=report.pk,
        )
        for node in nodes
    )
