"""Tells teams when their nodes are held and when they are back, where nothing else does.

A change tells of its own holds, and a repair of those for a fault and of quarantines. A sweep does
the rest, and not each hold, so that holding a rack is one notice.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import transaction
from django.db.models import Max, Min, Q, QuerySet
from django.utils import timezone

from seatrial.changes.models import Run
from seatrial.core.models import Team
from seatrial.core.text import count
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Allocation, Asset, Hold
from seatrial.inventory.services import holds
from seatrial.notifications import services
from seatrial.notifications.models import Notice

Event, Kind = Notice.Event, Hold.Kind

# News goes out once no more has come for `QUIET`, or after `LONGEST_WAIT` in any case.
QUIET, LONGEST_WAIT = timedelta(seconds=5), timedelta(minutes=1)
# A benchmark that is over sooner is not worth two messages.
SHORT_RUN = timedelta(minutes=10)
_TOLD_BY_A_REPAIR = (Kind.FAULT, Kind.QUARANTINE)


class _News(NamedTuple):
    event: Notice.Event
    hold: Hold


def sweep() -> None:
    now = timezone.now()
    by_cluster = _untold().order_by().values_list("asset__cluster")
    for cluster_id, first, last in by_cluster.annotate(Min("untold_since"), Max("untold_since")):
        if now - last >= QUIET or now - first >= LONGEST_WAIT:
            _tell(cluster_id)


def _untold() -> QuerySet[Hold]:
    """Less what a run puts off: its own hold while it may be short, and its node's return."""
    may_be_short = Q(kind=Kind.RUN, released_at=None, placed_at__gt=timezone.now() - SHORT_RUN)
    measured = Hold.objects.active().filter(kind=Kind.RUN).values("asset")
    not_back_yet = Q(released_at__isnull=False, asset__in=measured)
    return Hold.objects.filter(untold_since__isnull=False).exclude(may_be_short | not_back_yet)


@transaction.atomic
def _tell(cluster_id: int) -> None:
    # A hold that is being released or told of just now is left to the next sweep.
    locked = _untold().select_for_update(of=["self"], no_key=True, skip_locked=True)
    untold = list(locked.filter(asset__cluster=cluster_id).select_related("asset").order_by("pk"))
    allocations = defaultdict(list)
    current = Allocation.objects.current().filter(asset__in={hold.asset_id for hold in untold})
    for allocation in current.select_related("team"):
        allocations[allocation.asset_id].append(allocation)
    notices: dict[tuple[Notice.Event, Team, bool], dict[str, set[str]]] = {}
    for event, hold in _news_in([hold for hold in untold if hold.asset_id in allocations]):
        theirs = allocations[hold.asset_id]
        for team in {each.team for each in theirs}:
            since = min(each.starts_at for each in theirs if each.team == team)
            lines = notices.setdefault((event, team, hold.asset.simulated), defaultdict(set))
            lines[_sentence(event, hold, since)].add(hold.asset.name)
    for (event, team, simulated), lines in notices.items():
        _write(cluster_id, event, team, lines, simulated=simulated)
    Hold.objects.filter(pk__in=[hold.pk for hold in untold]).update(untold_since=None)


def _news_in(untold: list[Hold]) -> Iterator[_News]:
    """What went out, and then what is back."""
    runs = Run.objects.filter(pk__in={hold.cause_id for hold in untold if hold.kind == Kind.RUN})
    told_of = set(runs.filter(change=None, gives_way=False).values_list("pk", flat=True))
    untold = [
        hold
        for hold in untold
        if hold.kind != Kind.RUN
        or (hold.cause_id in told_of and not (hold.released_at and _is_new(hold)))
    ]
    for hold in untold:
        if _takes_it_out(hold) if _is_new(hold) else not hold.released_at:
            yield _News(Event.HELD, hold)
    released = {hold.asset_id: hold for hold in untold if hold.released_at}
    still_held = Hold.objects.active().filter(asset__in=released)
    left_out = set(still_held.values_list("asset", flat=True))
    left_out |= {hold.asset_id for hold in untold if hold.kind in _TOLD_BY_A_REPAIR}
    yield from (
        _News(Event.BACK_IN_SERVICE, it) for pk, it in released.items() if pk not in left_out
    )


def _is_new(hold: Hold) -> bool:
    """Else the news is of its release, or of its expected end."""
    return hold.untold_since == hold.placed_at


def _takes_it_out(hold: Hold) -> bool:
    """A person's reason is news even of a node that was out already."""
    if hold.kind in _TOLD_BY_A_REPAIR:
        return bool(hold.expected_end and not hold.released_at)
    if hold.kind == Kind.PERSON:
        return True
    earlier = Hold.objects.filter(asset=hold.asset_id, pk__lt=hold.pk).exclude(kind__in=Hold.WORK)
    return not earlier.filter(Q(released_at=None) | Q(released_at__gte=hold.placed_at)).exists()


def _sentence(event: Notice.Event, hold: Hold, theirs_since: datetime) -> str:
    if event == Event.BACK_IN_SERVICE:
        return _why_still_out(hold.asset) or "No hold remains."
    if hold.kind == Kind.RUN:
        return "Held while it is benchmarked. No job is stopped."
    # As on the pages, a team does not read what was written when the node was another's.
    why = hold.reason.rstrip(".") if theirs_since <= hold.placed_at else "Held"
    return f"{why}. {holds.expectation(hold) or 'It has no expected end.'} No job is stopped."


def _why_still_out(node: Asset) -> str:
    trouble = "unreachable" if node.unreachable else "degraded" if node.impairment else ""
    return trouble and f"No hold remains, but it is {trouble}."


def _write(
    cluster_id: int, event: Notice.Event, team: Team, lines: dict[str, set[str]], *, simulated: bool
) -> None:
    names = set[str]().union(*lines.values())
    about = hostlist.fold(names)
    about = f"{count(len(names), 'node')}, {about}" if len(names) > 1 else about
    services.write(
        cluster_id,
        event,
        f"{'[Simulated] ' if simulated else ''}{event.label}: {about}",
        "\n".join(f"{hostlist.fold(nodes)}: {words}" for words, nodes in lines.items()),
        f"/capacity/teams/{team.pk}/",
        team=team,
        nodes=dict.fromkeys(sorted(names), 0),
    )
