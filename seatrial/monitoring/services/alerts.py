"""Creates and ends silences, and closes alerts by hand."""

from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from seatrial.core import audit, time_zones
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Invalid
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.core.text import required
from seatrial.inventory.formats import hostlist
from seatrial.inventory.services import nodes
from seatrial.monitoring.alerts import notices
from seatrial.monitoring.models import Alert, AlertRule, AlertState, Silence, Watch

LONGEST_SILENCE = timedelta(days=90)


@transaction.atomic
def silence(
    actor: Actor, cluster: Cluster, *, reason: str, until: datetime, rule: str = "", hosts: str = ""
) -> Silence:
    actor.require(Permission.OPERATE, cluster.pk)
    reason, now = required(reason, "a reason"), timezone.now()
    if not now < until <= now + LONGEST_SILENCE:
        raise Invalid(
            f"A silence must end in the future, within {LONGEST_SILENCE.days} days.", field="until"
        )
    if rule and rule not in AlertRule.values:
        raise Invalid(
            f"There is no rule “{rule}”. Choose from {', '.join(AlertRule.values)}.", field="rule"
        )
    chosen = nodes.named(cluster, hosts) if hosts.strip() else []
    made = Silence.objects.create(
        cluster=cluster,
        rule=rule,
        hosts=hostlist.fold(node.name for node in chosen),
        simulated=any(node.simulated for node in chosen),
        reason=reason,
        by=actor.name,
        until=until,
    )
    made.nodes.set(chosen)
    summary = f"Silenced until {time_zones.site_time(until)}: {reason}"
    audit.record(actor, "silence.create", made, summary, cluster_id=cluster.pk)
    return made


@transaction.atomic
def end_silence(actor: Actor, ended: Silence) -> None:
    actor.require(Permission.OPERATE, ended.cluster_id)
    if not Silence.objects.active().filter(pk=ended.pk).update(until=timezone.now()):
        raise Conflict("This silence has already ended.")
    audit.record(actor, "silence.end", ended, "Ended a silence", cluster_id=ended.cluster_id)


@transaction.atomic
def close(actor: Actor, alert: Alert, reason: str) -> None:
    """Closes an alert that no sample will resolve. If the condition lasts, a new one opens."""
    actor.require(Permission.OPERATE, alert.cluster_id)
    reason, now = required(reason, "a reason"), timezone.now()
    watch, _ = Watch.objects.select_for_update().get_or_create(cluster_id=alert.cluster_id)
    alert = Alert.objects.get(pk=alert.pk)
    if alert.resolved_at:
        raise Conflict("This alert has already ended.")
    members = alert.members.filter(resolved_at=None)
    if alert.rule == AlertRule.SILENT:
        gone = {gpu for gpus in members.values_list("gpus", flat=True) for gpu in gpus}
        watch.expected = [gpu for gpu in watch.expected if gpu not in gone]
        watch.save(update_fields=["expected"])
    members.update(found=AlertState.RESOLVED, since=now, resolved_at=now)
    alert.resolved_at, alert.closed_by = now, actor.name
    alert.save(update_fields=["resolved_at", "closed_by"])
    notices.notify_resolved(alert, f"{actor.name} closed it: {reason}")
    audit.record(actor, "alert.close", alert, f"Closed: {reason}", cluster_id=alert.cluster_id)
