"""Holding and releasing many nodes of one cluster at once: all of them, or none."""

from collections.abc import Sequence
from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet

from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Invalid
from seatrial.core.permissions import Permission
from seatrial.core.text import count, some
from seatrial.inventory.capacity import Capacity
from seatrial.inventory.corrections.preview import Preview
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Allocation, Asset, Hold
from seatrial.inventory.services import holds


def preview_hold(nodes: Sequence[Asset]) -> Preview:
    gpus = count(sum(node.gpu_count for node in nodes), "GPU")
    found = Preview(
        [
            f"{count(len(nodes), 'node')} with {gpus} will be out of service until released, and "
            "drained or cordoned in any scheduler that Seatrial may write to.",
            "Nothing that runs there is stopped.",
        ]
    )
    if held := _names(Hold.objects.active().filter(asset__in=nodes)):
        found.effects.append(f"Held already, and will have one hold more: {held}.")
    if teams := Allocation.objects.current().filter(asset__in=nodes).team_names():
        found.warnings.append(f"The owners of {some(teams)} will read the reason, and be told.")
    if why := Capacity.read(nodes[0].cluster_id).why_not(nodes):
        found.warnings.append(f"{why}. With these it is over, so changes there will wait.")
    return found


@transaction.atomic
def hold(
    actor: Actor, nodes: Sequence[Asset], reason: str, expected_end: datetime | None = None
) -> list[Hold]:
    return [holds.place(actor, node, reason, expected_end) for node in nodes]


def preview_release(actor: Actor, nodes: Sequence[Asset]) -> Preview:
    active, found = Hold.objects.active().filter(asset__in=nodes), Preview()
    by_people = _releasable(nodes, force=False)
    for rows, words in (
        (by_people.filter(placed_by=actor.user), "Your own holds end on {}."),
        (by_people.exclude(placed_by=actor.user), "With a reason, other people's end on {}."),
        (active.filter(kind__in=Hold.WORK), "A change, run or repair keeps its hold on {}."),
    ):
        if names := _names(rows):
            found.effects.append(words.format(names))
    if names := _names(needing_force(nodes)):
        found.warnings.append(f"Held until proved sound, unless you release that too: {names}.")
    if not _releasable(nodes, force=True).exists():
        found.obstacles.append("None of them has a hold that a person can release.")
    return found


def needing_force(nodes: Sequence[Asset]) -> QuerySet[Hold]:
    return _releasable(nodes, force=True).exclude(kind=Hold.Kind.PERSON)


@transaction.atomic
def release(
    actor: Actor, nodes: Sequence[Asset], reason: str = "", *, force: bool = False
) -> list[Hold]:
    """End people's holds. With `force`, also those for a fault, a quarantine or acceptance."""
    actor.require(Permission.OPERATE, nodes[0].cluster_id)
    rows = _releasable(nodes, force=force)
    if not (found := list(rows.select_related("asset").order_by("pk"))):
        unproved = _names(needing_force(nodes))
        raise Conflict(
            f"No person holds any of them. Held until proved sound, unless forced: {unproved}."
            if unproved
            else "None of them has a hold that a person can release."
        )
    foreign = rows.exclude(kind=Hold.Kind.PERSON, placed_by=actor.user)
    if not reason.strip() and (names := _names(foreign)):
        raise Invalid(f"Give a reason, since not every hold is yours on {names}.", field="reason")
    for each in found:
        holds.release(actor, each, reason)
    return found


def _releasable(nodes: Sequence[Asset], *, force: bool) -> QuerySet[Hold]:
    active = Hold.objects.active().filter(asset__in=nodes)
    return active.exclude(kind__in=Hold.WORK) if force else active.filter(kind=Hold.Kind.PERSON)


def _names(rows: QuerySet[Hold]) -> str:
    return hostlist.fold(rows.values_list("asset__name", flat=True))
