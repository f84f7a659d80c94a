from typing import Self

from django.db import models
from django.utils import timezone

from seatrial.core.actors import Actor
from seatrial.core.models import Cluster, Leased, Team, User
from seatrial.core.permissions import Permission


class NoticeQuerySet(models.QuerySet["Notice"]):
    def visible_to(self, actor: Actor) -> Self:
        return self.filter(actor.clusters_where(Permission.READ))


class Notice(Leased):
    """A message in the outbox. It is written in its event's transaction, and sent afterwards."""

    class Event(models.TextChoices):
        APPROVAL_WANTED = "approval_wanted", "Approval wanted"
        GOING_DOWN = "going_down", "GPUs go down"
        CALLED_OFF = "called_off", "Called off"
        STARTED = "started"
        PAUSED = "paused"
        FAILED = "failed"
        ROLLED_BACK = "rolled_back", "Rolled back"
        COMPLETED = "completed"
        HELD = "held"
        BACK_IN_SERVICE = "back_in_service", "Back in service"
        CAPACITY_WANTED = "capacity_wanted", "Capacity wanted"
        CAPACITY_GRANTED = "capacity_granted", "Capacity granted"
        CAPACITY_DECLINED = "capacity_declined", "Capacity declined"
        ALERT = "alert"
        ALERT_RESOLVED = "alert_resolved", "Alert resolved"
        BREAKER_TRIPPED = "breaker_tripped", "Breaker tripped"
        DECISION_WANTED = "decision_wanted", "Decision wanted"
        TOKENS_LAPSING = "tokens_lapsing", "Tokens lapsing"
        OUTSIDE_RESUME = "outside_resume", "Resumed from outside"
        REPAIR_OPENED = "repair_opened", "Repair opened"
        REPAIR_WAITING = "repair_waiting", "Repair needs a person"
        REPAIR_ENDED = "repair_ended", "Repair ended"
        EXPOSED = "exposed", "Nodes exposed"

    class State(models.TextChoices):
        WAITING = "waiting"
        DELIVERED = "delivered"
        UNADDRESSED = "unaddressed", "No destination"
        FAILED = "failed"

    task = "seatrial.send_notice"

    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="+")
    # A copy of the change's details at the time. No foreign key, since this app may not import
    # `changes`.
    change_id = models.BigIntegerField(null=True, db_index=True)
    change_title = models.TextField(blank=True, default="")
    change_simulated = models.BooleanField(default=False)
    change_authors = models.JSONField(default=list, help_text="The IDs of its contributors.")
    path = models.CharField(max_length=200, help_text="The page that it tells of.")
    team = models.ForeignKey(
        Team, models.CASCADE, null=True, related_name="+", help_text="None for the site's staff."
    )
    person = models.ForeignKey(
        User, models.CASCADE, null=True, related_name="+", help_text="If it concerns one alone."
    )
    event = models.CharField(max_length=20, choices=Event)
    subject = models.CharField(max_length=300)
    body = models.TextField()
    # By name, each with the turn of its unit, which tells one return to service from the next.
    nodes = models.JSONField(default=dict)
    created_at = models.DateTimeField(default=timezone.now)

    state = models.CharField(max_length=12, choices=State, default=State.WAITING)
    attempts = models.PositiveSmallIntegerField(default=0)
    delivered_to = models.JSONField(default=list)
    error = models.TextField(blank=True)

    objects = NoticeQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.subject
