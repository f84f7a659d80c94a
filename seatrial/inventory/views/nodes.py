"""The list of nodes, one node, and what can be done to it."""

from collections import defaultdict
from dataclasses import dataclass

import django_tables2 as tables
from django.conf import settings
from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.html import format_html

from seatrial.core import excerpts, related_rows, scoped_queries
from seatrial.core.actors import Actor
from seatrial.core.permissions import Permission
from seatrial.core.services import people
from seatrial.core.templatetags import ui
from seatrial.core.text import count
from seatrial.core.views import columns
from seatrial.core.views.base import (
    Request,
    action,
    errors_on,
    first_or_404,
    form_page,
    page,
    posted,
    reason,
    reporting,
    show_form,
)
from seatrial.core.views.lists import listing
from seatrial.inventory.corrections import twins
from seatrial.inventory.filters.nodes import NodeFilter
from seatrial.inventory.formats.snapshot import COMPONENTS
from seatrial.inventory.forms.nodes import MembershipForm
from seatrial.inventory.models import Allocation, Asset, Event, Version
from seatrial.inventory.models.assets import Status
from seatrial.inventory.selectors import hardware
from seatrial.inventory.selectors.fleet_totals import FleetTotals
from seatrial.inventory.selectors.node_hardware import NodeHardware
from seatrial.inventory.selectors.version_drift import is_off_standard
from seatrial.inventory.services import discovery, holds, nodes
from seatrial.inventory.templatetags import inventory
from seatrial.inventory.views.fabric import node_diagram
from seatrial.inventory.views.holds import expected_end
from seatrial.inventory.views.selection import Tickable

RECENT = 12
# What a node may well have none of. Its page asks for each only if `has` says that there is some.
_RECORDS = {
    "aliases": "inventory.Alias",
    "allocations": "inventory.Allocation",
    "holds": "inventory.Hold",
    "reports": "inventory.Report",
    "scheduler_states": "inventory.SchedulerState",
}


class NodeTable(Tickable):
    name = tables.Column("Node", attrs=columns.NOWRAP)
    status = columns.Shown(lambda status: ui.badge(Status(status)), "Status")
    rack = tables.Column("Rack", order_by="rack__name")
    pool = tables.Column("Pool", order_by="pool__name")
    teams = tables.Column("Team", orderable=False, empty_values=())
    gpu_count = tables.Column("GPUs", attrs=columns.NUMBER)
    gpu_model = tables.Column("Model")
    driver = tables.Column("Driver", attrs=columns.MONO)
    observed_at = columns.Shown(ui.ago, "Read")
    proven_at = columns.Shown(ui.ago, "Proven")

    def records(self, page: QuerySet[Asset]) -> list[Asset]:
        return hardware.nodes_with_ids(self.request.actor, list(page.values_list("pk", flat=True)))

    def render_name(self, record: Asset) -> str:
        return format_html("{} {}", inventory.node_link(record), ui.simulated(record.simulated))

    def render_teams(self, record: Asset) -> str:
        return ", ".join(hardware.team_names(record)) or "–"


def _visible(actor: Actor) -> QuerySet[Asset]:
    return Asset.all_objects.nodes().visible_to(actor)


@page
def node_list(request: Request) -> HttpResponse:
    census = FleetTotals.of(request.actor)
    # The table reads each page's statuses and drivers. They are slow to add to the list's query.
    picks_by_them = request.GET.get("status") or "sort" in request.GET
    found = listing(
        request,
        hardware.nodes(request.actor) if picks_by_them else _visible(request.actor),
        NodeFilter,
        NodeTable,
        {
            "status": Status.choices,
            "cluster": census.distinct("cluster"),
            "pool": census.distinct("pool"),
            "rack": hardware.rack_names(request.actor),
            "team": [team.name for team in people.teams_visible_to(request.actor)],
            "gpu_model": census.distinct("gpu_model"),
            "driver": _driver_options(census.running("driver")),
        },
    )
    context = {
        "listing": found,
        "of_retired": NodeFilter.asks_for_retired(request.GET),
        "twins": 0 if request.GET else len(twins.find(request.actor, Permission.OPERATE)),
    }
    return render(request, "inventory/nodes.html", context)


def _driver_options(drivers: list[str]) -> list[tuple[str, str]]:
    """Each version in use, and where there are several branches, each and all below it."""
    numbers = (driver.partition(".")[0] for driver in drivers)
    branches = list(dict.fromkeys(filter(str.isdecimal, numbers)))
    return [
        *((f"<{branch}", f"Below {branch}") for branch in branches[1:]),
        *((branch, f"Branch {branch}") for branch in branches if len(branches) > 1),
        *((driver, driver) for driver in drivers),
    ]


