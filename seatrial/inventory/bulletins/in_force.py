"""The bulletins that count. Each revision is a stored report, and the newest is in force."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from seatrial.inventory.bulletins.exposure import Exposure
from seatrial.inventory.formats import csaf
from seatrial.inventory.formats.csaf import Bulletin
from seatrial.inventory.models import Report


class Revision(NamedTuple):
    bulletin: Bulletin
    cluster_id: int | None  # None if it counts in every cluster


class Bulletins:
    """Read with one query. Each driver is compared once, however many nodes run it."""

    def __init__(self, revisions: Iterable[Revision]) -> None:
        """Of two that claim to be the same revision, the later in `revisions` counts."""
        self._revisions = sorted(revisions, key=lambda each: each.bulletin.recency)
        self._exposures: dict[tuple[int, bool, str], list[Exposure]] = {}

    @classmethod
    def stored(cls, *unstored: Revision) -> Self:
        reports = Report.objects.filter(kind=csaf.KIND, asset=None).order_by("imported_at", "pk")
        rows = reports.values_list("content", "cluster", "site_wide")
        kept = (
            Revision(Bulletin.model_validate(content), None if site_wide else cluster_id)
            for content, cluster_id, site_wide in rows
        )
        return cls([*kept, *unstored])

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

    def against(self, cluster_id: int, simulated: bool, driver: str) -> list[Exposure]:
        """What each bulletin on the driver says of this version, the newest bulletin first."""
        key = cluster_id, simulated, driver
        if key not in self._exposures:
            found = (x for x in self.newest(cluster_id, simulated).values() if x.of_driver)
            ordered = sorted(found, key=lambda x: (x.first_released, x.bulletin_id), reverse=True)
            self._exposures[key] = [Exposure(bulletin, driver) for bulletin in ordered]
        return self._exposures[key]
