"""Writing and editing a plan."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from seatrial.changes import preflight
from seatrial.changes.formats.plan import Plan
from seatrial.changes.forms import plan_targets
from seatrial.changes.forms.plan import PlanForm, cluster_of
from seatrial.changes.models import Change
from seatrial.changes.services import planning
from seatrial.changes.views import review
from seatrial.changes.views.detail import visible_change
from seatrial.core.permissions import Permission
from seatrial.core.views.base import Request, errors_on, form_page, page, posted


@form_page
def write(request: Request, pk: int | None = None) -> HttpResponse:
    """The query string fills the form in, so that other pages can link to a prepared plan."""
    actor, found = request.actor, None
    change = None if pk is None else visible_change(request, pk)
    if change:
        actor.require(Permission.OPERATE, change.cluster_id)
    form = PlanForm(actor, posted(request), values=request.GET.dict(), change=change)
    if form.is_valid():
        with errors_on(form):
            plan, intent = form.plan(), request.POST.get("intent")
            if intent != "save":
                cluster = change.cluster if change else form.take_cluster()
                authors = [*actor.people, *(change.contributors.all() if change else [])]
                checked = preflight.check(cluster, plan, authors)
                found = review.of_preflight(actor, plan, checked, change)
                form.mark(checked.blockers)
            # A plan that is blocked is shown as if checked, so that each blocker has its button.
            if found is None or (intent == "submit" and not found.blockers):
                with form.saving():
                    saved = _save(request, change, plan, submit=intent == "submit")
                return redirect("change", saved.pk)
    return render(request, "changes/write.html", {"form": form, "change": change, "review": found})


@page
def matches(request: Request) -> HttpResponse:
    """The nodes that the form's targets pick, as they stand."""
    found = plan_targets.matches(cluster_of(request.actor, request.GET), request.GET)
    return render(request, "changes/parts/matches.html", {"matches": found})


def _save(request: Request, change: Change | None, plan: Plan, *, submit: bool) -> Change:
    if change:
        planning.edit(request.actor, change, plan)
    change = change or planning.create(request.actor, plan)
    if submit:
        planning.submit(request.actor, change)
    messages.success(request, "Submitted for review." if submit else "Saved as a draft.")
    return change
