"""A worker's turn on a repair: drain, collect evidence, take a rung, verify, and go on.

Steps, emptiness and verdicts are the change engine's own, so its promises hold here too.
"""

from contextlib import suppress
from datetime import timedelta
from functools import partial

from django.utils import timezone

from seatrial.changes.actions.runner import run_step
from seatrial.changes.engine import soak_and_gate
from seatrial.changes.host_session import UNREACHABLE_FOR, GiveUp, HostSession
from seatrial.changes.models import Participant, Step
from seatrial.core import disk, leases
from seatrial.core.actors import Actor
from seatrial.core.errors import Invalid
from seatrial.core.leases import Lease, Wait
from seatrial.core.services import clusters
from seatrial.inventory import acceptance, restore_differences
from seatrial.inventory.faults import recording
from seatrial.inventory.models import Hold
from seatrial.inventory.services import holds
from seatrial.repairs import bug_reports, ladder, opening, proof, rungs, states
from seatrial.repairs.models import Attempt, Repair, Rung
from seatrial.repairs.proof import Finding

State, Outcome = Repair.State, Attempt.Outcome

# How long a step may be kept from starting.
PATIENCE = timedelta(minutes=30)
# How long to wait for a process that no scheduler knows of. One on a dead GPU may never end.
STRAY_FOR = timedelta(hours=4)
RELEASED = "A person released the node."


def work_on_repair(pk: int) -> None:
    repairs = Repair.objects.select_related("asset__cluster", "asset__pool")
    leases.work(repairs, pk, _turn, states.announce)


def _turn(lease: Lease[Repair]) -> None:
    repair = lease.row
    if restore_differences.restored_since(repair.state_since):
        with lease.commit():
            _stop_after_restore(repair)
        return
    session = HostSession(lease, repair.asset, repair.log_stream, PATIENCE)
    session.called_off = "" if states.is_wanted(repair) else RELEASED
    if report := repair.bug_reports.filter(ended_at=None).first():
        bug_reports.collect(session, report)
    elif attempt := repair.attempts.filter(ended_at=None).first():
        finding = None if attempt.acted_at else _act(session, attempt)
        finding = finding or proof.judge(session, attempt)
        with lease.commit():
            _conclude(attempt, finding)
    else:
        _begin_next(session, repair)
    if repair.state in Repair.WORKING:
        raise Wait("", 0)


def _begin_next(session: HostSession, repair: Repair) -> None:
    """Begins the collection or the rung that is due, or else stops."""
    if repair.unseen and not (repair.allowed_by or _why_taken(repair)):
        with suppress(Wait, GiveUp):
            session.snapshot()  # to learn whether the last rung has left it silent
    with session.lease.commit():
        if not _may_go_on(repair):
            return
        if repair.state == State.COLLECTING:
            states.move(repair, State.REPAIRING)
    rung, collecting = Rung(repair.next_rung), bug_reports.is_due(repair)
    try:
        frozen = rung in rungs.DISRUPTIVE and not collecting and ladder.why_frozen(repair)
        if why := frozen or _why_taken(repair):
            with session.lease.commit():
                _stand_by(repair, rung, why)
            if repair.state in Repair.WORKING:
                raise Wait(why, 30 if frozen else 5)
            return
        if disk_is_full := disk.why_no_new_work():
            raise Wait(disk_is_full)
        try:
            _require_empty(session, repair, unseen=repair.unseen, by_person=bool(repair.allowed_by))
        except GiveUp:
            # A process that is stuck on a dead GPU is no reason to go without the evidence.
            if not collecting or repair.asset.unreachable:
                raise
        with session.lease.commit():
            _hold(repair)
            if collecting:
                bug_reports.begin(repair)
                states.move(repair, State.COLLECTING)
            else:
                _begin_attempt(repair, rung)
    except Wait:
        # It may wait for days, and the node's other holds keep it out meanwhile.
        with session.lease.commit():
            states.let_go(repair)
        raise
    except GiveUp as error:
        with session.lease.commit():
            session.say(str(error))
            _stop_unseen(repair, rung)
    except Invalid as error:
        with session.lease.commit():
            states.ask(repair, rung, str(error))


def _stand_by(repair: Repair, rung: Rung, why: str) -> None:
    """Neither a person's leave nor what was seen of the node outlasts a freeze or other work."""
    if repair.allowed_by and rung in rungs.DISRUPTIVE:
        states.ask(repair, rung, f"{why}. Allow it again afterwards.")
    elif repair.unseen:
        repair.unseen = False
        repair.save(update_fields=["unseen"])


def _stop_unseen(repair: Repair, rung: Rung) -> None:
    repair.unseen = True
    if rung in rungs.DISRUPTIVE:
        rung = _pass_over(repair, rung)
    elif repair.allowed_by:
        states.ask(repair, Rung.VERIFY, "It could not be verified.", unseen=True)
        return
    if rung == Rung.VENDOR:
        states.await_part(Actor.system(), repair, _why_vendor(repair))
    else:
        states.ask(repair, rung, ladder.side_effects(repair, rung), unseen=True)


