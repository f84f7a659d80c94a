"""A cluster's page for automatic holds and repairs. Operators set one, administrators the other."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from seatrial.core import excerpts
from seatrial.core.models import AuditEntry, Cluster
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.core.views.base import Request, errors_on, form_page, posted
from seatrial.inventory.faults import automatic_holds
from seatrial.inventory.forms.faults import HoldPolicyForm
from seatrial.repairs import services
from seatrial.repairs.forms import RepairPolicyForm
from seatrial.repairs.models import RepairPolicy

_SETTINGS = ("hold_policy.set", "repair_policy.set")


@form_page
def holds(request: Request, pk: int) -> HttpResponse:
    cluster = _cluster(request, pk)
    if request.method != "POST":
        return _show(request, cluster)
    request.actor.require(Permission.OPERATE, cluster.pk)
    form = HoldPolicyForm(posted(request), row=cluster)
    if form.is_valid():
        with errors_on(form), form.saving():
            automatic_holds.configure(request.actor, cluster, **form.cleaned_data)
            messages.success(request, f"Saved the automatic holds of {cluster}.")
            return redirect("hold-policy", pk)
    return _show(request, cluster, hold_form=form)


@form_page
def repairs(request: Request, pk: int) -> HttpResponse:
    cluster = _cluster(request, pk)
    if request.method != "POST":
        return redirect("hold-policy", pk)
    request.actor.require(Permission.ADMINISTER, cluster.pk)
    form = RepairPolicyForm(posted(request), row=cluster)
    if form.is_valid():
        with errors_on(form), form.saving():
            services.set_policy(request.actor, cluster, **form.cleaned_data)
            messages.success(request, f"Saved the repair policy of {cluster}.")
            return redirect("hold-policy", pk)
    return _show(request, cluster, repair_form=form)


def _show(
    request: Request,
    cluster: Cluster,
    hold_form: HoldPolicyForm | None = None,
    repair_form: RepairPolicyForm | None = None,
) -> HttpResponse:
    hold_policy = automatic_holds.policy_of(cluster)
    record = AuditEntry.objects.filter(cluster=cluster)
    advised = {"enabled": True} if hold_policy.unasked else {}
    context = {
        "cluster": cluster,
        "hold_policy": hold_policy,
        "repair_policy": RepairPolicy.of(cluster),
        "hold_form": hold_form or HoldPolicyForm(row=cluster, initial=advised),
        "repair_form": repair_form or RepairPolicyForm(row=cluster),
        "record": excerpts.paged(request, "record", record.filter(action__in=_SETTINGS), 5),
    }
    return render(request, "repairs/policy.html", context)


def _cluster(request: Request, pk: int) -> Cluster:
    return get_object_or_404(clusters.where(request.actor, Permission.READ), pk=pk)
