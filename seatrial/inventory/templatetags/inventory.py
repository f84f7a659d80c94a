"""Links to nodes and causes, and host lists. Loaded in every template."""

from collections.abc import Iterable

from django import template
from django.urls import reverse
from django.utils.html import format_html

from seatrial.core import page_urls
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Allocation, Asset, Event, Fault, Hold

register = template.Library()

_PREFIXES = {"change": "CHG", "run": "RUN", "report": "REP", "fault": "FLT", "repair": "RPR"}


@register.filter
def any_simulated(nodes: Iterable[Asset]) -> bool:
    return any(node.simulated for node in nodes)


@register.filter
def node_link(node: Asset) -> str:
    route = "switch" if node.kind == Asset.Kind.SWITCH else "node"
    return format_html('<a href="{}">{}</a>', page_urls.of(route, node.pk), node.name)


@register.filter
def cause_link(row: Event | Hold) -> str:
    """To the change, run, report, fault or repair behind an event or a hold."""
    prefix = _PREFIXES.get(row.cause_kind)
    if not (prefix and row.cause_id):
        return ""
    url = reverse(row.cause_kind, args=[row.cause_id])
    return format_html('<a class="nowrap" href="{}">{}-{}</a>', url, prefix, row.cause_id)


@register.filter
def in_repair(faults: Iterable[Fault]) -> list[Fault]:
    """Those whose next step is a repair's to choose, so that the catalogue's would mislead."""
    if not (current := [each for each in faults if each.state == "open"]):
        return []
    holds = Hold.objects.active().filter(asset__in=[each.asset_id for each in current])
    held = set(holds.filter(kind__in=Hold.FOR_REPAIR).values_list("asset", flat=True))
    return [each for each in current if each.asset_id in held]


@register.simple_tag
def teams_with(*nodes: Asset) -> list[str]:
    """The teams that have some of these nodes now, whose owners read the reason for a hold."""
    return Allocation.objects.current().filter(asset__in=nodes).team_names()


@register.filter
def folded(nodes: Iterable[object]) -> str:
    return hostlist.fold(str(node) for node in nodes)
