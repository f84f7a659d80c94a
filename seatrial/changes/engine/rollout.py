"""One pass over a change: move the units that are ready, start more, or end it.

A pass does no I/O and can be repeated at any time.
"""

from collections import Counter, defaultdict
from datetime import timedelta

from django.db import transaction
from django.db.models import Max, Q, QuerySet
from django.utils import timezone

from seatrial.changes import notices, preflight, slurm_reservations, staging, states
from seatrial.changes.change_transitions import ChangeSignal
from seatrial.changes.draining import outside_resumes
from seatrial.changes.engine import (
    admission,
    control_nodes,
    replanning,
    rollback,
    soak_and_gate,
    units,
    waves,
)
from seatrial.changes.models import Change, RestoreCheck, RestorePause, Target, Unit, Wave
from seatrial.changes.models.restores import restore_is_unsettled
from seatrial.changes.node_steps import needs_no_part
from seatrial.changes.preflight import rehearsal_results
from seatrial.changes.selectors import cause_search
from seatrial.changes.services import approval, freezes, planning, rehearsals, windows
from seatrial.changes.unit_transitions import (
    APPLYING,
    AT_REST,
    CHANGED,
    UNANSWERED,
    Phase,
    Result,
    Signal,
)
from seatrial.changes.wave_transitions import WaveSignal
from seatrial.core import disk, leases, prepared
from seatrial.core.actors import Actor
from seatrial.core.leases import Lease

State, Ending = Change.State, Change.Ending

SKIPS_BEFORE_ASKING = 3
BLOCKED = "It starts once its blockers are mended"
_IN_FLIGHT = [phase for phase in Phase if phase not in AT_REST]
_LEAD_STRAIGHT_ON = (
    *(Phase.DRAINING, Phase.RECORDING, Phase.BASELINING, Phase.APPLYING, Phase.CONFIRMING),
    *(Phase.ROLLING_BACK, Phase.CONFIRMING_ROLLBACK),
)


def sweep() -> None:
    """Enqueues every live change, since no task is sent when a window opens or a hold ends."""
    for pk in Change.objects.live().values_list("pk", flat=True):
        leases.enqueue(Change.task, pk)


def handle_signal(target_pk: int) -> None:
    """Runs a pass unless an earlier one has handled this signal, as is usual in a large wave."""
    if change_pk := _change_signalled_by(target_pk):
        advance(change_pk)


@prepared.first
def _change_signalled_by(target_pk: int) -> QuerySet[Target, int]:
    return Target.objects.filter(pk=target_pk).exclude(signal="").values_list("change", flat=True)


def carry_on(lease: Lease[Target]) -> bool:
    """Moves a unit whose one node has ended a phase well, and leaves the lease with its worker.

    It makes only moves after which a pass would have nothing to decide. False if this is not one,
    and then the worker signals as usual.
    """
    target, change = lease.row, lease.row.change
    if target.unit.phase not in _LEAD_STRAIGHT_ON or change.finds_cause or not target.is_alone:
        return False
    with transaction.atomic():
        # The change before the target, as in a pass. Whoever moved the unit took the lease away.
        [(state, change.ending)] = _lock_and_read_state(change.pk)
        if state not in Change.LIVE or restore_is_unsettled():
            return False
        # A pass would first halt the change, and so keep this node from being touched.
        if target.unit.phase == Phase.BASELINING and _unhandled_failure(change.pk):
            return False
        with lease.commit():
            target.unit.change = change
            units.move_keeping_lease(target)
    return True


@prepared.rows
def _lock_and_read_state(pk: int) -> QuerySet[Change, tuple[str, str]]:
    locked = Change.objects.select_for_update(no_key=True).filter(pk=pk)
    return locked.values_list("state", "ending")


@prepared.first
def _unhandled_failure(change_pk: int) -> QuerySet[Target, int]:
    failed = Target.objects.filter(change=change_pk, signal__in=[Signal.FAILED, Signal.UNSAFE])
    return failed.order_by().values_list("pk", flat=True)


@prepared.rows
def _lock(pk: int) -> QuerySet[Change]:
    changes = Change.objects.select_related("revision__window").defer("revision__layout")
    return changes.select_for_update(no_key=True, of=["self"]).filter(pk=pk)


