"""Moves a unit along its transition table, and updates its holds, deadline and notices.

The caller holds the change's lock.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db.models import OuterRef, QuerySet
from django.utils import timezone

from seatrial.changes import notices, states
from seatrial.changes.change_transitions import ChangeSignal
from seatrial.changes.engine import part_trials, rollback
from seatrial.changes.host_session import say
from seatrial.changes.live_events import announce_nodes
from seatrial.changes.models import Attempt, Change, Participant, Step, Target, Unit, Wave
from seatrial.changes.services import windows
from seatrial.changes.unit_transitions import (
    AT_REST,
    TRANSITIONS,
    UNANSWERED,
    Phase,
    Result,
    Signal,
)
from seatrial.changes.verification import runs, verdicts
from seatrial.changes.verification.multinode import partners
from seatrial.changes.wave_transitions import WaveSignal
from seatrial.core import leases, prepared
from seatrial.core.actors import Actor
from seatrial.inventory.models import Event, Hold
from seatrial.inventory.services import holds

# For a version that is not yet reported. The GPU Operator compiles its driver after every boot.
CONFIRM_WITHIN = timedelta(minutes=20)
# The longest that a node that has passed stays out of service for its wave's verdict.
AWAIT_WAVE_FOR = timedelta(minutes=30)


def move(unit: Unit, signal: Signal, note: str = "", targets: Sequence[Target] = ()) -> None:
    """`targets` are the unit's, with their assets, if the caller has them at hand."""
    change, was = unit.change, Phase(unit.phase)
    targets = targets or list(unit.targets.select_related("asset"))
    if change.finds_cause:
        signal = part_trials.steer(unit, targets, signal, note)
    if TRANSITIONS[was][signal].phase == Phase.ROLLING_BACK and _cannot_roll_back(unit, targets):
        signal, note = Signal.UNSAFE, f"{_sentence(note)} {rollback.IRREVERSIBLE}"
    phase, result = TRANSITIONS[was][signal]
    # Before any stream is locked: a worker that is draining may be in a commit of its own.
    _reset_targets(targets, wake=phase not in (*AT_REST, *UNANSWERED, Phase.AWAITING))
    unit.result = result or ("" if signal == Signal.REVERT else unit.result)
    unit.note = " ".join(filter(None, [unit.note, _sentence(note)]))
    unit.reverted = (unit.reverted or was == Phase.DONE) and signal != Signal.POSTPONE
    _enter(unit, phase, "result", "note", "reverted")

    if was in AT_REST and phase not in AT_REST:
        _hold_nodes(unit, targets)
    elif was not in AT_REST and phase in AT_REST:
        _release_nodes(unit, targets)
    if signal in (Signal.FAILED, Signal.UNSAFE):
        halt_for(change, unit, note)
    if phase in UNANSWERED:
        notices.ask_for_decision(unit, list(targets), _sentence(note))
    _announce(unit, targets, note)


def move_keeping_lease(target: Target) -> None:
    """As `move` on `OK`, into another phase of work, for the worker of a unit's one node."""
    unit = target.unit
    target.activity, target.activity_since, target.occupants = "", None, []
    prepared.update(target, ["activity", "activity_since", "occupants", "after"])
    _enter(unit, TRANSITIONS[Phase(unit.phase)][Signal.OK].phase)
    _announce(unit, [target])


def _enter(unit: Unit, phase: Phase, *also_changed: str) -> None:
    unit.phase, unit.turn, unit.since = phase, unit.turn + 1, timezone.now()
    unit.deadline = _deadline(unit)
    prepared.update(unit, ["phase", "turn", "since", "deadline", *also_changed])


def _announce(unit: Unit, targets: Sequence[Target], note: str = "") -> None:
    announce_nodes(unit.change.stream, [target.asset for target in targets], unit.status)
    for target in targets:
        say(target.log_stream, f"{unit.status.label}. {_sentence(note)}".strip())


def halt_for(change: Change, unit: Unit, note: str) -> None:
    # A search for a cause expects a part to fail. It has gone wrong only if it loses the node.
    if not change.finds_cause or unit.result == Result.QUARANTINED:
        halt(change, unit.wave, f"{unit} failed. {_sentence(note)}")


def halt(change: Change, wave: Wave, note: str) -> None:
    """Fails the wave and stops the change, so that no other unit starts."""
    if change.ending:
        return
    everything = change.submitted.frozen.rolls_back_all
    change.ending = Change.Ending.REVERT if everything else Change.Ending.HALT
    states.move_waves([wave], WaveSignal.FAIL, ended_at=timezone.now())
    states.move(Actor.system(), change, ChangeSignal.HALT, note, note=note)


def stop_pending(change: Change) -> None:
    """Stops the pending units and open waves. In bulk, since those units never held a node."""
    phase, result = TRANSITIONS[Phase.PENDING][Signal.STOP]
    change.units.filter(phase=Phase.PENDING).update(phase=phase, result=result)
    states.move_waves(change.waves.filter(state__in=Wave.OPEN), WaveSignal.STOP)


