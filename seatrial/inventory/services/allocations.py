"""Services for allocations."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from seatrial.core import audit, excerpts, time_zones
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Invalid, about
from seatrial.core.models import Cluster, Team
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.inventory.models import Allocation, Asset, Device, Pool
from seatrial.inventory.services import nodes

MIG_NAMING = "A MIG instance goes by its GPU's UUID and its two instance IDs, as in GPU-…/1/0."


def teams_by_node(
    wanted: Iterable[Asset], start: datetime, end: datetime | None = None
) -> dict[int, list[Team]]:
    """The teams that have some of each node, or a quota in its pool, during a period."""
    wanted = list(wanted)
    in_clusters = Allocation.objects.filter(cluster__in={node.cluster_id for node in wanted})
    by_place: dict[tuple[int | None, int | None], set[Team]] = defaultdict(set)
    for allocation in in_clusters.during(start, end).select_related("team"):
        by_place[allocation.asset_id, allocation.pool_id].add(allocation.team)
    return {
        node.pk: sorted(by_place[node.pk, None] | by_place[None, node.pool_id], key=str)
        for node in wanted
    }


def free_nodes(cluster: Cluster, start: datetime, end: datetime | None) -> QuerySet[Asset]:
    """The available GPU nodes of which no team has any part during a period."""
    taken = Allocation.objects.during(start, end).filter(cluster=cluster, asset__isnull=False)
    unallocated = (
        cluster.assets.nodes().filter(gpu_count__gt=0).exclude(pk__in=taken.values("asset"))
    )
    return unallocated.exclude(pk__in=cluster.assets.unavailable().values("pk"))


@transaction.atomic
def grant(
    actor: Actor,
    cluster: Cluster,
    team: Team,
    *,
    hosts: str = "",
    device_uid: str = "",
    pool: str = "",
    gpu_quota: int | None = None,
    shared: bool = False,
    starts_at: datetime | None = None,
    ends_at: datetime | None = None,
) -> list[Allocation]:
    """Give a team whole nodes, one GPU or MIG instance, or a quota of GPUs in a pool.

    Hardware is the team's alone unless it is `shared`, and a quota reserves none.
    """
    authorise(actor, cluster.pk)
    clusters.lock(cluster.pk)
    starts_at = starts_at or timezone.now()
    if ends_at and ends_at <= starts_at:
        raise Invalid("The allocation must end after it starts.", field="ends_at")
    if [bool(hosts), bool(device_uid), bool(pool)].count(True) != 1:
        raise Invalid(
            "Give either nodes, or a GPU or MIG instance, or a pool with a quota.", field="hosts"
        )
    if gpu_quota is not None and not pool:
        raise Invalid(
            "A quota goes with a pool. Nodes and GPUs are allocated whole.", field="gpu_quota"
        )
    if hosts:
        granted = [Allocation(asset=node, shared=shared) for node in nodes.named(cluster, hosts)]
    elif device_uid:
        device = _device(cluster, device_uid)
        granted = [Allocation(asset=device.asset, device=device, shared=shared)]
    else:
        granted = [_quota(cluster, pool, gpu_quota)]
    with about("hosts" if hosts else "device_uid"):
        _require_free(granted, team, starts_at, ends_at)
    for allocation in granted:
        allocation.cluster, allocation.team = cluster, team
        allocation.starts_at, allocation.ends_at = starts_at, ends_at
        allocation.save()
        summary = f"Allocated {allocation.what} to {team}"
        audit.record(actor, "allocation.grant", allocation, summary, cluster_id=cluster.pk)
    return granted


@transaction.atomic
def end(actor: Actor, allocation: Allocation) -> None:
    authorise(actor, allocation.cluster_id)
    allocation.refresh_from_db(from_queryset=Allocation.objects.select_for_update())
    now = timezone.now()
    if allocation.has_ended:
        raise Conflict("This allocation has already ended.")
    allocation.starts_at, allocation.ends_at = min(allocation.starts_at, now), now
    allocation.save(update_fields=["starts_at", "ends_at"])
    summary = f"Ended the allocation of {allocation}"
    audit.record(actor, "allocation.end", allocation, summary, cluster_id=allocation.cluster_id)


@transaction.atomic
def move_end(actor: Actor, allocation: Allocation, ends_at: datetime | None) -> None:
    authorise(actor, allocation.cluster_id)
    clusters.lock(allocation.cluster_id)
    if ends_at and ends_at <= allocation.starts_at:
        raise Invalid("The allocation must end after it starts.", field="ends_at")
    _require_free([allocation], allocation.team, allocation.starts_at, ends_at)
    allocation.ends_at = ends_at
    allocation.save(update_fields=["ends_at"])
    summary = (
        f"Set the end of {allocation} to {time_zones.site_time(ends_at) if ends_at else 'none'}"
    )
    audit.record(actor, "allocation.update", allocation, summary, cluster_id=allocation.cluster_id)


def need(actor: Actor) -> Permission:
    """The permission that this actor allocates with. Operators and administrators both may."""
    administers = actor.can_somewhere(Permission.ADMINISTER)
    return Permission.ADMINISTER if administers else Permission.OPERATE


def authorise(actor: Actor, cluster_id: int) -> None:
    if not actor.can(Permission.ADMINISTER, cluster_id):
        actor.require(Permission.OPERATE, cluster_id)


def _require_free(
    wanted: list[Allocation], team: Team, start: datetime, end: datetime | None
) -> None:
    """`wanted` is whole nodes, or one device, or one quota."""
    first = wanted[0]
    if device := first.device:
        conflicting = (
            Q(asset=device.asset, device=None)
            | Q(device__in=[device.pk, device.parent_id])
            | Q(device__parent=device)
        )
    elif first.pool:
        conflicting = Q(pool=first.pool, team=team)
    else:
        conflicting = Q(asset__in=[each.asset_id for each in wanted])
    if first.shared:
        conflicting &= Q(shared=False) | Q(team=team)
    others = Allocation.objects.during(start, end).filter(conflicting).exclude(pk=first.pk)
    if taken := excerpts.first(others, 5):
        rest = [f"So it is with {taken.total - 5:,} more."] if taken.is_cut else []
        raise Conflict(*map(_describe_conflict, taken), *rest)


def _describe_conflict(other: Allocation) -> str:
    start, end = (at and time_zones.in_words(at) for at in (other.starts_at, other.ends_at))
    term = f"It runs from {start} until {end}" if end else f"It runs from {start}, with no end"
    return f"{other.team} already has {other.what} at that time. {term}."


def _device(cluster: Cluster, uid: str) -> Device:
    devices = Device.objects.fitted().filter(asset__cluster=cluster).exclude(kind=Device.Kind.NIC)
    if (device := devices.filter(uid=uid.strip()).first()) is None:
        raise Invalid(
            f"{cluster} has no GPU or MIG instance “{uid}”. {MIG_NAMING}", field="device_uid"
        )
    return device


def _quota(cluster: Cluster, name: str, gpus: int | None) -> Allocation:
    if (pool := Pool.objects.filter(cluster=cluster, name=name).first()) is None:
        raise Invalid(f"{cluster} has no pool “{name}”.", field="pool")
    if gpus is None or not 1 <= gpus <= 1_000_000:
        raise Invalid("Give the quota as a number of GPUs, 1 or more.", field="gpu_quota")
    return Allocation(pool=pool, gpu_quota=gpus)