@transaction.atomic
def advance(pk: int) -> None:
    [change] = _lock(pk)
    if change.state not in Change.LIVE:
        return
    if RestoreCheck.any_left() and (reason := RestoreCheck.objects.of_change(change).why_wait()):
        states.wait_for(change, reason)
        return
    outside_resumes.pause_if_resumed_outside(change)
    _move_ready_units(change)
    reason = "" if change.ending else _advance_waves(change)
    # Checked again, since `_advance_waves` may have just failed a wave.
    if change.ending:
        reason = _wind_down(change)
    control_nodes.release_unneeded(change)
    slurm_reservations.update(change)
    states.wait_for(change, reason)


def _in_flight(change: Change) -> QuerySet[Unit]:
    return change.units.exclude(phase__in=AT_REST)


def _move_ready_units(change: Change) -> None:
    """Moves each unit that has finished its phase, or whose wait for a decision is over."""
    members: dict[Unit, list[Target]] = defaultdict(list)
    for target in _movable(change.pk):
        target.change = change
        members[target.unit].append(target)
    for unit, targets in members.items():
        unit.change = change
        if all(target.signal for target in targets):
            units.move(unit, *_signal_of(unit, targets), targets)
        elif failed := [each for each in targets if each.signal in (Signal.FAILED, Signal.UNSAFE)]:
            units.halt_for(change, unit, f"{failed[0]}: {failed[0].note}")
    for unit, targets in members.items():
        if unit.phase in UNANSWERED and (why := _why_stop_asking(change, unit)):
            units.move(unit, UNANSWERED[Phase(unit.phase)], why, targets)
    for wave in _awaited_waves(change.pk):
        wave.change = change
        waves.review(change, wave)


@prepared.rows
def _movable(change_pk: int) -> QuerySet[Target]:
    targets = Target.objects.filter(change=change_pk)
    signalled = Q(unit__in=targets.exclude(signal="").values("unit"))
    movable = targets.filter(signalled | Q(unit__phase__in=UNANSWERED), unit__change=change_pk)
    return movable.filter(unit__phase__in=_IN_FLIGHT).select_related("unit", "asset")


@prepared.rows
def _awaited_waves(change_pk: int) -> QuerySet[Wave]:
    awaited = Unit.objects.filter(change=change_pk, phase=Phase.AWAITING)
    return Wave.objects.filter(change=change_pk, pk__in=awaited.values("wave"))


@prepared.rows
def _open_waves(change_pk: int) -> QuerySet[Wave]:
    return Wave.objects.filter(change=change_pk, state__in=Wave.OPEN)


def _signal_of(unit: Unit, targets: list[Target]) -> tuple[Signal, str]:
    cause = min(targets, key=lambda target: list(Signal).index(Signal(target.signal)))
    signal = Signal(cause.signal)
    partly_applied = unit.phase in APPLYING and any(each.touched_at for each in targets)
    if signal in (Signal.SKIP, Signal.POSTPONE) and partly_applied:
        signal = Signal.FAILED
    return signal, f"{cause}: {cause.note}" if cause.note and len(targets) > 1 else cause.note


def _why_stop_asking(change: Change, unit: Unit) -> str | None:
    # After a failure elsewhere, a changed node may still be worth keeping. An untouched one could
    # not be changed whatever the answer.
    if change.ending and (change.ending != Ending.HALT or unit.phase == Phase.BLOCKED):
        return "The change was called off"
    if unit.deadline and timezone.now() > unit.deadline and not RestorePause.holds(change):
        return "Nobody decided in time"
    return None


def _advance_waves(change: Change) -> str:
    """Returns what the next unit is waiting for."""
    for wave in _open_waves(change.pk):
        wave.change = change
        while unfinished := _unfinished(change, wave):
            if change.state == State.PAUSED:
                _stop_admitting(wave)
                return ""
            if not unfinished.isdisjoint(UNANSWERED):
                undecided = wave.units.filter(phase__in=UNANSWERED).first()
                return f"A person must decide about {undecided}"
            if Phase.PENDING not in unfinished:
                return ""
            if reason := _why_no_start(change):
                _stop_admitting(wave)
                return reason if change.state in (State.APPROVED, State.RUNNING) else ""
            reason = _start_units(change, wave)
            if wave.units.exclude(phase=Phase.DONE).exists():
                return reason
        if change.ending or wave.state == Wave.State.UNDECIDED:
            return ""
        if wave.state == Wave.State.SOAKING:
            return soak_and_gate.why_waiting(wave)
        soak_and_gate.stop_at_gate(change, wave)
    _end(change)
    return ""


