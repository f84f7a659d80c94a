"""The map of the fabric, and one switch."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from seatrial.core import excerpts
from seatrial.core.permissions import Permission
from seatrial.core.views.base import Request, page
from seatrial.inventory.fabric import findings, port_names
from seatrial.inventory.models import Asset, Link, PlannedLink
from seatrial.inventory.selectors import fabric_links
from seatrial.inventory.views.fabric import fabric_map
from seatrial.inventory.views.fabric.link_display import Shown

SHOWN = 12


@page
def overview(request: Request) -> HttpResponse:
    actor = request.actor
    if not actor.can_somewhere(Permission.READ):
        return redirect("links")
    totals = findings.totals(Link.objects.visible_to(actor).current())
    troubled = (
        fabric_links.links(actor).filter(findings.any_of()).order_by("-is_down", "-changed_at")
    )
    shown = excerpts.first(troubled, SHOWN)
    missing = PlannedLink.objects.visible_to(actor).filter(status=PlannedLink.Status.MISSING)
    context = {
        "totals": totals,
        "kinds": [(kind, totals[kind]) for kind in findings.Kind],
        "networks": fabric_map.draw(actor, focus=request.GET.get("switch", "")),
        "rows": [Shown.of(link) for link in shown],
        "troubled": shown,
        "missing": missing.count(),
    }
    return render(request, "inventory/fabric/overview.html", context)


@page
def switch_detail(request: Request, pk: int) -> HttpResponse:
    # Django guards only a plain key against a number that is too large for the database.
    asset = Asset.objects.filter(pk=pk)
    switch = get_object_or_404(fabric_links.switches(request.actor), asset__in=asset)
    rows = [
        Shown.of(link, switch.asset) for link in fabric_links.links_at(request.actor, switch.asset)
    ]
    rows.sort(key=lambda row: port_names.natural(row.near.port))
    by_port = {row.near.port: row for row in rows}
    numbered = [str(number) for number in range(1, min(switch.port_count or 0, 512) + 1)]
    context = {
        "switch": switch,
        "rows": rows,
        "sockets": [(port, by_port.get(port)) for port in dict.fromkeys([*numbered, *by_port])],
        "versions": switch.asset.versions.all(),
        "events": excerpts.first(switch.asset.events.all(), SHOWN),
    }
    return render(request, "inventory/fabric/switch.html", context)
