"""Measures each pool's idle nodes on a schedule, and gives them back as soon as a job waits.

A node that fails is quarantined as after any run, and that opens its repair.
"""

from collections.abc import Sequence
from datetime import timedelta

from django.db.models import Exists, F, OuterRef, Q
from django.utils import timezone

from seatrial.changes import library
from seatrial.changes.models import Participant, Run
from seatrial.changes.models.runs import Outcome
from seatrial.changes.preflight import schedulers
from seatrial.changes.verification import runs
from seatrial.core import disk, leases
from seatrial.core.actors import Actor
from seatrial.core.leases import Lease, Wait
from seatrial.inventory.capacity import Capacity
from seatrial.inventory.connectors.protocol import HostError
from seatrial.inventory.models import Asset, Pool, SchedulerState, Transport
from seatrial.inventory.scheduling import driver_for_source, scheduler_state
from seatrial.inventory.scheduling.base import Waiting
from seatrial.repairs.models import IdleChecker

SUITE, REQUESTED_BY = "quick", "idle checks"
WATCH_QUEUE_EVERY_S, LOOK_FOR_NODES_EVERY_S = 2, 30
# Before a node that gave way, or could not be measured, is tried again.
REST = timedelta(minutes=30)
# How long a node that failed counts against the budget. A hot hall must not empty a pool.
FAILURE_COUNTS_FOR = timedelta(hours=24)


def sweep() -> None:
    """Wakes the checker of each cluster in which a pool has turned idle checks on."""
    at_work = IdleChecker.objects.exclude(due_at=None).values("cluster")
    pools = Pool.objects.exclude(idle_check_hours=None).exclude(cluster__in=at_work)
    for cluster_id in set(pools.values_list("cluster", flat=True)):
        IdleChecker.objects.get_or_create(cluster_id=cluster_id)
        leases.wake(IdleChecker.objects.filter(cluster=cluster_id))


def work_on_checker(pk: int) -> None:
    leases.work(IdleChecker.objects.all(), pk, _turn)


def _turn(lease: Lease[IdleChecker]) -> None:
    cluster_id = lease.row.cluster_id
    unfinished = Participant.objects.filter(run__cluster=cluster_id, run__gives_way=True).exclude(
        state=Participant.State.DONE
    )
    if measuring := list(unfinished.select_related("run", "asset")):
        _give_way(lease, [each for each in measuring if not each.run.cancelled_at])
        raise Wait("Measuring", WATCH_QUEUE_EVERY_S)
    pools = Pool.objects.filter(cluster=cluster_id).exclude(idle_check_hours=None)
    if not pools:
        lease.finish()
        return
    if reason := disk.why_no_new_work() or _start(lease, list(pools)):
        raise Wait(reason, LOOK_FOR_NODES_EVERY_S)
    raise Wait("Measuring", WATCH_QUEUE_EVERY_S)


def _give_way(lease: Lease[IdleChecker], measuring: Sequence[Participant]) -> None:
    wanted = _wanted(lease, [each.asset for each in measuring])
    reasons = {each.run: wanted[each.asset_id] for each in measuring if each.asset_id in wanted}
    for run, why in reasons.items():
        with lease.commit():
            runs.give_way(Actor.system(), run, why)


def _start(lease: Lease[IdleChecker], pools: Sequence[Pool]) -> str:
    """Starts a run in each pool that has nodes for one. Returns why not, if none has."""
    due = {pool: _due(pool) for pool in pools}
    wanted = _wanted(lease, [node for nodes in due.values() for node in nodes])
    suite, references = library.suites().get(SUITE), library.references()
    why_not, started = next(iter(wanted.values()), "No idle node is due"), False
    with lease.commit():
        capacity = Capacity.lock(lease.row.cluster_id)
        for pool, nodes in due.items():
            free = [node for node in nodes if node.pk not in wanted]
            chosen, limit = _within_limits(pool, free, capacity)
            why_not = limit or why_not
            if chosen:
                run = runs.create(
                    pool.cluster_id,
                    suite,
                    references,
                    chosen,
                    requested_by=REQUESTED_BY,
                    gives_way=True,
                )
                runs.begin(Actor.system(), run, chosen)
                started = True
    return "" if started else why_not


