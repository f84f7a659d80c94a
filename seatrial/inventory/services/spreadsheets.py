"""Importing a spreadsheet, whole or not at all, and exporting one."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from seatrial.core import audit, batched_writes
from seatrial.core.actors import Actor
from seatrial.core.errors import Invalid
from seatrial.core.models import Cluster, Team
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.core.text import count, printable, some
from seatrial.inventory.journal import recording as journal
from seatrial.inventory.journal import tables
from seatrial.inventory.models import Allocation, Asset, Import, Pool, Rack
from seatrial.inventory.sheets import grid
from seatrial.inventory.sheets.base import Row, SheetImport
from seatrial.inventory.sheets.grid import Cell
from seatrial.inventory.sheets.headings import Headings, simplified
from seatrial.inventory.sheets.kinds import SHEETS
from seatrial.inventory.sheets.sheet_reader import Book, Worksheet
from seatrial.inventory.unfinished_imports import UnfinishedImport

FORMATS = {
    "csv": "text/csv; charset=utf-8",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
ALL = "all"
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


@dataclass(frozen=True)
class Stored:
    sheet: str
    rows: int
    changes: list[str]
    notes: list[str]
    import_id: int | None

    @property
    def summary(self) -> str:
        return f"{self.sheet.capitalize()}: {count(self.rows, 'row')}"


def store(
    actor: Actor, cluster: Cluster, book: Book, *, name: str = "", dry_run: bool = False
) -> list[Stored]:
    """Each difference goes through its usual service, and so takes the usual permission."""
    if not actor.can(Permission.ADMINISTER, cluster.pk):
        actor.require(Permission.OPERATE, cluster.pk)
    user = actor.user.pk if actor.user else None
    unfinished = UnfinishedImport(user, cluster.pk, "a spreadsheet", sheet=True)
    return batched_writes.store(
        lambda: _store(actor, cluster, book, printable(name)[-255:] or "A spreadsheet", dry_run),
        meanwhile=lambda: unfinished.noted(book.content),
        dry_run=dry_run,
    )


def _store(actor: Actor, cluster: Cluster, book: Book, name: str, dry_run: bool) -> list[Stored]:
    clusters.lock(cluster.pk)
    digest = hashlib.sha256(book.content).hexdigest()
    imported = journal.import_of(actor, cluster, name, Import.SPREADSHEET, digest)
    with journal.of(imported):
        _watch(cluster)
        results = _store_sheets(actor, cluster, book, None if dry_run else imported.pk)
    imported.summary = ", ".join(each.summary for each in results)
    imported.save(update_fields=["summary"])
    return results


def _watch(cluster: Cluster) -> None:
    journal.watch_assets(Asset.all_objects.filter(cluster=cluster), ())
    journal.watch(tables.TEAMS, Team.objects.all())
    journal.watch(tables.RACKS, Rack.objects.filter(cluster=cluster))
    journal.watch(tables.POOLS, Pool.objects.filter(cluster=cluster))
    journal.watch(tables.STANDARDS, Pool.objects.filter(cluster=cluster))
    journal.watch(tables.ALLOCATIONS, Allocation.objects.filter(cluster=cluster))


def _store_sheets(actor: Actor, cluster: Cluster, book: Book, pk: int | None) -> list[Stored]:
    results, problems = [], []
    for worksheet in book.worksheets:
        work, sheet = _prepare(actor, cluster, worksheet), worksheet.headings.sheet
        sheet.store(work)
        problems += work.problems
        results.append(Stored(sheet.name, len(work.rows), work.changes, work.notes, pk))
    if problems:
        raise Invalid(*problems)
    if book.skipped:
        results[0].notes.append(f"Skipped worksheets with no known headings: {some(book.skipped)}.")
    if changes := sum(len(each.changes) for each in results):
        names = ", ".join(each.sheet for each in results if each.changes)
        summary = f"Imported {names} from a spreadsheet, with {count(changes, 'change')}"
        audit.record(actor, "sheet.import", cluster, summary, cluster_id=cluster.pk)
    return results


def export(actor: Actor, cluster: Cluster, name: str, file_format: str) -> bytes:
    actor.require(Permission.READ, cluster.pk)
    if name not in (*SHEETS, ALL):
        raise Invalid(f"There is no sheet “{name[:40]}”. Choose from {', '.join(SHEETS)} or {ALL}.")
    if file_format not in FORMATS or (name, file_format) == (ALL, "csv"):
        raise Invalid("One sheet goes in a csv or xlsx file, and all of them in an xlsx file.")
    tables = {
        sheet.title: [tuple(column.heading for column in sheet.columns), *sheet.export(cluster)]
        for sheet in SHEETS.values()
        if name in (sheet.name, ALL)
    }
    if file_format == "csv":
        return grid.to_csv(tables.popitem()[1])
    from seatrial.inventory.sheets import xlsx  # slow to import

    return xlsx.write(tables)


def _prepare(actor: Actor, cluster: Cluster, worksheet: Worksheet) -> SheetImport:
    headings = worksheet.headings
    keys, plain = headings.keys, [simplified(text) for text in headings.texts]
    labels = {str(index): headings.label(index) for index in range(grid.MAX_COLUMNS)}
    labels |= {key: headings.label(index) for index, key in enumerate(keys) if key}
    work = SheetImport(actor, cluster, worksheet.title, [], labels)
    _check_headings(work, headings)
    width = max(index for index, text in enumerate(headings.texts, 1) if text)
    for number, cells in worksheet.grid:
        batched_writes.allow_commit()
        if number <= headings.number or _is_no_data(cells, plain):
            continue
        padded = [*cells, *[grid.EMPTY] * len(keys)]
        row = Row(number, {key: padded[index] for index, key in enumerate(keys) if key})
        stray = next((index for index in range(width, len(cells)) if cells[index].text), None)
        named = padded[at := plain.index("cluster")].text if "cluster" in plain else ""
        if stray and not worksheet.title:
            words = "It has no heading. If it is the rest of the cell before, put that in quotes."
            work.problem(row, str(stray), words)
        elif named and named.lower() != cluster.name.lower():
            work.problem(row, str(at), f"This import is into {cluster}, not “{named[:63]}”.")
        elif any(cell.text for cell in row.cells.values()):
            work.rows.append(row)
    return work


def _check_headings(work: SheetImport, headings: Headings) -> None:
    row, keys, ignored = Row(headings.number, {}), headings.keys, []
    for index, (key, text) in enumerate(zip(keys, headings.texts, strict=True)):
        if key and (first := keys.index(key)) != index:
            work.problem(row, str(index), f"It means the same as column {headings.label(first)}.")
        elif not key and (meant := headings.meant(index)):
            work.problem(row, str(index), f"Call it “{meant}”, or something else altogether.")
        elif not key and text and simplified(text) != "cluster":
            ignored.append(headings.label(index))
    if ignored:
        work.notes.append(f"Ignored {count(len(ignored), 'column')}: {some(ignored, 10)}.")


def _is_no_data(cells: Sequence[Cell], headings: list[str]) -> bool:
    """An empty row, a comment, a total, or the headings again at the top of another page."""
    filled = [cell.text for cell in cells if cell.text]
    if not filled or (len(filled) == 1 and filled[0].startswith(("# ", "```"))):
        return True
    if _TOTAL.fullmatch(filled[0]) and all(text[0].isdigit() for text in filled[1:]):
        return True
    return [simplified(text) for text in filled] == [text for text in headings if text]
