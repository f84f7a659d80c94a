"""What an import did, or in a dry run would do."""

from dataclasses import dataclass, field
from typing import NamedTuple

from django.db.models import TextChoices

from seatrial.inventory.formats.kinds import Kind


class Label(NamedTuple):
    name: str
    title: str


SPREADSHEET = Label("spreadsheet", "Spreadsheet")
COMPANION = Label("companion", "Not a bulletin, and passed over")


class ImportResult(TextChoices):
    STORED = "stored"
    DUPLICATE = "duplicate", "Already imported"
    OUTDATED = "outdated", "Kept as history"
    OVERTAKEN = "overtaken", "Left out for a later edit"
    RETIRED = "retired", "Left out, since the node is retired"


@dataclass
class PartResult:
    node: str | None
    outcome: ImportResult
    summary: str
    changes: list[str]
    notes: list[str]
    report_id: int | None  # None in a dry run
    import_id: int | None = None  # by which it is withdrawn


@dataclass
class FileResult:
    name: str
    kind: Kind | Label | None = None
    parts: list[PartResult] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    # Why nothing of this file was stored.
    problems: list[str] = field(default_factory=list)
