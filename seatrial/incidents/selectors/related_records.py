"""Faults, events, changes, jobs and earlier incidents that relate to an incident.

The caller checks that the viewer may see the incident.
"""

from datetime import datetime, timedelta

from django.db.models import Q, QuerySet

from seatrial.capacity.models import Job
from seatrial.changes.models import Change, Target
from seatrial.incidents.models import Incident
from seatrial.inventory.faults.chart_period import LEAD_IN
from seatrial.inventory.models import Asset, Event, Fault

LOOK_BACK = timedelta(days=7)


def window(incident: Incident) -> tuple[datetime, datetime]:
    return incident.began_at - LOOK_BACK, incident.until


def faults(incident: Incident) -> QuerySet[Fault]:
    start, end = window(incident)
    here = Fault.objects.filter(asset__incidents=incident, at__lte=end)
    return (here.filter(last_at__gte=start) | here.open()).select_related("asset")


def events(incident: Incident) -> QuerySet[Event]:
    here = Event.objects.filter(asset__incidents=incident, at__range=window(incident))
    return here.select_related("asset")


def differences(incident: Incident) -> QuerySet[Event]:
    """Versions, settings, devices and links that changed, by a plan or not."""
    return events(incident).filter(kind__in=Event.DIFFERENCES)


def changes(incident: Incident) -> QuerySet[Change]:
    touched = Target.objects.filter(asset__incidents=incident, touched_at__range=window(incident))
    return Change.objects.filter(pk__in=touched.values("change")).select_related("revision")


def jobs(incident: Incident) -> QuerySet[Job]:
    """Jobs that ran on the incident's nodes, or anywhere in its cluster if it names none.

    Those that were running when it began come first, and then the others as they started.
    """
    ran = Job.objects.filter(cluster=incident.cluster_id)
    if (nodes := Asset.all_objects.filter(incidents=incident)).exists():
        ran = ran.filter(pk__in=nodes.values("jobs"))
    running = Q(started_at__lte=incident.began_at, last__gte=incident.began_at)
    during = ran.ran_during(incident.began_at - LEAD_IN, incident.until)
    return during.annotate(was_running=running).order_by("-was_running", "started_at", "pk")


def earlier(incident: Incident) -> QuerySet[Incident]:
    sharing = Incident.objects.filter(nodes__in=incident.nodes.values("pk"), pk__lt=incident.pk)
    return sharing.distinct()
