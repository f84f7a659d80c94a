"""The reads that pages and the API share, scoped to the viewer and at a fixed number of queries."""

from typing import Any

from django.db.models import Exists, OuterRef, Prefetch, QuerySet, Subquery

from seatrial.core.actors import Actor
from seatrial.core.permissions import Permission
from seatrial.inventory.models import Allocation, Asset, Device, Event, Rack, Version
from seatrial.inventory.models.devices import DeviceQuerySet

MAX_RACKS_IN_MENU = 120


def nodes(actor: Actor) -> QuerySet[Asset]:
    """With `status`, the running `driver`, and `known_allocations`: those the viewer may know.

    Retired nodes are among them, and `NodeFilter` leaves those out unless it is asked for them.
    """
    known = Allocation.objects.visible_to(actor).current().select_related("team")
    return (
        Asset.all_objects.nodes()
        .visible_to(actor)
        .with_status()
        .annotate(driver=_running("driver", asset=OuterRef("pk")))
        .select_related("cluster", "rack", "pool", "nvlink_domain")
        .prefetch_related(Prefetch("allocations", known, to_attr="known_allocations"))
    )


def team_names(node: Any) -> list[str]:
    """Of a node from `nodes`."""
    return sorted({allocation.team.name for allocation in node.known_allocations})


def may_read_scheduler_reason(actor: Actor, node: Asset) -> bool:
    """The reason is undated, so an owner may read it if they may read the event that set it."""
    if actor.can(Permission.READ, node.cluster_id):
        return True
    latest = node.events.filter(kind=Event.Kind.SCHEDULER).values("pk")[:1]
    return Event.objects.visible_to(actor).filter(pk=Subquery(latest)).exists()


def gpus(actor: Actor) -> DeviceQuerySet:
    """Removed GPUs are among them."""
    return Device.objects.visible_to(actor).gpus().select_related("asset")


def nics(actor: Actor) -> DeviceQuerySet:
    """With the running `firmware`, and their ports."""
    visible = Device.objects.visible_to(actor).filter(kind=Device.Kind.NIC).select_related("asset")
    firmware = _running("nic_firmware", device=OuterRef("pk"))
    return visible.annotate(firmware=firmware).prefetch_related("ports")


def rack_names(actor: Actor) -> list[str]:
    """For a menu. Empty if there are too many for one: a search finds them by name."""
    members = Asset.objects.nodes().visible_to(actor).filter(rack=OuterRef("pk"))
    racks = Rack.objects.filter(Exists(members)).order_by().values_list("name", flat=True)
    names = list(racks[: MAX_RACKS_IN_MENU + 1])
    return sorted(set(names)) if len(names) <= MAX_RACKS_IN_MENU else []


def _running(component: str, **subject: OuterRef) -> Subquery:
    return Subquery(Version.objects.filter(component=component, **subject).values("running")[:1])
