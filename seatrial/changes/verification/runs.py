"""Runs without a change: hold the node, wait until it is empty, measure, judge, release."""

from collections.abc import Sequence
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from seatrial.changes import library
from seatrial.changes.formats.reference_figures import References
from seatrial.changes.formats.suite import Suite
from seatrial.changes.host_session import Closing, GiveUp, HostSession
from seatrial.changes.live_events import announce_activity, announce_nodes
from seatrial.changes.models import Change, Measurement, Participant, Run
from seatrial.changes.models.runs import Outcome
from seatrial.changes.verification import (
    baselines,
    giving_way,
    side_by_side,
    stored_samples,
    verdicts,
)
from seatrial.core import audit, disk, leases
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Invalid
from seatrial.core.leases import Lease, Wait
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.core.text import required
from seatrial.inventory import acceptance
from seatrial.inventory.capacity import Capacity
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Asset, Hold, Transport
from seatrial.inventory.services import holds, nodes

PATIENCE = timedelta(hours=4)


def why_unfit(subjects: Sequence[Asset]) -> list[str]:
    """Why these nodes cannot be worked on together."""
    problems = []
    if names := [node.name for node in subjects if node.transport == Transport.NONE]:
        problems.append(f"Known only from imported files: {hostlist.fold(names)}. Discover them.")
    if len({node.simulated for node in subjects}) > 1:
        problems.append("Simulated and real nodes cannot be mixed.")
    return problems


@transaction.atomic
def start(actor: Actor, cluster: Cluster, host_list: str, suite_name: str = "") -> Run:
    """With no suite named: the one that the nodes must pass, else `quick`, or `host` for CPUs."""
    actor.require(Permission.OPERATE, cluster.pk)
    subjects = nodes.named(cluster, host_list)
    default = "quick" if any(node.gpu_count for node in subjects) else "host"
    awaited = {node.pk: acceptance.suite_for(node) for node in subjects}
    suite = library.suites().get(suite_name or next(filter(None, awaited.values()), default))
    if problems := why_unfit(subjects):
        raise Invalid(*problems, field="hosts")
    run = create(cluster.pk, suite, library.references(), subjects, requested_by=actor.name)
    accepting = [pk for pk, name in awaited.items() if name == suite.name]
    run.participants.filter(asset__in=accepting).update(accepting=True)
    begin(actor, run, subjects)
    return run


def begin(actor: Actor, run: Run, subjects: Sequence[Asset]) -> None:
    leases.wake(run.participants.all())
    names = hostlist.fold(node.name for node in subjects)
    summary = f"Started the suite {run.suite_name} on {names}"
    audit.record(actor, "run.start", run, summary, cluster_id=run.cluster_id)


def create(
    cluster_id: int,
    suite: Suite,
    references: References,
    subjects: Sequence[Asset],
    *,
    requested_by: str,
    change_id: int | None = None,
    wave_id: int | None = None,
    target_ids: Sequence[int] = (),
    gives_way: bool = False,
) -> Run:
    """With a wave, the nodes are that wave's controls."""
    kinds = {(node.gpu_model, node.gpu_count) for node in subjects}
    run = Run.objects.create(
        cluster_id=cluster_id,
        change_id=change_id,
        wave_id=wave_id,
        reference_figures=[
            figure.to_data()
            for figure in references.figures
            if any(figure.is_for(*kind) for kind in kinds)
        ],
        suite_name=suite.name,
        suite_content=suite.to_data(),
        requested_by=requested_by,
        simulated=subjects[0].simulated,
        gives_way=gives_way,
    )
    part = Participant.Part.CONTROL if wave_id else Participant.Part.SUBJECT
    Participant.objects.bulk_create(
        Participant(
            run=run, asset=node, part=part, target_id=target_ids[index] if target_ids else None
        )
        for index, node in enumerate(subjects)
    )
    return run


@transaction.atomic
def cancel(actor: Actor, run: Run) -> None:
    """A check that is running ends first, so that no node is released under load."""
    actor.require(Permission.OPERATE, run.cluster_id)
    run.refresh_from_db(from_queryset=Run.objects.select_for_update(no_key=True))
    if run.change_id:
        raise Conflict("This run belongs to a change. Cancel the change instead.")
    if run.cancelled_at or not run.participants.exclude(state=Participant.State.DONE).exists():
        raise Conflict(f"{run} is no longer running.")
    _call_off(actor, run, f"Cancelled {run}")


@transaction.atomic
def give_way(actor: Actor, run: Run, why: str) -> None:
    run.refresh_from_db(from_queryset=Run.objects.select_for_update(no_key=True))
    if not run.cancelled_at:
        _call_off(actor, run, f"{run} gave way. {why}")


def _call_off(actor: Actor, run: Run, summary: str) -> None:
    run.cancelled_at = timezone.now()
    run.save(update_fields=["cancelled_at"])
    transaction.on_commit(
        lambda: side_by_side.wake_waiting(run.participants.all(), side_by_side.FOR_PEERS)
    )
    audit.record(actor, "run.cancel", run, summary, cluster_id=run.cluster_id)


@transaction.atomic
def pin_baseline(actor: Actor, participant: Participant, reason: str) -> None:
    """Compare the node's later runs with this one's last results."""
    node = participant.asset
    actor.require(Permission.OPERATE, node.cluster_id)
    reason = required(reason, "a reason")
    measurement = participant.measurements.exclude(ended_at=None).select_for_update().last()
    if measurement and measurement.stage == Measurement.Stage.PART:
        raise Conflict("These results cannot be a baseline: the node had only part of a change.")
    if measurement and measurement.samples_removed_at:
        raise Conflict("These results cannot be a baseline: their raw samples are no longer kept.")
    if (
        why := stored_samples.why_incomplete(measurement)
        if measurement
        else "Nothing was measured."
    ):
        raise Conflict(f"These results cannot be a baseline. {why}")
    assert measurement is not None
    baselines.pin(measurement)
    summary = f"Made {participant.run} the baseline of {node}: {reason}"
    audit.record(actor, "baseline.pin", node, summary, cluster_id=node.cluster_id)


