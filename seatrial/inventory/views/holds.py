"""The list of holds, and releasing one."""

from datetime import datetime

import django_tables2 as tables
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render

from seatrial.core.forms.moments import read_moment
from seatrial.core.templatetags import ui
from seatrial.core.views import columns
from seatrial.core.views.base import Request, action, back, page, reason, reporting
from seatrial.core.views.lists import listing
from seatrial.inventory.filters.nodes import HoldFilter
from seatrial.inventory.models import Hold
from seatrial.inventory.services import holds
from seatrial.inventory.templatetags import inventory
from seatrial.inventory.views import node_link_column, selection


class HoldTable(selection.Tickable):
    node = node_link_column.node()
    kind = tables.Column("Kind", attrs=columns.NOWRAP)
    reason = tables.Column("Reason", orderable=False)
    holder = tables.Column("Holder", orderable=False, empty_values=())
    placed_at = columns.Shown(ui.ago, "Placed")
    expected_end = columns.Shown(ui.when, "Expected end")
    released_at = columns.Shown(ui.ago, "Released")
    release = columns.Part("inventory/parts/release.html", "hold")

    def render_holder(self, record: Hold) -> str:
        return inventory.cause_link(record) or str(record.placed_by or "Seatrial")


@page
def hold_list(request: Request) -> HttpResponse:
    rows = Hold.objects.visible_to(request.actor).select_related("asset", "placed_by")
    menus = {"active": [("true", "In force"), ("false", "Released")], "kind": Hold.Kind.choices}
    found = listing(request, rows, HoldFilter, HoldTable, menus, {"active": "true"})
    return render(request, "inventory/holds.html", {"listing": found})


def expected_end(request: Request) -> datetime | None:
    """What was typed into `inventory/parts/expected_end.html`."""
    return read_moment(request.POST, "expected_end")


@action
def set_expected_end(request: Request, pk: int) -> HttpResponse:
    hold = get_object_or_404(Hold.objects.visible_to(request.actor), pk=pk)
    with reporting(request, f"Saved when {hold.asset} is expected back."):
        holds.set_expected_end(request.actor, hold, expected_end(request))
    return back(request, "holds")


@action
def release(request: Request, pk: int) -> HttpResponse:
    hold = get_object_or_404(Hold.objects.visible_to(request.actor), pk=pk)
    with reporting(request, f"Released the hold on {hold.asset}."):
        holds.release(request.actor, hold, reason(request))
    return back(request, "holds")
