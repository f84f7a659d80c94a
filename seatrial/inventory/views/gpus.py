"""The list of GPUs, and one GPU's links and history."""

import django_tables2 as tables
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from seatrial.core import excerpts
from seatrial.core.templatetags import ui
from seatrial.core.views import columns
from seatrial.core.views.base import Request, action, page, reason, reporting
from seatrial.core.views.lists import Table, listing
from seatrial.inventory.filters.nodes import GpuFilter
from seatrial.inventory.history.devices import stays
from seatrial.inventory.models import Device
from seatrial.inventory.selectors import hardware
from seatrial.inventory.selectors.fleet_totals import FleetTotals
from seatrial.inventory.services import nodes
from seatrial.inventory.views import node_link_column


class GpuTable(Table):
    node = node_link_column.node()
    label = tables.Column("GPU", linkify=("gpu", [tables.A("pk")]), attrs=columns.NOWRAP)
    state = columns.Shown(lambda label: ui.badge(label.lower()), "State")
    model = tables.Column("Model")
    serial = tables.Column("Serial", attrs=columns.MONO)
    slot = tables.Column("PCI address", attrs=columns.MONO)
    memory_mib = columns.Shown(ui.gib, "Memory", attrs=columns.NOWRAP)
    vbios = tables.Column("VBIOS", attrs=columns.MONO)
    mig_enabled = columns.Shown(ui.on_off, "MIG")


@page
def gpu_list(request: Request) -> HttpResponse:
    census = FleetTotals.of(request.actor)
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


@page
def gpu_detail(request: Request, pk: int) -> HttpResponse:
    gpu = get_object_or_404(hardware.gpus(request.actor), pk=pk)
    context = {
        "device": gpu,
        "instances": gpu.children.fitted(),
        "stays": stays(request.actor, gpu),
        "events": excerpts.paged(request, "events", gpu.events.visible_to(request.actor), 50),
    }
    return render(request, "inventory/gpu.html", context)


@action
def retire(request: Request, pk: int) -> HttpResponse:
    device = get_object_or_404(Device.objects.visible_to(request.actor), pk=pk)
    with reporting(request, f"{device} is marked as removed."):
        nodes.retire_device(request.actor, device, reason(request))
    return redirect("node", device.asset_id)
