"""Decides whether a verification run is enough to close an incident."""

from collections.abc import Iterable

from django.db.models import QuerySet

from seatrial.changes.models import Participant, Run
from seatrial.changes.models.runs import Outcome
from seatrial.incidents.models import Incident
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Fault

LATEST = 5
_SERIOUS = (Fault.Severity.CRITICAL, Fault.Severity.WARNING)


def runs_since(incident: Incident) -> QuerySet[Run]:
    """Returns the runs on the incident's nodes since it opened, the latest first."""
    subjects = _subjects(incident).values("run")
    return Run.objects.filter(pk__in=subjects, created_at__gt=incident.opened_at)


def candidates(incident: Incident, runs: Iterable[Run] = ()) -> list[tuple[Run, list[str]]]:
    """Returns these runs, or else the latest, with their objections."""
    return [(run, objections(incident, run)) for run in runs or runs_since(incident)[:LATEST]]


def objections(incident: Incident, run: Run) -> list[str]:
    """Returns every reason why the run cannot close the incident. Unknown is not a pass."""
    nodes = set(incident.nodes.values_list("name", flat=True))
    if not nodes:
        return [f"{incident} names no node, so no run can cover it. Add the nodes that had it."]
    if run.created_at <= incident.opened_at:
        return [f"{run} began before {incident} was opened."]
    subjects = _subjects(incident)
    own = subjects.filter(run=run)
    done = own.filter(state=Participant.State.DONE)
    passed = done.filter(outcome=Outcome.PASS)
    since = Fault.objects.filter(asset__incidents=incident, last_at__gt=run.created_at)
    found = {
        "{run} does not cover {nodes}.": nodes - _names(own),
        "{run} has not finished on {nodes}.": _names(own) - _names(done),
        "{run} did not pass on {nodes}.": _names(done) - _names(passed),
        "A later run than {run} failed on {nodes}.": _names(
            subjects.filter(run__gt=run, outcome=Outcome.FAIL)
        ),
        "There has been a fault on {nodes} since {run} began.": _names(
            since.filter(severity__in=_SERIOUS).exclude(clock=Fault.Clock.UNDATED)
        ),
    }
    reasons = [
        words.format(run=run, nodes=hostlist.fold(names)) for words, names in found.items() if names
    ]
    if unpassed := done.exclude(outcome=Outcome.PASS).select_related("asset").first():
        reasons.append(f"{unpassed.asset}: {unpassed.summary}")
    return reasons


def _subjects(incident: Incident) -> QuerySet[Participant]:
    return Participant.objects.filter(asset__incidents=incident, part=Participant.Part.SUBJECT)


def _names(rows: QuerySet[Participant] | QuerySet[Fault]) -> set[str]:
    return set(rows.values_list("asset__name", flat=True))
