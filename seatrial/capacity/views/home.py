from collections import defaultdict

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render

from seatrial.capacity.selectors.team_home import Home
from seatrial.capacity.services import capacity_requests
from seatrial.capacity.usage import report
from seatrial.capacity.views import charts
from seatrial.changes.services import team_needs
from seatrial.core import excerpts
from seatrial.core.models import Team
from seatrial.core.services import people
from seatrial.core.views.base import Request, page

MAX_ITEMS = 8


def visible_team(request: Request, pk: int) -> Team:
    return get_object_or_404(people.teams_visible_to(request.actor), pk=pk)


@page
def team_home(request: Request, pk: int) -> HttpResponse:
    return render_home(request, visible_team(request, pk))


@page
def recent_use(request: Request, pk: int) -> HttpResponse:
    """The usage chart. It loads after the home page, because it reads weeks of jobs."""
    found = report.make(request.actor, team=visible_team(request, pk).name, with_telemetry=False)
    return render(request, "capacity/parts/chart.html", {"chart": charts.of_use(found)})


def render_home(request: Request, team: Team) -> HttpResponse:
    actor, home = request.actor, Home(request.actor, team)
    owned = {grant.team_id for grant in actor.ownerships if grant.team_id}
    clusters = report.clusters_of(actor, team)
    alerts = defaultdict(list)
    for each in home.alerts.select_related("asset", "alert"):
        alerts[each.alert].append(each.asset)
    troubled = sum(it.troubled for it in home.nodes)
    faults = home.faults.select_related("asset", "device")
    context = {
        "team": team,
        "home": home,
        "other_teams": Team.objects.filter(pk__in=owned).exclude(pk=team.pk),
        "owns": team.pk in owned,
        "nodes": excerpts.first(home.nodes, max(MAX_ITEMS, min(troubled, 50))),
        "faults": excerpts.paged(request, "faults", faults, MAX_ITEMS),
        "alerts": excerpts.paged(request, "alerts", list(alerts.items()), MAX_ITEMS),
        "waiting": excerpts.first(home.all_waiting, MAX_ITEMS),
        "requests": excerpts.first(home.requests, 4),
        "outages": excerpts.paged(request, "outages", list(home.outages.items()), MAX_ITEMS),
        "nodes_out": len({node for its in home.outages.values() for node in its}),
        "speaks": team_needs.may_speak_for(actor, team),
        "asks": any(capacity_requests.may_ask(actor, cluster.pk, team) for cluster in clusters),
    }
    return render(request, "capacity/home.html", context)