def _may_go_on(repair: Repair) -> bool:
    """Settles the next rung. If there is none that may be taken now, it stops the repair."""
    if not states.is_wanted(repair):
        states.end_as_released(repair)
        return False
    opening.attach_faults(repair)
    if repair.allowed_by:
        return True
    repair.next_rung = rung = _pass_over(repair, ladder.next_rung(repair))
    repair.save(update_fields=["next_rung"])
    if why := ladder.why_left_alone(repair):
        states.ask(
            repair, rung, f"{_last_failure(repair)} {why} {ladder.side_effects(repair, rung)}"
        )
    elif bug_reports.is_due(repair):
        return True
    elif rung == Rung.VENDOR:
        states.await_part(Actor.system(), repair, _why_vendor(repair))
    elif why := " ".join(filter(None, _reasons_to_ask(repair, rung))):
        unseen = bool(repair.asset.unreachable)
        states.ask(repair, rung, f"{_last_failure(repair)} {why}", unseen=unseen)
    return repair.state in Repair.WORKING


def _reasons_to_ask(repair: Repair, rung: Rung) -> list[str]:
    why = ladder.why_unsafe(repair.asset, rung) or ladder.why_ask(repair, rung)
    return [why, ladder.side_effects(repair, rung)]


def _pass_over(repair: Repair, rung: Rung) -> Rung:
    """The first rung from this one up that the node can take. Those before it go on record."""
    node = repair.asset
    lost = repair.unseen and node.unreachable
    only_by_bmc = lost and not rungs.why_not(node, Rung.POWER_CYCLE)
    while rung in rungs.DISRUPTIVE:
        silent = "It cannot be reached." if only_by_bmc and rung != Rung.POWER_CYCLE else ""
        if not (why := rungs.why_not(node, rung) or silent):
            break
        states.end_attempt(Attempt(repair=repair, rung=rung), Outcome.PASSED_OVER, why)
        rung = rung.above
    return rung


def _last_failure(repair: Repair) -> str:
    last = repair.attempts.filter(outcome=Outcome.FAILED).last()
    if last is None:
        return ""
    if last.rung in rungs.DISRUPTIVE:
        return f"“{last}” did not mend it."
    return "It failed its verification."


def _why_vendor(repair: Repair) -> str:
    if why := _last_failure(repair):
        return why
    if repair.follows:
        return f"Its trouble is back after {repair.follows.reference}."
    return "No reset or reboot mends its fault."


def _why_taken(repair: Repair) -> str:
    node = repair.asset
    others = Hold.objects.active().filter(asset=node, kind__in=Hold.WORK)
    if other := others.exclude(kind=Hold.Kind.REPAIR).first():
        return f"Held by {other.reason}"
    return soak_and_gate.watched(node.cluster_id).get(node.pk, "")


def _require_empty(session: HostSession, repair: Repair, *, unseen: bool, by_person: bool) -> None:
    """Raises `Wait` until the node is empty, or `GiveUp` if it cannot show that.

    Nothing overrules a scheduler that has a job on it. If it is `unseen`, a node need not answer;
    and if a person said so knowing that, it need not even be idle.
    """
    session.require_no_jobs()
    if unseen and by_person:
        return
    try:
        snapshot = session.snapshot()
    except (Wait, GiveUp):
        if unseen:
            return
        raise
    known = snapshot.gpu_processes is not None
    if (why := snapshot.why_busy()) and (known or not unseen):
        since = repair.activity_since if repair.activity == why else None
        if since and timezone.now() > since + (STRAY_FOR if known else UNREACHABLE_FOR):
            raise GiveUp(why)
        raise Wait(why, 10)


def _hold(repair: Repair) -> None:
    clusters.lock(repair.asset.cluster_id)
    if why := _why_taken(repair):
        raise Wait(why)
    if not states.own_hold(repair).exists():
        holds.place_for_work(repair.asset, Hold.Kind.REPAIR, repair.pk, repair.reference)
    repair.drained_at = repair.drained_at or timezone.now()
    repair.peer_memory = repair.peer_memory or rungs.peer_memory(repair.asset)
    repair.save(update_fields=["drained_at", "peer_memory"])


def _begin_attempt(repair: Repair, rung: Rung) -> None:
    steps = rungs.steps_of(repair, rung)
    attempt = repair.attempts.create(
        rung=rung, allowed_by=repair.allowed_by, unseen=repair.unseen, plan=steps.to_data()
    )
    attempt.steps.set(
        Step.objects.create(position=position, name=each.spec.name)
        for position, each in enumerate(steps.in_order())
    )
    leave = f"allowed by {repair.allowed_by}" if repair.allowed_by else "as the policy allows"
    states.record(Actor.system(), repair, "begin", f"{attempt}, {leave}")
    repair.allowed_by, repair.unseen = "", False
    states.move(repair, State.REPAIRING if steps.act else State.VERIFYING)


