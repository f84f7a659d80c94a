"""Whether a node is mended: no fault is left, and it is as fast as its baseline and its peers."""

from datetime import timedelta
from typing import NamedTuple

from django.utils import timezone

from seatrial.changes import library
from seatrial.changes.engine.units import CONFIRM_WITHIN
from seatrial.changes.formats.suite import Suite
from seatrial.changes.host_session import GiveUp, HostSession
from seatrial.changes.live_events import announce_nodes
from seatrial.changes.models import Baseline, Change, Measurement, Participant, Run, Step
from seatrial.changes.models.runs import Outcome as Verdict
from seatrial.changes.verification import runs, verdicts
from seatrial.core.errors import Invalid
from seatrial.core.leases import Wait
from seatrial.inventory import pool_conformance
from seatrial.inventory.models import Fault, Hold
from seatrial.repairs import ladder, opening, replacements, rungs, states
from seatrial.repairs.models import Attempt, Repair, Rung

Outcome = Attempt.Outcome

# Once the driver is up, the links and the fabric may take a while to follow.
SETTLES_WITHIN = timedelta(minutes=5)
# No reading says when these are over.
_MOMENTARY = (*Fault.LOGGED, Fault.Kind.LINK_FLAP)


class Finding(NamedTuple):
    outcome: Attempt.Outcome
    # Team owners read it, so it quotes nothing that the node printed.
    words: str


class _Trial(NamedTuple):
    suite: Suite
    # Whether it is compared with its peers alone, as a new node is, and not with its baseline too.
    accepting: bool


def judge(session: HostSession, attempt: Attempt) -> Finding:
    """Raises `Wait` until it has the answer."""
    repair = attempt.repair
    measured = list(participants(attempt))
    if measured and measured[-1].state != Participant.State.DONE:
        _measure(session, measured[-1])
    if session.called_off:
        return Finding(Outcome.STOPPED, session.called_off)
    try:
        snapshot = session.snapshot()
    except GiveUp:
        lost = attempt.rung in rungs.DISRUPTIVE
        return Finding(Outcome.FAILED if lost else Outcome.INCONCLUSIVE, "It cannot be reached.")
    with session.lease.commit():
        replacements.record(Repair.objects.filter(pk=repair.pk))
        opening.attach_faults(repair)
    assert attempt.acted_at
    driver_due_at = attempt.acted_at + CONFIRM_WITHIN
    if session.node.gpu_count and not snapshot.driver_version and timezone.now() < driver_due_at:
        raise Wait("Waiting for its driver to come up", 10)
    if left := _faults_left(attempt):
        since = min(max(attempt.acted_at, left[-1].at), driver_due_at)
        passing = all(f.kind not in _MOMENTARY and ladder.rung_for(f) != Rung.VENDOR for f in left)
        if passing and not measured and timezone.now() < since + SETTLES_WITHIN:
            raise Wait(f"Waiting for this to clear: {left[0]}", 10)
        return Finding(Outcome.FAILED, f"It still has a fault. {left[0]}.")
    if undone := attempt.steps.exclude(status=Step.Status.SUCCEEDED).first():
        # One that puts something back. A higher rung would not make it succeed.
        return Finding(Outcome.INCONCLUSIVE, f"“{undone}” did not succeed: see the log.")
    if measured and measured[-1].outcome != Verdict.PASS:
        return _not_passed(measured[-1])
    try:
        done = {(each.run.suite_name, each.accepting) for each in measured}
        due = [each for each in _trials(repair) if (each.suite.name, each.accepting) not in done]
        if due:
            _begin(session, attempt, due[0])
            raise Wait(f"Running the suite {due[0].suite.name}", 0)
    except Invalid as error:
        return Finding(Outcome.INCONCLUSIVE, str(error))
    return Finding(Outcome.PASSED, " ".join(f"{each.run}: {each.summary}" for each in measured))


