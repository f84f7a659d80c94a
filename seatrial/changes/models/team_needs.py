"""What teams ask of changes. The CUDA release that one needs is on the team itself."""

from datetime import datetime, time, timedelta
from typing import Self

from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from seatrial.changes.recurrence import Span
from seatrial.core import time_zones
from seatrial.core.models import Team


class ServiceClass(models.TextChoices):
    PRODUCTION = "production"
    STANDARD = "standard"
    BEST_EFFORT = "best_effort", "Best effort"


# The share of a team's GPUs that one wave may take without a warning.
TOLERATED = {ServiceClass.PRODUCTION: 0.25, ServiceClass.STANDARD: 0.5, ServiceClass.BEST_EFFORT: 1}


class ServiceLevel(models.Model):
    """A team that has not stated its class has no row."""

    team = models.OneToOneField(Team, models.CASCADE, related_name="service_level")
    service_class = models.CharField(max_length=12, choices=ServiceClass)

    def __str__(self) -> str:
        return self.get_service_class_display()

    @property
    def tolerated(self) -> float:
        return TOLERATED[ServiceClass(self.service_class)]


class AvoidedDatesQuerySet(models.QuerySet["AvoidedDates"]):
    def coming(self) -> Self:
        return self.filter(last_day__gte=time_zones.site_date())


class AvoidedDates(models.Model):
    """Days, in the console's time zone, on which a team asks that its GPUs stay in service."""

    team = models.ForeignKey(Team, models.CASCADE, related_name="avoided_dates")
    first_day = models.DateField()
    last_day = models.DateField()
    reason = models.CharField(max_length=200)

    objects = AvoidedDatesQuerySet.as_manager()

    class Meta:
        ordering = ["first_day", "id"]
        constraints = [
            models.CheckConstraint(
                condition=Q(last_day__gte=F("first_day")), name="avoided_dates_in_order"
            )
        ]

    def __str__(self) -> str:
        one_day = self.first_day == self.last_day
        return str(self.first_day) if one_day else f"{self.first_day} to {self.last_day}"

    @property
    def span(self) -> Span:
        days = (self.first_day, self.last_day + timedelta(days=1))
        site = timezone.get_default_timezone()
        return Span(*(datetime.combine(day, time(), site) for day in days))
