"""Pinned baselines.

A node has one for each set of GPUs and checks. A GPU that moves to another node keeps its own.
"""

from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from seatrial.changes.models import Baseline, Measurement, Sample
from seatrial.core import prepared
from seatrial.inventory.models import Device, Placement


def pin_if_first(measurement: Measurement) -> None:
    Baseline.objects.get_or_create(
        asset_id=measurement.participant.asset_id,
        key=measurement.key,
        defaults={"measurement": measurement, "carried": lambda: _carried(measurement)},
    )


def pin(measurement: Measurement) -> None:
    """Makes the measurement the baseline of all its devices, replacing any earlier one."""
    Baseline.objects.update_or_create(
        asset_id=measurement.participant.asset_id,
        key=measurement.key,
        defaults={"measurement": measurement, "carried": {}, "pinned_at": timezone.now()},
    )


def earlier_than(measurement: Measurement) -> Measurement | None:
    """The node's baseline, unless the same run has only just made it."""
    return _unless_own(_of(measurement), measurement)


def _unless_own(baseline: Baseline | None, measurement: Measurement) -> Measurement | None:
    if baseline and baseline.measurement.participant_id != measurement.participant_id:
        return baseline.measurement
    return None


def samples_for(measurement: Measurement) -> QuerySet[Sample]:
    """The baseline samples that each of the measurement's devices is compared with."""
    baseline = _of(measurement)
    carried = baseline.carried if baseline else {}
    wanted = Q(pk__in=[])
    if earlier := _unless_own(baseline, measurement):
        wanted |= Q(measurement=earlier) & ~Q(device__in=list(carried))
    for uuid, older in carried.items():
        wanted |= Q(measurement=older, device=uuid)
    return Sample.objects.filter(wanted)


def ages(measurement: Measurement) -> dict[str, float]:
    """The age in days of each device's baseline when the measurement began."""
    taken = samples_for(measurement).order_by().values_list("device", "measurement__started_at")
    return {
        device: (measurement.started_at - at) / timedelta(days=1) for device, at in taken.distinct()
    }


def _of(measurement: Measurement) -> Baseline | None:
    return _pinned(measurement.participant.asset_id, measurement.key)


@prepared.first
def _pinned(node_id: int, key: str) -> QuerySet[Baseline]:
    return Baseline.objects.filter(asset=node_id, key=key).select_related("measurement")


def _carried(measurement: Measurement) -> dict[str, int]:
    """The latest baseline of each of its GPUs, from the same checks on the same kind of node."""
    if not measurement.gpus:
        return {}
    # Only nodes that have held these GPUs, to avoid reading every baseline in the fleet.
    homes = Placement.objects.filter(
        device__kind=Device.Kind.GPU, device__uid__in=list(measurement.gpus)
    )
    alike = Baseline.objects.filter(
        asset__in=homes.values("asset"),
        measurement__peer_key=measurement.peer_key,
        measurement__gpus__has_any_keys=list(measurement.gpus),
    )
    return {
        uuid: carried.get(uuid, pk)
        for pk, gpus, carried in alike.order_by("pinned_at", "pk").values_list(
            "measurement", "measurement__gpus", "carried"
        )
        for uuid in gpus.keys() & measurement.gpus.keys()
    }
