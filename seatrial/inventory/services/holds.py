"""Services for holds. Each holder releases only its own."""

from collections.abc import Iterable
from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from seatrial.core import audit, prepared, time_zones
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Invalid
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.core.text import printable, required
from seatrial.inventory import reconciler_control
from seatrial.inventory.models import Asset, Event, Fault, Hold

_SEND_THEIR_OWN_NOTICES = (Hold.Kind.CHANGE, Hold.Kind.REPAIR)

AFTER_A_FAULT = "It had a fault"


@transaction.atomic
def place(actor: Actor, node: Asset, reason: str, expected_end: datetime | None = None) -> Hold:
    actor.require(Permission.OPERATE, node.cluster_id)
    clusters.lock(node.cluster_id)
    if not Asset.objects.filter(pk=node.pk).exists():  # the caller found it before the lock
        raise Conflict(f"{node} is retired, or no longer in the inventory.")
    reason = required(reason, "a reason for the hold")
    _require_future(expected_end)
    hold = Hold(asset=node, kind=Hold.Kind.PERSON, reason=reason, expected_end=expected_end)
    return _place(actor, hold)


@transaction.atomic
def set_expected_end(actor: Actor, hold: Hold, expected_end: datetime | None) -> None:
    """Any operator may, since it releases nothing. None says that the end is not known."""
    _take(actor, hold)
    _require_future(expected_end)
    if expected_end != hold.expected_end:
        hold.expected_end, hold.untold_since = expected_end, hold.untold_since or timezone.now()
        hold.save(update_fields=["expected_end", "untold_since"])
        news = expectation(hold) or "It has no expected end."
        _record(actor, "hold.update", hold, f"Still held ({hold.reason}). {news}")


def expectation(hold: Hold) -> str:
    if hold.expected_end is None:
        return ""
    return f"It is expected back by {time_zones.site_time(hold.expected_end)}."


@transaction.atomic
def release(actor: Actor, hold: Hold, reason: str = "") -> None:
    """Release one's own hold or, with a reason for the record, another's or a quarantine."""
    _take(actor, hold)
    reason = printable(reason).strip()
    if not reason and (hold.kind != Hold.Kind.PERSON or hold.placed_by != actor.user):
        raise Invalid("This hold is not yours: give a reason for releasing it.", field="reason")
    _release(actor, hold, reason)


def place_for_work(node: Asset, kind: str, cause_id: int, reason: str) -> None:
    """For a change, run or repair. The database refuses a second such hold on the node."""
    hold = Hold(asset=node, kind=kind, reason=reason, cause_kind=kind, cause_id=cause_id)
    _place(Actor.system(), hold)


def place_quarantine(node: Asset, cause_kind: str, cause_id: int | None, reason: str) -> Hold:
    """A node has one quarantine, which gives the latest reason."""
    earlier = list(Hold.objects.active().filter(asset=node, kind=Hold.Kind.QUARANTINE))
    hold = Hold(asset=node, kind=Hold.Kind.QUARANTINE, reason=reason)
    hold.cause_kind, hold.cause_id = cause_kind, cause_id
    _place(Actor.system(), hold)
    release_own(earlier, "a newer hold takes its place")
    # Whoever releases the quarantine says that it is repaired. A run has to show it.
    place_until_accepted(node, "It was quarantined")
    return hold


def place_for_fault(fault: Fault) -> None:
    hold = Hold(asset=fault.asset, kind=Hold.Kind.FAULT, reason=fault.summary)
    hold.cause_kind, hold.cause_id = "fault", fault.pk
    _place(Actor.system(), hold)
    place_until_accepted(fault.asset, AFTER_A_FAULT)


def place_until_accepted(node: Asset, why: str) -> None:
    """Hold the node until it passes its pool's acceptance suite, if the pool has one.

    The caller has authorised what made the node new or repaired.
    """
    if node.pool and (suite := node.pool.acceptance_suite):
        # A run that began before this second reason proves nothing about it.
        earlier = list(Hold.objects.active().filter(asset=node, kind=Hold.Kind.ACCEPTANCE))
        place_own(node, Hold.Kind.ACCEPTANCE, f"{why}, and must pass the suite {suite}")
        release_own(earlier, "a newer hold takes its place")


