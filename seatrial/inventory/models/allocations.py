from datetime import datetime
from typing import Self

from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from seatrial.core.actors import Actor
from seatrial.core.models import Cluster, Team
from seatrial.core.permissions import Permission


class AllocationQuerySet(models.QuerySet["Allocation"]):
    def visible_to(self, actor: Actor) -> Self:
        return self.filter(actor.clusters_where(Permission.READ) | actor.owned_teams())

    def during(self, start: datetime, end: datetime | None = None) -> Self:
        overlapping = self.filter(Q(ends_at=None) | Q(ends_at__gt=start))
        return overlapping.filter(starts_at__lt=end) if end else overlapping

    def unended(self) -> Self:
        """In force now, or still to come."""
        return self.during(timezone.now())

    def current(self, now: datetime | None = None) -> Self:
        now = now or timezone.now()
        return self.during(now).filter(starts_at__lte=now)

    def dedicated(self) -> Self:
        """Hardware that one team has to itself."""
        return self.filter(asset__isnull=False, shared=False)

    def owned_by(self, actor: Actor) -> Self:
        return self.unended().filter(actor.owned_teams())

    def team_names(self) -> list[str]:
        return sorted(set(self.values_list("team__name", flat=True)))


class Allocation(models.Model):
    """For a time, a team has a node, one GPU or MIG slice of a node, or a quota in a pool."""

    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="+")
    team = models.ForeignKey(Team, models.PROTECT, related_name="allocations")
    asset = models.ForeignKey(
        "Asset", models.PROTECT, null=True, blank=True, related_name="allocations"
    )
    device = models.ForeignKey(
        "Device", models.PROTECT, null=True, blank=True, related_name="allocations"
    )
    pool = models.ForeignKey(
        "Pool", models.PROTECT, null=True, blank=True, related_name="allocations"
    )
    gpu_quota = models.PositiveIntegerField(null=True, blank=True)
    shared = models.BooleanField(
        default=False, help_text="Other teams may have a share of the same hardware."
    )
    source = models.ForeignKey(
        "Source",
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        help_text="If one made it.",
    )
    starts_at = models.DateTimeField(default=timezone.now)
    ends_at = models.DateTimeField(null=True, blank=True)

    objects = AllocationQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        constraints = [
            models.CheckConstraint(
                condition=Q(asset__isnull=False, pool=None, gpu_quota=None)
                | Q(asset=None, device=None, pool__isnull=False, gpu_quota__isnull=False),
                name="allocation_of_hardware_or_quota",
            ),
            models.CheckConstraint(
                condition=Q(ends_at=None) | Q(ends_at__gte=F("starts_at")),
                name="allocation_ends_after_start",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.what} for {self.team}"

    @property
    def has_ended(self) -> bool:
        return self.ends_at is not None and self.ends_at <= timezone.now()

    @property
    def kind(self) -> str:
        return self.device.kind if self.device else "node" if self.asset_id else "quota"

    @property
    def what(self) -> str:
        if self.asset is None:
            return f"{self.gpu_quota} GPUs in {self.pool}"
        hardware = f"{self.device} of {self.asset}" if self.device else str(self.asset)
        return f"a share of {hardware}" if self.shared else hardware
