"""What in the inventory waits for a person."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.urls import reverse
from django.utils import timezone
from django.utils.http import urlencode

from seatrial.core.actors import Actor
from seatrial.core.attention import Item, Kind, Severity
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.core.text import count
from seatrial.inventory.bulletins import exposure
from seatrial.inventory.corrections import twins
from seatrial.inventory.models import Asset, Fault, Hold, HoldPolicy, Source
from seatrial.inventory.models.assets import STALE_AFTER
from seatrial.inventory.selectors.exposures import DriverUse, by_driver


class TrippedBreakers(Kind[HoldPolicy]):
    name, label, severity = "breaker", "Breaker", Severity.CRITICAL

    def rows(self, actor: Actor) -> QuerySet[HoldPolicy]:
        policies = HoldPolicy.objects.filter(actor.clusters_where(Permission.OPERATE), enabled=True)
        tripped = policies.exclude(tripped_at=None)
        return tripped.select_related("cluster").order_by("tripped_at", "pk")

    def item(self, row: HoldPolicy) -> Item:
        assert row.tripped_at
        faults = {"open": "true", "severity": "critical", "cluster": row.cluster.name}
        return Item(
            sentence=f"The breaker has stopped automatic holds in {row.cluster}.",
            detail=row.tripped_because,
            cluster=row.cluster.name,
            since=row.tripped_at,
            next_step="Check and reset",
            url=f"{reverse('faults')}?{urlencode(faults)}",
        )


class UnheldNodes(Kind[Fault]):
    """Nodes that the breaker or a pool's limit kept automatic holds from. One item for each."""

    name, label, severity = "unheld", "Not held", Severity.CRITICAL

    def rows(self, actor: Actor) -> QuerySet[Fault]:
        passed_over = Fault.objects.open().filter(hold_decision__startswith="Not held")
        earlier = passed_over.filter(asset=OuterRef("asset"), pk__lt=OuterRef("pk"))
        held = Hold.objects.active().filter(asset=OuterRef("asset"))
        operated = actor.clusters_where(Permission.OPERATE, "asset__cluster")
        found = passed_over.filter(operated, ~Exists(earlier), ~Exists(held))
        return found.select_related("asset__cluster").defer("lines").order_by("at", "pk")

    def item(self, row: Fault) -> Item:
        return Item(
            sentence=f"{row.asset} has a critical fault, and nothing holds it out of service.",
            detail=f"{row.summary.rstrip('.')}. {row.hold_decision}",
            cluster=row.asset.cluster.name,
            since=row.at,
            next_step="Hold or repair…",
            url=reverse("node", args=[row.asset_id]),
            simulated=row.asset.simulated,
        )


class TroubledSources(Kind[Source]):
    name, label, severity = "source", "Source", Severity.WARNING

    @staticmethod
    def mended_by(actor: Actor) -> Q:
        """An operator may poll a source again, and an administrator may edit it."""
        operated = actor.clusters_where(Permission.OPERATE)
        return operated | actor.clusters_where(Permission.ADMINISTER)

    def rows(self, actor: Actor) -> list[Source]:
        sources = Source.objects.filter(self.mended_by(actor)).select_related("cluster")
        return sorted(sources.troubled(), key=_troubled_since)

    def item(self, row: Source) -> Item:
        return Item(
            sentence=f"The source {row} is {row.status}, so what it reports is out of date.",
            detail=row.error or "Check that a worker is running.",
            cluster=row.cluster.name,
            since=_troubled_since(row),
            next_step="Check the source",
            url=reverse("source", args=[row.pk]),
        )


class ExposedCluster(NamedTuple):
    pk: int
    name: str
    uses: list[DriverUse]


class ExposedNodes(Kind[ExposedCluster]):
    """One item for each cluster, since one new driver answers all of its bulletins."""

    name, label, severity = "exposure", "Security", Severity.WARNING

    def rows(self, actor: Actor) -> list[ExposedCluster]:
        if not actor.can_somewhere(Permission.OPERATE):
            return []
        exposed = defaultdict(list)
        for use in by_driver(Asset.objects.nodes().operable_by(actor)):
            if use.exposed_to:
                exposed[use.cluster_id].append(use)
        names = Cluster.objects.filter(pk__in=exposed).order_by("pk").values_list("pk", "name")
        return [ExposedCluster(pk, name, exposed[pk]) for pk, name in names]

    def item(self, row: ExposedCluster) -> Item:
        cluster, nodes = row.name, sum(len(each.node_ids) for each in row.uses)
        found = [each for use in row.uses for each in use.exposed_to]
        return Item(
            sentence=f"{count(nodes, 'node')} in {cluster} {'is' if nodes == 1 else 'are'} "
            f"exposed to security {exposure.name_bulletins(found)}.",
            detail=f"{exposure.describe_flaws(exposure.open_flaws(found))}.",
            cluster=cluster,
            since=min(each.bulletin.first_released for each in found),
            next_step="Draft the fix…",
            url=f"{reverse('exposures')}?{urlencode({'cluster': cluster})}",
            simulated=all(each.simulated for each in row.uses),
        )


class RetiredReporters(Kind[Asset]):
    """One drops out once it has been silent for a day."""

    name, label, severity = "retired", "Retired", Severity.NOTICE

    def rows(self, actor: Actor) -> QuerySet[Asset]:
        alive = Asset.all_objects.filter(reported_again_at__gte=timezone.now() - STALE_AFTER)
        return alive.operable_by(actor).select_related("cluster")

    def item(self, row: Asset) -> Item:
        return Item(
            sentence=f"{row} is retired, and reports again: {row.reported_again_by}.",
            detail="Bring it back, or switch it off and take it out of its scheduler.",
            cluster=row.cluster.name,
            since=row.reported_again_at,
            next_step="Look at the node",
            url=reverse("node", args=[row.pk]),
            simulated=row.simulated,
        )


class TwinRecords(Kind[twins.Twins]):
    name, label, severity = "twins", "Twins", Severity.NOTICE

    def rows(self, actor: Actor) -> list[twins.Twins]:
        return twins.find(actor, Permission.OPERATE)

    def item(self, row: twins.Twins) -> Item:
        return Item(
            sentence=f"{row.kept} and {row.twin} look like one machine, which then counts twice.",
            detail=row.why,
            cluster=row.kept.cluster.name,
            since=None,
            next_step="Merge…",
            url=reverse("node-merge", args=[row.kept.pk], query={"twin": row.twin.name}),
        )


class UnaskedClusters(Kind[HoldPolicy]):
    name, label, severity = "holds", "Automatic holds", Severity.NOTICE

    def rows(self, actor: Actor) -> QuerySet[HoldPolicy]:
        policies = HoldPolicy.objects.filter(actor.clusters_where(Permission.OPERATE), unasked=True)
        return policies.select_related("cluster").order_by("cluster__name")

    def item(self, row: HoldPolicy) -> Item:
        return Item(
            sentence=f"Nobody has chosen whether a critical fault holds its node in {row.cluster}.",
            detail="Until someone does, a node with a dead GPU goes on taking jobs.",
            cluster=row.cluster.name,
            since=None,
            next_step="Choose",
            url=reverse("hold-policy", args=[row.cluster_id]),
        )


def _troubled_since(source: Source) -> datetime:
    since = source.failing_since or source.succeeded_at or source.due_at
    assert since, "a source is failing or stale only since some time"
    return since