@dataclass
class ComponentRow:
    """One component of a node. Its devices may each run a version of their own."""

    label: str
    desired: str
    versions: list[Version]

    @property
    def running(self) -> list[str]:
        return sorted({each.running for each in self.versions if each.running})

    @property
    def installed(self) -> list[str]:
        return sorted({each.installed for each in self.versions if each.installed})

    @property
    def remark(self) -> str:
        if any(each.installed not in ("", each.running) for each in self.versions):
            return "Installed, not running"
        if is_off_standard(",".join(self.running), self.desired):
            return "Not the standard"
        return "Mixed" if len(self.running) > 1 and not self.desired else ""


def _components(node: Asset, versions: list[Version]) -> list[ComponentRow]:
    desired = dict(node.pool.standards.values_list("component", "desired")) if node.pool else {}
    found = defaultdict(list)
    for version in versions:
        found[version.component].append(version)
    return [
        ComponentRow(label, desired.get(component, ""), found[component])
        for component, label in COMPONENTS.items()
        if component in found or component in desired
    ]


@scoped_queries.rows
def _with_place(actor: Actor, pk: int) -> QuerySet[Asset]:
    found = _visible(actor).filter(pk=pk)
    return found.select_related("cluster", "rack", "pool", "nvlink_domain", "layout")


@scoped_queries.rows
def _latest_events(actor: Actor, node_id: int) -> QuerySet[Event]:
    return Event.objects.visible_to(actor).filter(asset=node_id)[: RECENT + 1]


def _recent_events(actor: Actor, node: Asset) -> excerpts.Excerpt[Event]:
    recent = excerpts.first(_latest_events(actor, node.pk), RECENT)
    if recent.is_cut:
        recent.total = node.events.visible_to(actor).count()
    return recent


@page
def node_detail(request: Request, pk: int) -> HttpResponse:
    actor = request.actor
    node = first_or_404(_with_place(actor, pk))
    has = related_rows.present(node, _RECORDS | settings.NODE_PANEL_RECORDS)
    parts = NodeHardware(node)
    hold_kinds = set(node.holds.active().values_list("kind", flat=True) if has["holds"] else ())
    states = list(node.scheduler_states.all()) if has["scheduler_states"] else []
    context = {
        "node": node,
        "has": has,
        "status": node.status_given(hold_kinds, states),
        "devices": parts.devices,
        "gpus": parts.gpus,
        "adapters": parts.adapters,
        "diagram": node_diagram.draw(actor, parts),
        "versions": parts.versions,
        "components": _components(node, parts.versions),
        "is_held": bool(hold_kinds),
        "scheduler_states": states,
        "events": _recent_events(actor, node),
        "reads_scheduler_reason": hardware.may_read_scheduler_reason(actor, node),
    }
    if hold_kinds:
        context["holds"] = node.holds.visible_to(actor).active().select_related("placed_by")
    if has["allocations"]:
        allocations = Allocation.objects.visible_to(actor).unended().filter(asset=node)
        context["allocations"] = allocations.select_related("team", "device")
    if has["reports"]:
        context["reports"] = excerpts.first(node.reports.visible_to(actor).listed(), 5)
    return render(request, "inventory/node.html", context)


def visible_node(request: Request, pk: int) -> Asset:
    return get_object_or_404(Asset.objects.nodes().visible_to(request.actor), pk=pk)


@action
def hold(request: Request, pk: int) -> HttpResponse:
    node = visible_node(request, pk)
    with reporting(request, f"{node} is held."):
        holds.place(request.actor, node, reason(request), expected_end(request))
    return redirect("node", pk)


@action
def accept_empty_slots(request: Request, pk: int) -> HttpResponse:
    node = visible_node(request, pk)
    with reporting(request, f"{node} counts as whole without them."):
        nodes.accept_empty_slots(request.actor, node, reason(request))
    return redirect("node", pk)


@action
def read_again(request: Request, pk: int) -> HttpResponse:
    node = visible_node(request, pk)
    return redirect("discovery", discovery.discover(request.actor, node.cluster, node.name).pk)


@form_page
def organise(request: Request) -> HttpResponse:
    form = MembershipForm(request.actor, posted(request), initial=request.GET.dict())
    if form.is_valid():
        with errors_on(form):
            hosts = form.cleaned_data["hosts"]
            moved = nodes.organise(request.actor, form.take_cluster(), hosts, **form.memberships())
            messages.success(request, f"Updated {count(len(moved), 'node')}.")
            return redirect("node", moved[0].pk) if len(moved) == 1 else redirect("nodes")
    lede = "A new name makes the group. An empty field is left as it is, and “-” clears it."
    return show_form(request, form, "Set racks and pools", "Save", lede=lede)
