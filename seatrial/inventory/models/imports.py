"""Imported files, and the journal of what each wrote, by which it can be withdrawn."""

from typing import Self

from django.db import models
from django.utils import timezone

from seatrial.core.actors import Actor
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.inventory.formats.kinds import KINDS
from seatrial.inventory.models.reports import Report


class ImportQuerySet(models.QuerySet["Import"]):
    def visible_to(self, actor: Actor) -> Self:
        return self.filter(actor.clusters_where(Permission.READ))

    def standing(self) -> Self:
        return self.filter(withdrawn_at=None)


class Import(models.Model):
    """One file, however often it was imported. It stays on record when it is withdrawn."""

    SPREADSHEET = "spreadsheet"

    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="+")
    file_name = models.CharField(max_length=255)
    kind = models.CharField(max_length=30)
    summary = models.TextField(blank=True, help_text="The nodes or the sheets that it has.")
    digest = models.CharField(max_length=64, db_index=True, help_text="Of the file and its nodes.")
    imported_by = models.CharField(max_length=150)
    imported_at = models.DateTimeField(default=timezone.now)
    withdrawn_by = models.CharField(max_length=150, blank=True)
    withdrawn_at = models.DateTimeField(null=True, blank=True)
    reason = models.TextField(blank=True, help_text="Why it was withdrawn.")

    objects = ImportQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.file_name

    @property
    def title(self) -> str:
        return "Spreadsheet" if self.kind == self.SPREADSHEET else KINDS[self.kind].title

    @property
    def state(self) -> str:
        return "withdrawn" if self.withdrawn_at else "stored"


class ImportStep(models.Model):
    """What an import wrote in one go: for one node of a file, or for one batch of a long list."""

    imported = models.ForeignKey(Import, models.CASCADE, related_name="steps")
    report = models.ForeignKey(Report, models.SET_NULL, null=True, related_name="steps")
    at = models.DateTimeField(default=timezone.now)
    outdated = models.BooleanField(default=False, help_text="Something newer was in its way.")
    journalled = models.BooleanField(default=True, help_text="False for those of version 0.1.0.")

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"Step {self.pk} of {self.imported}"


class JournalEntry(models.Model):
    """A row that a step added, changed or confirmed. `journal.tables` says what the names mean."""

    step = models.ForeignKey(ImportStep, models.CASCADE, related_name="entries")
    table = models.CharField(max_length=20)
    row = models.PositiveBigIntegerField(help_text="Its ID. The row may be gone.")
    added = models.BooleanField(default=False)
    seen = models.BooleanField(default=False, help_text="The file says that the row exists.")
    before = models.JSONField(default=dict)
    after = models.JSONField(default=dict, help_text="For an added row, what is not the default.")

    class Meta:
        ordering = ["id"]
        indexes = [models.Index(fields=["table", "row"])]
        verbose_name_plural = "journal entries"

    def __str__(self) -> str:
        return f"{self.table} {self.row}"
