"""The reads that pages and the API share, scoped to the viewer and at a fixed number of queries."""

from collections import defaultdict
from datetime import datetime
from typing import Any

from django.db.models import Exists, OuterRef, Prefetch, QuerySet, Subquery
from django.utils import timezone

from seatrial.core import scoped_queries
from seatrial.core.actors import Actor
from seatrial.core.permissions import Permission
from seatrial.inventory.models import Allocation, Asset, Device, Event, Rack, Version
from seatrial.inventory.models.devices import DeviceQuerySet

MAX_RACKS_IN_MENU = 120
_LISTED = (
    *("kind", "name", "transport", "rack__name", "pool__name"),
    *("gpu_count", "gpu_model", "observed_at", "proven_at"),
)


def nodes(actor: Actor) -> QuerySet[Asset]:
    """With `status`, the running `driver`, and `known_allocations`: those the viewer may know.

    Retired nodes are among them, and `NodeFilter` leaves those out unless it is asked for them.
    """
    known = Allocation.objects.visible_to(actor).current().select_related("team")
    return (
        _described(actor, timezone.now())
        .select_related("cluster", "rack", "pool", "nvlink_domain")
        .prefetch_related(Prefetch("allocations", known, to_attr="known_allocations"))
    )


def nodes_with_ids(actor: Actor, ids: list[int]) -> list[Asset]:
    """One page of `nodes`, in this order, with as much as their list shows."""
    now, known = timezone.now(), defaultdict(list)
    for allocation in _allocations_of(actor, ids, now):
        known[allocation.asset_id].append(allocation)
    found: dict[int, Any] = {node.pk: node for node in _listed(actor, ids, now)}
    for pk, node in found.items():
        node.known_allocations = known[pk]
    return [found[pk] for pk in ids if pk in found]


def _described(actor: Actor, now: datetime) -> QuerySet[Asset]:
    visible = Asset.all_objects.nodes().visible_to(actor)
    return visible.with_status(now).annotate(driver=_running("driver", asset=OuterRef("pk")))


@scoped_queries.rows
def _listed(actor: Actor, ids: list[int], now: datetime) -> QuerySet[Asset]:
    rows = _described(actor, now).filter(pk__in=ids).order_by()
    return rows.select_related("rack", "pool").only(*_LISTED)


@scoped_queries.rows
def _allocations_of(actor: Actor, ids: list[int], now: datetime) -> QuerySet[Allocation]:
    current = Allocation.objects.visible_to(actor).current(now)
    return current.filter(asset__in=ids).select_related("team")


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
    names = _some_rack_names(actor)
    return sorted(set(names)) if len(names) <= MAX_RACKS_IN_MENU else []


@scoped_queries.rows
def _some_rack_names(actor: Actor) -> QuerySet[Rack, str]:
    members = Asset.objects.nodes().visible_to(actor).filter(rack=OuterRef("pk"))
    racks = Rack.objects.filter(Exists(members)).order_by().values_list("name", flat=True)
    return racks[: MAX_RACKS_IN_MENU + 1]


def _running(component: str, **subject: OuterRef) -> Subquery:
    return Subquery(Version.objects.filter(component=component, **subject).values("running")[:1])
