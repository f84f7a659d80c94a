"""Opens a repair for each node that is held for a fault or quarantined.

The breaker and the pool's limit have had their say by then: they decide whether it is held.
"""

from django.db import transaction
from django.db.models import Exists, OuterRef

from seatrial.changes.preflight import schedulers
from seatrial.changes.verification import runs
from seatrial.core import leases
from seatrial.core.actors import Actor
from seatrial.core.services import clusters
from seatrial.inventory import restore_differences
from seatrial.inventory.models import Asset, Fault, Hold
from seatrial.repairs import ladder, replacements, rungs, states
from seatrial.repairs.models import Repair, Rung

Origin = Repair.Origin

AFTER_A_RESTORE = "The console was restored from a backup, and the node may have been mended since."


def sweep() -> None:
    """Brings the repairs into line with the holds, faults and GPUs. It contacts no host."""
    has_repair = Exists(Repair.objects.open().filter(asset=OuterRef("asset")))
    lasting = states.lasting_holds().filter(asset__kind=Asset.Kind.NODE)
    for hold in lasting.filter(~has_repair).select_related("asset__cluster").order_by("pk"):
        _open_if_still_needed(hold)
    resting = Repair.objects.needing_a_person().select_related("asset__cluster")
    for repair in resting.exclude(asset__in=lasting.values("asset")):
        _close_if_released(repair)
    critical = Fault.objects.open().filter(severity=Fault.Severity.CRITICAL)
    unseen = critical.filter(asset=OuterRef("asset")).exclude(repairs=OuterRef("pk"))
    for repair in resting.filter(Exists(unseen)):
        _take_in_faults(repair)
    replacements.record(Repair.objects.open())
    replacements.warn_of_returns()


def open_for(actor: Actor, hold: Hold) -> Repair:
    """The caller holds the cluster's lock."""
    node = hold.asset
    origin = {Hold.Kind.REPAIR.value: Origin.PERSON}.get(hold.cause_kind)
    origin = origin or Origin(hold.cause_kind or Origin.RESTORE)
    repair = Repair(
        asset=node,
        origin=origin,
        origin_id=hold.cause_id if origin in (Origin.FAULT, Origin.RUN, Origin.CHANGE) else None,
        cause=origin.label,
        summary=hold.reason,
        next_rung=Rung.RESET,
        peer_memory=rungs.peer_memory(node),
        opened_by=actor.name,
    )
    if fault := origin == Origin.FAULT and Fault.objects.filter(pk=hold.cause_id or 0).first():
        repair.cause, repair.device, repair.slot = fault.symptom, fault.device, fault.slot
    repair.follows = ladder.earlier_repair(repair)
    repair.save()
    repair.faults.add(*filter(None, [fault]))
    attach_faults(repair)
    repair.next_rung = ladder.next_rung(repair)
    repair.save(update_fields=["next_rung"])
    states.record(actor, repair, "open", f"Opened: {hold.reason}", on_timeline=True)
    began = min(hold.placed_at, fault.last_at) if fault else hold.placed_at
    if why := ladder.why_left_alone(repair) or " ".join(runs.why_unfit([node])):
        states.ask(repair, Rung.VERIFY, why)
    elif why := " ".join(schedulers.undrainable([node])):
        states.ask(repair, Rung(repair.next_rung), f"It may still be getting jobs. {why}")
    elif restore_differences.restored_since(began):
        states.ask(repair, Rung.VERIFY, AFTER_A_RESTORE)
    else:
        leases.wake(Repair.objects.filter(pk=repair.pk))
    return repair


def attach_faults(repair: Repair) -> None:
    """Makes the node's critical faults part of this repair, so that none opens another."""
    critical = repair.asset.faults.open().filter(severity=Fault.Severity.CRITICAL)
    repair.faults.add(*critical)
    critical.filter(hold_decision="").update(hold_decision=f"The node was in {repair.reference}.")


@transaction.atomic
def _open_if_still_needed(hold: Hold) -> None:
    clusters.lock(hold.asset.cluster_id)
    still_held = states.lasting_holds().filter(pk=hold.pk).exists()
    if still_held and not hold.asset.repairs.open().exists():
        open_for(Actor.system(), hold)


@transaction.atomic
def _close_if_released(repair: Repair) -> None:
    states.lock(repair)
    if repair.state in Repair.NEEDS_A_PERSON and not states.is_wanted(repair):
        states.end_as_released(repair)


@transaction.atomic
def _take_in_faults(repair: Repair) -> None:
    """A worse fault raises the rung that a waiting repair offers."""
    states.lock(repair)
    if repair.state not in Repair.NEEDS_A_PERSON:
        return
    attach_faults(repair)
    if repair.state == Repair.State.AWAITING_PART or repair.next_rung == Rung.VERIFY:
        return
    if (rung := ladder.next_rung(repair)) == Rung.VENDOR:
        states.await_part(Actor.system(), repair, "No reset or reboot mends its fault.")
    elif rung.height > Rung(repair.next_rung).height:
        why = f"Another fault calls for more. {ladder.side_effects(repair, rung)}".strip()
        states.ask(repair, rung, why, unseen=repair.unseen)
