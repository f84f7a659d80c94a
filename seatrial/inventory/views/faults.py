"""Faults, and the breaker of automatic holds."""

import django_tables2 as tables
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from seatrial.core import excerpts
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.core.templatetags import ui
from seatrial.core.views import columns
from seatrial.core.views.base import (
    Request,
    action,
    back,
    page,
    reason,
    reporting,
)
from seatrial.core.views.lists import Table, listing
from seatrial.inventory.faults import automatic_holds, recording
from seatrial.inventory.faults.chart_period import charts_query
from seatrial.inventory.filters.faults import FaultFilter
from seatrial.inventory.models import Device, Fault
from seatrial.inventory.services import faults
from seatrial.inventory.templatetags.inventory import in_repair
from seatrial.inventory.views import node_link_column


class FaultTable(Table):
    at = columns.Shown(ui.when, "When")
    node = node_link_column.node()
    severity = columns.Shown(lambda label: ui.badge(label.lower()), "Severity")
    summary = tables.Column("What", linkify=("fault", [tables.A("pk")]), orderable=False)
    occurrence = tables.Column("In 30 days", attrs=columns.NUMBER)
    action = tables.Column("Next step", attrs=columns.NOWRAP)
    state = tables.Column("State", orderable=False)

    def render_state(self, record: Fault) -> str:
        return record.state.capitalize() if record.is_hardware else "–"


@page
def fault_list(request: Request) -> HttpResponse:
    rows = Fault.objects.visible_to(request.actor).select_related("asset")
    menus = {
        "open": [("true", "Open"), ("false", "Over")],
        "severity": Fault.Severity.choices,
        "kind": Fault.Kind.choices,
    }
    context = {
        "listing": listing(request, rows, FaultFilter, FaultTable, menus),
        "policies": automatic_holds.policies(request.actor),
    }
    return render(request, "inventory/faults/faults.html", context)


@page
def detail(request: Request, pk: int) -> HttpResponse:
    actor = request.actor
    visible = Fault.objects.visible_to(actor).select_related("asset__cluster", "device")
    fault = get_object_or_404(visible, pk=pk)
    others = visible.exclude(pk=pk)
    alike = others.filter(pk__in=recording.alike(fault).values("pk"))
    nearby = others.around(fault).exclude(pk__in=alike.values("pk"))
    context = {
        "fault": fault,
        "in_repair": bool(in_repair([fault])),
        "reads": actor.can(Permission.READ, fault.asset.cluster_id),
        "has_gpu_page": Device.objects.visible_to(actor).gpus().filter(faults=fault).exists(),
        "alike": excerpts.paged(request, "alike", alike, 20),
        "nearby": excerpts.paged(request, "nearby", nearby, 20),
        "charts": charts_query(fault.asset.cluster, [fault.asset], fault.at, fault.last_at),
    }
    return render(request, "inventory/faults/fault.html", context)


@action
def resolve(request: Request, pk: int) -> HttpResponse:
    fault = get_object_or_404(Fault.objects.visible_to(request.actor), pk=pk)
    with reporting(request, "The fault is resolved."):
        faults.resolve(request.actor, fault, reason(request))
    return redirect("fault", pk)


@action
def reset_breaker(request: Request, pk: int) -> HttpResponse:
    with reporting(request, "The breaker is reset. New critical faults hold their nodes again."):
        automatic_holds.reset_breaker(request.actor, _cluster(request, pk), reason(request))
    return back(request, "faults")


def _cluster(request: Request, pk: int) -> Cluster:
    return get_object_or_404(clusters.where(request.actor, Permission.READ), pk=pk)
