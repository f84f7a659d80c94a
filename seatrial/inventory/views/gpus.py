"""The list of GPUs, and one GPU's links and history."""

import django_tables2 as tables
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.html import format_html

from seatrial.core import excerpts, page_urls, related_rows, scoped_queries
from seatrial.core.actors import Actor
from seatrial.core.templatetags import ui
from seatrial.core.views import columns
from seatrial.core.views.base import Request, action, first_or_404, page, reason, reporting
from seatrial.core.views.lists import Table, listing
from seatrial.inventory.filters.nodes import GpuFilter
from seatrial.inventory.history.devices import stays
from seatrial.inventory.models import Device, Event
from seatrial.inventory.selectors import hardware
from seatrial.inventory.selectors.fleet_totals import FleetTotals
from seatrial.inventory.services import nodes
from seatrial.inventory.views import node_link_column

_RECORDS = {
    "events": "inventory.Event",
    "faults": "inventory.Fault",
    "instances": "inventory.Device",
}


class GpuTable(Table):
    node = node_link_column.node()
    label = tables.Column("GPU", attrs=columns.NOWRAP)
    state = tables.Column("State")
    model = tables.Column("Model")
    serial = tables.Column("Serial", attrs=columns.MONO)
    slot = tables.Column("PCI address", attrs=columns.MONO)
    memory_mib = columns.Shown(ui.gib, "Memory", attrs=columns.NOWRAP)
    vbios = tables.Column("VBIOS", attrs=columns.MONO)
    mig_enabled = columns.Shown(ui.on_off, "MIG")

    def records(self, page: QuerySet[Device]) -> QuerySet[Device]:
        own = (column.name for column in self.columns if column.name != "node")
        return page.only(*own, "asset__kind", "asset__name", "asset__transport")

    def render_label(self, record: Device) -> str:
        return format_html('<a href="{}">{}</a>', page_urls.of("gpu", record.pk), record.label)

    def render_state(self, record: Device) -> str:
        return ui.badge(record.state)


@page
def gpu_list(request: Request) -> HttpResponse:
    census = FleetTotals.for_request(request)
    found = listing(
        request,
        hardware.gpus(request.actor),
        GpuFilter,
        GpuTable,
        {
            "state": Device.State.choices,
            "cluster": census.distinct("cluster"),
            "pool": census.distinct("pool"),
            "model": census.distinct("gpu_model"),
            "vbios": census.running("vbios"),
            "mig_enabled": [("true", "MIG on"), ("false", "MIG off")],
        },
    )
    return render(request, "inventory/gpus.html", {"listing": found})


@scoped_queries.rows
def _with_node(actor: Actor, pk: int) -> QuerySet[Device]:
    return hardware.gpus(actor).select_related("asset__cluster").filter(pk=pk)


@page
def gpu_detail(request: Request, pk: int) -> HttpResponse:
    gpu = first_or_404(_with_node(request.actor, pk))
    has = related_rows.present(gpu, _RECORDS)
    events: excerpts.Rows[Event] = gpu.events.visible_to(request.actor) if has["events"] else []
    context = {
        "device": gpu,
        "has": has,
        "instances": gpu.children.fitted() if has["instances"] else [],
        "stays": stays(request.actor, gpu),
        "events": excerpts.paged(request, "events", events, 50),
    }
    return render(request, "inventory/gpu.html", context)


@action
def retire(request: Request, pk: int) -> HttpResponse:
    device = get_object_or_404(Device.objects.visible_to(request.actor), pk=pk)
    with reporting(request, f"{device} is marked as removed."):
        nodes.retire_device(request.actor, device, reason(request))
    return redirect("node", device.asset_id)