def work_on_participant(pk: int) -> None:
    leases.work(
        Participant.objects.select_related("run", "asset__cluster"),
        pk,
        _turn,
        lambda row: announce_activity(row.run.stream, row.asset, row.activity),
    )


def _turn(lease: Lease[Participant]) -> None:
    participant = lease.row
    session = HostSession(lease, participant.asset, participant.log_stream, PATIENCE)
    session.called_off = "The run was cancelled." if participant.run.cancelled_at else ""
    if participant.part == Participant.Part.CONTROL:
        _serve_as_control(session, participant)
        return
    if participant.run.gives_way and giving_way.give_way_if_due(session, participant):
        _finish(session, participant)
        return
    if not participant.measurements.exists():
        try:
            _get_ready(session, participant)
        except GiveUp as error:
            _finish(session, participant, str(error))
            return
    verdict = verdicts.verify(session, participant, Measurement.Stage.ALONE, turn=0)
    participant.outcome, participant.summary = verdict.outcome, verdict.summary
    with lease.commit():
        _finish(session, participant)
        if participant.accepting and verdict.outcome == Outcome.PASS:
            began = verdict.measurement.started_at
            acceptance.accept(session.node, measured_at=began, by=str(participant.run))


def _serve_as_control(session: HostSession, control: Participant) -> None:
    """Measure once before the wave, and again whenever a target does, until it is dismissed.

    The change has placed the hold. An unusable control is released, and the wave continues.
    """
    run, last = control.run, control.measurements.last()
    assert run.change_id
    why = ""
    try:
        if last is None or (last.stage == Measurement.Stage.BEFORE and not last.ended_at):
            if last is None:
                limits = Change.objects.get(pk=run.change_id).submitted.frozen.plan.limits
                _get_ready(session, control, timedelta(minutes=limits.drain_minutes))
            last = verdicts.measure(session, control, Measurement.Stage.BEFORE, turn=0)
            leases.enqueue(Change.task, run.change_id)
        elif not last.ended_at or (not run.cancelled_at and side_by_side.is_wanted(control)):
            turn = last.turn + bool(last.ended_at)
            last = verdicts.measure(session, control, Measurement.Stage.AFTER, turn)
        if last.stage == Measurement.Stage.BEFORE:
            why = stored_samples.why_incomplete(last) or session.called_off
    except GiveUp as error:
        why = str(error)
    if not (why or run.cancelled_at or verdicts.is_broken(last)):
        # A dismissal during this turn has found the row leased, so look again at once.
        dismissed = run.is_cancelled_by_now()
        raise Wait(
            side_by_side.FOR_TARGETS, 0 if dismissed or side_by_side.is_wanted(control) else 5
        )
    with session.lease.commit():
        if verdicts.is_broken(last) or not why:
            assert last
            verdict = verdicts.record_verdict(last)
            control.outcome, control.summary, why = verdict.outcome, verdict.summary, ""
        _finish(session, control, why)
        leases.enqueue(Change.task, run.change_id)
    side_by_side.announce_results(control)


def _get_ready(
    session: HostSession, participant: Participant, patience: timedelta = PATIENCE
) -> None:
    if session.called_off:
        raise GiveUp(session.called_off)
    try:
        if participant.state == Participant.State.WAITING:
            _hold(session, participant)
        session.require_no_jobs()
        if reason := session.snapshot().why_busy():
            raise Wait(reason)
    except Wait as wait:
        if participant.run.gives_way:
            patience = giving_way.PATIENCE if isinstance(wait, Closing) else timedelta(0)
        if timezone.now() >= participant.run.created_at + patience:
            raise GiveUp(wait.reason) from None
        raise


def _hold(session: HostSession, participant: Participant) -> None:
    node, run = participant.asset, participant.run
    if reason := disk.why_no_new_work():
        raise Wait(reason)
    with session.lease.commit():
        capacity = Capacity.lock(node.cluster_id)
        if other := Hold.objects.active().filter(asset=node, kind__in=Hold.WORK).first():
            raise Wait(f"Held by {other.reason}", 2)
        if reason := capacity.why_not([node]):
            raise Wait(reason, 2)
        holds.place_for_work(node, Hold.Kind.RUN, run.pk, f"{run}, the suite {run.suite_name}")
        _set_state(participant, Participant.State.MEASURING)


def _finish(session: HostSession, participant: Participant, why_not_measured: str = "") -> None:
    with session.lease.commit():
        if why_not_measured:
            session.say(f"Not measured: {why_not_measured}")
            participant.outcome, participant.summary = Outcome.INCONCLUSIVE, "It was not measured."
        failed = participant.outcome == Outcome.FAIL
        quarantine = f"It failed {participant.run}. {participant.summary}" if failed else ""
        holds.release_for_work(
            session.node, Hold.Kind.RUN, participant.run_id, quarantine=quarantine
        )
        _set_state(participant, Participant.State.DONE)
        session.lease.finish()


def _set_state(participant: Participant, state: str) -> None:
    participant.state = state
    participant.save(update_fields=["state", "outcome", "summary"])
    announce_nodes(participant.run.stream, [participant.asset], participant.outcome or state)
