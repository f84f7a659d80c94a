from django.forms import model_to_dict
from django.utils import timezone

from seatrial.core import bulk_writes
from seatrial.inventory.models import Asset, Device, Placement

AWKWARD = 'It\'s "50%s" \\ \n\t é 🚀'


def as_stored(rows):
    return [model_to_dict(type(row)._base_manager.get(pk=row.pk)) for row in rows]


def test_rows_are_stored_as_they_are_and_get_their_own_ids(world, monkeypatch):
    monkeypatch.setattr(bulk_writes, "_ROWS_AT_ONCE", 2)
    node = Asset.objects.create(cluster=world.cluster, name="gpu1")
    values = [
        {"label": AWKWARD, "power_limit_w": 0.1 + 0.2, "nvlinks": [{"peer": AWKWARD, "up": None}]},
        {"mig_enabled": False, "fabric_clique": 2**62 + 1, "fabric_health": "text"},
        {"power_limit_w": float("inf"), "nvlinks": [], "state": Device.State.MISSING},
    ]
    devices = [Device(asset=node, uid=str(uid), **each) for uid, each in enumerate(values)]
    stays = [Placement(device=each, asset=node, since=timezone.now()) for each in devices]

    bulk_writes.insert(devices)
    bulk_writes.insert(stays)

    assert as_stored(devices + stays) == [model_to_dict(each) for each in devices + stays]
    assert [each.device_id for each in stays] == [each.pk for each in devices]
    assert Device.objects.filter(nvlinks__isnull=True).get() == devices[1]

    devices[0].nvlinks, devices[2].label = None, AWKWARD
    bulk_writes.update(devices)

    assert as_stored(devices) == [model_to_dict(each) for each in devices]
