"""Which units may take their nodes out of service now. The caller holds the change's lock."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from django.db.models import Prefetch, QuerySet
from django.utils import timezone

from seatrial.changes import slurm_reservations
from seatrial.changes.engine import partner_choice, soak_and_gate, units
from seatrial.changes.limits import Room
from seatrial.changes.models import Change, Run, Target, Unit
from seatrial.changes.preflight import rehearsal_results
from seatrial.changes.services import rehearsals
from seatrial.changes.unit_transitions import Signal
from seatrial.changes.verification.multinode import partners
from seatrial.inventory.capacity import Capacity
from seatrial.inventory.models import Asset, Hold
from seatrial.inventory.scheduling import scheduler_state


def admit(change: Change, waiting: QuerySet[Unit], signal: Signal, since: datetime) -> str:
    """Start or revert as many as the limits allow. Returns why the first of the rest must wait."""
    limits = change.submitted.frozen.plan.limits
    capacity = Capacity.lock(change.cluster_id, slurm_reservations.reserver(change))
    room = Room(change, capacity)
    held = list(Hold.objects.active().filter(asset__cluster=change.cluster_id))
    drained = scheduler_state.foreign_drains(change.cluster_id)
    overdue = timezone.now() > since + timedelta(minutes=limits.drain_minutes)
    # A rollback goes ahead on a node that someone else holds, and leaves their hold alone.
    policy = limits.held_nodes if signal == Signal.START else "include"
    soaked = soak_and_gate.watched(change.cluster_id) if signal == Signal.START else {}
    unpassed = rehearsal_results.Unpassed(change).in_the_way if signal == Signal.START else []
    unrehearsed = {row.asset_id: row for row in unpassed}
    first_reason = ""
    members = Prefetch("targets", Target.objects.select_related("asset"))
    queue = list(waiting.prefetch_related(members))
    if signal == Signal.START:
        # Idle nodes first: a busy one would sit on its share of the limit until its jobs end.
        busy = scheduler_state.busy(change.cluster_id)
        queue.sort(key=lambda unit: any(each.asset_id in busy for each in unit.targets.all()))
    for unit in queue:
        unit.change = change
        targets = list(unit.targets.all())
        nodes = [target.asset for target in targets]
        if signal == Signal.REVERT and (why := units.why_superseded(unit.targets.all())):
            units.move(unit, Signal.STOP, why, targets)
            continue
        if retired := next((node for node in nodes if node.retired_at), None):
            leave = Signal.STOP if signal == Signal.REVERT else Signal.SKIP
            units.move(unit, leave, f"{retired} is retired", targets)
            continue
        if signal == Signal.START and (why := _splits_domain(nodes)):
            units.move(unit, Signal.SKIP, why, targets)
            continue
        foreign = _hold_reason(nodes, (hold for hold in held if hold.kind not in Hold.WORK))
        foreign = foreign or _first_reason_for(nodes, drained)
        if foreign and (policy == "skip" or (policy == "wait" and overdue)):
            units.move(unit, Signal.SKIP, foreign, targets)
            continue
        reason = (
            (foreign if policy == "wait" else None)
            or _hold_reason(nodes, (hold for hold in held if hold.kind in Hold.WORK))
            or _first_reason_for(nodes, soaked)
        )
        if not reason and (rows := [unrehearsed[n.pk] for n in nodes if n.pk in unrehearsed]):
            if not rehearsals.retry_at_turn(rows, since):
                why = f"{rows[0]} did not pass its rehearsal. {' '.join(rows[0].problems)}"
                units.move(unit, Signal.SKIP, why, targets)
                continue
            reason = f"Rehearsing {rows[0]} again"
        reason = reason or room.why_not(nodes)
        partner = None
        if not reason:
            patient = signal == Signal.START and not overdue
            partner, reason = partner_choice.choose(change, nodes, room.why_not, patient=patient)
        if reason:
            first_reason = first_reason or reason
            continue
        capacity.take(nodes)
        units.move(unit, signal, targets=targets)
        if partner:
            capacity.take([partner])
            partners.borrow(Run.objects.get(participants__target=targets[0]), partner)
            held += Hold.objects.active().filter(asset=partner)
    return first_reason


def _splits_domain(nodes: list[Asset]) -> str | None:
    """Units are fixed at submission, and NVLink domains may have been redrawn since."""
    domains = {node.nvlink_domain_id for node in nodes if node.nvlink_domain_id}
    if not domains:
        return None
    members = Asset.objects.nodes().filter(nvlink_domain__in=domains)
    outsider = members.exclude(pk__in=[node.pk for node in nodes]).first()
    return f"It now shares an NVLink domain with {outsider}" if outsider else None


def _hold_reason(nodes: list[Asset], holds: Iterable[Hold]) -> str | None:
    names = {node.pk: node.name for node in nodes}
    hold = next((hold for hold in holds if hold.asset_id in names), None)
    return f"{names[hold.asset_id]} is held: {hold.reason}" if hold else None


def _first_reason_for(nodes: list[Asset], reasons: dict[int, str]) -> str | None:
    node = next((node for node in nodes if node.pk in reasons), None)
    return f"{node} is held: {reasons[node.pk]}" if node else None
