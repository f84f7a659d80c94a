"""Tells the operators when a held node is put back in service from outside Seatrial."""

from datetime import timedelta

from django.utils import timezone

from seatrial.core.text import some_lines
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Asset, Hold, Source
from seatrial.notifications import services
from seatrial.notifications.models import Notice

# A health check that resumes nodes may do so every minute.
REPEAT_AFTER = timedelta(hours=1)
_DETAILS = 5


def notify_of_outside_resume(source: Source, resumed: list[Asset]) -> None:
    """Leaves out the holds of changes and runs: a change pauses, and has a notice for that."""
    event, since = Notice.Event.OUTSIDE_RESUME, timezone.now() - REPEAT_AFTER
    recent = Notice.objects.filter(cluster=source.cluster_id, event=event, created_at__gt=since)
    told = {name for nodes in recent.values_list("nodes", flat=True) for name in nodes}
    holds = Hold.objects.active().filter(asset__in=resumed).exclude(kind__in=Hold.WORK)
    news = [hold for hold in holds.select_related("asset") if hold.asset.name not in told]
    if not news:
        return
    nodes = {hold.asset.name: 0 for hold in news}
    names = hostlist.fold(nodes)
    held = [f"{hold.asset}, {hold.get_kind_display().lower()}: {hold.reason}" for hold in news]
    lines = [
        f"Put back in service in {source.get_kind_display()} while held: {names}",
        "Seatrial takes a held node out again, but work that has started on it goes on. "
        "Find out who or what did it. To return a node to service, release its hold.",
        *some_lines(held, _DETAILS),
    ]
    path = f"/nodes/{news[0].asset_id}/" if len(nodes) == 1 else "/nodes/"
    subject = f"{event.label}: {names}"
    services.write(source.cluster_id, event, subject, "\n".join(lines), path, nodes=nodes)
