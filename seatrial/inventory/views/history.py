"""What changed in a period, and two nodes or two times side by side."""

from datetime import timedelta

from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from seatrial.core import excerpts
from seatrial.core.views.base import Request, errors_on, page
from seatrial.inventory.filters.node_selection import chosen_nodes
from seatrial.inventory.forms.history import ComparisonForm, PeriodForm
from seatrial.inventory.history import differences, states
from seatrial.inventory.views.node_menus import node_menus

USUAL_PERIOD = timedelta(days=30)
SHOWN = 300


@page
def what_changed(request: Request) -> HttpResponse:
    given = request.GET.dict()
    if not given.get("since"):
        given["since"] = (timezone.now() - USUAL_PERIOD).isoformat(timespec="minutes")
    form, found = PeriodForm(given), []
    if form.is_valid():
        with errors_on(form):
            found = differences.between(request.actor, chosen_nodes(request), **form.cleaned_data)
    context = {
        "form": form,
        "menus": node_menus(request),
        "differences": excerpts.paged(request, "differences", found, SHOWN),
    }
    return render(request, "inventory/history.html", context)


@page
def compare(request: Request) -> HttpResponse:
    form, comparison, lines = ComparisonForm(request.GET or None), None, []
    if form.is_valid():
        with errors_on(form):
            with_same = form.cleaned_data.pop("same")
            comparison = states.compare(request.actor, **form.cleaned_data)
            lines = [
                each
                for each in comparison.lines
                if each.differs or with_same or comparison.is_one_sided
            ]
    context = {"form": form, "comparison": comparison, "lines": lines}
    return render(request, "inventory/compare.html", context)
