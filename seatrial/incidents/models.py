import zlib
from datetime import datetime, timedelta
from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from seatrial.changes.models import Run
from seatrial.core.actors import Actor
from seatrial.core.models import Cluster, Leased
from seatrial.core.permissions import Permission
from seatrial.inventory.models import Asset


class IncidentQuerySet(models.QuerySet["Incident"]):
    def visible_to(self, actor: Actor) -> Self:
        """Team owners see no incidents, because notes and evidence may name any team."""
        return self.filter(actor.clusters_where(Permission.READ))

    def with_all_nodes(self) -> Self:
        return self.prefetch_related(models.Prefetch("nodes", Asset.all_objects.all()))

    def open(self) -> Self:
        return self.filter(closed_at=None)


class Incident(models.Model):
    class Origin(models.TextChoices):
        FAULT = "fault"
        ALERT = "alert"
        DIAGNOSIS = "diagnosis"

    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="+")
    title = models.CharField(max_length=200)
    symptom = models.CharField(
        max_length=63, blank=True, help_text="A runbook's slug, if one fits."
    )
    # This leaves retired nodes out, as proof and evidence need. Pages show `with_all_nodes`.
    nodes = models.ManyToManyField(Asset, related_name="incidents", blank=True)
    simulated = models.BooleanField(default=False)
    began_at = models.DateTimeField()
    origin_kind = models.CharField(max_length=10, choices=Origin, blank=True)
    origin_id = models.PositiveBigIntegerField(null=True, blank=True)
    opened_by = models.CharField(max_length=150)
    opened_at = models.DateTimeField(default=timezone.now)

    closed_by = models.CharField(max_length=150, blank=True)
    closed_at = models.DateTimeField(null=True, blank=True)
    verified_by = models.ForeignKey(Run, models.PROTECT, null=True, blank=True, related_name="+")
    override = models.TextField(blank=True, help_text="Why it was closed without a passed run.")
    remedy = models.TextField(blank=True, help_text="What was done about it.")

    objects = IncidentQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.CheckConstraint(
                condition=Q(closed_at=None) | Q(verified_by__isnull=False) | ~Q(override=""),
                name="incident_closes_on_proof_or_override",
            )
        ]

    def __str__(self) -> str:
        return f"INC-{self.pk}"

    @property
    def state(self) -> str:
        if not self.closed_at:
            return "open"
        return "verified" if self.verified_by_id else "overridden"

    @property
    def until(self) -> datetime:
        return self.closed_at or timezone.now()


class Remark(models.Model):
    text = models.TextField()
    author = models.CharField(max_length=150)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        abstract = True
        ordering = ["id"]

    def __str__(self) -> str:
        return self.text


class Observation(Remark):
    """Evidence that a person wrote down: what was seen. It is never edited."""

    incident = models.ForeignKey(Incident, models.PROTECT, related_name="observations")


class Hypothesis(Remark):
    """What might explain the evidence. Even a confirmed one never becomes evidence."""

    class Standing(models.TextChoices):
        UNTESTED = "untested"
        CONFIRMED = "confirmed"
        RULED_OUT = "ruled_out", "Ruled out"

    incident = models.ForeignKey(Incident, models.PROTECT, related_name="hypotheses")
    standing = models.CharField(max_length=10, choices=Standing, default=Standing.UNTESTED)
    grounds = models.TextField(blank=True, help_text="Who gave it its standing, and why.")


class BundleQuerySet(models.QuerySet["Bundle"]):
    def visible_to(self, actor: Actor) -> Self:
        return self.filter(actor.clusters_where(Permission.READ, "incident__cluster"))


class Bundle(Leased):
    """A copy of an incident's evidence at one moment, which outlives the data it came from."""

    task = "seatrial.save_bundle"

    incident = models.ForeignKey(Incident, models.PROTECT, related_name="bundles")
    occasion = models.CharField(max_length=200)
    key = models.CharField(max_length=60, blank=True, help_text="Saves an occasion only once.")
    requested_by = models.CharField(max_length=150)
    requested_at = models.DateTimeField(default=timezone.now)
    saved_at = models.DateTimeField(null=True)
    every_node = models.BooleanField(default=True, help_text="If not, those a change came to.")
    gaps = models.JSONField(default=list, help_text="What could not be had, and why.")
    # Deleting a bundle removes its files. The row stays as a record of the deletion.
    deleted_at = models.DateTimeField(null=True)
    deleted_by = models.CharField(max_length=150, blank=True)

    objects = BundleQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint("incident", "key", condition=~Q(key=""), name="bundle_once")
        ]

    def __str__(self) -> str:
        return f"{self.incident}-evidence-{self.pk}"

    @property
    def is_queued(self) -> bool:
        """Whether a worker will finish it. A change that gives up leaves its bundle unsaved."""
        return not (self.saved_at or self.key or self.deleted_at)

    @property
    def is_saving(self) -> bool:
        fresh = timezone.now() - self.requested_at < timedelta(hours=1)
        return self.is_queued or (fresh and not self.saved_at)


class BundleFile(models.Model):
    """One file of a bundle, in the database so that any worker can write it and backups have it."""

    bundle = models.ForeignKey(Bundle, models.CASCADE, related_name="files", db_index=False)
    name = models.CharField(max_length=300)
    packed = models.BinaryField()
    size = models.PositiveBigIntegerField()
    sha256 = models.CharField(max_length=64)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint("bundle", "name", name="bundle_file_once")]

    def __str__(self) -> str:
        return self.name

    @property
    def content(self) -> bytes:
        return zlib.decompress(self.packed)
