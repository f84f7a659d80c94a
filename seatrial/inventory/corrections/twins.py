"""Finds the pairs of records that look like one machine, for a person to merge."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

from django.db.models import Count, F, Q, QuerySet
from django.db.models.functions import Lower

from seatrial.core import prepared
from seatrial.core.actors import Actor
from seatrial.core.permissions import Permission
from seatrial.inventory.formats.host_names import same_host, short_name
from seatrial.inventory.identity import Hardware, first_label_of, with_short_name
from seatrial.inventory.models import Asset, Placement, SchedulerState, Transport

Pair = tuple[Asset, Asset]

_HAS_CASE_OR_DOMAIN = Q(name__contains=".") | ~Q(name=Lower("name"))
_LACKS_GPUS = ~Q(impairment="") & ~Q(emptied_slots=[])


@dataclass(frozen=True)
class Twins:
    kept: Asset  # the better one to keep
    twin: Asset
    why: str

    @property
    def pk(self) -> int:
        return self.twin.pk


def find(actor: Actor, need: Permission = Permission.READ) -> list[Twins]:
    """Each record is offered once, to be merged into the best of those that it is like."""
    if not (actor.can_somewhere(need) and _any_suspect()):
        return []  # as in most fleets, and far quicker to see
    nodes = Asset.objects.nodes().filter(actor.clusters_where(need))
    nodes = nodes.exclude(transport=Transport.SIMULATED).select_related("cluster")
    by_name, by_gpus = list(_alike_in_name(nodes)), _gpus_gone_to(nodes)
    involved = {node for pair in (*by_name, *by_gpus) for node in pair}
    if not involved:
        return []
    hardware, found = Hardware.of_nodes(involved), {}
    for one, other in by_name:
        if not hardware[one].differs_from(hardware[other]):
            found[frozenset((one, other))] = "Their names differ only in case or domain."
    for (old, new), gpus in by_gpus.items():
        had = replace(hardware[old], gpus=frozenset(gpus))
        if not hardware[old].gpus and had.is_same_as(hardware[new]):
            found[frozenset((old, new))] = f"The GPUs of {old} were last reported as {new}'s."
    listed = defaultdict(set)
    states = SchedulerState.objects.filter(asset__in=involved)
    for pk, *listing in states.values_list("asset", "scheduler", "observed_at"):
        listed[pk].add(tuple(listing))
    offers = []
    for pair, why in found.items():
        kept, twin = sorted(pair, key=_merit)
        if listed[kept.pk].isdisjoint(listed[twin.pk]):
            offers.append(Twins(kept, twin, why))
    best = {each.twin: each for each in sorted(offers, key=lambda x: _merit(x.kept), reverse=True)}
    return sorted(best.values(), key=lambda each: (each.kept.name, each.twin.name))


@prepared.first
def _any_suspect() -> QuerySet[Asset, int]:
    suspects = Asset.objects.nodes().filter(_HAS_CASE_OR_DOMAIN | _LACKS_GPUS)
    return suspects.order_by().values_list("pk", flat=True)


def _merit(node: Asset) -> tuple[bool, int]:
    """One that can be reached comes first, and then the first that was added."""
    return node.transport == Transport.NONE, node.pk


def _alike_in_name(nodes: QuerySet[Asset]) -> Iterator[Pair]:
    if not nodes.filter(_HAS_CASE_OR_DOMAIN).exists():
        return
    labelled = nodes.order_by().values("cluster", label=first_label_of("name"))
    shared = labelled.annotate(number=Count("pk")).filter(number__gt=1)
    groups = defaultdict(list)
    labels = {row["label"] for row in shared if not row["label"][:1].isdigit()}
    for node in nodes.filter(with_short_name("name", labels)) if labels else ():
        groups[node.cluster_id, short_name(node.name)].append(node)
    for group in groups.values():
        yield from (pair for pair in combinations(group, 2) if same_host(*map(str, pair)))


def _gpus_gone_to(nodes: QuerySet[Asset]) -> dict[Pair, set[str]]:
    """The GPUs that were in a node which now lacks some, by that node and their new one."""
    lacking = nodes.filter(_LACKS_GPUS)
    if not lacking.exists():
        return {}
    stays = Placement.objects.filter(
        asset__in=lacking,
        device__kind="gpu",
        device__asset__retired_at=None,
        device__asset__cluster=F("asset__cluster"),
    )
    found = defaultdict(set)
    moved = stays.exclude(device__asset=F("asset"))
    for stay in moved.select_related("asset__cluster", "device__asset__cluster"):
        found[stay.asset, stay.device.asset].add(stay.device.uid)
    return found
