"""Renaming a node. Its rows point at its ID, so they follow it. Its old name still works."""

from django.db import transaction
from django.db.models import Q

from seatrial.core import audit
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Invalid, about
from seatrial.core.permissions import Permission
from seatrial.inventory.corrections import features
from seatrial.inventory.corrections.preview import Preview, lock, refuse
from seatrial.inventory.formats import hostlist
from seatrial.inventory.formats.host_names import short_name
from seatrial.inventory.models import Alias, Asset, Event, Link, PlannedLink, Transport


def preview(node: Asset) -> Preview:
    effects = [
        "Its history, baselines, holds and allocations follow it, and so does the cabling plan.",
        f"A search, a host list or a report that says {node} still finds it.",
        "Nothing changes on the machine itself.",
    ]
    effects += [
        f"{state.get_scheduler_display()} goes on calling it {state.name}, and is obeyed as before."
        for state in node.scheduler_states.all()
    ]
    return Preview(effects, obstacles=features.sentences(features.busy([node])))


@transaction.atomic
def rename(actor: Actor, node: Asset, name: str = "", address: str | None = None) -> Asset:
    """With no `address`, it is reached as before: only that name is known to lead to it."""
    actor.require(Permission.OPERATE, node.cluster_id)
    [node] = lock([node])
    old_name, was_reached_as = node.name, node.reached_as
    name = name or node.name
    if address is None:
        address = name if node.transport == Transport.NONE and not node.address else was_reached_as
    address = address or name
    if (name, address) == (old_name, was_reached_as):
        return node
    if node.simulated and address != was_reached_as:
        raise Invalid(f"{node} is simulated, so its address cannot change.", field="address")
    for field, new, old in (("name", name, old_name), ("address", address, was_reached_as)):
        if new != old:
            with about(field):
                _require_free(node, hostlist.check_name(new))
    refuse(features.sentences(features.busy([node])))
    node.name, node.address = name, "" if address == name else address
    node.save(update_fields=["name", "address"])
    summary = f"It is reached as {address}"
    if name != old_name:
        take_over_name(node, old_name)
        renamed = f"Renamed from {old_name} to {name}"
        summary = renamed if node.transport == Transport.NONE else f"{renamed}. {summary}"
    Event.objects.create(
        asset=node, kind=Event.Kind.CORRECTION, summary=summary, data={"by": actor.name}
    )
    audit.record(actor, "node.rename", node, summary, cluster_id=node.cluster_id, before=old_name)
    return node


def take_over_name(node: Asset, name: str) -> None:
    """Make whatever says `name` mean this node."""
    Alias.objects.get_or_create(asset=node, name=name)
    node.aliases.filter(name=node.name).delete()
    for end in ("a_name", "b_name"):
        cables = PlannedLink.objects.filter(cluster=node.cluster_id, **{f"{end}__iexact": name})
        cables.update(**{end: node.name})
    Link.objects.at(node).current().update(reviewed=False)


def _require_free(node: Asset, name: str) -> None:
    others = Asset.all_objects.filter(cluster=node.cluster_id).exclude(pk=node.pk)
    if other := others.filter(name__iexact=name).first():
        what = f"{'retired ' if other.retired_at else ''}{other.get_kind_display().lower()}"
        advice = " If they are one machine, merge them." if what == "node" else ""
        raise Conflict(f"There is a {what} named {other} already.{advice}")
    # Or a drain or a step that is meant for one would go to the other.
    taken = Q(address__iexact=name) | Q(scheduler_states__name__iexact=name)
    if other := others.filter(taken).first():
        raise Conflict(f"{name} is how {other} is reached, or what its scheduler calls it.")
    # Not a name that it merely had before, since two nodes may have to swap theirs.
    for other in others.filter(aliases__name__iexact=name):
        if short_name(other.name) == short_name(name):
            raise Conflict(f"{other} reports as {name}.")