def _act(session: HostSession, attempt: Attempt) -> Finding | None:
    """Runs the rung's steps. Returns nothing if the node is to be verified, or raises `Wait`."""
    repair, plan = attempt.repair, rungs.Steps.from_stored(attempt.plan)
    steps = list(attempt.steps.order_by("position"))
    trouble: Step | None = None
    for planned, step in zip(plan.in_order(), steps, strict=True):
        stage, spec = planned
        called_off = trouble and (stage != "restore" or _unsent(steps[0]))
        if called_off and step.status == Step.Status.WAITING:
            step.status = Step.Status.NOT_STARTED
            with session.lease.commit():
                step.save(update_fields=["status"])
        label = f"{attempt.rung if stage == 'act' else stage}-{attempt.pk}/{step.position + 1}"
        gate = partial(_gate, session, attempt, planned)
        run_step(session, spec, step, plan.command(repair, spec, label), gate)
        if stage != "restore" and step.status != Step.Status.SUCCEEDED:
            trouble = trouble or step
    if trouble and (_unsent(trouble) or trouble.position < len(plan.prepare)):
        return Finding(Outcome.STOPPED, _what_became_of(trouble))
    with session.lease.commit():
        attempt.acted_at = timezone.now()
        attempt.save(update_fields=["acted_at"])
        if trouble is None:
            states.move(repair, State.VERIFYING)
            return None
        # In this commit, or a later turn would go on to verify a node whose step failed.
        states.end_attempt(attempt, Outcome.FAILED, _what_became_of(trouble))
        # The node was empty a moment ago, so its silence now is the rung's doing.
        repair.unseen = attempt.rung in rungs.DISRUPTIVE
        states.move(repair, State.REPAIRING)
    raise Wait("", 0)


def _what_became_of(step: Step) -> str:
    return f"“{step}”: {step.get_status_display().lower()}. {step.detail}"


def _unsent(step: Step) -> bool:
    return step.status == Step.Status.NOT_STARTED


def _gate(session: HostSession, attempt: Attempt, planned: rungs.Planned) -> None:
    """Runs just before a step is sent, since much may have changed after the rung began."""
    repair = attempt.repair
    if planned.stage == "restore":
        if planned.spec.disruptive:
            session.require_empty()
        return
    _require_empty(session, repair, unseen=attempt.unseen, by_person=bool(attempt.allowed_by))
    if not states.is_wanted(repair):
        raise GiveUp(RELEASED)
    if holds.take_breaches(states.own_hold(repair)):
        raise GiveUp("Someone put the node back in service from outside Seatrial.")
    rung = Rung(attempt.rung)
    why = "" if attempt.allowed_by else " ".join(filter(None, _reasons_to_ask(repair, rung)))
    if why := why or ladder.why_unsafe(repair.asset, rung) or ladder.why_frozen(repair):
        raise GiveUp(why)


def _conclude(attempt: Attempt, finding: Finding) -> None:
    repair, rung = attempt.repair, Rung(attempt.rung)
    states.end_attempt(attempt, *finding)
    if not states.is_wanted(repair):
        states.end_as_released(repair)
    elif finding.outcome == Outcome.PASSED:
        _release(attempt, finding)
    elif finding.outcome == Outcome.FAILED:
        repair.unseen = rung in rungs.DISRUPTIVE
        states.move(repair, State.REPAIRING)
    elif finding.outcome == Outcome.INCONCLUSIVE:
        states.ask(repair, Rung.VERIFY, f"It is not proven to be mended. {finding.words}")
    else:
        why = f"“{attempt}” could not be started: see the log. {ladder.side_effects(repair, rung)}"
        states.ask(repair, rung, why.strip(), unseen=bool(repair.asset.unreachable))


def _release(attempt: Attempt, finding: Finding) -> None:
    """Only the holds that the repair answers for. A person's own stays."""
    repair, node, now = attempt.repair, attempt.repair.asset, timezone.now()
    clusters.lock(node.cluster_id)
    assert attempt.acted_at
    mended = repair.faults.filter(last_at__lte=attempt.acted_at)
    recording.auto_resolve(mended, now, f"Mended in {repair.reference}.")
    why = f"it passed in {repair.reference}"
    holds.release_own(states.lasting_holds().filter(asset=node), why)
    if any(each.accepting for each in proof.participants(attempt)):
        acceptance.accept(node, measured_at=attempt.acted_at, by=repair.reference)
    states.end(Actor.system(), repair, State.BACK_IN_SERVICE, finding.words)


def _stop_after_restore(repair: Repair) -> None:
    """The console that made the backup may have gone on, so no step on record is sent again."""
    now, why = timezone.now(), "The console was restored from a backup."
    lost = {"status": Step.Status.LOST, "detail": why, "ended_at": now}
    for report in repair.bug_reports.filter(ended_at=None):
        Step.objects.filter(pk=report.step_id, status__in=Step.OPEN).update(**lost)
        report.gap, report.ended_at = why, now
        report.save(update_fields=["gap", "ended_at"])
    for attempt in repair.attempts.filter(ended_at=None):
        attempt.steps.filter(status__in=Step.OPEN).update(**lost)
        subjects = Participant.objects.filter(pk__in=[p.pk for p in proof.participants(attempt)])
        subjects.update(state=Participant.State.DONE)
        states.end_attempt(attempt, Outcome.STOPPED, why)
    states.ask(repair, Rung.VERIFY, opening.AFTER_A_RESTORE)
