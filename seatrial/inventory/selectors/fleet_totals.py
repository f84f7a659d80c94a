"""Counts the assets that a viewer may see, by kind, pool, GPU model and version, in one query.

A fleet has some twenty version rows a node, too many to count for every page. So each asset stores
a summary, and whatever writes those rows calls `summarise_versions`.
"""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, cast

from django.db.models import Count, QuerySet, Sum

from seatrial.core import scoped_queries
from seatrial.core.actors import Actor
from seatrial.inventory.formats.snapshot import COMPONENTS
from seatrial.inventory.formats.versions import sort_key
from seatrial.inventory.models import Asset


class InUse(NamedTuple):
    version: str
    nodes: int


class AssetGroup(NamedTuple):
    """A group of assets with the same kind, cluster, pool, GPU model and running versions."""

    kind: str
    cluster: str
    pool: str | None
    gpu_model: str
    running: list[list[str]]
    assets: int
    gpus: int


@scoped_queries.rows
def _counted(actor: Actor) -> QuerySet[Any, tuple[Any, ...]]:
    return (
        Asset.objects.visible_to(actor)
        .order_by()
        .values_list("kind", "cluster__name", "pool__name", "gpu_model", "running_versions")
        .annotate(assets=Count("*"), gpus=Sum("gpu_count"))
    )


@dataclass(frozen=True)
class FleetTotals:
    groups: list[AssetGroup]

    @classmethod
    def of(cls, actor: Actor) -> Self:
        rows = _counted(actor)
        return cls(
            [AssetGroup._make((*row[:4], json.loads(row[4] or "[]"), *row[5:])) for row in rows]
        )

    @classmethod
    def for_request(cls, request: Any) -> Self:
        """Counted once for a request, since a list's menus and its filter both ask."""
        if not hasattr(request, "fleet_totals"):
            request.fleet_totals = cls.of(request.actor)
        return cast(Self, request.fleet_totals)

    @property
    def nodes(self) -> list[AssetGroup]:
        return [group for group in self.groups if group.kind == Asset.Kind.NODE]

    def distinct(self, field: str) -> list[str]:
        """The nodes' clusters, pools or GPU models, for a menu."""
        return sorted({getattr(group, field) for group in self.nodes} - {None, ""})

    def running(self, component: str) -> list[str]:
        """Oldest first."""
        versions = (each.version for each in self.versions_in_use().get(component, []))
        return sorted(versions, key=lambda version: sort_key(version, component))

    def versions_in_use(self) -> dict[str, list[InUse]]:
        """For each component, its running versions, commonest first."""
        counts: Counter[tuple[str, str]] = Counter()
        for group in self.groups:
            for component, version in group.running:
                counts[component, version] += group.assets
        found = defaultdict(list)
        for (component, version), number in sorted(counts.items(), key=lambda x: (-x[1], x[0])):
            found[component].append(InUse(version, number))
        return {component: found[component] for component in COMPONENTS if component in found}
