"""What each phase does on one target. A phase ends in a signal, or raises `Wait`."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from django.db.models import QuerySet
from django.utils import timezone

from seatrial.changes import preflight, rollback_state
from seatrial.changes.draining import evictions
from seatrial.changes.engine import rollback, rollout
from seatrial.changes.engine.attempts import run_steps
from seatrial.changes.formats.steps import StepSpec
from seatrial.changes.host_session import Closing, GiveUp, HostSession
from seatrial.changes.live_events import announce_activity
from seatrial.changes.models import Attempt, Change, Measurement, Step, Target
from seatrial.changes.models.runs import Outcome
from seatrial.changes.node_steps import NodeStack, needs_no_part
from seatrial.changes.preflight import kernels
from seatrial.changes.services import approval, freezes, windows
from seatrial.changes.unit_transitions import Phase, Signal
from seatrial.changes.verification import platforms, verdicts
from seatrial.core import leases, prepared, workers
from seatrial.core.leases import Lease, Wait
from seatrial.inventory.models import Hold
from seatrial.inventory.scheduling import scheduler_state

Purpose = Attempt.Purpose
Stage = Measurement.Stage


class PhaseResult(NamedTuple):
    signal: Signal
    note: str = ""


OK = PhaseResult(Signal.OK)
NOT_NEEDED = PhaseResult(Signal.SKIP, "It needs no part of this change")
STOPPING = "The change is stopping"
SIGNAL_TASK = "seatrial.handle_target_signal"


def work_on_target(pk: int) -> None:
    targets = Target.objects.select_related("unit", "asset__cluster", "change__revision__window")
    leases.work(
        targets.defer("change__draft", "change__revision__layout"),
        pk,
        _turn,
        lambda target: announce_activity(target.change.stream, target.asset, target.activity),
    )


def _turn(lease: Lease[Target]) -> None:
    target = lease.row
    patience = timedelta(minutes=target.change.submitted.frozen.plan.limits.drain_minutes)
    session = HostSession(lease, target.asset, target.log_stream, patience)
    session.interrupt_occupants = partial(evictions.interrupt_occupants, session, target)
    while (result := PHASES[Phase(target.unit.phase)](session, target)) == OK:
        if not (workers.may_go_on() and rollout.carry_on(lease)):
            break
    with lease.commit():
        lease.finish(signal=result.signal, note=result.note, after=target.after)
        leases.enqueue(SIGNAL_TASK, target.pk)


def _drain(session: HostSession, target: Target) -> PhaseResult:
    if why := _why_postpone(target):
        return PhaseResult(Signal.POSTPONE, why)
    # A busy node must not be kept from new jobs for hours, only to be skipped once it is empty.
    if target.straggler and not target.before and _may_need_no_part(target):
        try:
            _record_versions(session, target)
        except GiveUp as error:
            return PhaseResult(Signal.SKIP, str(error))
        if not NodeStack.of(target).needed:
            return NOT_NEEDED
    return _wait_until_empty(session, target)


def _may_need_no_part(target: Target) -> bool:
    return len(target.change.submitted.frozen.parts) > 1 and target.is_alone


def _reclaim(session: HostSession, target: Target) -> PhaseResult:
    if target.change.ending == Change.Ending.CANCEL:
        return PhaseResult(Signal.SKIP, "The rollback was cancelled")
    if target.unit.rollback_ordered and (why := freezes.why_rollback_waits(target.change)):
        return PhaseResult(Signal.POSTPONE, why)
    return _wait_until_empty(session, target)


def _wait_until_empty(session: HostSession, target: Target) -> PhaseResult:
    try:
        session.require_empty()
    except GiveUp as error:
        return PhaseResult(Signal.SKIP, str(error))
    except Wait as wait:
        if not (target.straggler or isinstance(wait, Closing)):
            _save_fields(session, target, straggler=True)
        if _overdue(target):
            return PhaseResult(Signal.SKIP, f"It did not drain in time. {wait.reason}")
        if _stopped_member(target):
            # That member's signal decides the unit's next phase, so there is no need to wait.
            return OK
        raise
    if target.straggler:
        _save_fields(session, target, straggler=False)
    return OK


def _record(session: HostSession, target: Target) -> PhaseResult:
    """Records the node's platform and versions, and checks that it can be changed and put back."""
    if Purpose.CHECK not in _attempted(target.pk, target.unit.turn):
        try:
            _record_versions(session, target)
        except GiveUp as error:
            return PhaseResult(Signal.SKIP, str(error))
        if skips := NodeStack.of(target).skips:
            with session.lease.commit():
                for line in skips:
                    session.say(line)
    own = NodeStack.of(target)
    # A member of a unit stays with the others, and is verified with them.
    if not own.needed and needs_no_part(target.change, target.unit.targets.all()):
        return NOT_NEEDED
    why = own.why_unfit() or _why_blocked(target)
    why = why or _result_of_steps(run_steps(session, target, Purpose.CHECK, own.check_steps)).note
    return PhaseResult(Signal.SKIP, why) if why else OK


