from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from seatrial.core.models import User
from seatrial.inventory.models.scoping import OnAssetQuerySet


class HoldQuerySet(OnAssetQuerySet["Hold"]):
    def active(self) -> Self:
        return self.filter(released_at=None)


class Hold(models.Model):
    """Someone keeps an asset out of service. It is back when no hold remains."""

    class Kind(models.TextChoices):
        PERSON = "person", "By a person"
        CHANGE = "change", "By a change"
        RUN = "run", "By a run"
        QUARANTINE = "quarantine"
        ACCEPTANCE = "acceptance", "Until accepted"
        FAULT = "fault", "For a fault"

    WORK = (Kind.CHANGE, Kind.RUN)

    asset = models.ForeignKey("Asset", models.PROTECT, related_name="holds")
    kind = models.CharField(max_length=12, choices=Kind)
    reason = models.TextField()
    # "fault", "change" or "run" and its ID: this layer knows nothing more of the last two.
    cause_kind = models.CharField(max_length=20, blank=True)
    cause_id = models.PositiveBigIntegerField(null=True, blank=True)
    placed_by = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    placed_at = models.DateTimeField(default=timezone.now)
    released_at = models.DateTimeField(null=True, blank=True)
    breached = models.BooleanField(
        default=False, help_text="A scheduler took the node back, and the holder has yet to hear."
    )

    objects = HoldQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        indexes = [
            models.Index(fields=["asset"], condition=Q(released_at=None), name="active_holds"),
            models.Index(fields=["cause_id"], condition=Q(breached=True), name="breached_holds"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["asset"],
                condition=Q(released_at=None, kind__in=["change", "run"]),
                name="one_change_or_run_at_a_time",
            )
        ]

    def __str__(self) -> str:
        return f"{self.asset}: {self.reason}"


class EventQuerySet(OnAssetQuerySet["Event"]):
    pass


class Event(models.Model):
    """A line of an asset's timeline. Its team's owners read it, so it names no other node."""

    class Kind(models.TextChoices):
        DISCOVERED = "discovered"
        VERSION = "version"
        SETTING = "setting"
        DEVICE = "device"
        LINK = "link"
        CONTACT = "contact"
        HOLD = "hold"
        SCHEDULER = "scheduler"
        CHANGE = "change"
        VERDICT = "verdict"
        REPORT = "report"
        FAULT = "fault"

    DIFFERENCES = (Kind.VERSION, Kind.SETTING, Kind.DEVICE, Kind.LINK)

    asset = models.ForeignKey("Asset", models.PROTECT, related_name="events")
    device = models.ForeignKey("Device", models.PROTECT, null=True, related_name="events")
    at = models.DateTimeField(default=timezone.now, db_index=True)
    kind = models.CharField(max_length=12, choices=Kind)
    summary = models.TextField()
    data = models.JSONField(default=dict)
    cause_kind = models.CharField(max_length=20, blank=True)
    cause_id = models.PositiveBigIntegerField(null=True, blank=True)

    objects = EventQuerySet.as_manager()

    class Meta:
        ordering = ["-at", "-id"]

    def __str__(self) -> str:
        return self.summary

    @property
    def unexplained(self) -> bool:
        return self.kind in self.DIFFERENCES and not self.cause_kind
