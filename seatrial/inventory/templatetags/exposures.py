"""The card of security bulletins on a node's page."""

from typing import Any

from django import template

from seatrial.inventory.bulletins.exposure import ExposureState
from seatrial.inventory.models import Asset, Version
from seatrial.inventory.selectors import exposures

register = template.Library()


@register.inclusion_tag("inventory/exposures/of_node.html")
def node_exposures(node: Asset, versions: list[Version]) -> dict[str, Any]:
    found = exposures.of_node(node, versions)
    unsafe = [each for each in found if each.state != ExposureState.FIXED]
    unsafe.sort(key=lambda each: each.state != ExposureState.EXPOSED)
    return {"node": node, "total": len(found), "unsafe": unsafe, "fixed": len(found) - len(unsafe)}
