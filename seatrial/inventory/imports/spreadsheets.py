"""Spreadsheets among the files of an import."""

import re

from seatrial.core.actors import Actor
from seatrial.core.errors import Invalid, Refused
from seatrial.core.models import Cluster
from seatrial.inventory.formats.file_reader import Reading, read
from seatrial.inventory.imports.results import SPREADSHEET, FileResult, ImportResult, PartResult
from seatrial.inventory.services import spreadsheets
from seatrial.inventory.sheets import sheet_reader
from seatrial.inventory.sheets.sheet_reader import Book, NotASheet

_HEADINGS = "If it is a spreadsheet, give it headings like those of an export."


def read_any(content: bytes) -> Reading | Book:
    try:
        return read(content)
    except Invalid as as_output:
        try:
            return sheet_reader.read(content)
        except NotASheet:
            if re.match(rb"[^\n{<]*[,;\t]", content[:200]) and "not the output" in str(as_output):
                raise Invalid(f"{as_output} {_HEADINGS}") from None
            raise as_output from None


def store(actor: Actor, cluster: Cluster, book: Book, result: FileResult) -> None:
    result.kind, result.parts = SPREADSHEET, []
    try:
        for sheet in spreadsheets.store(actor, cluster, book, name=result.name):
            outcome = ImportResult.STORED if sheet.changes else ImportResult.DUPLICATE
            part = PartResult(None, outcome, sheet.summary, sheet.changes, sheet.notes, None)
            part.import_id = sheet.import_id
            result.parts.append(part)
    except Refused as refusal:
        result.problems = refusal.problems
