"""Queries on the scheduler states that were last read. They never contact a scheduler."""

from collections.abc import Collection

from django.db.models import Q, QuerySet

from seatrial.inventory.formats import slurm_nodes
from seatrial.inventory.models import Drain, Scheduler, SchedulerState, Source


def schedulers_of(cluster_id: int) -> QuerySet[Source]:
    return Source.objects.filter(cluster=cluster_id, kind__in=Scheduler.values, enabled=True)


def writable(cluster_id: int, scheduler: Scheduler) -> Source | None:
    source = schedulers_of(cluster_id).filter(kind=scheduler).first()
    return source if source and source.may_write else None


def foreign_drains(cluster_id: int, among: Collection[int] | None = None) -> dict[int, str]:
    """Each node that someone else keeps out in a scheduler, with its state and reason."""
    scope = Q(asset__cluster=cluster_id) if among is None else Q(asset__in=among)
    if not (out := SchedulerState.objects.filter(scope, Q(drained=True) | Q(down=True))):
        return {}
    drains = Drain.objects.filter(scope).exclude(state=Drain.State.FOREIGN)
    ours = set(drains.values_list("asset", "source__kind"))
    return {
        each.asset_id: f"{each.get_scheduler_display()} has it {each.word.replace('_', ' ')}"
        + (f": {each.reason}" if each.reason else "")
        for each in out
        if _is_claimed(each) and (each.asset_id, each.scheduler) not in ours
    }


def busy(cluster_id: int) -> set[int]:
    in_use = Q(state__in=["allocated", "mixed"]) | Q(gpus_used__gt=0)
    states = SchedulerState.objects.filter(in_use, asset__cluster=cluster_id)
    return set(states.values_list("asset", flat=True))


def _is_claimed(node: SchedulerState) -> bool:
    if node.scheduler == Scheduler.SLURM:
        return slurm_nodes.out_of_service_reason(node.state, node.flags, node.reason) is not None
    return node.drained
