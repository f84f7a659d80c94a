"""Template tags that show faults, incidents and runbooks on other features' pages."""

from typing import Any
from urllib.parse import urlencode

from django import template
from django.db.models import QuerySet

from seatrial.core import excerpts
from seatrial.core.actors import Actor
from seatrial.core.permissions import Permission
from seatrial.incidents import runbooks
from seatrial.incidents.models import Incident
from seatrial.inventory.faults import runbook_slugs
from seatrial.inventory.faults.runbook_slugs import slug_for
from seatrial.inventory.models import Asset, Fault
from seatrial.inventory.templatetags.faults import SHOWN, listed_faults

register = template.Library()


@register.filter
def open_incidents(node: Asset, actor: Actor) -> QuerySet[Incident]:
    return Incident.objects.visible_to(actor).open().filter(nodes=node)


@register.inclusion_tag("incidents/parts/fleet_card.html")
def fleet_faults(actor: Actor) -> dict[str, Any]:
    pressing = (
        listed_faults(actor).open().exclude(severity=Fault.Severity.NOTICE).most_severe_first()
    )
    return {
        "faults": excerpts.first(pressing, SHOWN),
        "incidents": excerpts.first(Incident.objects.visible_to(actor).open(), SHOWN),
        "reads": actor.can_somewhere(Permission.READ),
    }


@register.simple_tag
def runbook_for(fault: Fault) -> runbooks.Runbook | None:
    return runbooks.catalog().runbooks.get(slug_for(fault))


@register.filter
def new_incident_query(fault: Fault) -> str:
    return urlencode(
        {
            "cluster": fault.asset.cluster.name,
            "nodes": fault.asset.name if fault.asset.kind == Asset.Kind.NODE else "",
            "title": f"{fault.asset}, {fault}"[:200],
            "symptom": runbook_slugs.slug_for(fault) or fault.symptom,
            "began_at": fault.at.isoformat(),
            "origin_kind": "fault",
            "origin_id": str(fault.pk),
        }
    )
