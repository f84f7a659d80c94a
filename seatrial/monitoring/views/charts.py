"""Charts of some nodes' GPUs and hosts. The browser fetches the values from the API."""

from datetime import timedelta
from urllib.parse import urlencode

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone

from seatrial.core.views.base import Request, errors_on, page
from seatrial.inventory.filters.node_selection import listed_nodes
from seatrial.inventory.formats import hostlist
from seatrial.inventory.views.node_menus import node_menus
from seatrial.monitoring.forms import ChartForm
from seatrial.monitoring.selectors import chart_data
from seatrial.monitoring.telemetry import metrics

_RANGES = {1: "1 hour", 3: "3 hours", 24: "1 day", 168: "1 week", 720: "30 days"}
# Sizes and limits hardly move, so the heat map and the API have them, and no chart does.
_UNCHARTED = ("memory_total", "power_limit")


@page
def of_nodes(request: Request) -> HttpResponse:
    form = ChartForm(request.GET)
    context: dict[str, object] = {
        "form": form,
        "menus": [menu for menu in node_menus(request) if menu.name == "cluster"],
        "ranges": _RANGES.items(),
    }
    if form.is_valid() and form.cleaned_data["nodes"]:
        with errors_on(form):
            context |= _charts(request, form)
    return render(request, "monitoring/charts.html", context)


def _charts(request: Request, form: ChartForm) -> dict[str, object]:
    given, cluster = form.cleaned_data, request.GET.get("cluster", "")
    nodes = listed_nodes(request.actor, given["nodes"], cluster)
    hours = given["hours"] or chart_data.USUAL_PERIOD // timedelta(hours=1)
    start, end = chart_data.period(given["start"], given["end"], timedelta(hours=hours))
    shown, rest = nodes[: chart_data.MAX_NODES], nodes[chart_data.MAX_NODES :]
    query = {"cluster": cluster, "start": start.isoformat()}
    asked = query | {"nodes": hostlist.fold(node.name for node in shown)}
    if given["end"]:
        asked["end"] = end.isoformat()
    return {
        "nodes": shown,
        "rest": rest,
        "hours": None if given["start"] or given["end"] else hours,
        "diagnose": urlencode(query | {"nodes": given["nodes"], "end": end.isoformat()}),
        "setup": {
            "url": f"{reverse('api:telemetry-list')}?{urlencode(asked)}",
            "live": not given["end"],
            "zone": timezone.get_current_timezone_name(),
            "metrics": [vars(each) for each in metrics.ALL.values() if each.key not in _UNCHARTED],
            "throttles": list(metrics.THROTTLES.items()),
            "links": {kind: reverse(kind, args=[0]) for kind in ("change", "run", "fault")},
        },
    }
