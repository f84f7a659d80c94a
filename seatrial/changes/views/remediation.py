"""Drafting a change from a pool's drift, or from the nodes' exposure to security bulletins."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect

from seatrial.changes.services import remediation, security_fixes
from seatrial.core.views.base import Request, action, back, reporting
from seatrial.inventory.filters.exposures import chosen_exposure
from seatrial.inventory.views.pools import visible_pools


@action
def draft(request: Request, pk: int) -> HttpResponse:
    pool = get_object_or_404(visible_pools(request), pk=pk)
    component, procedure = (request.POST.get(name, "") for name in ("component", "procedure"))
    with reporting(request):
        return _show(request, remediation.draft(request.actor, pool, component, procedure))
    return back(request, "drift")


@action
def draft_fix(request: Request) -> HttpResponse:
    """The query string chooses the nodes, as on the page, and the button one of their fixes."""
    with reporting(request):
        fleet, only = chosen_exposure(request), request.POST.get("fix", "")
        drafts = security_fixes.draft(request.actor, fleet, only=only)
        pages = [_show(request, each, one_of_several=len(drafts) > 1) for each in drafts]
        return redirect("changes") if pages[1:] else pages[0]
    return back(request, "exposures")


def _show(
    request: Request, drafted: remediation.Draft, *, one_of_several: bool = False
) -> HttpResponse:
    wanted = ", ".join(["a window", *remediation.missing_parameters(drafted.change)])
    saved = f"Saved {drafted.change.reference}" if one_of_several else "Saved"
    messages.success(request, f"{saved} as a draft. Before you submit it, choose: {wanted}.")
    for sentence in drafted.not_covered:
        messages.warning(request, f"Not covered: {sentence}")
    return redirect("change", drafted.change.pk)
