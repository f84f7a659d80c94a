"""Pages for runbooks, and for recurring faults and incidents."""

from urllib.parse import urlencode

from django.http import Http404, HttpResponse
from django.shortcuts import render

from seatrial.core import excerpts
from seatrial.core.views.base import Request, page
from seatrial.incidents import runbooks
from seatrial.incidents.selectors import recurring

_SHOWN = 50
_PERIODS = {"7": 7, "30": 30, "90": 90, "365": 365}


@page
def runbook_list(request: Request) -> HttpResponse:
    return render(request, "incidents/runbooks.html", {"catalog": runbooks.catalog()})


@page
def runbook(request: Request, slug: str) -> HttpResponse:
    catalog = runbooks.catalog()
    if slug not in catalog.runbooks:
        raise Http404
    context = {"runbook": catalog.runbooks[slug], "problem": catalog.broken.get(f"{slug}.md")}
    return render(request, "incidents/runbook.html", context)


@page
def recurring_faults(request: Request) -> HttpResponse:
    found = recurring.find(request.actor, _PERIODS.get(request.GET.get("days", ""), recurring.DAYS))
    symptoms = [(each, urlencode(each.filters)) for each in found.symptoms]
    context = {
        "found": found,
        "periods": _PERIODS.values(),
        "devices": excerpts.paged(request, "devices", found.devices, _SHOWN),
        "nodes": excerpts.paged(request, "nodes", found.nodes, _SHOWN),
        "symptoms": excerpts.paged(request, "symptoms", symptoms, _SHOWN),
    }
    return render(request, "incidents/recurring.html", context)
