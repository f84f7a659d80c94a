"""The service that withdraws an import."""

from django.db.models import Q
from django.utils import timezone

from seatrial.core import audit, batched_writes
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.core.text import printable
from seatrial.inventory.fabric import graph, link_roles
from seatrial.inventory.journal import inference, tables
from seatrial.inventory.journal.outcome import IN_A_LATER_IMPORT, Fate, Outcome
from seatrial.inventory.journal.undoing import Undoing
from seatrial.inventory.models import Asset, Event, Import, ImportStep, JournalEntry
from seatrial.inventory.services import allocations, file_imports

_OF_THE_FABRIC = (tables.LINKS.name, tables.PORTS.name, tables.CABLING.name)


def authorise(actor: Actor, imported: Import) -> None:
    """Withdrawing a sheet or a bulletin takes the rights that importing it took."""
    if imported.kind != Import.SPREADSHEET:
        site_wide = imported.steps.filter(report__site_wide=True).exists()
        actor.require(Permission.OPERATE, None if site_wide else imported.cluster_id)
        return
    allocations.authorise(actor, imported.cluster_id)
    entries = JournalEntry.objects.filter(step__imported=imported)
    written = {each.table for each in entries if each.after != each.before or each.added}
    limits = entries.filter(table=tables.POOLS.name, after__has_key="max_out")
    if tables.TEAMS.name in written:
        actor.require(Permission.ADMINISTER, None)
    if tables.STANDARDS.name in written or limits.exists():
        actor.require(Permission.ADMINISTER, imported.cluster_id)
    if written & {tables.ASSETS.name, tables.MEMBERSHIPS.name, tables.CABLING.name}:
        actor.require(Permission.OPERATE, imported.cluster_id)


def withdraw(actor: Actor, imported: Import, reason: str = "", *, dry_run: bool = False) -> Outcome:
    """A dry run does the same work and then rolls back, so its outcome is the real one.

    A long one is done in batches. If it is cut short, withdrawing again does the rest.
    """
    authorise(actor, imported)
    reason = printable(reason).strip()
    return batched_writes.store(lambda: _withdraw(actor, imported.pk, reason), dry_run=dry_run)


def _withdraw(actor: Actor, pk: int, reason: str) -> Outcome:
    cluster_id = Import.objects.get(pk=pk).cluster_id
    clusters.lock(cluster_id)
    imported, outcome = Import.objects.get(pk=pk), Outcome()
    if imported.withdrawn_at:
        raise Conflict(f"{imported.withdrawn_by} has withdrawn this import already.")
    graph.lock(cluster_id)  # which locks every node against its sources
    steps = list(imported.steps.select_related("report").defer("report__content").order_by("-pk"))
    entries = JournalEntry.objects.filter(step__imported=imported)
    needs_review, touched = entries.filter(table__in=_OF_THE_FABRIC).exists(), set[int]()
    for step in steps:
        batched_writes.allow_commit()
        step.imported = imported
        if _goes_to_twin(step, outcome):
            continue
        if not step.journalled:
            outcome.note(inference.CAVEAT)
            inference.complete(step)
            needs_review = True
        undoing = Undoing(actor, step, outcome)
        undoing.run()
        touched |= undoing.removal.assets
    if steps:
        _apply_outdated(actor, imported, steps[-1].pk, touched, outcome)
    if needs_review:
        link_roles.review(cluster_id)
    _record(actor, imported, reason, touched, outcome)
    return outcome


def _goes_to_twin(step: ImportStep, outcome: Outcome) -> bool:
    """Another file had the very same report, which is therefore that file's from now on."""
    same = ImportStep.objects.filter(report=step.report_id or 0, pk__gt=step.pk)
    if twin := same.exclude(imported=step.imported).select_related("imported").first():
        ImportStep.objects.filter(pk=step.pk).update(imported=twin.imported)
        outcome.add(Fate.KEPT, "report", step.report, IN_A_LATER_IMPORT)
        outcome.note(f"The same is in {twin.imported} (import {twin.imported_id}).")
    return bool(twin)


def _apply_outdated(
    actor: Actor, imported: Import, since: int, assets: set[int], outcome: Outcome
) -> None:
    """A file that was kept only as history, for this one's date, may now be the newest."""
    waiting = ImportStep.objects.filter(
        Q(report__asset__in=assets) | Q(report__asset=None, report__kind=imported.kind),
        imported__cluster=imported.cluster_id,
        report__asset__retired_at=None,
        outdated=True,
        pk__gt=since,
    )
    latest = {step.report_id: step for step in waiting.order_by("report__taken_at", "pk")}
    for step in latest.values():
        if file_imports.apply_again(actor, step):
            outcome.note(f"{step.imported} was kept only as history, and now applies.")


def _record(
    actor: Actor, imported: Import, reason: str, assets: set[int], outcome: Outcome
) -> None:
    imported.withdrawn_at, imported.withdrawn_by = timezone.now(), actor.name
    imported.reason = reason
    imported.save()
    # With no file's name or reason, since owners read timelines and those may name other nodes.
    line = f"An import ({imported.title}) was withdrawn"
    Event.objects.bulk_create(
        Event(asset_id=pk, kind=Event.Kind.CORRECTION, summary=line, cause_kind="person")
        for pk in Asset.all_objects.filter(pk__in=assets).values_list("pk", flat=True)
    )
    summary = f"Withdrew the import of {imported}{f' ({reason})' if reason else ''}."
    nodes = [name for x in outcome.groups if x[:2] == (Fate.REMOVED, "node") for name in x.items]
    audit.record(
        actor,
        "import.withdraw",
        imported,
        f"{summary} {outcome.summary}".strip(),
        cluster_id=imported.cluster_id,
        removed_nodes=nodes,
    )
