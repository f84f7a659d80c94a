from django.http import HttpResponse
from django.shortcuts import render

from seatrial.changes.selectors import change_overview
from seatrial.changes.services import rehearsals
from seatrial.changes.views import review
from seatrial.changes.views.detail import cursors_of, visible_change
from seatrial.core.permissions import Permission
from seatrial.core.views.base import Request, action, back, page, reporting


@action
def rehearse(request: Request, pk: int) -> HttpResponse:
    with reporting(request):
        rehearsals.start(request.actor, visible_change(request, pk))
    return back(request, "change", pk)


@page
def results(request: Request, pk: int) -> HttpResponse:
    follow = cursors_of(request.actor, visible_change(request, pk))
    change = visible_change(request, pk)
    request.actor.require(Permission.READ, change.cluster_id)
    found = review.of_change(request.actor, change, change_overview.targets(request.actor, change))
    context = {
        "change": change,
        "operates": request.actor.can(Permission.OPERATE, change.cluster_id),
        "follow": follow,
        "review": found,
        "rehearsal": found.rehearsal,
    }
    return render(request, "changes/rehearsal.html", context)
