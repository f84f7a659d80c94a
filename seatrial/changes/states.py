"""Locking a change, and moving it and its waves along their transition tables.

Services and the engine alike come here: nothing else sets the state of either.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime

from django.db import transaction
from django.utils import timezone

from seatrial.changes import notices, slurm_reservations
from seatrial.changes.change_transitions import CHANGE_TRANSITIONS, ChangeSignal
from seatrial.changes.live_events import announce_activity, announce_change, announce_history
from seatrial.changes.models import Change, RestorePause, Wave
from seatrial.changes.wave_transitions import WAVE_TRANSITIONS, WaveSignal
from seatrial.core import audit, leases
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict
from seatrial.core.permissions import Permission


def lock(change: Change) -> None:
    """Lock the change until commit and read it afresh. Its waves and units come under this lock."""
    locked = Change.objects.select_for_update(no_key=True)
    change.refresh_from_db(from_queryset=locked)


def take(
    actor: Actor, permission: Permission, change: Change, states: Collection[str], verb: str
) -> None:
    """Authorise, lock, and refuse unless the change is in one of the states."""
    actor.require(permission, change.cluster_id)
    lock(change)
    if change.state not in states:
        state = change.get_state_display().lower()
        raise Conflict(f"{change.reference} cannot be {verb}: it is {state}.")


def next_state(change: Change, signal: ChangeSignal) -> Change.State:
    if (state := CHANGE_TRANSITIONS[change.state].get(signal)) is None:
        raise _illegal(change.reference, change.get_state_display(), signal)
    return state


def move(
    actor: Actor, change: Change, signal: ChangeSignal, summary: str, *, note: str = ""
) -> None:
    """Save the locked change in its next state, with the audit entry and notices of the move."""
    state = next_state(change, signal)
    if change.state == Change.State.PAUSED != state:
        RestorePause.objects.filter(change=change).delete()
    _note_time(change, state)
    change.state, change.note = state, note
    if change.waiting_for:
        announce_activity(change.stream, None, "")
    change.waiting_for, change.waiting_since = "", None
    change.needs_approval &= state in (Change.State.IN_REVIEW, Change.State.PAUSED)
    change.save()
    _audit(actor, change, signal.action, summary)
    announce_change(change)
    notices.notify_of(change, signal.action, summary)
    if state in Change.LIVE:
        leases.enqueue(Change.task, change.pk)
    else:
        slurm_reservations.update(change)


def move_waves(waves: Iterable[Wave], signal: WaveSignal, **times: datetime) -> None:
    """Move all of them or none, and set the `times` too. The caller holds their change's lock."""
    arrivals = defaultdict(list)
    for wave in waves:
        if (state := WAVE_TRANSITIONS[wave.state].get(signal)) is None:
            raise _illegal(f"“{wave}”", wave.get_state_display(), signal)
        arrivals[state].append(wave)
    for state, arriving in arrivals.items():
        Wave.objects.filter(pk__in=[wave.pk for wave in arriving]).update(state=state, **times)
        for wave in arriving:
            for field, value in {"state": state, **times}.items():
                setattr(wave, field, value)


def wait_for(change: Change, reason: str) -> None:
    """Say why the next unit has not started, or with no reason that nothing holds it up."""
    if reason != change.waiting_for:
        change.waiting_for, change.waiting_since = reason, timezone.now() if reason else None
        change.save(update_fields=["waiting_for", "waiting_since"])
        announce_activity(change.stream, None, reason)


def pause(change: Change, why: str, *, note: str = "") -> None:
    """Pauses the change on behalf of the engine."""
    move(Actor.system(), change, ChangeSignal.AUTO_PAUSE, why, note=note or why)


def pause_for(change: Change, why: str) -> None:
    """Pauses it and adds to its note, since an earlier reason to pause or end still matters."""
    pause(change, why, note=change.note if why in change.note else f"{change.note} {why}".strip())


def record(actor: Actor, change: Change, action: str, summary: str) -> None:
    """Adds to the change's history what is not a move, and tells the pages that show it."""
    _audit(actor, change, action, summary)
    # Not in this transaction, whose locks may have been taken in any order.
    transaction.on_commit(lambda: announce_history(change), robust=True)


def _audit(actor: Actor, change: Change, action: str, summary: str) -> None:
    audit.record(actor, f"change.{action}", change, summary, cluster_id=change.cluster_id)


def _note_time(change: Change, state: Change.State) -> None:
    """Call it before the change enters the state. Only a rollback leads on from an end."""
    now = timezone.now()
    if change.has_ended:
        change.rollback_ordered_at, change.rollback_ended_at = now, None
    elif state in Change.ENDED and change.ended_at:
        change.rollback_ended_at = now
    elif state in Change.ENDED:
        change.ended_at, change.ended_as = now, state


def _illegal(subject: str, state: str, signal: str) -> Conflict:
    return Conflict(f"{subject} cannot take the signal “{signal}” in the state “{state}”.")
