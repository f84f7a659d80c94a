from collections.abc import Iterator
from datetime import date, datetime, time
from itertools import takewhile
from typing import Self
from zoneinfo import ZoneInfo

from django.db import models
from django.db.models import F, Q
from django.utils.timezone import now

from seatrial.changes import recurrence
from seatrial.changes.recurrence import Span
from seatrial.core.actors import Actor
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission


class WindowQuerySet(models.QuerySet["Window"]):
    def visible_to(self, actor: Actor) -> Self:
        return self.filter(actor.clusters_where(Permission.READ))

    def shared(self) -> Self:
        return self.exclude(name="")


class Window(models.Model):
    """A maintenance window or a freeze. It is never edited, because approvals depend on it."""

    class Kind(models.TextChoices):
        WINDOW = "window"
        FREEZE = "freeze"

    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="+")
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.WINDOW)
    name = models.CharField(max_length=100, blank=True, help_text="Empty if it is one plan's own.")
    starts_at = models.DateTimeField(help_text="Of its first occurrence.")
    ends_at = models.DateTimeField()
    timezone = models.CharField(max_length=64, default="UTC")
    repeat = models.CharField(
        max_length=12, blank=True, choices={each: each.title() for each in recurrence.REPEATS}
    )
    until = models.DateField(null=True, blank=True, help_text="The last day on which it starts.")

    objects = WindowQuerySet.as_manager()

    class Meta:
        ordering = ["starts_at", "id"]
        constraints = [
            models.UniqueConstraint(
                fields=["cluster", "name"], condition=~Q(name=""), name="window_name_once"
            ),
            models.CheckConstraint(
                condition=Q(ends_at__gt=F("starts_at")), name="window_ends_after_start"
            ),
        ]

    def __str__(self) -> str:
        return self.name or self.period

    @property
    def is_freeze(self) -> bool:
        return self.kind == self.Kind.FREEZE

    @property
    def upcoming(self) -> Span | None:
        """The occurrence that is open, or else the next."""
        return next(self.spans(after=now()), None)

    @property
    def period(self) -> str:
        span = self.upcoming or Span(self.starts_at, self.ends_at)
        repeats = f", {self.repeat}" if self.repeat else ""
        return (
            span.in_words(self.timezone) + repeats + (f" until {self.until}" if self.until else "")
        )

    def spans(self, *, after: datetime) -> Iterator[Span]:
        first = Span(self.starts_at, self.ends_at)
        return recurrence.occurrences(
            first, self.timezone, self.repeat, after=after, until=self.until
        )

    def spans_in(self, stretch: Span) -> list[Span]:
        coming = self.spans(after=stretch.start)
        return list(takewhile(lambda span: span.start < stretch.end, coming))

    def local(self, moment: datetime) -> str:
        return recurrence.local(moment, self.timezone)

    def start_of(self, day: date) -> datetime:
        return datetime.combine(day, time(), ZoneInfo(self.timezone))
