"""Notifies staff when an alert first fires, when it spreads fast, and when it ends."""

from datetime import datetime

from django.db.models import Q

from seatrial.core.models import Cluster
from seatrial.core.text import count, some_lines
from seatrial.inventory.formats import hostlist
from seatrial.monitoring.models import Alert, AlertNode, AlertState
from seatrial.notifications import services
from seatrial.notifications.models import Notice

_DETAILS = 5


def notify_firing(cluster: Cluster, grown: list[int], now: datetime) -> None:
    """Notifies of new alerts, of those whose silence expired, and of new nodes in `grown` ones."""
    news = Q(alert__notified=False) | Q(alert__in=grown, since=now)
    untold = AlertNode.objects.filter(news, alert__cluster=cluster)
    firing = untold.needing_attention().exclude(found=AlertState.CLEARING)
    for alert in Alert.objects.filter(pk__in=firing.values("alert")):
        members = list(firing.filter(alert=alert).values_list("asset__name", "detail"))
        names = [name for name, _ in members]
        lines = some_lines([f"{name}: {detail}" for name, detail in members], _DETAILS)
        body = "\n".join([f"{hostlist.fold(names)} ({count(len(names), 'node')})", *lines])
        _write(alert, Notice.Event.ALERT, body, names)
        Alert.objects.filter(pk=alert.pk).update(notified=True)


def notify_resolved(alert: Alert, why: str) -> None:
    if alert.notified:
        names = list(alert.members.values_list("asset__name", flat=True))
        _write(alert, Notice.Event.ALERT_RESOLVED, f"{hostlist.fold(names)}\n{why}", names)


def _write(alert: Alert, event: Notice.Event, body: str, nodes: list[str]) -> None:
    subject = f"{'[Simulated] ' if alert.simulated else ''}{event.label}: {alert}"
    path = f"/alerts/{alert.pk}/"
    services.write(alert.cluster_id, event, subject, body, path, nodes=dict.fromkeys(nodes, 0))
