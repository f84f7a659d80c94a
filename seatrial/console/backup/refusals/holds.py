"""Carries over holds and quarantines, except those placed by changes and runs.

Those end with their work, which a restore forgets.
"""

from collections.abc import Iterator

from django.db.models import Model

from seatrial.changes.models import Change, Run
from seatrial.console.backup.refusals import nodes
from seatrial.core.models import User
from seatrial.inventory import restore_differences
from seatrial.inventory.models import Event, Fault, Hold
from seatrial.repairs.models import Repair

_CAUSES: dict[str, type[Model]] = {"change": Change, "run": Run, "fault": Fault, "repair": Repair}


def read() -> list[Hold]:
    active = Hold.objects.active().exclude(kind__in=Hold.WORK)
    active = active.select_related("asset__cluster", "placed_by")
    return list(active.prefetch_related("asset__aliases").order_by("pk"))


def carry(holds: list[Hold]) -> Iterator[str]:
    for hold in holds:
        hold.asset = nodes.restored(hold.asset)
        if hold.asset.holds.filter(kind=hold.kind, placed_at=hold.placed_at).exists():
            continue
        by = hold.placed_by.username if hold.placed_by else None
        hold.placed_by = User.objects.filter(username=by).first()
        cause = _CAUSES.get(hold.cause_kind)
        if cause and not cause._default_manager.filter(pk=hold.cause_id).exists():
            hold.cause_kind, hold.cause_id = restore_differences.CAUSE, None
        # Keep its ID, which the audit log refers to, unless another copy of the console used it.
        hold.pk = None if Hold.objects.filter(pk=hold.pk).exists() else hold.pk
        hold.save(force_insert=True)
        verb = "Quarantined" if hold.kind == Hold.Kind.QUARANTINE else "Held"
        Event.objects.create(
            asset=hold.asset,
            at=hold.placed_at,
            kind=Event.Kind.HOLD,
            summary=f"{verb}: {hold.reason}",
            cause_kind=hold.cause_kind,
            cause_id=hold.cause_id,
            data={"by": by or "(Seatrial)"},
        )
        yield f"{hold.asset} stays {verb.lower()}: {hold.reason}"