def _unfinished(change: Change, wave: Wave) -> set[str]:
    """The phases of the units that the wave still waits for. With none, its verdict closes it."""
    if unfinished := waves.phases(wave) - {Phase.DONE}:
        return unfinished
    if wave.state != Wave.State.SOAKING and (stand_in := _judge(change, wave)):
        return {stand_in.phase}
    if wave.state in (Wave.State.FAILED, Wave.State.UNDECIDED) or soak_and_gate.start_or_check_soak(
        change, wave
    ):
        return set()
    passed = wave.units.filter(result=Result.PASSED).exists()
    signal = waves.closing_signal(wave) if passed else WaveSignal.CLOSE_EMPTY
    states.move_waves([wave], signal, ended_at=timezone.now())
    notices.notify_of_returns(change)
    return set()


def _judge(change: Change, wave: Wave) -> Unit | None:
    """Judges a wave whose units are done. Returns a substitute unit if too few have passed."""
    # The last of them may have been skipped, waived or released before the wave was judged.
    waves.review(change, wave)
    if wave.state == Wave.State.UNDECIDED and change.state != State.PAUSED:
        waves.ask(change, wave)
    if wave.state in (Wave.State.FAILED, Wave.State.UNDECIDED):
        return None
    _stop_admitting(wave)
    if stand_in := replanning.bring_forward(change, wave):
        _pause_after_repeated_skips(change, wave)
    return stand_in


def _pause_after_repeated_skips(change: Change, wave: Wave) -> None:
    """Pauses after repeated skips, so that a missing package does not drain the whole fleet."""
    done = wave.units.filter(phase=Phase.DONE)
    skipped = done.filter(result=Result.SKIPPED, targets__participant__isnull=False).distinct()
    taken = [
        unit
        for unit in skipped.prefetch_related("targets")
        if not needs_no_part(change, unit.targets.all())
    ]
    if change.state != State.RUNNING or not taken or len(taken) % SKIPS_BEFORE_ASKING:
        return
    if (last := done.latest("since", "pk")) in taken:
        note = (
            f"{len(taken)} units of “{wave}” were taken out of service and then skipped. "
            f"{last}: {last.note} Resume to try more."
        )
        states.pause(change, note)


def _stop_admitting(wave: Wave) -> None:
    if wave.admitting_since:
        wave.admitting_since = None
        # Not `save`: a change that has just gone back to draft has no waves.
        Wave.objects.filter(pk=wave.pk).update(admitting_since=None)


def _why_no_start(change: Change) -> str | None:
    system = Actor.system()
    if not approval.is_approved(change):
        change.needs_approval = True
        note = (
            "Someone who approved it may no longer approve changes, so it needs another approval."
        )
        states.move(system, change, ChangeSignal.LAPSE, note, note=note)
        return note
    if why := disk.why_no_new_work():
        return why
    if change.state == State.APPROVED:
        rehearsals.create_if_missing(change)
    why = windows.why_closed(change.submitted)
    if not why and change.state == State.APPROVED:
        return _recheck_before_start(change)
    if not why or timezone.now() <= windows.last_start(change.submitted):
        return why  # it goes on by itself in its next window
    if change.state == State.RUNNING:
        states.pause(change, why, note=f"{why}.")
    else:
        note = f"It never started. {why}. Give it a new window, and submit it again."
        planning.return_to_draft(system, change, ChangeSignal.EXPIRE, "Missed its window", note)
    return why


def _recheck_before_start(change: Change) -> str | None:
    """Pre-flight once more, since much may have changed while it waited for its window."""
    frozen = change.submitted.frozen
    if why := staging.why_not_yet(change.cluster_id, frozen, simulated=change.simulated):
        return why
    nodes = preflight.nodes_to_change(change)
    unpassed = rehearsal_results.Unpassed(change, nodes)
    if rehearsals.is_under_way(unpassed):
        return rehearsals.UNDER_WAY
    # These can be fixed without editing the plan, so it keeps its approval and waits.
    if waits := [*unpassed.blockers(), *preflight.node_blockers(frozen, nodes)]:
        if change.waiting_for != BLOCKED:
            rehearsals.report_blocked(change, " ".join(waits))
        return BLOCKED
    found = preflight.of_change(change)
    if found.blockers:
        note = f"It did not start, since pre-flight now fails. {' '.join(found.blockers)}"
        planning.return_to_draft(Actor.system(), change, ChangeSignal.BLOCK, note, note)
        return note
    if found.warnings:
        summary = f"Pre-flight at the start: {' '.join(found.warnings)}"
        states.record(Actor.system(), change, "preflight", summary)
    return None


