"""Chooses a partner node for a one-node unit's multi-node checks, under the cluster's lock."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from seatrial.changes.models import Change, Entry
from seatrial.changes.unit_transitions import AT_REST
from seatrial.changes.verification.multinode import partners
from seatrial.inventory.formats import hostlist
from seatrial.inventory.identity import NodeFinder
from seatrial.inventory.models import Asset

# Units share a partner in turn. More would queue for long; fewer would hold more nodes.
UNITS_PER_PARTNER = 4


class Choice(NamedTuple):
    partner: Asset | None = None
    why_wait: str = ""


def choose(
    change: Change, nodes: list[Asset], why_no_room: Callable[[list[Asset]], str], *, patient: bool
) -> Choice:
    """With no partner a unit cannot pass, so it goes without only if waiting cannot help."""
    frozen = change.submitted.frozen
    if len(nodes) > 1 or not frozen.suite.has_multinode_checks(nodes[0].gpu_count):
        return Choice()
    shared, users = _least_used(change, nodes[0])
    if shared and users < UNITS_PER_PARTNER:
        return Choice(shared)
    names = hostlist.expand(frozen.plan.controls) if frozen.plan.controls else []
    controls, _ = NodeFinder(change.cluster, names).match(once=False)
    candidates = partners.candidates(nodes, change.pk)
    fresh = candidates.exclude(pk__in=[node.pk for node in controls.values()]).first()
    no_room = why_no_room([*nodes, fresh]) if fresh else ""
    if fresh and not no_room:
        return Choice(fresh)
    if shared:
        return Choice(shared)
    if change.units.exclude(phase__in=AT_REST).exists() or (fresh and patient):
        return Choice(why_wait=f"{nodes[0]} needs a partner. {no_room or 'None is free'}")
    return Choice()


def _least_used(change: Change, like: Asset) -> tuple[Asset | None, int]:
    held = partners.borrowed().filter(
        run__change=change,
        asset__pool=like.pool_id,
        asset__gpu_model=like.gpu_model,
        asset__gpu_count=like.gpu_count,
    )
    doubted = Entry.objects.filter(participant__in=held, sound=False).values("participant__asset")
    users = Counter(each.asset for each in held.exclude(asset__in=doubted).select_related("asset"))
    return users.most_common()[-1] if users else (None, 0)
