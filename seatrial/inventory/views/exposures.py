"""The page of exposure to security bulletins, and its export."""

import json
from datetime import timedelta

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from seatrial.core import time_zones
from seatrial.core.filters.base import distinct
from seatrial.core.views import lists
from seatrial.core.views.base import Request, page
from seatrial.inventory import downloads
from seatrial.inventory.bulletins.exposure import ExposureState
from seatrial.inventory.filters.exposures import chosen_exposure, chosen_state
from seatrial.inventory.models import Allocation
from seatrial.inventory.selectors import exposure_history
from seatrial.inventory.selectors.exposure_history import Period
from seatrial.inventory.selectors.exposures import FleetExposure
from seatrial.inventory.views.node_menus import node_menus


@page
def overview(request: Request) -> HttpResponse:
    fleet, state = chosen_exposure(request), chosen_state(request)
    history, pools = exposure_history.periods(request.actor, fleet), fleet.by_pool()
    context = {
        "fleet": fleet,
        "menus": [*node_menus(request), *_menus(request, fleet)],
        "bulletins": fleet.by_bulletin(),
        "pools": pools,
        "teams": fleet.by_team(request.actor),
        "several_clusters": len({each.cluster for each in pools}) > 1,
        "chart": history and _chart(history, fleet.total.states[ExposureState.EXPOSED]),
        "most_exposed": max((each.most_exposed for each in history), default=0),
        "state": state,
        "page": Paginator(fleet.rows(state), lists.PAGE_SIZE).get_page(request.GET.get("page")),
    }
    return render(request, "inventory/exposures/overview.html", context)


@page
def export(request: Request) -> HttpResponse:
    return downloads.exposures(request.actor, chosen_exposure(request), chosen_state(request))


def _menus(request: Request, fleet: FleetExposure) -> list[lists.Menu]:
    teams = distinct(Allocation.objects.visible_to(request.actor).current(), "team__name")
    bulletins = (
        each.bulletin.bulletin_id
        for cohort in fleet.cohorts
        for each in fleet.bulletins.against(cohort.cluster_id, cohort.simulated, cohort.driver)
    )
    menus = []
    for name, options in {"team": teams, "bulletin": list(bulletins)}.items():
        chosen = request.GET.get(name, "")
        names = dict.fromkeys(filter(None, [*options, chosen]))
        if len(names) > 1 or chosen:
            menus.append(lists.Menu(name, name.capitalize(), [(x, x) for x in names], chosen))
    return menus


def _chart(history: list[Period], exposed_now: int) -> str:
    """What `column-charts.js` draws: a bar for each period, and one for now."""
    short = history[-1].end - history[0].start <= timedelta(days=1)
    columns = []
    for period in history:
        start = timezone.localtime(period.start)
        label = time_zones.in_words(start, pattern="%H:%M") if short else f"{start.day} {start:%b}"
        words = f"From {time_zones.in_words(start)}: at most {period.most_exposed:,} exposed"
        columns.append({"label": label, "words": words})
    columns.append({"label": "Now", "words": f"Now: {exposed_now:,} exposed"})
    values = [*(period.most_exposed for period in history), exposed_now]
    return json.dumps({"columns": columns, "series": [{"tone": "bad", "values": values}]})
