from typing import Self

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from seatrial.core.actors import Actor
from seatrial.core.models import Cluster, Team, User
from seatrial.core.permissions import Permission
from seatrial.core.text import count
from seatrial.inventory.models import Allocation


class CapacityRequestQuerySet(models.QuerySet["CapacityRequest"]):
    def visible_to(self, actor: Actor) -> Self:
        return self.filter(actor.clusters_where(Permission.READ) | actor.owned_teams())

    def open(self) -> Self:
        return self.filter(state=CapacityRequest.State.OPEN)


class CapacityRequest(models.Model):
    """A team's request for GPUs. Whoever grants it chooses which GPUs."""

    class Kind(models.TextChoices):
        DEDICATED = "dedicated"
        MIG = "mig", "MIG"
        SHARED = "shared"

        @property
        def noun(self) -> str:
            return "MIG instance" if self == self.MIG else f"{self} GPU"

    class State(models.TextChoices):
        OPEN = "open"
        GRANTED = "granted"
        DECLINED = "declined"
        WITHDRAWN = "withdrawn"

    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="+")
    team = models.ForeignKey(Team, models.CASCADE, related_name="capacity_requests")
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.DEDICATED)
    gpus = models.PositiveIntegerField(
        validators=[MinValueValidator(1), MaxValueValidator(1_000_000)]
    )
    gpu_model = models.CharField(max_length=120, blank=True)
    starts_at = models.DateTimeField(null=True, blank=True, help_text="Null for at once.")
    ends_at = models.DateTimeField(null=True, blank=True)
    reason = models.TextField()
    asked_by = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    asked_at = models.DateTimeField(default=timezone.now)

    state = models.CharField(max_length=10, choices=State, default=State.OPEN)
    answer = models.TextField(blank=True)
    closed_by = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    closed_at = models.DateTimeField(null=True, blank=True)
    allocations = models.ManyToManyField(Allocation, related_name="+", blank=True)

    objects = CapacityRequestQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.what} for {self.team}"

    @property
    def what(self) -> str:
        noun = self.Kind(self.kind).noun
        return count(self.gpus, noun) + (f" ({self.gpu_model})" if self.gpu_model else "")
