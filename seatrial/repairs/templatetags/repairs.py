"""Template filters that show repairs, on their own pages and on other features'."""

from urllib.parse import urlencode

from django import template
from django.db.models import Q, QuerySet
from django.urls import reverse
from django.utils.html import format_html

from seatrial.core import excerpts
from seatrial.core.actors import Actor
from seatrial.core.models import Cluster
from seatrial.core.templatetags import ui
from seatrial.inventory.models import Asset, Fault
from seatrial.repairs import next_steps, states
from seatrial.repairs.models import Repair, RepairPolicy
from seatrial.repairs.selectors.report import Line, RepairReport

register = template.Library()

_SHOWN = 5


@register.filter
def repair_link(repair: Repair) -> str:
    url = reverse("repair", args=[repair.pk])
    return format_html('<a class="nowrap" href="{}">{}</a>', url, repair.reference)


@register.filter
def repair_tone(repair: Repair) -> str:
    return ui.tone(_shown_as(repair))


@register.filter
def repair_badge(repair: Repair) -> str:
    return ui.badge(_shown_as(repair), repair.get_state_display())


@register.filter
def repair_cause(repair: Repair) -> str:
    """To follow a name. By itself, "A person" would read as what is wrong."""
    by_fault = repair.origin == Repair.Origin.FAULT
    return repair.cause if by_fault else f"opened by {repair.cause.lower()}"


@register.filter
def repair_status(repair: Repair) -> str:
    return next_steps.status(repair)


@register.filter
def latest_repairs(subject: Asset | Fault, actor: Actor) -> excerpts.Excerpt[Repair]:
    """Newest first, so one that is open leads."""
    own = Repair.objects.visible_to(actor).filter(pk__in=subject.repairs.values("pk"))
    return excerpts.first(own, _SHOWN)


@register.simple_tag
def repairs_after(kind: str, pk: int, actor: Actor) -> QuerySet[Repair]:
    """Of the nodes that a change or run quarantined. One may have been open before that."""
    quarantined = states.lasting_holds().filter(cause_kind=kind, cause_id=pk).values("asset")
    own = Q(origin=kind, origin_id=pk) | Q(ended_at=None, asset__in=quarantined)
    return Repair.objects.visible_to(actor).filter(own).select_related("asset").order_by("pk")


@register.filter
def repair_policy(cluster: Cluster) -> RepairPolicy:
    return RepairPolicy.of(cluster)


@register.filter
def repairs_url(line: Line, report: RepairReport) -> str:
    """The list of the repairs that a line of the report counts."""
    since = f"{report.since:%Y-%m-%dT%H:%M:%SZ}"
    return f"{reverse('repairs')}?{urlencode(line.filters | {'since': since})}"


def _shown_as(repair: Repair) -> str:
    """Elsewhere, what is "waiting" needs nobody and has no colour."""
    return "undecided" if repair.state == Repair.State.WAITING else repair.state
