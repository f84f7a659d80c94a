"""The buttons of a change's page."""

from collections.abc import Callable
from functools import partial

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect

from seatrial.changes.selectors import change_overview
from seatrial.changes.services import approval, cause_search, planning, rollout_controls
from seatrial.changes.views.detail import visible_change
from seatrial.core.errors import Invalid
from seatrial.core.permissions import Permission
from seatrial.core.text import is_number
from seatrial.core.views.base import Request, action, back, reason, reporting


@action
def submit(request: Request, pk: int) -> HttpResponse:
    with reporting(request, "Submitted for review."):
        planning.submit(request.actor, visible_change(request, pk))
    return redirect("change", pk)


@action
def answer(request: Request, pk: int) -> HttpResponse:
    change, given = visible_change(request, pk), request.POST
    approval.require_reviewer(request.actor, change)
    sees_all = change_overview.sees_all(request.actor, change)
    read = given.get("last_comment", "")
    approve = partial(
        approval.approve, last_comment=int(read) if is_number(read, max_digits=18) else None
    )
    services: dict[str, Callable[..., None]] = {
        "approve": approve,
        "exception": partial(approve, exception=True),
        "reject": approval.reject,
    }
    service, revision = services.get(given.get("answer", "")), given.get("revision", "")
    if service is None or not is_number(revision, max_digits=9):
        raise Invalid("Approve or reject a revision, by its number.")
    done = "Rejected." if service is approval.reject else "Approved."
    with reporting(request, done):
        service(request.actor, change, revision=int(revision), comment=reason(request, "comment"))
    # A draft touches nobody's nodes, so an owner who rejected it can no longer see it.
    return redirect("change", pk) if change.revision or sees_all else redirect("changes")


@action
def pause(request: Request, pk: int) -> HttpResponse:
    with reporting(request, "Paused. Nodes that have started will finish."):
        rollout_controls.pause(request.actor, visible_change(request, pk), reason(request))
    return back(request, "change", pk)


@action
def resume(request: Request, pk: int) -> HttpResponse:
    with reporting(request, "Resumed."):
        rollout_controls.resume(request.actor, visible_change(request, pk))
    return back(request, "change", pk)


@action
def cancel(request: Request, pk: int) -> HttpResponse:
    with reporting(request, "Cancelled. No more nodes will start."):
        rollout_controls.cancel(request.actor, visible_change(request, pk), reason(request))
    return back(request, "change", pk)


@action
def roll_back(request: Request, pk: int) -> HttpResponse:
    change, overridden = visible_change(request, pk), request.POST.getlist("override_freezes")
    with reporting(request):
        rollout_controls.roll_back(request.actor, change, reason(request), overridden)
        if change.waiting_for:
            advice = "To override the freeze, choose Roll back again."
            messages.warning(request, f"You ordered a rollback, but a freeze holds it up. {advice}")
        else:
            messages.success(request, "You ordered a rollback of every node that it changed.")
    return back(request, "change", pk)


@action
def decide(request: Request, pk: int, unit_id: int) -> HttpResponse:
    change = visible_change(request, pk)
    request.actor.require(Permission.OPERATE, change.cluster_id)
    unit = get_object_or_404(change.units, pk=unit_id)
    with reporting(request, f"Recorded your decision about {unit}."):
        rollout_controls.decide(
            request.actor, unit, request.POST.get("decision", ""), reason(request)
        )
    return back(request, "change", pk)


@action
def clone(request: Request, pk: int) -> HttpResponse:
    return redirect("change-edit", planning.clone(request.actor, visible_change(request, pk)).pk)


@action
def find_cause(request: Request, pk: int) -> HttpResponse:
    with reporting(request, "Drafted a change to find the cause. Submit it for review."):
        pk = cause_search.draft(request.actor, visible_change(request, pk)).pk
    return redirect("change", pk)


@action
def review_emergency(request: Request, pk: int) -> HttpResponse:
    with reporting(request, "Recorded your review."):
        approval.review_emergency(request.actor, visible_change(request, pk), reason(request))
    return redirect("change", pk)