def _record_versions(session: HostSession, target: Target) -> None:
    if not _attempted(target.pk, target.unit.turn):
        if target.change.submitted.frozen.stack.by_platform:
            session.snapshot(reuse=True)
        _save_fields(session, target, platform=platforms.of_node(target.asset))
    _save_fields(session, target, before=_read_versions(session, target))


@prepared.rows
def _attempted(target_id: int, turn: int) -> QuerySet[Attempt, str]:
    return Attempt.objects.filter(target=target_id, turn=turn).values_list("purpose", flat=True)


def _save_fields(session: HostSession, target: Target, **values: object) -> None:
    with session.lease.commit():
        for name, value in values.items():
            setattr(target, name, value)
        prepared.update(target, values)


def _baseline(session: HostSession, target: Target) -> PhaseResult:
    session.called_off = STOPPING if target.change.ending else ""
    why = verdicts.measure_before(session, target.participant, target.unit.turn)
    if session.called_off:
        return PhaseResult(Signal.POSTPONE, session.called_off)
    return PhaseResult(Signal.INCONCLUSIVE, why) if why else OK


def _apply(session: HostSession, target: Target) -> PhaseResult:
    def check_before_step(position: int, spec: StepSpec) -> None:
        if (position == 0 or spec.irreversible) and (other := _stopped_member(target)):
            raise GiveUp(f"{other} could not go on")
        # Draining and measuring take time, and much may have changed since the unit began.
        untouched = position == 0 and not _touched_member(target.unit_id)
        if untouched and (why := _why_postpone(target)):
            raise GiveUp(why)
        if position == 0 and target.touched_at is None:
            if any(map(kernels.restarts, own.stack.parts)):
                session.snapshot()  # a kernel may have been installed while it was measured
            if why := _why_blocked(target):
                raise GiveUp(why)

    # Silencing counts as touching the node, so that however this ends, the restore steps run.
    own = NodeStack.of(target)
    if not (due := own.positions(_part_on_trial(target))):
        return OK
    steps = run_steps(
        session,
        target,
        Purpose.APPLY,
        own.apply_steps,
        positions=due,
        before_each=check_before_step,
    )
    if steps[-1].status == Step.Status.NOT_STARTED and _stopped_member(target):
        # The stopped member's signal decides for the unit, and its note names the cause.
        return OK
    if target.touched_at is None:
        return PhaseResult(
            Signal.POSTPONE if _why_postpone(target) else Signal.SKIP, steps[0].detail
        )
    return _result_of_steps(steps)


def _confirm(session: HostSession, target: Target) -> PhaseResult:
    return _confirm_versions(session, target, NodeStack.of(target).expected(_part_on_trial(target)))


def _part_on_trial(target: Target) -> int | None:
    """None unless the change applies its parts one at a time."""
    return target.unit.part_trials.latest("part").part if target.change.finds_cause else None


def _roll_back(session: HostSession, target: Target) -> PhaseResult:
    stack, result = NodeStack.of(target).stack, OK
    if parts := rollback.parts_to_undo(target):
        # A node that is drained again had its automation restored, so silence it again.
        silence = stack.silence_steps if target.unit.reverted else []
        planned = [*silence, *stack.rollback_steps(parts)]
        result = _result_of_steps(run_steps(session, target, Purpose.ROLLBACK, planned))
    if result == OK and stack.irreversible and rollback.irreversible_step_sent(target.unit):
        note = f"The later parts were undone. {rollback.IRREVERSIBLE}"
        return PhaseResult(Signal.UNSAFE, note)
    return result


def _confirm_rollback(session: HostSession, target: Target) -> PhaseResult:
    return _confirm_versions(session, target, NodeStack.of(target).stack.to_put_back(target.before))


def _verify_change(session: HostSession, target: Target) -> PhaseResult:
    return _verify(Stage.PART if target.change.finds_cause else Stage.AFTER, session, target)


def _verify(stage: Stage, session: HostSession, target: Target) -> PhaseResult:
    verdict = verdicts.verify(session, target.participant, stage, target.unit.turn)
    if verdict.outcome == Outcome.PASS:
        return _still_confirmed(session, target)
    signal = Signal.FAILED if verdict.outcome == Outcome.FAIL else Signal.INCONCLUSIVE
    return PhaseResult(
        signal, f"After rollback: {verdict}" if stage == Stage.ROLLBACK else str(verdict)
    )


