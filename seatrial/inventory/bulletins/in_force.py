"""The bulletins that count. Each revision is a stored report, and the newest is in force."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

from django.db.models import QuerySet

from seatrial.core import prepared
from seatrial.inventory.bulletins.exposure import Exposure
from seatrial.inventory.formats import csaf
from seatrial.inventory.formats.csaf import Bulletin
from seatrial.inventory.models import Report


class Revision(NamedTuple):
    bulletin: Bulletin
    cluster_id: int | None  # None if it counts in every cluster


def _reports(*more: str) -> QuerySet[Report, Any]:
    reports = Report.objects.filter(kind=csaf.KIND, asset=None).order_by("imported_at", "pk")
    return reports.values_list("digest", "cluster", "site_wide", *more)


_listed = prepared.rows(_reports)


class Bulletins:
    """Each driver is compared once, however many nodes run it."""

    # The last that this process read, with the digests and scopes of its reports.
    _last_read: ClassVar[tuple[list[tuple[str, int, bool]], "Bulletins"] | None] = None

    def __init__(self, revisions: Iterable[Revision]) -> None:
        """Of two that claim to be the same revision, the later in `revisions` counts."""
        self._revisions = sorted(revisions, key=lambda each: each.bulletin.recency)
        self.against = lru_cache(maxsize=1024)(self._against)

    @classmethod
    def stored(cls) -> "Bulletins":
        """Always asks the database which there are, and reads them only if that has changed."""
        if (last := cls._last_read) and last[0] == _listed():
            return last[1]
        rows = list(_reports("content"))
        bulletins = cls(
            Revision(Bulletin.model_validate(content), None if site_wide else cluster_id)
            for _, cluster_id, site_wide, content in rows
        )
        cls._last_read = [row[:3] for row in rows], bulletins
        return bulletins

    def __bool__(self) -> bool:
        return any(each.bulletin.of_driver for each in self._revisions)

    def site_wide(self) -> list[Bulletin]:
        """Every revision that counts in all clusters, or did until a newer one came."""
        return [each.bulletin for each in self._revisions if each.cluster_id is None]

    def newest(self, cluster_id: int, simulated: bool) -> dict[str, Bulletin]:
        """By ID, for a cluster's real or simulated nodes. A made-up one is not for real ones."""
        return {
            each.bulletin.bulletin_id: each.bulletin
            for each in self._revisions
            if each.cluster_id in (None, cluster_id) and (simulated or not each.bulletin.simulated)
        }

    def _against(self, cluster_id: int, simulated: bool, driver: str) -> tuple[Exposure, ...]:
        """What each bulletin on the driver says of this version, the newest bulletin first."""
        found = (x for x in self.newest(cluster_id, simulated).values() if x.of_driver)
        ordered = sorted(found, key=lambda x: (x.first_released, x.bulletin_id), reverse=True)
        return tuple(Exposure(bulletin, driver) for bulletin in ordered)
