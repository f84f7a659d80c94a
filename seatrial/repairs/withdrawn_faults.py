"""What becomes of a repair when the import that told of its faults is withdrawn."""

from collections.abc import Collection

from seatrial.core import leases
from seatrial.core.actors import Actor
from seatrial.inventory.journal.outcome import Fate, Outcome
from seatrial.inventory.models import Event, Fault, Hold
from seatrial.repairs import states
from seatrial.repairs.models import Repair

_WHY = "The import that told of its fault was withdrawn."


def let_go(actor: Actor, faults: Collection[Fault], outcome: Outcome) -> None:
    """A repair in which nothing was done goes too. Any other stays on record, with its faults."""
    pks = {fault.pk for fault in faults}
    for repair in Repair.objects.filter(faults__in=pks).distinct():
        states.lock(repair)
        if not repair.ended_at and states.is_wanted(repair):
            outcome.add(Fate.KEPT, "repair", repair, "its node is held for something else too")
        elif repair.state in Repair.WORKING:
            leases.wake(Repair.objects.filter(pk=repair.pk))
            outcome.add(Fate.CLOSED, "repair", repair, "once any step that is running has ended")
        elif _is_untouched(repair) and not repair.faults.exclude(pk__in=pks).exists():
            outcome.add(Fate.REMOVED, "repair", repair)
            states.record(actor, repair, "delete", _WHY)
            Event.objects.filter(cause_kind=Hold.Kind.REPAIR, cause_id=repair.pk).delete()
            Repair.objects.filter(follows=repair).update(follows=None)
            repair.delete()
        elif not repair.ended_at:
            outcome.add(Fate.CLOSED, "repair", repair)
            states.end(actor, repair, Repair.State.CLOSED, _WHY)


def _is_untouched(repair: Repair) -> bool:
    done = (repair.attempts, repair.bug_reports, repair.replacements)
    is_for_the_fault = repair.origin == Repair.Origin.FAULT and not repair.ticket
    return is_for_the_fault and not any(rows.exists() for rows in done)
