"""What other features' pages show of changes and runs."""

from django import template

from seatrial.changes import library
from seatrial.changes.formats.procedure import Procedure
from seatrial.changes.models import Change, Measurement, Participant, Target
from seatrial.changes.selectors import outcomes
from seatrial.changes.services import remediation
from seatrial.changes.verification import required_results, team_check_visibility
from seatrial.core import excerpts
from seatrial.core.actors import Actor
from seatrial.inventory.models import Asset
from seatrial.inventory.selectors.version_drift import Cell

register = template.Library()

RECENT = 5


@register.filter
def gates(measurement: Measurement, actor: Actor) -> list[required_results.Gate]:
    return team_check_visibility.gates(actor, measurement)


@register.filter
def outcome_for(change: Change, actor: Actor) -> outcomes.Outcome:
    return outcomes.of(actor, change)


@register.simple_tag
def recent_targets(actor: Actor, node: Asset) -> excerpts.Excerpt[Target]:
    targets = node.targets.visible_to(actor).select_related("change", "unit")
    return excerpts.first(targets.order_by("-pk"), RECENT)


@register.simple_tag
def recent_runs(actor: Actor, node: Asset) -> excerpts.Excerpt[Participant]:
    runs = node.participations.visible_to(actor).select_related("run")
    return excerpts.first(runs.order_by("-pk"), RECENT)


@register.simple_tag(takes_context=True)
def procedures_for(context: template.Context, cell: Cell) -> list[Procedure]:
    """Those that could bring the cell to its standard. A page reads the library once."""
    request = context["request"]
    if not hasattr(request, "procedures"):
        request.procedures = library.procedures()
    return remediation.fitting(request.procedures, cell)
