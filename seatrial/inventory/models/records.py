"""Holds, and the events of each asset's timeline."""

from datetime import timedelta
from typing import Self

from django.db import models
from django.db.models import Exists, ExpressionWrapper, F, OuterRef, Q
from django.utils import timezone

from seatrial.core.actors import Actor
from seatrial.core.models import User
from seatrial.inventory.models.scoping import OnAssetQuerySet, while_own, while_own_or_unallocated

# How long after a hold's release a scheduler may still be seen to give its reason.
_SCHEDULER_LAG = timedelta(minutes=1)
_BACK_IN_SERVICE = Q(kind="scheduler", summary__regex=r"^\w+ has it back in service$")


class HoldQuerySet(OnAssetQuerySet["Hold"]):
    def active(self) -> Self:
        return self.filter(released_at=None)

    def for_owner(self, actor: Actor) -> Q:
        return while_own(actor, "placed_at")


class Hold(models.Model):
    """Someone keeps an asset out of service. It is back when no hold remains."""

    class Kind(models.TextChoices):
        PERSON = "person", "By a person"
        CHANGE = "change", "By a change"
        RUN = "run", "By a run"
        REPAIR = "repair", "By a repair"
        QUARANTINE = "quarantine"
        ACCEPTANCE = "acceptance", "Until accepted"
        FAULT = "fault", "For a fault"

    WORK = (Kind.CHANGE, Kind.RUN, Kind.REPAIR)
    # A node that has one of these is in a repair.
    FOR_REPAIR = (Kind.FAULT, Kind.QUARANTINE)

    asset = models.ForeignKey("Asset", models.PROTECT, related_name="holds")
    kind = models.CharField(max_length=12, choices=Kind)
    reason = models.TextField()
    # "fault", "change", "run" or "repair", and its ID. This layer knows only the first.
    cause_kind = models.CharField(max_length=20, blank=True)
    cause_id = models.PositiveBigIntegerField(null=True, blank=True)
    placed_by = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    placed_at = models.DateTimeField(default=timezone.now)
    expected_end = models.DateTimeField(
        null=True, blank=True, help_text="An estimate for the node's teams. It releases nothing."
    )
    released_at = models.DateTimeField(null=True, blank=True)
    untold_since = models.DateTimeField(
        null=True, help_text="When it first had news that the node's teams have yet to hear."
    )
    breached = models.BooleanField(
        default=False, help_text="A scheduler took the node back, and the holder has yet to hear."
    )

    objects = HoldQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        indexes = [
            models.Index(fields=["asset"], condition=Q(released_at=None), name="active_holds"),
            models.Index(fields=["cause_id"], condition=Q(breached=True), name="breached_holds"),
            models.Index(
                fields=["untold_since"],
                condition=Q(untold_since__isnull=False),
                name="untold_holds",
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["asset"],
                condition=Q(released_at=None, kind__in=["change", "run", "repair"]),
                name="one_piece_of_work_at_a_time",
            )
        ]

    def __str__(self) -> str:
        return f"{self.asset}: {self.reason}"


class EventQuerySet(OnAssetQuerySet["Event"]):
    def of_running_driver(self) -> Self:
        """Their data has the versions `before` and `after`."""
        return self.filter(
            kind=Event.Kind.VERSION, data__component="driver", data__aspect="running"
        )

    def for_owner(self, actor: Actor) -> Q:
        """Hide reasons given in another team's time, even where later events quote them."""
        holds = Hold.objects.filter(~while_own(actor, "placed_at"), asset=OuterRef("asset"))
        earlier = holds.filter(placed_at__lte=OuterRef("at"))
        unreleased = Q(released_at=None) | Q(released_at__gt=OuterRef("at") - _SCHEDULER_LAG)
        in_force = earlier.filter(unreleased)
        line = ExpressionWrapper(OuterRef("summary"), models.TextField())
        quoted = in_force.alias(line=line).filter(line__contains=F("reason"))
        of_hold = Q(~Exists(quoted), kind=Event.Kind.HOLD)
        of_scheduler = Q(~Exists(in_force), ~_in_unseen_outage(actor), kind=Event.Kind.SCHEDULER)
        of_record = Q(kind=Event.Kind.CORRECTION)
        of_hardware = ~Q(kind__in=[Event.Kind.HOLD, Event.Kind.SCHEDULER, Event.Kind.CORRECTION])
        return (
            while_own(actor, "at") & (of_hold | of_scheduler | of_record | _BACK_IN_SERVICE)
        ) | (of_hardware & while_own_or_unallocated(actor, "at"))


def _in_unseen_outage(actor: Actor) -> Q:
    """A scheduler has had the node out, with a reason, since before it was the actor's."""
    said = Event.objects.filter(kind=Event.Kind.SCHEDULER, asset=OuterRef("asset"))
    back = said.filter(_BACK_IN_SERVICE, at__gt=OuterRef("at"), at__lte=OuterRef(OuterRef("at")))
    out = said.filter(summary__regex=r"^\w+ has it [\w ]+: ", at__lte=OuterRef("at"))
    return Q(Exists(out.filter(~while_own(actor, "at"), ~Exists(back))))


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
        CORRECTION = "correction"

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
