"""Nodes that are measured side by side: controls beside a change's targets, and peers in a run.

Each waits for the others' results before it is judged, and is woken when they come.
"""

from datetime import timedelta

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from seatrial.changes.models import CrossCheck, Measurement, Participant, Run, Target
from seatrial.changes.verification import stored_samples
from seatrial.core import leases

Stage, State = Measurement.Stage, Participant.State

FOR_CONTROLS = "Waiting for the controls to be measured"
FOR_PEERS = "Waiting for its peers to be measured"
FOR_OTHERS = "Waiting for the other nodes' own checks"
FOR_TARGETS = "Standing by as a control"


def controls_of(wave_id: int) -> QuerySet[Participant]:
    return Participant.objects.filter(run__wave=wave_id, part=Participant.Part.CONTROL)


def latest_of_controls(wave_id: int, since: int = 0) -> list[Measurement]:
    """Each control's last results, if it began them after the measurement with that ID."""
    ended = Measurement.objects.filter(
        participant__in=controls_of(wave_id), stage=Stage.AFTER, pk__gt=since
    ).exclude(ended_at=None)
    related = ended.select_related("participant__run")
    return list({each.participant.asset_id: each for each in related}.values())


def wave_of(measurement: Measurement) -> int | None:
    """The wave whose controls this measurement is compared with, if its plan asked for any."""
    target, changed = measurement.participant.target, measurement.stage in Measurement.CHANGED
    if target and changed and target.change.submitted.frozen.plan.controls:
        return target.unit.wave_id
    return None


def is_wanted(control: Participant) -> bool:
    """Whether a target has begun measuring since this control last did."""
    return Measurement.objects.filter(
        participant__target__unit__wave=control.run.wave_id,
        stage__in=Measurement.CHANGED,
        pk__gt=control.measurements.values_list("pk", flat=True).last() or 0,
    ).exists()


def why_wait(measurement: Measurement) -> str | None:
    assert measurement.ended_at
    run = measurement.participant.run
    patience = timedelta(seconds=3 * run.suite.longest_s)
    if run.cancelled_at or timezone.now() > measurement.ended_at + patience:
        return None
    if wave_id := wave_of(measurement):
        live = controls_of(wave_id).exclude(state=State.DONE)
        behind = live.exclude(Exists(_ended().filter(pk__gt=measurement.pk)))
        return FOR_CONTROLS if behind.exists() else None
    if measurement.stage == Stage.ALONE and not stored_samples.earlier(measurement):
        subjects = run.participants.filter(part=Participant.Part.SUBJECT)
        if entry := measurement.participant.entries.first():
            # Later nodes may need its capacity, to be checked across nodes in their turn.
            subjects = subjects.filter(entries__cross_check=entry.cross_check_id)
        return FOR_PEERS if _any_to_come(subjects) else None
    return None


def _any_to_come(subjects: QuerySet[Participant]) -> bool:
    """Leaves out a peer that is itself waiting for capacity or for a job to end."""
    own = Measurement.objects.filter(participant=OuterRef("pk"))
    coming = subjects.filter(Q(activity="") | Exists(own)).exclude(state=State.DONE)
    return coming.exclude(Exists(_ended())).exists()


def _ended() -> QuerySet[Measurement]:
    return Measurement.objects.filter(participant=OuterRef("pk")).exclude(ended_at=None)


def wake_controls(measurement: Measurement) -> None:
    if wave_id := wave_of(measurement):
        wake_waiting(controls_of(wave_id), FOR_TARGETS)


def announce_results(participant: Participant) -> None:
    if participant.run.suite.across:
        wake_waiting(participant.run.cross_checks.all(), FOR_OTHERS)
    if wave_id := participant.run.wave_id:
        wake_waiting(Target.objects.filter(unit__wave=wave_id), FOR_CONTROLS)
    elif not participant.target_id and not _another_will_announce(participant.run):
        wake_waiting(participant.run.participants.all(), FOR_PEERS)


def _another_will_announce(run: Run) -> bool:
    """Whether all still wait for a node. Waking all after each would cost a turn for every pair."""
    if run.suite.across:
        return False  # each waits only for the nodes that it is checked with
    return _any_to_come(run.participants.filter(part=Participant.Part.SUBJECT))


def wake_waiting(
    rows: QuerySet[Participant] | QuerySet[Target] | QuerySet[CrossCheck], waiting_for: str
) -> None:
    """Wakes the rows that wait for that reason. This only saves time, as they also poll.

    Rows are updated one at a time, to avoid deadlocks.
    """
    waiting = rows.filter(activity=waiting_for)
    for pk in waiting.values_list("pk", flat=True):
        leases.wake(waiting.model._default_manager.filter(pk=pk, activity=waiting_for))
