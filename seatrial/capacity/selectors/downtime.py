"""Upcoming changes that take a team's GPUs out of service, and the results of the last one."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from statistics import median

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from seatrial.changes.models import Change, Target, Wave
from seatrial.changes.models.plans import last_end
from seatrial.changes.preflight import forecast
from seatrial.changes.recurrence import Span
from seatrial.changes.services import windows
from seatrial.changes.unit_transitions import Phase, Result
from seatrial.core import excerpts
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Hold
from seatrial.inventory.models.allocations import AllocationQuerySet

MAX_CHANGES = 5


@dataclass(frozen=True)
class Part:
    """The team's nodes in one wave."""

    nodes: str
    gpus: int
    under_way: bool
    estimate: Span | None


@dataclass(frozen=True)
class Coming:
    change: Change
    window: Span | None
    parts: list[Part]
    from_experience: bool  # if false, the estimates assume each step's full time limit


@dataclass(frozen=True)
class Past:
    change: Change
    results: dict[Result, str]  # a host list for each result
    time_out_s: float | None  # median time out of service


def coming(allocations: AllocationQuerySet) -> excerpts.Excerpt[Coming]:
    """Returns a team's next changes. Pass those of its allocations that the viewer may see."""
    unfinished = _targets(allocations.unended()).exclude(unit__phase=Phase.DONE)
    changes = Change.objects.filter(
        pk__in=unfinished.values("change"), state__in=[*Change.LIVE, Change.State.IN_REVIEW]
    )
    # Each takes several queries, so only the soonest are worked out.
    soonest = sorted(changes.select_related("revision__window"), key=_by_next_window)
    unread = iter(soonest)
    found = (_coming(change, allocations) for change in unread)
    first = islice((each for each in found if each.parts), MAX_CHANGES)
    # Sort again, because a freeze may have postponed one.
    shown = excerpts.first(sorted(first, key=lambda x: _order(x.change, x.window)), MAX_CHANGES)
    shown.total += len(list(unread))
    return shown


def _by_next_window(change: Change) -> tuple[bool, datetime]:
    unended = (span for span in change.submitted.spans if span.end > timezone.now())
    return _order(change, next(unended, None))


def _order(change: Change, window: Span | None) -> tuple[bool, datetime]:
    start = window.start if window else timezone.now() + timedelta(days=36_500)
    return change.started_at is None, start


def last(allocations: AllocationQuerySet) -> Past | None:
    # Only nodes that the team has now and had then, because an owner may see no others.
    had_then = allocations.current().filter(
        Q(asset=OuterRef("asset")) | Q(pool=OuterRef("asset__pool")),
        starts_at__lte=OuterRef("change__ended_at"),
    )
    theirs = _targets(allocations.current()).filter(Exists(had_then))
    reached = theirs.filter(participant__isnull=False)
    ended = Change.objects.filter(pk__in=reached.values("change"), state__in=Change.ENDED)
    if (change := ended.order_by(last_end().desc()).first()) is None:
        return None
    own = theirs.filter(change=change)
    nodes = defaultdict(list)
    for result, name in own.values_list("unit__result", "asset__name"):
        nodes[result].append(name)
    holds = Hold.objects.filter(cause_kind="change", cause_id=change.pk, kind=Hold.Kind.CHANGE)
    times = holds.filter(asset__in=own.values("asset")).values_list("placed_at", "released_at")
    out = [(end - start).total_seconds() for start, end in times if end]
    results = {result: hostlist.fold(nodes[result]) for result in Result if nodes[result]}
    return Past(change, results, median(out) if out else None)


def _targets(allocations: AllocationQuerySet) -> QuerySet[Target]:
    return Target.objects.filter(
        Q(asset__in=allocations.values("asset")) | Q(asset__pool__in=allocations.values("pool"))
    )


def _coming(change: Change, allocations: AllocationQuerySet) -> Coming:
    revision = change.submitted
    spans = windows.remaining(revision)
    left = change.waves.filter(state__in=Wave.OPEN, units__phase__in=set(Phase) - {Phase.DONE})
    numbers = sorted(set(left.values_list("number", flat=True)))
    timed = forecast.timetable(
        change.cluster_id, revision.frozen, len(numbers), spans, simulated=change.simulated
    )
    # No estimates for a paused change, or for one that is ending and starts no more waves.
    moving = change.state != Change.State.PAUSED and not change.ending
    estimates = dict(zip(numbers, timed.times, strict=True)) if moving else {}
    theirs = allocations.unended().during(revision.spans[0].start, revision.spans[-1].end)
    own = _targets(theirs).filter(change=change).exclude(unit__phase=Phase.DONE)
    groups = defaultdict(list)
    fields = ("unit__wave__number", "unit__phase", "asset__name", "asset__gpu_count")
    for number, phase, name, gpus in own.values_list(*fields):
        if phase != Phase.PENDING or not change.ending:
            groups[number, phase == Phase.PENDING].append((name, gpus))
    parts = [
        Part(
            hostlist.fold(name for name, _ in nodes),
            sum(gpus for _, gpus in nodes),
            under_way=not waits,
            estimate=estimates.get(number) if waits else None,
        )
        for (number, waits), nodes in sorted(groups.items())
    ]
    upcoming = [span for span in revision.spans if spans and span.end > spans[0].start]
    return Coming(change, upcoming[0] if upcoming else None, parts, timed.earlier_nodes > 0)
