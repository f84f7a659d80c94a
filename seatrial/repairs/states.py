"""Moving a repair between its states, and the holds that go with each.

The caller has the repair's row locked: a service with `take`, and a worker by its lease.
"""

from collections.abc import Collection

from django.db.models import Q, QuerySet
from django.utils import timezone

from seatrial.changes.host_session import say
from seatrial.core import audit, leases, streams
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict
from seatrial.core.permissions import Permission
from seatrial.inventory.models import Event, Hold
from seatrial.inventory.services import holds
from seatrial.repairs.models import Attempt, Repair, Rung

State = Repair.State

_SAVED = ("state", "state_since", "note", "next_rung", "allowed_by", "unseen", "ended_at")


def causes(repair: Repair) -> QuerySet[Hold]:
    """The lasting holds that the node has had during the repair."""
    during = Q(released_at=None) | Q(released_at__gt=repair.opened_at)
    return Hold.objects.filter(during, asset=repair.asset_id, kind__in=Hold.FOR_REPAIR)


def lasting_holds() -> QuerySet[Hold]:
    """Those that call for a repair. A repair lasts until its node has none."""
    return Hold.objects.active().filter(kind__in=Hold.FOR_REPAIR)


def is_wanted(repair: Repair) -> bool:
    return lasting_holds().filter(asset=repair.asset_id).exists()


def lock(repair: Repair) -> None:
    repair.refresh_from_db(from_queryset=Repair.objects.select_for_update(no_key=True))


def take(actor: Actor, repair: Repair, states: Collection[str], verb: str) -> None:
    """Authorise, lock, and refuse unless the repair is in one of the states."""
    actor.require(Permission.OPERATE, repair.asset.cluster_id)
    lock(repair)
    if repair.state not in states:
        state = repair.get_state_display().lower()
        raise Conflict(f"{repair.reference} cannot be {verb}, since its state is “{state}”.")


def move(repair: Repair, state: State, note: str = "") -> None:
    """A repair that stops working gives up its own hold, so that a change or run may step in."""
    was, now = repair.state, timezone.now()
    repair.state, repair.note = state, note
    repair.state_since = repair.state_since if state == was else now
    repair.ended_at = now if state in Repair.ENDED else None
    repair.save(update_fields=_SAVED)
    own = Repair.objects.filter(pk=repair.pk)
    if state not in Repair.WORKING:
        let_go(repair)
        own.update(**leases.idle())
    elif was not in Repair.WORKING:
        leases.wake(own)
    elif state != was:
        # What it waited for in the last state is over.
        repair.activity, repair.activity_since = "", None
        repair.save(update_fields=["activity", "activity_since"])
    if note or state != was:
        say(repair.log_stream, f"{state.label}. {note}".strip())
        announce(repair)


def announce(repair: Repair) -> None:
    """With no text, since the node's owners may read this stream."""
    streams.publish(repair.stream, "repair", {})


def ask(repair: Repair, rung: Rung, why: str, *, unseen: bool = False) -> None:
    """Stops until a person allows the rung, or decides otherwise."""
    if unseen:
        why += " It cannot show that it is empty, so going on may end whatever runs on it."
    repair.next_rung, repair.allowed_by, repair.unseen = rung, "", unseen
    move(repair, State.WAITING, why.strip())
    record(Actor.system(), repair, "wait", f"{repair.note} Next: {rung.label}")


def await_part(actor: Actor, repair: Repair, why: str) -> None:
    repair.next_rung, repair.allowed_by, repair.unseen = Rung.VENDOR, "", False
    move(repair, State.AWAITING_PART, why)
    record(actor, repair, "vendor", f"It needs the vendor. {why}".strip(), on_timeline=True)


def end(actor: Actor, repair: Repair, state: State, why: str) -> None:
    move(repair, state, why)
    record(actor, repair, "end", f"{state.label}. {why}", on_timeline=True)


def end_as_released(repair: Repair) -> None:
    end(Actor.system(), repair, State.CLOSED, "A person released the node.")


def end_attempt(attempt: Attempt, outcome: Attempt.Outcome, detail: str) -> None:
    attempt.outcome, attempt.detail, attempt.ended_at = outcome, detail, timezone.now()
    attempt.save()
    say(attempt.repair.log_stream, f"{attempt}: {outcome.label.lower()}. {detail}")
    record(Actor.system(), attempt.repair, "attempt", f"{attempt}: {outcome.label.lower()}")


def own_hold(repair: Repair) -> QuerySet[Hold]:
    return Hold.objects.active().filter(asset=repair.asset_id, kind=Hold.Kind.REPAIR)


def let_go(repair: Repair) -> None:
    holds.release_for_work(repair.asset, Hold.Kind.REPAIR, repair.pk)


def record(
    actor: Actor, repair: Repair, action: str, summary: str, *, on_timeline: bool = False
) -> None:
    audit.record(actor, f"repair.{action}", repair, summary, cluster_id=repair.asset.cluster_id)
    if on_timeline:
        Event.objects.create(
            asset=repair.asset,
            kind=Event.Kind.FAULT,
            summary=f"{repair.reference}: {repair.get_state_display().lower()}",
            cause_kind=Hold.Kind.REPAIR,
            cause_id=repair.pk,
        )
