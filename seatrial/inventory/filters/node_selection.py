"""Selects nodes from a query string or a host list, for views that cover many nodes."""

from typing import Any

from django.db.models import QuerySet

from seatrial.core.actors import Actor
from seatrial.core.errors import Invalid, Problem
from seatrial.core.text import printable
from seatrial.inventory.filters.nodes import NodeFilter
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Asset


def chosen_nodes(request: Any) -> QuerySet[Asset]:
    visible = Asset.objects.nodes().visible_to(request.actor)
    found = NodeFilter(request.GET, visible.with_status(), request=request)
    if found.errors:
        raise Invalid(*(Problem.keyed(name, errors[0]) for name, errors in found.errors.items()))
    return visible.filter(pk__in=found.qs.values("pk"))


def listed_nodes(actor: Actor, host_list: str, cluster: str = "") -> list[Asset]:
    """The nodes of a host list. One that the actor may not see is refused as if there were none."""
    names = hostlist.expand(host_list)
    nodes = Asset.objects.nodes().visible_to(actor).filter(name__in=names)
    found = list(nodes.filter(cluster__name=printable(cluster)) if cluster else nodes)
    if unknown := set(names) - {node.name for node in found}:
        raise Invalid(f"Not in the inventory: {hostlist.fold(unknown)}.", field="hosts")
    if len(found) > len(names):
        raise Invalid("Several clusters have a node of such a name. Name the cluster.")
    return found