def restart_deadlines(change: Change) -> None:
    """Gives units their full time again, after a pause by a restore."""
    for unit in change.units.exclude(deadline=None):
        unit.change, unit.since = change, timezone.now()
        unit.deadline = _deadline(unit)
        unit.save(update_fields=["since", "deadline"])


def why_superseded(targets: QuerySet[Target]) -> str | None:
    """Rolling back under a later change would undo part of that one, unreviewed."""
    later = (
        Target.objects.filter(asset=OuterRef("asset"), touched_at__gt=OuterRef("touched_at"))
        .exclude(unit__result=Result.ROLLED_BACK)
        .values("change")
    )
    superseded = targets.annotate(later=later[:1]).filter(later__isnull=False)
    if found := superseded.values_list("asset__name", "later").first():
        return f"CHG-{found[1]} has changed {found[0]} since"
    return None


def _reset_targets(targets: Sequence[Target], *, wake: bool) -> None:
    """Resets the targets and their leases, so that work for the previous phase is discarded."""
    now = timezone.now() if wake else None
    for target in targets:
        leases.reset(target, due_at=now, enqueued_at=now, signal="", note="", occupants=[])
        if wake:
            leases.enqueue(Target.task, target.pk)


def _cannot_roll_back(unit: Unit, targets: Sequence[Target]) -> bool:
    """Parts that came after an irreversible one are still undone, before the quarantine."""
    return rollback.irreversible_step_sent(unit) and not any(map(rollback.parts_to_undo, targets))


def _deadline(unit: Unit) -> datetime | None:
    """For phases that wait. In the others, each step has its own deadline."""
    revision = unit.change.submitted
    limits = revision.frozen.plan.limits
    if unit.phase in (*UNANSWERED, Phase.AWAITING):
        # No later than leaves time to roll back inside the window.
        latest = max(unit.since, windows.closes_at(revision) - revision.frozen.time_to_roll_back)
        patience = timedelta(minutes=limits.decision_minutes)
        return min(unit.since + (patience if unit.phase in UNANSWERED else AWAIT_WAVE_FOR), latest)
    if unit.phase in (Phase.DRAINING, Phase.RECLAIMING):
        return unit.since + timedelta(minutes=limits.drain_minutes)
    if unit.phase in (Phase.CONFIRMING, Phase.CONFIRMING_ROLLBACK):
        return unit.since + CONFIRM_WITHIN
    return None


def _hold_nodes(unit: Unit, targets: Sequence[Target]) -> None:
    change = unit.change
    for target in targets:
        holds.place_for_work(target.asset, Hold.Kind.CHANGE, change.pk, str(change))
    participants = Participant.objects.filter(target__unit=unit)
    if not participants.exists():
        runs.create(
            change.cluster_id,
            change.submitted.frozen.suite,
            change.submitted.frozen.references,
            [target.asset for target in targets],
            requested_by=change.reference,
            change_id=change.pk,
            target_ids=[target.pk for target in targets],
        )
    participants.update(state=Participant.State.MEASURING)


def _release_nodes(unit: Unit, targets: Sequence[Target]) -> None:
    change = unit.change
    Participant.objects.filter(target__unit=unit).update(state=Participant.State.DONE)
    if change.submitted.frozen.suite.across:
        partners.give_back(partners.borrowed().filter(run__participants__target=targets[0]))
    for target in targets:
        if unit.result == Result.QUARANTINED:
            quarantine = _why_quarantined(change, target)
        elif not target.touched_at and verdicts.was_broken_before(target.participant):
            quarantine = f"It hung or gave wrong results before {change.reference} touched it"
        else:
            quarantine = ""
        if unit.phase == Phase.DONE:
            event = Event(
                asset=target.asset,
                kind=Event.Kind.CHANGE,
                summary=f"{change}: {unit.status.label.lower()}",
                cause_kind=Hold.Kind.CHANGE,
                cause_id=change.pk,
            )
            prepared.insert(event)
        holds.release_for_work(target.asset, Hold.Kind.CHANGE, change.pk, quarantine=quarantine)


def _sentence(note: str) -> str:
    return f"{note.strip().rstrip('.')}." if note.strip() else ""


def _why_quarantined(change: Change, target: Target) -> str:
    """Team owners read holds, so this never quotes the node. The unit's note does."""
    purposes = (Attempt.Purpose.APPLY, Attempt.Purpose.ROLLBACK)
    steps = Step.objects.filter(attempt__target=target, attempt__purpose__in=purposes)
    last = steps.order_by("pk").last()
    if last and last.status == Step.Status.LOST:
        return f"{change.reference} never saw “{last}” end, so it may be half done"
    return f"{change.reference} could not bring it to a verified state"
