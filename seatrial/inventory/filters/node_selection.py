"""Selects nodes from a query string or a host list, for views that cover many nodes."""

from typing import Any

from django.db.models import QuerySet

from seatrial.core.actors import Actor
from seatrial.core.errors import Invalid, Problem
from seatrial.core.text import printable
from seatrial.inventory.filters.nodes import NodeFilter
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Alias, Asset


def chosen_nodes(request: Any) -> QuerySet[Asset]:
    visible = Asset.objects.nodes().visible_to(request.actor)
    found = NodeFilter(request.GET, visible.with_status(), request=request)
    if found.errors:
        raise Invalid(*(Problem.keyed(name, errors[0]) for name, errors in found.errors.items()))
    return visible.filter(pk__in=found.qs.values("pk"))


def listed_nodes(actor: Actor, host_list: str, cluster: str = "") -> list[Asset]:
    """The nodes of a host list. One that the actor may not see is refused as if there were none."""
    names = hostlist.expand(host_list)
    nodes = Asset.all_objects.nodes().visible_to(actor)
    nodes = nodes.filter(cluster__name=printable(cluster)) if cluster else nodes
    found = [(node.name, node) for node in nodes.filter(name__in=names)]
    if rest := set(names) - dict(found).keys():
        aliases = Alias.objects.filter(asset__in=nodes, name__in=rest).select_related("asset")
        found += [(alias.name, alias.asset) for alias in aliases]
    if unknown := set(names) - dict(found).keys():
        raise Invalid(f"Not in the inventory: {hostlist.fold(unknown)}.", field="hosts")
    if len(found) > len(names):
        raise Invalid("Several clusters have a node of such a name. Name the cluster.")
    return list(dict.fromkeys(node for _, node in found))
