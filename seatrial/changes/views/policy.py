from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from seatrial.changes.formats.procedure import RISKS
from seatrial.changes.forms.policy import TERMS, PolicyForm
from seatrial.changes.services import policy
from seatrial.core.errors import about
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.core.views.base import Request, action, errors_on, page, show_form


@page
def policies(request: Request) -> HttpResponse:
    request.actor.require_somewhere(Permission.READ)
    readable = clusters.where(request.actor, Permission.READ)
    rows = [(each, policy.of(each).values(), PolicyForm(row=each)) for each in readable]
    return render(request, "changes/policy.html", {"clusters": rows})


@action
def configure(request: Request, pk: int) -> HttpResponse:
    cluster = get_object_or_404(clusters.where(request.actor, Permission.ADMINISTER), pk=pk)
    form = PolicyForm(request.POST, row=cluster)
    if form.is_valid():
        with errors_on(form), form.saving():
            for risk in RISKS:
                terms = {name: form.cleaned_data[f"{risk}-{name}"] for name in TERMS}
                with about(f"{risk}-approvers"):
                    policy.configure(request.actor, cluster, risk, **terms)
            messages.success(request, f"Saved the policy of {cluster}.")
            return redirect("policy")
    return show_form(request, form, f"Approval policy of {cluster}", "Save")
