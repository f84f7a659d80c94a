"""Tells operators and teams when repairs open, need a person and end.

A sweep does it, and not each repair, so that a storm of faults is one notice.
"""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import NamedTuple
from urllib.parse import urlencode

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from seatrial.core.models import Team
from seatrial.core.text import count
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Allocation
from seatrial.notifications import services
from seatrial.notifications.models import Notice
from seatrial.repairs.models import Repair, Rung

Event, State = Notice.Event, Repair.State

# News goes out once no more of its kind has come for `QUIET`, or after `LONGEST_WAIT` in any case.
QUIET, LONGEST_WAIT = timedelta(seconds=30), timedelta(minutes=5)
_MAX_LINES = 10
_OPENED, _ENDED = "opened", "ended"


class _News(NamedTuple):
    event: Notice.Event
    at: datetime
    mark: str  # for `Repair.notified`, once it has been told


def sweep() -> None:
    for event in (Event.REPAIR_OPENED, Event.REPAIR_WAITING, Event.REPAIR_ENDED):
        by_cluster: dict[int, dict[int, timedelta]] = defaultdict(dict)
        for repair, news in _with_news(event, Repair.objects.exclude(notified=_ENDED)).items():
            by_cluster[repair.asset.cluster_id][repair.pk] = timezone.now() - news.at
        for ages in by_cluster.values():
            if min(ages.values()) >= QUIET or max(ages.values()) >= LONGEST_WAIT:
                _tell(event, list(ages))


def _with_news(event: Notice.Event, repairs: QuerySet[Repair]) -> dict[Repair, _News]:
    rows = repairs.select_related("asset").order_by("pk")
    return {each: news for each in rows if (news := _news_of(each)) and news.event == event}


def _news_of(repair: Repair) -> _News | None:
    """The next thing that has not been told."""
    if not repair.notified:
        return _News(Event.REPAIR_OPENED, repair.opened_at, _OPENED)
    if repair.ended_at:
        news = _News(Event.REPAIR_ENDED, repair.ended_at, _ENDED)
    elif repair.state in Repair.NEEDS_A_PERSON:
        # The time tells this wait from the repair's earlier ones.
        news = _News(Event.REPAIR_WAITING, repair.state_since, repair.state_since.isoformat())
    else:
        return None
    return news if news.mark != repair.notified else None


@transaction.atomic
def _tell(event: Notice.Event, ids: list[int]) -> None:
    # Read again under the lock, since another sweep may have told of them.
    locked = Repair.objects.filter(pk__in=ids).select_for_update(of=["self"], no_key=True)
    found = _with_news(event, locked)
    for (team, _), theirs in _by_audience(event, list(found)).items():
        _write(event, theirs, team)
    for repair, news in found.items():
        repair.notified = news.mark
    Repair.objects.bulk_update(found, ["notified"], batch_size=500)


def _by_audience(
    event: Notice.Event, repairs: list[Repair]
) -> dict[tuple[Team | None, bool], list[Repair]]:
    """By team, with None for the staff, and by whether the nodes are simulated."""
    teams: dict[int | None, set[Team]] = defaultdict(set)
    allocations = Allocation.objects.current().filter(asset__repairs__in=repairs)
    for allocation in allocations.select_related("team"):
        teams[allocation.asset_id].add(allocation.team)
    found = defaultdict(list)
    for repair in repairs:
        # A team has no decision to make, but should know that its node is out for long.
        concerns_teams = event != Event.REPAIR_WAITING or repair.state == State.AWAITING_PART
        for team in [None, *(teams[repair.asset_id] if concerns_teams else ())]:
            found[team, repair.asset.simulated].append(repair)
    return found


def _write(event: Notice.Event, repairs: list[Repair], team: Team | None) -> None:
    first, names = repairs[0], {repair.asset.name: 0 for repair in repairs}
    alike = defaultdict(list)
    for repair in repairs:
        alike[_sentence(event, repair)].append(repair.asset.name)
    commonest = sorted(alike.items(), key=lambda pair: -len(pair[1]))
    lines = [f"{hostlist.fold(set(nodes))}: {words}" for words, nodes in commonest[:_MAX_LINES]]
    if rest := {name for _, nodes in commonest[_MAX_LINES:] for name in nodes}:
        lines.append(f"Also: {hostlist.fold(rest)}")
    if len(repairs) == 1:
        about, path = f"{first}, {first.cause}", f"/repairs/{first.pk}/"
        # These may quote people, changes and other teams' jobs.
        lines += [] if team else [first.summary if event == Event.REPAIR_OPENED else first.note]
    else:
        about = f"{count(len(names), 'node')}, {hostlist.fold(names)}"
        path = f"/repairs/?{urlencode({'cluster': first.asset.cluster.name})}"
    subject = f"{'[Simulated] ' if first.asset.simulated else ''}{event.label}: {about}"
    body = "\n".join(lines)
    services.write(first.asset.cluster_id, event, subject, body, path, team=team, nodes=names)


def _sentence(event: Notice.Event, repair: Repair) -> str:
    if event == Event.REPAIR_OPENED:
        out = "Out of service" if repair.origin == Repair.Origin.FAULT else "Quarantined"
        return f"{out} for a repair ({repair.cause}). No job is stopped."
    if repair.state == State.WAITING:
        return f"Waits for an operator. Next: {Rung(repair.next_rung).label}."
    if repair.state == State.AWAITING_PART:
        return f"Needs the vendor ({repair.cause}), and stays out of service until then."
    held = repair.asset.holds.active().exists()
    now = "Another hold keeps it out of service." if held else "No hold remains."
    if repair.state == State.BACK_IN_SERVICE:
        return f"Passed its verification. {now}"
    return f"The repair was closed without a passed verification. {now}"