def _due(pool: Pool) -> list[Asset]:
    """The pool's idle nodes that are due, stalest first."""
    assert pool.idle_check_hours
    now = timezone.now()
    since = now - timedelta(hours=pool.idle_check_hours)
    # An inconclusive verdict proves nothing, but measuring again at once would not either.
    judged = Q(measurements__verdict__final=True, measurements__verdict__at__gt=since)
    lately = judged | Q(run__created_at__gt=now - REST)
    tried = Participant.objects.filter(lately, asset=OuterRef("pk"), run__gives_way=True)
    nodes = (
        pool.assets.nodes()
        .filter(Q(proven_at=None) | Q(proven_at__lte=since), ~Exists(tried))
        .exclude(transport=Transport.NONE)
        .exclude(pk__in=pool.assets.out().values("pk"))
        .order_by(F("proven_at").asc(nulls_first=True), "name")
    )
    busy = scheduler_state.busy(pool.cluster_id)
    # Only a scheduler's queue tells a check when to give way.
    kinds = scheduler_state.schedulers_of(pool.cluster_id).values("kind")
    listed = SchedulerState.objects.filter(asset__pool=pool, scheduler__in=kinds)
    queued = set(listed.values_list("asset", flat=True))
    idle = [each for each in nodes if each.pk not in busy]
    return schedulers.drainable([each for each in idle if each.simulated or each.pk in queued])


def _within_limits(pool: Pool, due: Sequence[Asset], capacity: Capacity) -> tuple[list[Asset], str]:
    """Those that the budget and the pool's limit allow, and why the others must wait."""
    if not due:
        return [], ""
    recent = Run.objects.filter(gives_way=True, created_at__gt=timezone.now() - FAILURE_COUNTS_FOR)
    failed = Participant.objects.filter(run__in=recent, outcome=Outcome.FAIL).values("asset")
    budget = pool.idle_check_nodes - pool.assets.out().filter(pk__in=failed).count()
    if budget <= 0:
        return [], f"Nodes of {pool} that failed an idle check within a day use up its budget"
    chosen: list[Asset] = []
    for node in [each for each in due if each.simulated == due[0].simulated][:budget]:
        if reason := capacity.why_not([node]):
            return chosen, reason
        capacity.take([node])
        chosen.append(node)
    return chosen, ""


def _wanted(lease: Lease[IdleChecker], nodes: Sequence[Asset]) -> dict[int, str]:
    """Why each node that a waiting job might use is wanted. With no answer, every node is."""
    wanted: dict[int, str] = {}
    states = SchedulerState.objects.filter(asset__in=[each for each in nodes if not each.simulated])
    for source in scheduler_state.schedulers_of(lease.row.cluster_id).select_related("cluster"):
        if not (listed := list(states.filter(scheduler=source.kind))):
            continue
        try:
            with driver_for_source.connect(source) as driver:
                queue = driver.waiting()
        except HostError:
            why = f"{source.get_kind_display()} does not say which jobs are waiting"
            wanted |= dict.fromkeys((state.asset_id for state in listed), why)
        else:
            wanted |= _wanted_by(queue, listed)
        lease.renew()
    return wanted


def _wanted_by(queue: Sequence[Waiting], states: Sequence[SchedulerState]) -> dict[int, str]:
    # A long queue has few kinds of job, and each kind is tried on every node.
    kinds = {(tuple(job.partitions), job.gpus): job for job in reversed(queue)}.values()
    return {
        state.asset_id: f"The {job.name} is waiting for a node"
        for job in kinds
        for state in states
        if job.could_use(state)
    }
