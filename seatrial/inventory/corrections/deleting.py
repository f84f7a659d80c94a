"""Deleting a node with all its records, as if it had never been added."""

from collections.abc import Collection
from typing import Any

from django.db import models, transaction
from django.db.models import QuerySet

from seatrial.core import audit
from seatrial.core.actors import Actor
from seatrial.core.permissions import Permission
from seatrial.core.text import count
from seatrial.inventory.corrections import features
from seatrial.inventory.corrections.preview import Preview, lock, refuse
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Asset, Device, DiscoveryHost, Placement, Port, Version


def preview(node: Asset) -> Preview:
    found = Preview(obstacles=obstacles([node]).get(node.pk, []))
    found.effects.append(f"{node} will be gone for good{_with_records(node)}.")
    if earlier := {placement.asset.name for placement in _earlier_placements([node]).values()}:
        found.warnings.append(
            f"Some of its devices were in {hostlist.fold(earlier)} before, and stay in that "
            "history. If that is the same machine, merge the two instead."
        )
    found.warnings += [
        f"{state.get_scheduler_display()} lists it, so a poll will add it again. "
        "Retiring it keeps it out."
        for state in node.scheduler_states.all()
    ]
    if node.drains.exists():
        found.warnings.append("Seatrial has drained it, and will not undo that.")
    return found


def obstacles(nodes: Collection[Asset]) -> dict[int, list[str]]:
    """By ID, why each of those that cannot be deleted cannot."""
    found: dict[int, list[str]] = {}
    for pk, why in dict.fromkeys(features.busy(nodes)):
        found.setdefault(pk, []).append(why)
    for feature in features.FEATURES:
        for pk, why in feature.evidence(nodes):
            found.setdefault(pk, [f"{why} Retire it instead."])
    return found


@transaction.atomic
def delete(actor: Actor, node: Asset) -> None:
    actor.require(Permission.ADMINISTER, node.cluster_id)
    [node] = lock([node])
    refuse(obstacles([node]).get(node.pk, []))
    summary = f"Deleted {node}{_with_records(node)}"
    audit.record(actor, "node.delete", node, summary, cluster_id=node.cluster_id)
    erase([node])


def erase(nodes: Collection[Asset]) -> None:
    """The caller has authorised, locked the cluster, and asked for `obstacles`. It audits too."""
    for device, placement in _earlier_placements(nodes).items():
        moved = {"asset": placement.asset, "slot": placement.slot, "state": Device.State.REMOVED}
        Device.objects.filter(pk=device).update(**moved)
        for model in (Version, Port):
            model.objects.filter(device=device).update(asset=placement.asset)
    DiscoveryHost.objects.filter(asset__in=nodes).update(asset=None)
    for feature in features.FEATURES:
        for rows in feature.left_empty(nodes):
            _purge(rows.model._base_manager.filter(pk__in=list(rows.values_list("pk", flat=True))))
    # Devices last, since a node's other rows point at them too.
    for *_, rows in sorted(features.rows_of(nodes), key=lambda each: each[2].model is Device):
        _purge(rows)
    Asset.all_objects.filter(pk__in=[node.pk for node in nodes]).delete()


def _with_records(node: Asset) -> str:
    records = [count(number, noun) for number, noun in features.inventory_of(node)]
    return f", with {', '.join(records)}" if records else ""


def _earlier_placements(nodes: Collection[Asset]) -> dict[int, Placement]:
    """For each of the nodes' devices that has been in another node, its last stay there."""
    elsewhere = Placement.objects.filter(device__asset__in=nodes).exclude(asset__in=nodes)
    in_order = elsewhere.select_related("asset").order_by("since", "pk")
    return {placement.device_id: placement for placement in in_order}


def _purge(rows: QuerySet[Any]) -> None:
    """Delete rows, and those that cannot exist without them, though their keys say PROTECT."""
    if not rows.exists():
        return
    for relation in features.relations_to(rows.model):
        if relation.on_delete is models.PROTECT:
            key = relation.field.name
            dependants = relation.related_model._base_manager.filter(**{f"{key}__in": rows})
            if relation.field.null:
                dependants.update(**{key: None})
            else:
                _purge(dependants)
    rows.delete()
