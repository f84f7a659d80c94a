"""GPUs that were replaced during a repair, and the warning if one ever comes back."""

from django.db import transaction
from django.db.models import Exists, F, OuterRef, QuerySet

from seatrial.inventory.faults import recording
from seatrial.inventory.models import Asset, Device, Fault, Placement
from seatrial.repairs.models import Repair, Replacement


def record(repairs: QuerySet[Repair]) -> None:
    """Notes each slot that has had a different GPU since its node's repair opened."""
    known = Replacement.objects.filter(repair=OuterRef("repair"), old=OuterRef("device"))
    emptied = (
        Placement.objects.filter(
            device__kind=Device.Kind.GPU,
            asset__repairs__in=repairs,
            until__gte=F("asset__repairs__opened_at"),
        )
        .annotate(repair=F("asset__repairs"))
        .filter(~Exists(known))
        .select_related("device")
    )
    for was in emptied:
        old = was.device
        if old.asset_id == was.asset_id and old.state != Device.State.REMOVED:
            continue  # it has only changed slots
        fitted = Placement.objects.filter(device__kind=Device.Kind.GPU, until=None)
        if now := fitted.filter(asset=was.asset_id, slot=was.slot).first():
            values = {"slot": was.slot, "new_id": now.device_id, "at": was.until}
            Replacement.objects.get_or_create(repair_id=was.repair, old=old, defaults=values)


def warn_of_returns() -> None:
    """Records a fault once for each time that a replaced GPU is fitted again, in any node."""
    replaced = Replacement.objects.filter(old=OuterRef("device"), at__lte=OuterRef("since"))
    warned = Fault.objects.filter(
        kind=Fault.Kind.RETURNED, device=OuterRef("device"), at__gte=OuterRef("since")
    )
    fitted = Placement.objects.filter(device__in=Replacement.objects.values("old"), until=None)
    back = fitted.filter(Exists(replaced), ~Exists(warned))
    for each in back.select_related("device"):
        with transaction.atomic():
            Asset.all_objects.select_for_update(no_key=True).only("pk").get(pk=each.asset_id)
            if back.filter(pk=each.pk).exists():
                place = {"asset_id": each.asset_id, "slot": each.slot, "device": each.device}
                times = {"at": each.since, "last_at": each.since}
                recording.record([Fault(kind=Fault.Kind.RETURNED, **place, **times)])
