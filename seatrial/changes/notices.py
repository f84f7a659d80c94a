"""Writes the notices for each transition of a change. A team's name only its own nodes."""

from collections import defaultdict

from django.db.models import QuerySet
from django.utils import timezone

from seatrial.changes.models import Change, Target, Unit
from seatrial.changes.unit_transitions import Phase, Result
from seatrial.core import time_zones
from seatrial.core.models import Team
from seatrial.core.text import count
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Asset
from seatrial.inventory.services.allocations import teams_by_node
from seatrial.notifications.models import Notice
from seatrial.notifications.services import AboutChange, write

Event = Notice.Event
State = Change.State
_ENDINGS = {
    State.COMPLETED: Event.COMPLETED,
    State.ROLLED_BACK: Event.ROLLED_BACK,
    State.FAILED: Event.FAILED,
    State.CANCELLED: Event.CALLED_OFF,
}


def notify_of(change: Change, action: str, summary: str) -> None:
    """Call it in the transaction in which the change has entered its state."""
    if action in ("submit", "lapse"):
        _ask_for_approval(change)
    elif action == "approve" and change.state == State.APPROVED:
        _notify_teams(change, Event.GOING_DOWN, "Your GPUs will be out of service in turn.")
    elif action == "start":
        _write(change, Event.STARTED, summary)
        _notify_teams(change, Event.STARTED, "Your nodes go out of service wave by wave.")
    elif action == "halt":
        _write(change, Event.FAILED, f"{summary} No more nodes will start.")
    elif action == "pause":
        _write(change, Event.PAUSED, summary)
    elif change.started_at and change.state in Change.ENDED:
        event = _ENDINGS[State(change.state)]
        _write(change, event, f"{summary}. {change.note}")
        notify_of_returns(change)
        _notify_teams(change, event, "The change has ended.")
    elif change.state in (State.DRAFT, State.CANCELLED):
        if action in ("block", "expire"):
            _write(change, Event.CALLED_OFF, change.note)
        _call_off(change)


def notify_of_returns(change: Change) -> None:
    """Tells each team which of its nodes are back in service, unless it has been told already."""
    earlier = notices_of(change).filter(event=Event.BACK_IN_SERVICE).values_list("nodes", flat=True)
    told = {pair for nodes in earlier for pair in nodes.items()}
    out = Asset.objects.filter(cluster=change.cluster_id).out()
    back = change.targets.filter(unit__phase=Phase.DONE, participant__isnull=False).exclude(
        asset__in=out
    )
    for team, targets in _by_team(list(back.select_related("asset", "unit"))).items():
        if news := [each for each in targets if (each.asset.name, each.unit.turn) not in told]:
            _write(change, Event.BACK_IN_SERVICE, _results(news), team, news)


def ask_for_decision(unit: Unit, targets: list[Target], why: str) -> None:
    """Call it as the unit begins to wait for a person. No more nodes start until one decides."""
    change, blocked = unit.change, unit.phase == Phase.BLOCKED
    called_off = change.ending and (blocked or change.ending != Change.Ending.HALT)
    if called_off or not unit.deadline or unit.deadline <= unit.since:
        return  # The engine is about to decide by itself.
    lines = [
        f"{_fold(targets)} has no baseline." if blocked else f"{_fold(targets)} is inconclusive.",
        why,
        f"It stays out of service. Unless someone decides by "
        f"{time_zones.site_time(unit.deadline)}, it is "
        f"{'skipped' if blocked else 'taken to have failed'}.",
    ]
    _write(change, Event.DECISION_WANTED, "\n".join(filter(None, lines)), targets=targets)


def notices_of(change: Change) -> QuerySet[Notice]:
    return Notice.objects.filter(change_id=change.pk)


def about(change: Change) -> AboutChange:
    authors = list(change.contributors.values_list("pk", flat=True))
    return AboutChange(change.pk, change.title, change.simulated, authors)


def _ask_for_approval(change: Change) -> None:
    revision = change.submitted
    asked = f"{change.author} asks for approval of {revision}, for "
    asked += f"{count(change.targets.count(), 'node')}. Its risk is {revision.frozen.risk}."
    if reason := revision.frozen.plan.emergency:
        asked += f"\nIt is an emergency: {reason}"
    _write(change, Event.APPROVAL_WANTED, f"{asked}\n{_when(change)}")
    if teams := list(revision.teams_needed.all()):
        _notify_teams(change, Event.APPROVAL_WANTED, "An owner of your team must agree.", teams)


def _notify_teams(change: Change, event: Event, words: str, only: list[Team] | None = None) -> None:
    for team, targets in _by_team(list(change.targets.select_related("asset", "unit"))).items():
        if only is None or team in only:
            gpus = count(sum(target.asset.gpu_count for target in targets), "GPU")
            coming = f"{_fold(targets)} ({gpus})\n{_when(change)}"
            detail = _results(targets) if change.has_ended else coming
            _write(change, event, f"{words}\n{detail}", team, targets)


def _call_off(change: Change) -> None:
    """Tells the teams that were warned of downtime that it is called off."""
    said = (
        notices_of(change).filter(event__in=[Event.GOING_DOWN, Event.CALLED_OFF]).exclude(team=None)
    )
    latest = {notice.team: notice.event for notice in said.order_by("pk").select_related("team")}
    for team, event in latest.items():
        if event == Event.GOING_DOWN:
            _write(change, Event.CALLED_OFF, "Your GPUs will not go down as announced.", team)


def _by_team(targets: list[Target]) -> dict[Team, list[Target]]:
    teams = teams_by_node((target.asset for target in targets), timezone.now())
    found = defaultdict(list)
    for target in targets:
        for team in teams[target.asset_id]:
            found[team].append(target)
    return found


def _results(targets: list[Target]) -> str:
    groups = {result: [each for each in targets if each.unit.result == result] for result in Result}
    return "\n".join(f"{result.label}: {_fold(its)}" for result, its in groups.items() if its)


def _fold(targets: list[Target]) -> str:
    return hostlist.fold(target.asset.name for target in targets)


def _when(change: Change) -> str:
    return "Window: " + "; then ".join(change.submitted.periods)


def _write(
    change: Change,
    event: Event,
    body: str,
    team: Team | None = None,
    targets: list[Target] | None = None,
) -> None:
    subject = f"{'[Simulated] ' if change.simulated else ''}{event.label}: {change}"
    nodes = {target.asset.name: target.unit.turn for target in targets or []}
    path = f"/changes/{change.pk}/"
    write(
        change.cluster_id, event, subject, body, path, team=team, change=about(change), nodes=nodes
    )
