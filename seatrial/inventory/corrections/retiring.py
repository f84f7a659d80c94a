"""Retiring nodes, and bringing them back.

`Asset.objects` leaves a retired node out. Retiring also ends all that is current about it: its
devices are removed, its faults resolved, and so on. So no query has to ask whether a row's node is
retired. The event of its retirement lists what to restore.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from seatrial.core import audit
from seatrial.core.actors import Actor
from seatrial.core.permissions import Permission
from seatrial.core.text import count, printable, required, some
from seatrial.inventory.corrections import features
from seatrial.inventory.corrections.preview import Preview, lock, refuse
from seatrial.inventory.fabric.graph import Graph
from seatrial.inventory.formats import hostlist
from seatrial.inventory.ingest import summarise_gpus
from seatrial.inventory.ingest.version_summary import summarise_versions
from seatrial.inventory.models import (
    Allocation,
    Asset,
    Device,
    Event,
    Fault,
    Hold,
    Placement,
    PlannedLink,
    Scheduler,
    SchedulerState,
)
from seatrial.inventory.services import allocations, holds

_WHY = "The node was retired."


def preview(nodes: Sequence[Asset]) -> Preview:
    gpus = sum(node.gpu_count for node in nodes)
    effects = [
        f"{count(len(nodes), 'node')} with {count(gpus, 'GPU')} will leave the lists, counts, "
        "polls, drift, capacity and plans. History is kept, and nothing is done on any machine."
    ]
    allocated = Allocation.objects.unended().filter(asset__in=nodes)
    if teams := allocated.team_names():
        effects.append(f"{count(allocated.count(), 'allocation')} to {some(teams)} will end.")
    for noun, rows in (
        ("hold", Hold.objects.active().filter(asset__in=nodes)),
        ("open fault", Fault.objects.open().filter(asset__in=nodes)),
    ):
        if number := rows.count():
            effects.append(f"{count(number, noun)} will be set aside until the node is back.")
    effects += [f"{sentence} It will be closed." for _, sentence in features.waiting(nodes)]
    names = [node.name for node in nodes]
    plan = PlannedLink.objects.filter(cluster=nodes[0].cluster_id)
    if cables := plan.filter(Q(a_name__in=names) | Q(b_name__in=names)).count():
        effects.append(f"{count(cables, 'cable')} will stay in the cabling plan, as missing.")
    return Preview(effects, _scheduler_warnings(nodes), _obstacles(nodes))


def _scheduler_warnings(nodes: Sequence[Asset]) -> list[str]:
    listed = defaultdict(list)
    for state in SchedulerState.objects.filter(asset__in=nodes):
        listed[Scheduler(state.scheduler).label, state.out].append(state.name)
    return [
        f"{scheduler} has {hostlist.fold(names)} out of service, and Seatrial will not undo that."
        if is_out
        else f"{scheduler} has {hostlist.fold(names)} in service, and may go on starting jobs "
        "there. To stop that, place a hold first and wait for the drain."
        for (scheduler, is_out), names in sorted(listed.items())
    ]


@transaction.atomic
def retire(actor: Actor, nodes: Sequence[Asset], reason: str) -> list[Asset]:
    """All of one cluster's nodes, or none of them."""
    actor.require(Permission.OPERATE, nodes[0].cluster_id)
    reason = required(reason, "a reason for retiring", field="reason")
    nodes = lock(nodes)
    refuse(_obstacles(nodes))
    for node in nodes:
        _retire(actor, node, reason, timezone.now())
    return nodes


def preview_return(nodes: Sequence[Asset]) -> Preview:
    effects = [
        f"{count(len(nodes), 'node')} will be back in the lists, counts, polls and plans.",
        "Holds and open faults return, and so do devices that have not gone to other nodes.",
        "Links and the scheduler's state return with the next reading. Allocations stay ended.",
    ]
    return Preview(effects, obstacles=_obstacles_to_return(nodes))


@transaction.atomic
def bring_back(actor: Actor, nodes: Sequence[Asset], reason: str = "") -> list[Asset]:
    actor.require(Permission.OPERATE, nodes[0].cluster_id)
    nodes = lock(nodes)
    refuse(_obstacles_to_return(nodes))
    for node in nodes:
        _bring_back(actor, node, printable(reason).strip())
    return nodes


