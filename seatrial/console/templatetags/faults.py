"""The cards that show faults on other pages."""

from typing import Any

from django import template
from django.db.models import Q

from seatrial.core.actors import Actor
from seatrial.core.permissions import Permission
from seatrial.health.models import Incident
from seatrial.inventory.models import Asset, Device, Fault, HoldPolicy

register = template.Library()

SHOWN = 6


@register.inclusion_tag("faults/parts/of_node.html")
def node_faults(actor: Actor, node: Asset) -> dict[str, Any]:
    """With those that its devices had in other nodes."""
    own = Q(asset=node) | Q(device__in=node.devices.fitted().values("pk"))
    return {
        "node": node,
        "faults": _visible(actor).filter(own).pressing_first()[:SHOWN],
        "incidents": node.incidents.visible_to(actor).open(),
    }


@register.inclusion_tag("faults/parts/of_gpu.html")
def gpu_faults(actor: Actor, gpu: Device) -> dict[str, Any]:
    return {"gpu": gpu, "faults": _visible(actor).filter(device=gpu).pressing_first()[:SHOWN]}


@register.inclusion_tag("faults/parts/of_fleet.html")
def fleet_faults(actor: Actor) -> dict[str, Any]:
    pressing = _visible(actor).open().exclude(severity=Fault.Severity.NOTICE).pressing_first()
    readable = HoldPolicy.objects.filter(actor.clusters_where(Permission.READ), enabled=True)
    return {
        "faults": pressing[:SHOWN],
        "incidents": Incident.objects.visible_to(actor).open()[:SHOWN],
        "tripped": readable.exclude(tripped_at=None).select_related("cluster"),
        "reads": actor.can_somewhere(Permission.READ),
    }


def _visible(actor: Actor) -> Any:
    return Fault.objects.visible_to(actor).select_related("asset").defer("lines")
