"""The cards that show faults on other pages."""

from typing import Any

from django import template
from django.db.models import Q, QuerySet

from seatrial.core import excerpts, scoped_queries
from seatrial.core.actors import Actor
from seatrial.inventory.models import Asset, Device, Fault

register = template.Library()

SHOWN = 6


@register.inclusion_tag("inventory/faults/parts/of_node.html")
def node_faults(actor: Actor, node: Asset, devices: list[Device]) -> dict[str, Any]:
    """Includes the faults that its devices had in other nodes."""
    fitted = [device.pk for device in devices if device.state != Device.State.REMOVED]
    # Most nodes have none, and this query is several times as quick as the card's.
    has_any = _any_fault(actor, node.pk, fitted)
    return {"node": node, "faults": _worst(actor, _of_node(node.pk, fitted)) if has_any else []}


def _of_node(node_id: int, devices: list[int]) -> Q:
    return Q(asset=node_id) | Q(device__in=devices)


@scoped_queries.rows
def _any_fault(actor: Actor, node_id: int, devices: list[int]) -> QuerySet[Fault, Any]:
    found = Fault.objects.visible_to(actor).filter(_of_node(node_id, devices))
    return found.order_by().values("pk")[:1]


@register.inclusion_tag("inventory/faults/parts/of_gpu.html")
def gpu_faults(actor: Actor, gpu: Device, has_any: bool) -> dict[str, Any]:
    return {"gpu": gpu, "faults": _worst(actor, Q(device=gpu)) if has_any else []}


def _worst(actor: Actor, own: Q) -> excerpts.Excerpt[Fault]:
    return excerpts.first(listed_faults(actor).filter(own).most_severe_first(), SHOWN)


def listed_faults(actor: Actor) -> Any:
    return Fault.objects.visible_to(actor).select_related("asset").defer("lines")
