"""Template filters that show repairs, on their own pages and on other features'."""

from urllib.parse import urlencode

from django import template
from django.urls import reverse
from django.utils.html import format_html

from seatrial.core import excerpts
from seatrial.core.actors import Actor
from seatrial.core.models import Cluster
from seatrial.core.templatetags import ui
from seatrial.inventory.models import Asset, Fault
from seatrial.repairs import next_steps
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
def repair_status(repair: Repair) -> str:
    return next_steps.status(repair)


@register.filter
def latest_repairs(subject: Asset | Fault, actor: Actor) -> excerpts.Excerpt[Repair]:
    """Newest first, so one that is open leads."""
    own = Repair.objects.visible_to(actor).filter(pk__in=subject.repairs.values("pk"))
    return excerpts.first(own, _SHOWN)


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
