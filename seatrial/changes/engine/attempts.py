"""Runs a list of a procedure's steps on one target."""

from collections.abc import Callable, Sequence
from functools import partial

from django.db.models import QuerySet
from django.utils import timezone

from seatrial.changes.actions.runner import run_step
from seatrial.changes.disruptions import Disruption, announce
from seatrial.changes.formats.stack import StackStep
from seatrial.changes.formats.steps import StepSpec
from seatrial.changes.host_session import GiveUp, HostSession
from seatrial.changes.models import Attempt, Step, Target
from seatrial.changes.node_steps import NodeStack
from seatrial.core import prepared
from seatrial.core.leases import Wait
from seatrial.inventory.connectors.hosts import host_of
from seatrial.inventory.connectors.protocol import HostError
from seatrial.inventory.scheduling import occupancy

Purpose = Attempt.Purpose

MAX_ATTEMPTS = 3


def run_steps(
    session: HostSession,
    target: Target,
    purpose: Purpose,
    planned: Sequence[StackStep],
    *,
    positions: range | None = None,
    before_each: Callable[[int, StepSpec], None] = lambda position, spec: None,
) -> list[Step]:
    """Returns the steps that ended, in order; until then, raises `Wait`.

    It stops at a step that does not succeed, except that restore steps are all tried. Given
    `positions`, it runs only those, and leaves the others to another turn.
    """
    if not planned:
        return []
    positions = range(len(planned)) if positions is None else positions
    own, specs = NodeStack.of(target), [each.spec for each in planned]
    made = _steps_made(target.pk, target.unit.turn, purpose)
    attempt = made[-1].attempt if made else None
    # A later attempt's step takes the place of the one that was lost.
    steps = {step.position: step for step in made}
    ended, on_send = [], partial(_update_touched_at, target, purpose)
    for position in positions:
        spec, earlier = specs[position], specs[positions.start : position]
        command = own.command(planned[position], _label(target, purpose, position))
        gate = partial(_gate, session, target, purpose, specs, position, earlier, before_each)
        step = steps.get(position)
        while True:
            if step:
                run_step(session, spec, step, command, gate, on_send)
                # An action that is lost may still be at work, so it is never sent again.
                if not (step.status == Step.Status.LOST and spec.repeatable and spec.run):
                    break
                if attempt and attempt.number >= MAX_ATTEMPTS:
                    break
            lost = step is not None
            step = Step(
                attempt=attempt,
                position=position,
                name=own.name(planned[position]),
                disruptive=spec.disruptive,
                irreversible=spec.irreversible,
                parts=own.parts_of(planned[position]),
            )
            if attempt is None or lost:
                # Saved in one commit, since an attempt is later looked up through its steps.
                with session.lease.commit():
                    step.attempt = attempt = _next_attempt(target, purpose, attempt)
                    prepared.insert(step)
        ended.append(step)
        if step.status != Step.Status.SUCCEEDED and purpose != Purpose.RESTORE:
            break
    return ended


@prepared.rows
def _steps_made(target_id: int, turn: int, purpose: str) -> QuerySet[Step]:
    steps = Step.objects.select_related("attempt")
    return steps.filter(attempt__target=target_id, attempt__turn=turn, attempt__purpose=purpose)


def _next_attempt(target: Target, purpose: Purpose, last: Attempt | None) -> Attempt:
    number = last.number + 1 if last else 1
    attempt = Attempt(target=target, turn=target.unit.turn, purpose=purpose, number=number)
    prepared.insert(attempt)
    return attempt


def _gate(
    session: HostSession,
    target: Target,
    purpose: Purpose,
    specs: Sequence[StepSpec],
    position: int,
    earlier: Sequence[StepSpec],
    extra: Callable[[int, StepSpec], None],
) -> None:
    """Runs just before a step is sent. Raises `Wait` or `GiveUp` if it may not start."""
    spec = specs[position]
    extra(position, spec)
    # Check before the first apply step too, even a harmless one, so a busy node stays untouched.
    if spec.disruptive or (purpose == Purpose.APPLY and position == 0):
        if not any(each.disruptive for each in earlier):
            if spec.disruptive:
                turn, renew = target.unit.turn, session.lease.renew
                announce(Disruption(target.asset, target.change, purpose, turn, renew))
            _require_others_empty(session, target, purpose, spec)
        usage = session.require_empty()
        if purpose == Purpose.APPLY and position == 0 and any(map(_may_reset_gpus, specs)):
            # It would come into effect with the change, be blamed on it, and outlast a rollback.
            for problem in usage.problems:
                if problem.kind == "mig_pending":
                    raise GiveUp(problem.detail)


def _may_reset_gpus(spec: StepSpec) -> bool:
    """A disruptive action restarts the host through its BMC, or has its driver replaced."""
    return spec.reboot or (spec.disruptive and spec.action is not None)


def _require_others_empty(
    session: HostSession, target: Target, purpose: Purpose, spec: StepSpec
) -> None:
    """The first disruption of any member of a unit would break a job on any other."""
    if target.is_alone:
        return
    others = list(target.unit.targets.exclude(pk=target.pk).select_related("asset__cluster"))
    theirs = Step.objects.filter(attempt__target__in=others, attempt__turn=target.unit.turn)
    sent = theirs.exclude(status__in=Step.UNSENT)
    # The member that went first has looked, and may now be down.
    if (sent.filter(disruptive=True) if spec.disruptive else sent).exists():
        return
    for other in others:
        try:
            snapshot = host_of(other.asset).snapshot()
            busy, why = bool(snapshot.gpu_processes), snapshot.why_busy()
        except HostError:
            busy, why = False, "It cannot be reached"
        scheduled = occupancy.ask(other.asset, session.lease.renew)
        busy, why = busy or bool(scheduled.occupants), scheduled.why_not_empty or why
        session.lease.renew()
        # A member that the change has broken must not keep the rest from rolling back.
        if busy or (why and purpose == Purpose.APPLY):
            raise Wait(f"Waiting for {other}, in the same unit. {why}")


def _update_touched_at(target: Target, purpose: Purpose, sent: bool) -> None:
    """Sets `touched_at` when the first apply step is sent, and clears it if none arrived."""
    if purpose != Purpose.APPLY or (sent and target.touched_at):
        return
    steps = Step.objects.filter(attempt__target=target, attempt__purpose=purpose)
    if sent or not steps.exclude(status__in=Step.UNSENT).exists():
        target.touched_at = timezone.now() if sent else None
        prepared.update(target, ["touched_at"])


def _label(target: Target, purpose: Purpose, position: int) -> str:
    # Apply and rollback run once in a change. The others can repeat, so their label has the turn.
    once = purpose in (Purpose.APPLY, Purpose.ROLLBACK)
    return f"{purpose}{'' if once else f'-{target.unit.turn}'}/{position + 1}"