def release_for_work(node: Asset, kind: str, cause_id: int, *, quarantine: str = "") -> None:
    """Release a change's or run's hold. Given a `quarantine` reason, quarantine the node first."""
    if quarantine:
        place_quarantine(node, kind, cause_id, quarantine)
    for own in Hold.objects.active().filter(asset=node, kind=kind, cause_id=cause_id):
        _release(Actor.system(), own, "")


def place_own(node: Asset, kind: str, reason: str) -> None:
    """Place a hold as the system, which later ends it with `release_own`."""
    _place(Actor.system(), Hold(asset=node, kind=kind, reason=reason))


def release_own(own: Iterable[Hold], reason: str) -> None:
    for hold in own:
        _release(Actor.system(), hold, reason)


def set_aside(node: Asset, at: datetime) -> list[Hold]:
    """End a retiring node's holds. Nobody is told that it is back, since it is not."""
    active = list(node.holds.active())
    node.holds.active().update(released_at=at, untold_since=None)
    return active


def place_again(node: Asset, hold: Hold) -> None:
    """For the same holder, once the node has been brought back."""
    again = Hold(asset=node, kind=hold.kind, reason=hold.reason, placed_by=hold.placed_by)
    again.cause_kind, again.cause_id = hold.cause_kind, hold.cause_id
    _place(Actor.system(), again)


def take_breaches(own: QuerySet[Hold]) -> list[str]:
    """The nodes resumed from outside despite these holds since the last call. Clears the flags."""
    if found := dict(own.filter(breached=True).values_list("pk", "asset__name")):
        Hold.objects.filter(pk__in=found).update(breached=False)
    return list(found.values())


def _take(actor: Actor, hold: Hold) -> None:
    """Authorise, lock, and refuse a hold that is not in a person's hands."""
    actor.require(Permission.OPERATE, hold.asset.cluster_id)
    hold.refresh_from_db(from_queryset=Hold.objects.select_for_update())
    if hold.released_at:
        raise Conflict("This hold has already been released.")
    if hold.kind in Hold.WORK:
        raise Conflict(
            f"A {hold.kind} is working on {hold.asset}, and releases it when it is done."
        )


def _require_future(expected_end: datetime | None) -> None:
    if expected_end and expected_end <= timezone.now():
        raise Invalid(
            "The expected end has already passed. Give a later time, or none.", field="expected_end"
        )


def _place(actor: Actor, hold: Hold) -> Hold:
    if hold.asset.retired_at:
        raise Conflict(f"{hold.asset} is retired.")
    hold.placed_by = hold.placed_by or actor.user
    if hold.kind not in _SEND_THEIR_OWN_NOTICES:
        hold.untold_since = hold.placed_at
    prepared.insert(hold)
    verb = "Quarantined" if hold.kind == Hold.Kind.QUARANTINE else "Held"
    summary = f"{verb}: {hold.reason}"
    if hold.expected_end:
        summary = f"{summary.rstrip('.')}. {expectation(hold)}"
    _record(actor, "hold.place", hold, summary)
    return hold


def _release(actor: Actor, hold: Hold, reason: str) -> None:
    hold.released_at = timezone.now()
    # In one statement, since the sweep that tells teams may have cleared the mark meanwhile.
    untold = Coalesce("untold_since", Value(hold.released_at))
    Hold.objects.filter(pk=hold.pk).update(
        released_at=hold.released_at,
        untold_since=None if hold.kind in _SEND_THEIR_OWN_NOTICES else untold,
    )
    summary = f"Hold released ({hold.reason})"
    _record(actor, "hold.release", hold, f"{summary}: {reason}" if reason else summary)


def _record(actor: Actor, action: str, hold: Hold, summary: str) -> None:
    event = Event(
        asset=hold.asset,
        kind=Event.Kind.HOLD,
        summary=summary,
        cause_kind=hold.cause_kind,
        cause_id=hold.cause_id,
        data={"by": actor.name},
    )
    prepared.insert(event)
    audit.record(actor, action, hold.asset, summary, cluster_id=hold.asset.cluster_id, hold=hold.pk)
    reconciler_control.wake(hold.asset.cluster_id)
