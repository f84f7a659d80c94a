"""Reads a node's platform (its traits and NICs) from the inventory."""

from collections import defaultdict
from collections.abc import Sequence

from django.db.models import QuerySet

from seatrial.changes.checks.platform import memory_trait, traits_of
from seatrial.changes.models import Measurement
from seatrial.changes.verification import required_results
from seatrial.core import prepared
from seatrial.inventory.formats.snapshot import Gpu
from seatrial.inventory.models import Allocation, Asset, Device, Port

# Traits kept from the last measurement, so that links which go down are still checked, and fail.
_LASTING = {"nvlink", "nvswitch"}


def describe(measurement: Measurement, devices: Sequence[Device]) -> None:
    """Fill in a new measurement's platform. After a change, the same checks apply as before it."""
    gpus = [device for device in devices if device.kind == Device.Kind.GPU]
    traits = _of_gpus(gpus, measurement.gpu_count) | memory_trait(gpu.memory_mib for gpu in gpus)
    if before := required_results.before(measurement):
        measurement.platform = sorted({*before.platform} - {"mig"} | traits & {"mig"})
        measurement.skipped = dict(before.skipped)
        names = {each.uid: each.label for each in devices}  # a new driver may rename them
        measurement.nics = {guid: names.get(guid, name) for guid, name in before.nics.items()}
        return
    node, checks = measurement.participant.asset, measurement.participant.run.suite.checks
    last = _last_measured(node.pk)
    if last and last.gpus.keys() & measurement.gpus.keys():
        traits |= _LASTING & {*last.platform}
    active = set(_active_rdma_adapters(node.pk))
    measurement.nics = {each.uid: each.label for each in devices if each.pk in active}
    traits |= {"rdma"} if measurement.nics else set()
    if teams := {check.team for check in checks if check.team}:
        held = Allocation.objects.unended().filter(asset=node, team__name__in=teams)
        traits |= {f"team:{name}" for name in held.values_list("team__name", flat=True)}
    measurement.platform = sorted(traits)


@prepared.rows
def devices_of(node_id: int) -> QuerySet[Device]:
    return Device.objects.fitted().filter(asset=node_id)


def gpus_of(node: Asset) -> list[Device]:
    return [each for each in devices_of(node.pk) if each.kind == Device.Kind.GPU]


@prepared.first
def _last_measured(node_id: int) -> QuerySet[Measurement]:
    return Measurement.objects.filter(participant__asset=node_id).only("gpus", "platform").reverse()


@prepared.rows
def _active_rdma_adapters(node_id: int) -> QuerySet[Port, int | None]:
    # Only an RDMA adapter's port has a GUID.
    active = Port.objects.filter(asset=node_id, state="active").exclude(guid="")
    return active.order_by().values_list("device", flat=True)


def of_node(node: Asset) -> list[str]:
    """Its traits as it was last read, by which a procedure chooses its steps."""
    gpus = gpus_of(node)
    return sorted(_of_gpus(gpus, max(node.gpu_count, len(gpus))))


def of_nodes(nodes: Sequence[Asset]) -> dict[int, list[str]]:
    gpus = defaultdict(list)
    for gpu in Device.objects.gpus().fitted().filter(asset__in=nodes):
        gpus[gpu.asset_id].append(gpu)
    return {
        node.pk: sorted(_of_gpus(gpus[node.pk], max(node.gpu_count, len(gpus[node.pk]))))
        for node in nodes
    }


def _of_gpus(gpus: Sequence[Device], count: int) -> set[str]:
    known = [Gpu(name=gpu.model, mig_enabled=gpu.mig_enabled, nvlinks=gpu.nvlinks) for gpu in gpus]
    return traits_of(known, count)
