"""The slots that a device has been in, and the devices that had each before and after it."""

from dataclasses import dataclass

from django.db.models import QuerySet, prefetch_related_objects

from seatrial.core import prepared, scoped_queries
from seatrial.core.actors import Actor
from seatrial.inventory.models import Device, Placement
from seatrial.inventory.models.scoping import on_visible_asset


@dataclass(frozen=True)
class Neighbour:
    device: Device
    # False once it has gone to a node that the viewer may not see.
    is_visible: bool

    @property
    def identity(self) -> str:
        return self.device.serial or self.device.uid


@dataclass(frozen=True)
class Stay:
    placement: Placement
    replaced: Neighbour | None
    replaced_by: Neighbour | None


def stays(actor: Actor, device: Device) -> list[Stay]:
    """Newest first. One that is back from repair with a new UUID is followed by its serial."""
    own = _placements(actor, device)
    slots = {(each.asset_id, each.slot) for each in own if each.slot}
    in_order = [each for node, slot in slots for each in _occupants(node, slot, device.kind)]
    visible_ids = {device.pk}
    if others := {each.device_id for each in in_order} - visible_ids:
        prefetch_related_objects(in_order, "device")
        visible = Device.objects.visible_to(actor).filter(pk__in=others)
        visible_ids.update(visible.values_list("pk", flat=True))

    def neighbour(placement: Placement, step: int) -> Neighbour | None:
        place = (placement.asset_id, placement.slot)
        line = [each for each in in_order if (each.asset_id, each.slot) == place]
        position = line.index(placement) + step if placement in line else -1
        if not 0 <= position < len(line) or line[position].device_id == placement.device_id:
            return None
        return Neighbour(line[position].device, line[position].device_id in visible_ids)

    own.sort(key=lambda each: (each.since, each.pk), reverse=True)
    return [Stay(each, neighbour(each, -1), neighbour(each, 1)) for each in own]


def _placements(actor: Actor, device: Device) -> list[Placement]:
    """Its own, and those of other devices that have the same serial.

    Only its own if any overlap: two GPUs of one board share a serial, and are not one GPU.
    """
    if not device.serial:
        return list(_visible(actor).filter(device=device))
    found = _of_serial(actor, device.serial, device.kind)
    own = [each for each in found if each.device_id == device.pk]
    others = [each for each in found if each.device_id != device.pk]
    return own if any(_overlap(one, other) for one in own for other in others) else found


def _visible(actor: Actor) -> QuerySet[Placement]:
    return Placement.objects.filter(on_visible_asset(actor)).select_related("asset").order_by()


@scoped_queries.rows
def _of_serial(actor: Actor, serial: str, kind: str) -> QuerySet[Placement]:
    return _visible(actor).filter(device__serial=serial, device__kind=kind)


@prepared.rows
def _occupants(node_id: int, slot: str, kind: str) -> QuerySet[Placement]:
    found = Placement.objects.filter(asset=node_id, slot=slot, device__kind=kind)
    return found.order_by("since", "pk")


def _overlap(one: Placement, other: Placement) -> bool:
    return (one.until is None or other.since < one.until) and (
        other.until is None or one.since < other.until
    )
