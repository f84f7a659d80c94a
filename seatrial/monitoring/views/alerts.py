from datetime import timedelta
from urllib.parse import urlencode

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone

from seatrial.core import excerpts
from seatrial.core.templatetags import ui
from seatrial.core.views import columns
from seatrial.core.views.base import Request, action, page, reason, reporting
from seatrial.core.views.lists import Table, listing
from seatrial.inventory.formats import hostlist
from seatrial.monitoring.alerts import evaluation, job_lookup
from seatrial.monitoring.filters import STATES, AlertFilter
from seatrial.monitoring.models import Alert, AlertRule, AlertState, Silence
from seatrial.monitoring.services import alerts

NODES_SHOWN = 200
_RUNBOOKS: dict[str, str] = {
    AlertRule.HEAT: "thermal-throttling",
    AlertRule.POWER: "thermal-throttling",
    AlertRule.UNDERWORKED: "low-utilisation",
    AlertRule.SATURATED: "uneven-latency",
}
_LEAD_UP = timedelta(hours=1)


class AlertTable(Table):
    words = columns.Part("monitoring/parts/alert.html", "alert", "Alert")
    state = columns.Shown(lambda state: ui.badge(AlertState(state)), "State")
    node_count = columns.Shown(str, "Nodes", attrs=columns.NUMBER)
    opened_at = columns.Shown(ui.ago, "Opened")
    resolved_at = columns.Shown(ui.ago, "Ended")


@page
def alert_list(request: Request) -> HttpResponse:
    rows = Alert.objects.visible_to(request.actor)
    menus = {"state": STATES, "rule": AlertRule.choices}
    context = {
        "listing": listing(request, rows, AlertFilter, AlertTable, menus, {"state": "open"}),
        "overdue": evaluation.overdue(request.actor),
    }
    return render(request, "monitoring/alerts.html", context)


@page
def alert_detail(request: Request, pk: int) -> HttpResponse:
    actor, alert = request.actor, _alert(request, pk)
    members = alert.members.visible_to(actor)
    names = (members if alert.resolved_at else members.open()).values_list("asset__name", flat=True)
    where = {"cluster": alert.cluster.name, "nodes": hostlist.fold(names)}
    end = alert.resolved_at or timezone.now()
    period = {"start": max(alert.opened_at, end - 5 * _LEAD_UP) - _LEAD_UP, "end": end}
    during = {name: at.isoformat(timespec="seconds") for name, at in period.items()}
    shown = excerpts.paged(
        request, "nodes", members.by_urgency().select_related("asset"), NODES_SHOWN
    )
    runbook = _RUNBOOKS.get(alert.rule, "")
    incident = {
        "title": str(alert),
        "symptom": runbook,
        "began_at": alert.opened_at.isoformat(timespec="seconds"),
        "evidence": "\n".join(str(member) for member in shown[:5]),
        "origin_kind": "alert",
        "origin_id": alert.pk,
    }
    job = job_lookup.jobs.visible(actor, alert.job_id) if alert.job_id else None
    subject: dict[str, object] = {"job": job.pk} if job else {**where}
    context = {
        "alert": alert,
        "state": AlertState(alert.state),  # type: ignore[attr-defined]
        "members": [(each, AlertState(each.state)) for each in shown],  # type: ignore[attr-defined]
        "shown": shown,
        "job": job,
        "silences": Silence.objects.visible_to(actor).active().covering(alert),
        "runbook": runbook,
        "charts_query": urlencode(where | during),
        "diagnosis_query": urlencode({**subject, **during} if alert.resolved_at else subject),
        "silence_query": urlencode(where | {"rule": alert.rule}),
        "incident_query": urlencode(where | incident),
    }
    return render(request, "monitoring/alert.html", context)


@action
def close(request: Request, pk: int) -> HttpResponse:
    alert = _alert(request, pk)
    with reporting(request, "It is closed."):
        alerts.close(request.actor, alert, reason(request))
    return redirect("alert", pk)


def _alert(request: Request, pk: int) -> Alert:
    return get_object_or_404(
        Alert.objects.visible_to(request.actor).select_related("cluster"), pk=pk
    )