def participants(attempt: Attempt) -> list[Participant]:
    subjects = Participant.objects.filter(part=Participant.Part.SUBJECT)
    return list(subjects.filter(run__in=attempt.runs.all()).select_related("run", "asset"))


def _faults_left(attempt: Attempt) -> list[Fault]:
    """What was logged before its steps ended is what the rung was for, or its own doing."""
    assert attempt.acted_at
    critical = attempt.repair.asset.faults.open().filter(severity=Fault.Severity.CRITICAL)
    return [
        fault
        for fault in critical.order_by("at", "pk")
        if fault.kind not in _MOMENTARY
        or fault.last_at > attempt.acted_at
        or (fault.last_at > attempt.started_at and ladder.rung_for(fault) == Rung.VENDOR)
    ]


def _not_passed(participant: Participant) -> Finding:
    # No rung brings a node to its pool's standard.
    unlike = participant.accepting and pool_conformance.shortfalls(participant.asset)
    failed = participant.outcome == Verdict.FAIL and not unlike
    words = f"{participant.run}: {participant.summary}"
    if unlike:
        words += " Bring it to its pool's standard first, with a change that includes held nodes."
    return Finding(Outcome.FAILED if failed else Outcome.INCONCLUSIVE, words)


def _trials(repair: Repair) -> list[_Trial]:
    node = repair.asset
    fitted = set(node.devices.gpus().fitted().values_list("uid", flat=True))
    # Not one from during the repair, or a node that is slow would pass against itself.
    pinned = Baseline.objects.filter(asset=node, pinned_at__lt=repair.opened_at)
    had = [
        each.measurement.participant.run.suite
        for each in pinned.select_related("measurement__participant__run").order_by("pinned_at")
        if each.measurement.gpus.keys() == fitted
    ]
    # The quickest will do, unless the node has failed another.
    suites = _failed_suites(repair) or sorted(had, key=lambda suite: suite.longest_s)[:1]
    trials = [_Trial(suite, accepting=suite not in had) for suite in suites]
    accepted_by = node.pool.acceptance_suite if node.pool else ""
    if accepted_by or not trials:
        name = accepted_by or ("quick" if node.gpu_count else "host")
        trials.append(_Trial(library.suites().get(name), accepting=True))
    return trials


def _failed_suites(repair: Repair) -> list[Suite]:
    causes = states.causes(repair).values("cause_id")
    failed = Run.objects.filter(pk__in=causes.filter(cause_kind=Hold.Kind.RUN))
    changes = Change.objects.filter(pk__in=causes.filter(cause_kind=Hold.Kind.CHANGE))
    suites = [run.suite for run in failed]
    return suites + [each.revision.frozen.suite for each in changes if each.revision]


def _begin(session: HostSession, attempt: Attempt, trial: _Trial) -> None:
    node, by = session.node, attempt.repair.reference
    references = library.references()
    with session.lease.commit():
        run = runs.create(node.cluster_id, trial.suite, references, [node], requested_by=by)
        run.participants.update(state=Participant.State.MEASURING, accepting=trial.accepting)
        attempt.runs.add(run)
        session.say(f"{run}, the suite {trial.suite.name}")


def _measure(session: HostSession, participant: Participant) -> None:
    """Under the repair's lease and hold, as a change's node is measured under the change's."""
    cancelled = "The run was cancelled." if participant.run.cancelled_at else ""
    own = HostSession(session.lease, session.node, participant.log_stream, session.patience)
    own.called_off = session.called_off or cancelled
    verdict = verdicts.verify(own, participant, Measurement.Stage.ALONE, turn=0)
    participant.state = Participant.State.DONE
    participant.outcome, participant.summary = verdict.outcome, verdict.summary
    with session.lease.commit():
        participant.save(update_fields=["state", "outcome", "summary"])
        announce_nodes(participant.run.stream, [participant.asset], participant.outcome)
