"""Warnings for the approver about the current state of the nodes and the calendar."""

from collections.abc import Iterator

from django.utils import timezone

from seatrial.changes import slurm_reservations, staging
from seatrial.changes.formats.plan import Frozen
from seatrial.changes.models import Change
from seatrial.changes.preflight.scheduler_warnings import about_schedulers
from seatrial.changes.preflight.schedulers import is_disruptive
from seatrial.changes.preflight.targets import up_to_date
from seatrial.changes.recurrence import Span
from seatrial.changes.services import windows
from seatrial.changes.unit_transitions import Phase
from seatrial.core.models import Cluster
from seatrial.core.text import count
from seatrial.inventory.capacity import Capacity, Reserver
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Asset, Hold
from seatrial.inventory.scheduling import scheduler_state

_REINSTALLS = "go through the procedure all the same"


def of_nodes(cluster: Cluster, frozen: Frozen, targets: list[Asset]) -> list[str]:
    found = []
    limits = frozen.plan.limits
    held, current = held_by_others(cluster.pk), up_to_date(targets, frozen)
    if_current = "be drained only to be skipped" if len(frozen.parts) > 1 else _REINSTALLS
    fate = {"skip": "skipped", "wait": "waited for", "include": "changed, and stay held"}
    for words, fix, affected in (
        (
            f"Held by someone else, and will be {fate[limits.held_nodes]}",
            "Ask the holder, or set limits.held_nodes",
            [node for node in targets if node.pk in held],
        ),
        (
            f"Already on the new versions, and will {if_current}",
            "Exclude them to spare them",
            [node for node in targets if node.pk in current],
        ),
        (
            "Unreachable at last contact",
            "Mend and read them, or exclude them",
            [node for node in targets if node.unreachable],
        ),
        (
            "Not all GPUs are usable",
            "Repair or exclude them",
            [node for node in targets if node.impairment],
        ),
        (
            "Not read for over a day, so these checks may be wrong about them",
            "Discover them again",
            [node for node in targets if node.is_stale],
        ),
    ):
        if affected:
            found.append(f"{words}: {hostlist.fold(node.name for node in affected)}. {fix}.")
    found += about_schedulers(
        cluster, frozen.plan.drain, targets, disruptive=is_disruptive(frozen.stack)
    )
    if frozen.plan.controls:
        found.append(
            f"Held as controls while each wave runs, but not changed: {frozen.plan.controls}."
        )
    if any(
        not n.nvlink_domain_id and frozen.suite.has_multinode_checks(n.gpu_count) for n in targets
    ):
        found.append(
            "Nodes of the same pools will be held as partners, and count against the limits."
        )
    pools = {node.pool_id for node in targets}
    out = sum(pool in pools for pool in Capacity.read(cluster.pk).out.values())
    if why := _why_no_room(out, limits.max_out):
        found.append(f"{why}. Raise it, or return some to service.")
    return found


def of_calendar(
    cluster: Cluster, frozen: Frozen, targets: list[Asset], spans: list[Span], own: Change | None
) -> Iterator[str]:
    for freeze, span in (freezes := windows.freezes(cluster.pk, spans))[:3]:
        fate = "As an emergency, it passes" if frozen.plan.emergency else "No node starts in it"
        yield f"The freeze “{freeze}” is in its window: {span.in_words(freeze.timezone)}. {fate}."
    if rest := len(freezes[3:]):
        yield f"Its window has {count(rest, 'more freeze')}, which the calendar shows."
    rivals = Change.objects.filter(
        cluster=cluster, state__in=[*Change.LIVE, Change.State.IN_REVIEW]
    )
    chosen = {node.pk for node in targets}
    for rival in rivals.exclude(pk=own.pk if own else 0).select_related("revision"):
        theirs = rival.targets.exclude(unit__phase=Phase.DONE).values_list("asset", "asset__name")
        if shared := [name for pk, name in theirs if pk in chosen]:
            together = any(a.overlaps(b) for a in spans for b in rival.submitted.spans)
            yield (
                f"{rival.reference} also changes {hostlist.fold(shared)}, "
                + (
                    "in the same window. A node takes them one at a time, in no set order: use "
                    "different windows if the order matters."
                    if together
                    else "at another time. Check that the two are meant in that order."
                )
            )
    if why := staging.why_not_yet(cluster.pk, frozen, simulated=targets[0].simulated):
        yield f"{why}. Run that change first."
    yield from _of_reservations(cluster, frozen, targets, spans, own)


def _of_reservations(
    cluster: Cluster, frozen: Frozen, targets: list[Asset], spans: list[Span], own: Change | None
) -> Iterator[str]:
    """Warns if other changes' Slurm reservations will fill a limit when its window opens."""
    plan, now = frozen.plan, timezone.now()
    start = next((span.start for span in spans if span.end > now), None)
    if plan.emergency or start is None:
        return
    if own:
        place = slurm_reservations.reserver(own)
    else:
        place = None if plan.drain.reserve == "none" else Reserver(start, "")
    capacity = Capacity.read(cluster.pk, place, at=max(start, now))
    pools = {node.pool_id for node in targets}
    if not (reserved := capacity.reserved_in(pools)):
        return
    fix = "It waits for that change: choose a window after it"
    if why := _why_no_room(capacity.out_in(pools), plan.limits.max_out, reserved):
        yield f"{why}. {fix}, or raise the limit."
    elif all(capacity.why_not([node]) for node in targets):
        yield f"{capacity.why_not(targets)}. {fix}."


def _why_no_room(out: int, limit: int, reserved: str = "") -> str:
    already = f"With {count(out, 'node')} of these pools already out{reserved}"
    return f"{already}, the limit of {limit} leaves no room to start" if out >= limit else ""


def held_by_others(cluster_id: int) -> set[int]:
    foreign = Hold.objects.active().filter(asset__cluster=cluster_id).exclude(kind__in=Hold.WORK)
    return set(foreign.values_list("asset", flat=True)) | set(
        scheduler_state.foreign_drains(cluster_id)
    )
