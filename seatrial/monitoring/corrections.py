"""What becomes of a node's telemetry and alerts when it is retired, deleted or merged."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from seatrial.core.actors import Actor
from seatrial.inventory.corrections.features import Feature, Rule
from seatrial.inventory.models import Asset
from seatrial.monitoring.alerts import notices
from seatrial.monitoring.models import Alert, AlertNode, AlertState, Hour, Minute, Silence


class Monitoring(Feature):
    rules = {
        AlertNode: Rule("alert", once_per=("alert",), prefer="-since"),
        Hour: Rule(once_per=("at",), prefer="-gpu_minutes"),
        Minute: Rule(once_per=("at",), prefer="pk"),
        Silence.nodes.through: Rule(once_per=("silence",), prefer="pk"),
    }

    def retire(self, actor: Actor, node: Asset) -> None:
        now, own = timezone.now(), AlertNode.objects.open().filter(asset=node)
        alerts = list(Alert.objects.open().filter(members__in=own))
        own.update(found=AlertState.RESOLVED, since=now, resolved_at=now)
        for alert in alerts:
            if not alert.members.open().exists():
                alert.resolved_at = now
                alert.save(update_fields=["resolved_at"])
                notices.notify_resolved(alert, f"{node} was retired.")

    def left_empty(self, nodes: Collection[Asset]) -> Iterable[QuerySet[Any]]:
        others = AlertNode.objects.exclude(asset__in=nodes)
        return [Alert.objects.filter(members__asset__in=nodes).exclude(members__in=others)]


def sampled_since(nodes: Collection[int], at: datetime) -> set[int]:
    """Telemetry shows that a node exists, so withdrawing the import that added it leaves it."""
    rows = (model.objects.filter(asset__in=nodes, at__gte=at) for model in (Minute, Hour))
    return {
        pk for each in rows for pk in each.order_by().values_list("asset", flat=True).distinct()
    }