def absences(cluster_id: int, ended_after: datetime) -> Iterator[tuple[int, datetime, datetime]]:
    """Each node that was brought back, with the start and the end of its retirement."""
    returns = Event.objects.filter(
        asset__cluster=cluster_id,
        kind=Event.Kind.CORRECTION,
        at__gt=ended_after,
        data__has_key="away",
    )
    for pk, at, data in returns.values_list("asset", "at", "data"):
        if data["away"]["node"] == pk:
            yield pk, datetime.fromisoformat(data["away"]["since"]), at


def _obstacles(nodes: Sequence[Asset]) -> list[str]:
    found = features.sentences(features.at_work(nodes))
    if retired := [node.name for node in nodes if node.retired_at]:
        found.append(f"Retired already: {hostlist.fold(retired)}.")
    return found


def _obstacles_to_return(nodes: Sequence[Asset]) -> list[str]:
    if in_use := [node.name for node in nodes if not node.retired_at]:
        return [f"Not retired: {hostlist.fold(in_use)}."]
    # Under two names, one host could be in two changes at once.
    hosts = {node.host_identity: node for node in nodes if node.host_identity}
    taken = Asset.objects.filter(host_identity__in=hosts).values_list("host_identity", flat=True)
    return [f"{hosts[each]} is in use as another node. Retire that first." for each in taken]


def _retire(actor: Actor, node: Asset, reason: str, at: datetime) -> None:
    for feature in features.FEATURES:
        feature.retire(actor, node)
    for allocation in Allocation.objects.unended().filter(asset=node):
        allocations.end(actor, allocation)
    # Forgotten, and not undone: the end of its holds must not put it back in service.
    node.drains.all().delete()
    node.scheduler_states.all().delete()
    devices, faults = node.devices.fitted(), node.faults.open()
    set_aside = {
        "holds": [hold.pk for hold in holds.set_aside(node, at)],
        "faults": list(faults.values_list("pk", flat=True)),
        "devices": list(devices.values_list("pk", "state")),
    }
    faults.update(resolved_at=at, resolution=_WHY)
    node.placements.filter(until=None).update(until=at)
    devices.update(state=Device.State.REMOVED)
    graph = Graph.of_node(node, at)
    for link in graph.links:
        graph.remove(link, "")
    graph.save()
    node.retired_at, node.retired_reason, node.report_digest = at, reason, ""
    node.save()
    _record(actor, "node.retire", node, f"Retired: {reason}", at, set_aside=set_aside)


def _bring_back(actor: Actor, node: Asset, reason: str) -> None:
    now, retirement = timezone.now(), node.events.filter(data__has_key="set_aside").latest("pk")
    set_aside = retirement.data["set_aside"]
    states = dict(set_aside["devices"])
    # A withdrawn import may have given it more since.
    devices = list(node.devices.filter(pk__in=states) | node.devices.last_fitted())
    for device in devices:
        device.state = states.get(device.pk, Device.State.PRESENT)
    Device.objects.bulk_update(devices, ["state"])
    left = node.placements.filter(until=node.retired_at).select_related("device")
    for placement in left:
        if placement.device in devices:
            Placement.objects.create(
                device=placement.device, asset=node, slot=placement.slot, since=now
            )
        elif placement.device.kind == Device.Kind.GPU:
            node.emptied_slots.append(placement.slot)
    node.faults.filter(pk__in=set_aside["faults"]).update(resolved_at=None, resolution="")
    # With the node's ID, since a merge gives the event to a node that was not away.
    away = {"node": node.pk, "since": retirement.at.isoformat()}
    node.retired_at = node.reported_again_at = None
    node.retired_reason = node.reported_again_by = ""
    if {device.pk for device in devices} != states.keys():
        summarise_gpus(node)
    node.save()
    summarise_versions([node])
    summary = ": ".join(filter(None, ["Brought back", reason]))
    _record(actor, "node.bring_back", node, summary, now, away=away)
    for hold in Hold.objects.filter(pk__in=set_aside["holds"]).order_by("pk"):
        holds.place_again(node, hold)
    holds.place_until_accepted(node, "It was retired")


def _record(
    actor: Actor, action: str, node: Asset, summary: str, at: datetime, **data: object
) -> None:
    Event.objects.create(
        asset=node,
        at=at,
        kind=Event.Kind.CORRECTION,
        summary=summary,
        data={"by": actor.name, **data},
    )
    audit.record(actor, action, node, summary, cluster_id=node.cluster_id)
