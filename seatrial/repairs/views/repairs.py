"""The list of repairs, a repair's page, and what an operator does there."""

from typing import Any

import django_tables2 as tables
from django.db.models import F
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.html import format_html

from seatrial.core import excerpts
from seatrial.core.filters.base import distinct
from seatrial.core.permissions import Permission
from seatrial.core.templatetags import ui
from seatrial.core.views import columns
from seatrial.core.views.base import (
    Request,
    action,
    errors_on,
    form_page,
    page,
    posted,
    reason,
    reporting,
    show_form,
    stream_cursors,
)
from seatrial.core.views.lists import Options, Table, listing
from seatrial.inventory.faults import automatic_holds
from seatrial.inventory.models import Asset
from seatrial.inventory.views import node_link_column
from seatrial.repairs import downloads, next_steps, services
from seatrial.repairs.filters import RepairFilter
from seatrial.repairs.forms import TicketForm
from seatrial.repairs.models import Repair
from seatrial.repairs.selectors.overview import Overview
from seatrial.repairs.templatetags.repairs import repair_badge


class RepairTable(Table):
    reference = tables.Column(
        "Repair", linkify=("repair", [tables.A("pk")]), order_by="pk", attrs=columns.NOWRAP
    )
    node = node_link_column.node()
    cause = tables.Column("Cause")
    state = tables.Column("State")
    next_rung = tables.Column("Next step", orderable=False)
    opened_at = columns.Shown(ui.when, "Opened")
    state_since = columns.Shown(ui.ago, "In this state since")

    def render_state(self, record: Repair) -> str:
        return repair_badge(record)

    def render_next_rung(self, record: Repair) -> str:
        if offer := next_steps.offer(record):
            return offer.button
        if record.state != Repair.State.AWAITING_PART:
            return "–"
        if not self.request.actor.can(Permission.READ, record.asset.cluster_id):
            return "The vendor's work"
        return format_html("Ticket {}", record.ticket) if record.ticket else "Open a ticket"


@page
def repair_list(request: Request) -> HttpResponse:
    rows = Repair.objects.visible_to(request.actor).select_related("asset")
    # One that has waited weeks for a part stays on the first page.
    rows = rows.order_by(F("ended_at").desc(nulls_first=True), "-pk")
    menus: dict[str, Options] = {
        "open": [("true", "Open"), ("false", "Ended")],
        "state": Repair.State.choices,
        "cause": distinct(rows, "cause"),
        "pool": distinct(rows, "asset__pool__name"),
        "cluster": distinct(rows, "asset__cluster__name"),
    }
    context = {
        "listing": listing(request, rows, RepairFilter, RepairTable, menus),
        "policies": automatic_holds.policies(request.actor),
    }
    return render(request, "repairs/repairs.html", context)


@page
def detail(request: Request, pk: int) -> HttpResponse:
    overview = Overview(request.actor, repair := _repair(request, pk))
    follow = stream_cursors(*overview.streams)
    repair.refresh_from_db()
    log = excerpts.paged(request, "log", overview.log, excerpts.PAGE_SIZE)
    context = {"repair": repair, "it": overview, "follow": follow, "log": log}
    return render(request, "repairs/repair.html", context)


@action
def open_repair(request: Request, pk: int) -> HttpResponse:
    node = get_object_or_404(Asset.objects.visible_to(request.actor).nodes(), pk=pk)
    with reporting(request):
        return redirect("repair", services.open_repair(request.actor, node, reason(request)).pk)
    return redirect("node", pk)


@action
def allow(request: Request, pk: int) -> HttpResponse:
    """The form says what the person saw, so a page that has gone stale allows nothing more."""
    repair, unseen = _repair(request, pk), "unseen" in request.POST
    with reporting(request):
        services.allow(request.actor, repair, request.POST.get("rung", ""), unseen=unseen)
    return redirect("repair", pk)


@action
def bring_back(request: Request, pk: int) -> HttpResponse:
    with reporting(request):
        services.bring_back(request.actor, _repair(request, pk))
    return redirect("repair", pk)


@action
def close(request: Request, pk: int) -> HttpResponse:
    with reporting(request):
        services.close(request.actor, _repair(request, pk), reason(request))
    return redirect("repair", pk)


@form_page
def ticket(request: Request, pk: int) -> HttpResponse:
    repair = _repair(request, pk)
    request.actor.require(Permission.OPERATE, repair.asset.cluster_id)
    form = TicketForm(posted(request), row=repair)
    if form.is_valid():
        with errors_on(form), form.saving():
            services.set_ticket(request.actor, repair, **form.cleaned_data)
            return redirect("repair", pk)
    return show_form(request, form, f"The vendor's ticket for {repair}", "Save")


@page
def bundle(request: Request, pk: int) -> Any:
    return downloads.bundle(request.actor, _repair(request, pk))


def _repair(request: Request, pk: int) -> Repair:
    visible = Repair.objects.visible_to(request.actor).select_related("asset")
    return get_object_or_404(visible, pk=pk)
