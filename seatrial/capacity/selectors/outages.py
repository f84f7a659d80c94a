"""Which of a team's nodes are out of service, why, and until when."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from django.utils import timezone

from seatrial.core.actors import Actor
from seatrial.inventory.models import Asset, Hold
from seatrial.inventory.models.assets import Status

Kind = Hold.Kind

_STATUSES = {
    Kind.QUARANTINE: Status.QUARANTINED,
    Kind.CHANGE: Status.CHANGING,
    Kind.RUN: Status.VERIFYING,
}
_HELD_UNTIL = {
    Kind.CHANGE: "Until the change is done with it",
    Kind.RUN: "Until its benchmarks end",
    Kind.FAULT: "Until it is repaired",
    Kind.QUARANTINE: "Until it is repaired",
    Kind.ACCEPTANCE: "Until it passes",
}
# For a node that nobody holds. Words from a node or a scheduler may name another team's work.
_UNHELD = {
    Status.UNREACHABLE: "Seatrial cannot reach it.",
    Status.DOWN: "Its scheduler has it down.",
    Status.DRAINED: "It is drained or cordoned in its scheduler.",
    Status.DEGRADED: "Some of its hardware is missing or failing.",
}
_NOT_KNOWN = "No end is known"


class Outage(NamedTuple):
    status: Status
    why: str
    expected_end: datetime | None = None
    until: str = _NOT_KNOWN  # for want of an expected end

    @property
    def overdue(self) -> bool:
        return bool(self.expected_end and self.expected_end < timezone.now())


def of(actor: Actor, statuses: Mapping[Asset, Status]) -> dict[Outage, list[Asset]]:
    """Nodes that are out alike share an entry. One with several holds is in several."""
    out = {node.pk: node for node, status in statuses.items() if status != Status.IN_SERVICE}
    if not out:
        return {}
    # A repair's own hold comes and goes with its steps. The fault's or the quarantine says why.
    active = Hold.objects.active().filter(asset__in=out).exclude(kind=Kind.REPAIR)
    readable = set(active.visible_to(actor).values_list("pk", flat=True))
    found: dict[Outage, list[Asset]] = defaultdict(list)
    for hold in sorted(active, key=lambda hold: hold.kind in Hold.WORK):
        why = hold.reason if hold.pk in readable else "Since before your team had it."
        status = _STATUSES.get(Kind(hold.kind), Status.HELD)
        until = _HELD_UNTIL.get(Kind(hold.kind), _NOT_KNOWN)
        found[Outage(status, why, hold.expected_end, until)].append(out[hold.asset_id])
    for node, status in statuses.items():
        if status in _UNHELD:
            found[Outage(status, _UNHELD[status])].append(node)
    return dict(found)
