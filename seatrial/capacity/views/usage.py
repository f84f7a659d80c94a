from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render

from seatrial.capacity import downloads
from seatrial.capacity.forms import UsageForm
from seatrial.capacity.usage import periods
from seatrial.capacity.usage import report as reports
from seatrial.capacity.views import charts
from seatrial.core.errors import Invalid
from seatrial.core.services import people
from seatrial.core.views.base import Request, errors_on, page


@page
def report(request: Request) -> HttpResponse:
    form, found = UsageForm(request.GET), None
    if form.is_valid():
        with errors_on(form):
            found = reports.make(request.actor, **form.cleaned_data)
    context = {
        "report": found,
        "site_zone": settings.TIME_ZONE,
        "form": form,
        "teams": people.teams_visible_to(request.actor),
        "clusters": reports.clusters_of(request.actor, found.team if found else None),
        "steps": periods.STEPS.items(),
        "charts": charts.of_report(found) if found else [],
    }
    return render(request, "capacity/usage.html", context)


@page
def download(request: Request) -> HttpResponse:
    form = UsageForm(request.GET)
    if not form.is_valid():
        raise Invalid(*form.problems)
    return downloads.usage(reports.make(request.actor, **form.cleaned_data))
