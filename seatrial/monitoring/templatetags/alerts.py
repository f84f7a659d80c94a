"""Template tags for the alert cards on other features' pages."""

from typing import Any

from django import template

from seatrial.core import excerpts
from seatrial.inventory.models import Asset
from seatrial.monitoring.alerts import evaluation
from seatrial.monitoring.models import Alert, AlertNode, AlertState

register = template.Library()

SHOWN = 6


@register.filter
def alert_state(value: str) -> AlertState:
    return AlertState(value)


@register.inclusion_tag("monitoring/parts/alerts_card.html", takes_context=True)
def alerts_card(context: template.Context) -> dict[str, Any]:
    actor = context["request"].actor
    alerts = excerpts.first(Alert.objects.visible_to(actor).needing_attention(), SHOWN)
    return {"alerts": alerts, "overdue": evaluation.overdue(actor)}


@register.inclusion_tag("monitoring/parts/node_alerts.html", takes_context=True)
def node_alerts(context: template.Context, node: Asset) -> dict[str, Any]:
    visible = AlertNode.objects.visible_to(context["request"].actor)
    members = visible.open().filter(asset=node).with_state()
    return {"members": members.select_related("alert")}