def _start_units(change: Change, wave: Wave) -> str:
    if change.state == State.APPROVED:
        change.started_at = timezone.now()
        change.needs_review = bool(change.submitted.frozen.plan.emergency)
        states.move(Actor.system(), change, ChangeSignal.START, "Started in its window")
    if (since := wave.admitting_since) is None:
        since = timezone.now()
        started_at = wave.started_at or since
        states.move_waves([wave], WaveSignal.START, admitting_since=since, started_at=started_at)
        replanning.take_idle_first(change, wave)
    if reason := control_nodes.why_not_ready(change, wave):
        return reason
    pending = wave.units.filter(phase=Phase.PENDING)
    return admission.admit(change, pending, Signal.START, since)


def _wind_down(change: Change) -> str:
    """Rolls back the units that must be, then ends the change. Returns what it is waiting for."""
    changed = change.units.filter(
        phase=Phase.DONE, result__in=[*CHANGED, Result.KEPT], reverted=False
    )
    if change.ending == Ending.HALT:
        changed = changed.filter(waves.in_failed_wave())
        for unit in changed.all() if change.submitted.frozen.stack.irreversible else []:
            if rollback.irreversible_step_sent(unit):
                units.move(unit, Signal.STOP, "Its wave failed, and an irreversible step has run")
    if change.ending != Ending.CANCEL and changed.exists():
        if change.state == State.PAUSED:
            return "It is paused, with nodes still to roll back"
        frozen = freezes.why_rollback_waits(change)
        free = changed.filter(rollback_ordered=False) if frozen else changed
        reason = admission.admit(change, free.order_by("-pk"), Signal.REVERT, timezone.now())
        if reason and not _rollback_is_stuck(change, reason):
            return reason
        for unit in free.all() if reason else []:
            units.move(unit, Signal.STOP, f"There was no room to roll it back. {reason}")
        if frozen and changed.exists():
            return frozen
    if not _in_flight(change).exists():
        _end(change)
    elif undecided := change.units.filter(phase__in=UNANSWERED).first():
        return f"A person must decide about {undecided}"
    return ""


def _rollback_is_stuck(change: Change, reason: str) -> bool:
    """Whether a rollback has waited for capacity, with no unit moving, past `drain_minutes`."""
    if reason != change.waiting_for or not change.waiting_since or _in_flight(change).exists():
        return False
    since = max(change.waiting_since, change.units.aggregate(last=Max("since"))["last"])
    patience = timedelta(minutes=change.submitted.frozen.plan.limits.drain_minutes)
    return bool(timezone.now() > since + patience)


def _end(change: Change) -> None:
    units.stop_pending(change)
    results = Counter(change.targets.values_list("unit__result", flat=True))
    done_as_planned = [Result.ROLLED_BACK] if change.finds_cause else CHANGED
    if results[Result.QUARANTINED] or (results[Result.KEPT] and change.ending != Ending.CANCEL):
        signal = ChangeSignal.END_FAILED
    elif not change.ending and any(results[result] for result in done_as_planned):
        signal = ChangeSignal.END_COMPLETED
    elif change.ending != Ending.CANCEL and results[Result.ROLLED_BACK]:
        signal = ChangeSignal.END_ROLLED_BACK
    elif change.ending == Ending.HALT and soak_and_gate.found_fault(change):
        signal = ChangeSignal.END_FAILED
    else:
        signal = ChangeSignal.END_CANCELLED
    state = states.next_state(change, signal)
    tally = ", ".join(f"{results[each]:,} {each.label.lower()}" for each in Result if results[each])
    note = change.note if change.ending else "" if state == State.COMPLETED else "No node changed."
    if change.finds_cause and state == State.COMPLETED:
        note = cause_search.of(change).summary
    states.move(Actor.system(), change, signal, f"{state.label}: {tally}", note=note)
