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
def node_faults(actor: Actor, node: Asset) -> dict[str, Any]:
    """Includes the faults that its devices had in other nodes."""
    own = Q(asset=node) | Q(device__in=node.devices.fitted().values("pk"))
    return {
        "node": node,
        "faults": excerpts.first(listed_faults(actor).filter(own).most_severe_first(), SHOWN),
    }


@register.inclusion_tag("inventory/faults/parts/of_gpu.html")
def gpu_faults(actor: Actor, gpu: Device) -> dict[str, Any]:
    return {
        "gpu": gpu,
        "faults": excerpts.first(
            listed_faults(actor).filter(device=gpu).most_severe_first(), SHOWN
        ),
    }


def listed_faults(actor: Actor) -> Any:
    return Fault.objects.visible_to(actor).select_related("asset").defer("lines")
