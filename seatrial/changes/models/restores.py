"""What is still pending after the database was restored from a backup."""

from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from seatrial.changes.models.plans import Change
from seatrial.changes.models.rollout import Target
from seatrial.core import prepared
from seatrial.core.models import Leased
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Asset


class RestoreCheckQuerySet(models.QuerySet["RestoreCheck"]):
    def of_change(self, change: Change) -> Self:
        return self.filter(asset__in=change.targets.values("asset"))

    def around(self, node: Asset) -> Self:
        """The node's own, and those of the nodes that are in a live change with it."""
        changes = Change.objects.live().filter(targets__asset=node)
        fellows = Target.objects.filter(change__in=changes).values("asset")
        return self.filter(Q(asset=node) | Q(asset__in=fellows))

    def why_wait(self) -> str:
        if not (names := list(self.values_list("asset__name", flat=True))):
            return ""
        return (
            f"The console was restored, and has yet to read {hostlist.fold(names)[:200]} again. "
            "To go on without a node that cannot be reached, place a hold on it"
        )


class RestoreCheck(Leased):
    """A node that has not been read since the database was restored. Deleted once it has been."""

    task = "seatrial.check_after_restore"

    asset = models.OneToOneField(Asset, models.PROTECT, related_name="+")
    since = models.PositiveBigIntegerField(help_text="Steps of older generations are on record.")
    epoch = models.CharField(max_length=120, blank=True, help_text="Its journal's, in the backup.")
    created_at = models.DateTimeField(default=timezone.now)

    objects = RestoreCheckQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Reading {self.asset} again"

    @classmethod
    def any_left(cls) -> bool:
        return _has_rows(cls)


class RestorePause(models.Model):
    """Marks a change paused by a restore. Unlike in other pauses, its started units wait too."""

    change = models.OneToOneField(Change, models.CASCADE, related_name="restore_pause")

    def __str__(self) -> str:
        return f"The pause of {self.change.reference} by a restore"

    @classmethod
    def holds(cls, change: Change) -> bool:
        return cls.objects.filter(change=change).exists()


def restore_is_unsettled() -> bool:
    """Whether a restore has left any node to be read again, or any change paused."""
    return _has_rows(RestoreCheck, RestorePause)


def _has_rows(*kinds: type[models.Model]) -> bool:
    """One raw query, since the engine asks at every turn and the tables are nearly always empty."""
    rows = " UNION ALL ".join(f"SELECT 1 FROM {kind._meta.db_table}" for kind in kinds)
    with prepared.cursor() as cursor:
        cursor.execute(f"{rows} LIMIT 1")
        return cursor.fetchone() is not None
