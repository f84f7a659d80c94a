"""The cards that show faults on other pages."""

from typing import Any

from django import template
from django.db.models import Q

from seatrial.core import excerpts
from seatrial.core.actors import Actor
from seatrial.inventory.models import Asset, Device, Fault

register = template.Library()

SHOWN = 6


@register.inclusion_tag("inventory/faults/parts/of_node.html")
def node_faults(actor: Actor, node: Asset, devices: list[Device]) -> dict[str, Any]:
    """Includes the faults that its devices had in other nodes."""
    fitted = [device.pk for device in devices if device.state != Device.State.REMOVED]
    own = Q(asset=node) | Q(device__in=fitted)
    # Most nodes have none, and this query is several times as quick to build as the card's.
    has_any = Fault.objects.filter(own).exists()
    return {"node": node, "faults": _worst(actor, own) if has_any else []}


@register.inclusion_tag("inventory/faults/parts/of_gpu.html")
def gpu_faults(actor: Actor, gpu: Device, has_any: bool) -> dict[str, Any]:
    return {"gpu": gpu, "faults": _worst(actor, Q(device=gpu)) if has_any else []}


def _worst(actor: Actor, own: Q) -> excerpts.Excerpt[Fault]:
    return excerpts.first(listed_faults(actor).filter(own).most_severe_first(), SHOWN)


def listed_faults(actor: Actor) -> Any:
    return Fault.objects.visible_to(actor).select_related("asset").defer("lines")
