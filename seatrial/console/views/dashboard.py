"""The dashboard: what needs attention, and then the state of the fleet."""

from django.http import HttpResponse
from django.shortcuts import render

from seatrial.capacity.views.home import render_home
from seatrial.changes.attention import Reviews
from seatrial.changes.models import Change
from seatrial.changes.views.progress import with_progress
from seatrial.core import excerpts
from seatrial.core.permissions import Permission
from seatrial.core.services import people
from seatrial.core.views.base import Request, page
from seatrial.inventory.attention import TroubledSources
from seatrial.inventory.formats.snapshot import COMPONENTS
from seatrial.inventory.models import Hold, Source
from seatrial.inventory.models.assets import Status
from seatrial.inventory.selectors.fleet_totals import FleetTotals
from seatrial.inventory.views import rack_map

MAX_ITEMS = 8


@page
def first_page(request: Request) -> HttpResponse:
    """The dashboard or, for someone who only owns teams, the home page of their first team."""
    actor = request.actor
    if actor.ownerships and not actor.can_somewhere(Permission.READ):
        return render_home(request, people.teams_visible_to(actor)[0])
    return _dashboard(request)


def _dashboard(request: Request) -> HttpResponse:
    actor = request.actor
    census, fleet = FleetTotals.of(actor), rack_map.draw(actor)
    changes = Change.objects.visible_to(actor).select_related("author", "revision__window")
    open_changes = changes.filter(state__in=[*Change.LIVE, Change.State.IN_REVIEW])
    held = Hold.objects.visible_to(actor).active().exclude(kind__in=Hold.WORK)
    # Every reader is told of these two, unless Needs attention tells them already.
    sources = Source.objects.visible_to(actor).exclude(TroubledSources.mended_by(actor))
    emergencies = changes.filter(actor.clusters_where(Permission.READ), needs_review=True)
    context = {
        "node_count": sum(fleet.tally.values()),
        "gpu_count": sum(group.gpus for group in census.nodes),
        "in_service": fleet.tally.get(Status.IN_SERVICE, 0),
        "picture": fleet,
        "troubled_sources": sources.troubled(),
        "emergencies": emergencies.exclude(pk__in=Reviews().rows(actor).values("pk")),
        "changes": with_progress(actor, shown := excerpts.first(open_changes, MAX_ITEMS)),
        "open_changes": shown,
        "running_count": changes.filter(state=Change.State.RUNNING).count(),
        "holds": excerpts.first(held.select_related("asset", "placed_by"), MAX_ITEMS),
        "held_count": held.order_by().values("asset").distinct().count(),
        "versions": [
            (component, COMPONENTS[component], versions[:4], len(versions[4:]))
            for component, versions in FleetTotals(census.nodes).versions_in_use().items()
        ],
    }
    return render(request, "console/dashboard.html", context)
