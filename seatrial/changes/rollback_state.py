"""Keeps a copy of what each host holds for a rollback, and prunes the hosts' own."""

from typing import Any

from django.db.models import Q, QuerySet

from seatrial.changes.host_session import HostSession
from seatrial.changes.models import RollbackState, Step, Target
from seatrial.changes.unit_transitions import Result
from seatrial.core import prepared
from seatrial.inventory.connectors.protocol import Command, HostError, StateCopy


def with_copy(step: Step, command: Command) -> Command:
    """Adds the console's copy, which the host unpacks if it has lost its own."""
    if step.attempt is None:
        return command
    return command.model_copy(update={"state": _archive(*_identity(step, command).values())})


@prepared.first
def _archive(target_id: int, runs_on: str, key: str) -> QuerySet[RollbackState, str]:
    rows = RollbackState.objects.filter(target=target_id, runs_on=runs_on, key=key)
    return rows.values_list("archive", flat=True)


def save(step: Step, command: Command, copy: StateCopy | None) -> None:
    if step.attempt and copy:
        values = {"archive": copy.archive, "whole": copy.whole, "on_host": True}
        RollbackState.objects.update_or_create(**_identity(step, command), defaults=values)


def prune(session: HostSession, target: Target, *, irreversible: bool) -> None:
    """Removes the folders that no rollback can use, and earlier ones of which the console has all.

    A node that passed keeps its own, since restoring an older backup would lose the copy. So does
    a quarantined one, for whoever mends it. Those go at the end of the node's next change.
    """
    if target.unit.result == Result.QUARANTINED or not _any_on_host(target.asset_id):
        return
    spent = Q(target__unit__result__in=[Result.ROLLED_BACK, Result.QUARANTINED])
    if irreversible:
        spent |= Q(target=target)
    rows = RollbackState.objects.filter(target__asset=target.asset)
    prunable = rows.filter(spent | Q(whole=True) & ~Q(target=target), on_host=True)
    found = list(prunable.values_list("runs_on", "key"))
    for runs_on in sorted({each for each, _ in found}):
        keys = [key for each, key in found if each == runs_on]
        try:
            pruned = session.host_for(runs_on).prune(keys, target.generation)
        except HostError as error:
            with session.lease.commit():
                session.say(f"The files that were kept for a rollback stay for now: {error}")
            continue
        with session.lease.commit():
            prunable.filter(runs_on=runs_on, key__in=pruned.keys).update(on_host=False)
            rows.filter(spent, on_host=False).delete()


@prepared.first
def _any_on_host(node_id: int) -> QuerySet[RollbackState, int]:
    rows = RollbackState.objects.filter(target__asset=node_id, on_host=True)
    return rows.values_list("pk", flat=True)


def _identity(step: Step, command: Command) -> dict[str, Any]:
    assert step.attempt
    key = command.environment["SEATRIAL_KEY"]
    return {"target_id": step.attempt.target_id, "runs_on": command.runs_on, "key": key}