def _still_confirmed(session: HostSession, target: Target) -> PhaseResult:
    """A reboot while it was being measured may have brought up other versions."""
    try:
        snapshot = session.snapshot()
    except GiveUp as error:
        return PhaseResult(Signal.INCONCLUSIVE, str(error))
    for key, name in sorted(NodeStack.of(target).stack.probed.items()):
        if key in target.before and (found := snapshot.running(name)) != target.after[key]:
            return PhaseResult(
                Signal.FAILED, f"Its {name} became {found or 'unknown'} while measured"
            )
    return OK


def _restore(session: HostSession, target: Target) -> PhaseResult:
    if not target.touched_at:
        return OK
    stack = NodeStack.of(target).stack
    result = _result_of_steps(run_steps(session, target, Purpose.RESTORE, stack.restore_steps))
    if result == OK:
        # A node that skipped the irreversible part is still rolled back if its wave fails.
        irreversible = stack.irreversible and rollback.irreversible_step_sent(target.unit)
        rollback_state.prune(session, target, irreversible=irreversible)
    return result


PHASES: dict[Phase, Callable[[HostSession, Target], PhaseResult]] = {
    Phase.DRAINING: _drain,
    Phase.RECORDING: _record,
    Phase.BASELINING: _baseline,
    Phase.APPLYING: _apply,
    Phase.APPLYING_NEXT: _apply,
    Phase.CONFIRMING: _confirm,
    Phase.VERIFYING: _verify_change,
    Phase.RECLAIMING: _reclaim,
    Phase.ROLLING_BACK: _roll_back,
    Phase.CONFIRMING_ROLLBACK: _confirm_rollback,
    Phase.REVERIFYING: partial(_verify, Stage.ROLLBACK),
    Phase.RESTORING: _restore,
}


def _why_postpone(target: Target) -> str | None:
    """Why an untouched node should be released without being changed, if it should."""
    if target.change.ending:
        return STOPPING
    if not approval.is_approved(target.change):
        return "Its approval lapsed after it had started"
    revision = target.change.submitted
    if revision.frozen.plan.limits.held_nodes != "include":
        if _foreign_hold(target.unit_id):
            return "Someone else placed a hold after it had started"
        members = [target] if target.is_alone else target.unit.targets.all()
        nodes = [each.asset_id for each in members]
        if drains := scheduler_state.foreign_drains(target.change.cluster_id, among=nodes):
            return f"Someone else took it out after it had started. {min(drains.values())}"
    return windows.why_closed(revision)


@prepared.first
def _foreign_hold(unit_id: int) -> QuerySet[Hold, int]:
    holds = Hold.objects.active().filter(asset__targets__unit=unit_id)
    return holds.exclude(kind__in=Hold.WORK).values_list("pk", flat=True)


@prepared.first
def _touched_member(unit_id: int) -> QuerySet[Target, int]:
    touched = Target.objects.filter(unit=unit_id).exclude(touched_at=None)
    return touched.values_list("pk", flat=True)


def _why_blocked(target: Target) -> str:
    return " ".join(preflight.node_blockers(target.change.submitted.frozen, [target.asset]))


def _stopped_member(target: Target) -> Target | None:
    """Another node of the unit whose phase has ended with a signal other than OK."""
    if target.is_alone:
        return None
    return target.unit.targets.exclude(signal__in=["", Signal.OK]).first()


def _read_versions(session: HostSession, target: Target) -> dict[str, str]:
    """Every version that can be read now. One that cannot is left out."""
    own = NodeStack.of(target)
    steps = run_steps(session, target, Purpose.READ, list(own.stack.reads.values()))
    if steps and steps[-1].status != Step.Status.SUCCEEDED:
        raise GiveUp(_result_of_steps(steps).note)
    return own.versions(session.snapshot(reuse=True), [step.last_line for step in steps])


def _confirm_versions(
    session: HostSession, target: Target, expected: dict[str, str]
) -> PhaseResult:
    """Reads the node's versions, and fails the phase unless they are the expected ones."""
    try:
        target.after = _read_versions(session, target)
    except GiveUp as error:
        return PhaseResult(Signal.FAILED, str(error))
    for name, wanted in sorted(expected.items()):
        found = target.after.get(name)
        if found is None and not _overdue(target):
            raise Wait(f"Waiting for it to report its {name}")
        if found != wanted:
            return PhaseResult(Signal.FAILED, f"Its {name} is {found or 'unknown'}, not {wanted}")
    return OK


def _result_of_steps(steps: list[Step]) -> PhaseResult:
    """The phase's result, from the first step that did not succeed."""
    for step in steps:
        if step.status != Step.Status.SUCCEEDED:
            # Nobody knows what a lost step did, so nothing is run on top of it.
            signal = Signal.UNSAFE if step.status == Step.Status.LOST else Signal.FAILED
            return PhaseResult(
                signal, f"“{step}”: {step.get_status_display().lower()}. {step.detail}"
            )
    return OK


def _overdue(target: Target) -> bool:
    return target.unit.deadline is not None and timezone.now() > target.unit.deadline
