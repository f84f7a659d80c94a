"""Ingests GPU health from dcgm-exporter, which reports nothing else about a node."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime

from seatrial.core import batched_writes
from seatrial.inventory.faults import from_logs
from seatrial.inventory.faults.log_bursts import SIGHTING
from seatrial.inventory.formats.dcgm_health import GpuHealth
from seatrial.inventory.formats.gpu_health import fabric_health
from seatrial.inventory.formats.snapshot import Gpu, NvLink, Snapshot, Xid
from seatrial.inventory.ingest.report import ingest
from seatrial.inventory.models import Asset, Device, Fault, Hold

# Each of these is zero on a healthy GPU.
_ALARMS = (
    *("ecc_uncorrected", "remap_pending", "remap_failed", "sram_threshold_exceeded"),
    "recovery_action",
)
_COMPARED = (*_ALARMS, "fabric_state", "fabric_cluster", "fabric_clique")
_GPUS_AT_ONCE = 5000


def take_live(
    nodes: Iterable[Asset],
    health: Callable[[Device], GpuHealth | None],
    at: datetime,
    commit: Callable[[], AbstractContextManager[object]],
) -> None:
    """This runs every minute, so it writes only to the nodes where something has changed."""
    # A change takes links and the fabric down on purpose, and its own gates judge the result.
    at_work = Hold.objects.active().filter(kind__in=Hold.WORK).values("asset")
    # An exporter goes on showing the last values of a GPU that has left the bus.
    devices = Device.objects.gpus().filter(asset__in=nodes, state=Device.State.PRESENT)
    by_node: dict[int, dict[Device, GpuHealth]] = defaultdict(dict)
    for device in devices.exclude(asset__in=at_work).order_by().iterator():
        if reading := health(device):
            by_node[device.asset_id][device] = reading
    readings = [pair for gpus in by_node.values() for pair in gpus.items()]
    _take_first_zeros(readings, commit)
    known_xids = _known_xids(readings)
    for pk, gpus in by_node.items():
        differs = any(_differs(device, reading) for device, reading in gpus.items())
        if differs or any(_has_new_xid(*pair, known_xids) for pair in gpus.items()):
            with commit():
                node = Asset.all_objects.get(pk=pk)
                if differs:
                    seen = [with_peers(reading, device) for device, reading in gpus.items()]
                    ingest(node, Snapshot(gpus=seen), at=at, contacted=False)
                take_last_xids(node, gpus, at)


def take_last_xids(node: Asset, gpus: Mapping[Device, GpuHealth], at: datetime) -> list[Fault]:
    """The exporter repeats a GPU's last Xid, with no time. So only the first of a kind counts."""
    known = _known_xids(gpus.items())
    xids = [
        Xid(
            number=0,
            age_s=0,
            message=f"NVRM: Xid (PCI:{device.slot}): {reading.last_xid}, {SIGHTING}",
        )
        for device, reading in gpus.items()
        if _has_new_xid(device, reading, known)
    ]
    return from_logs.observe_xids(node, xids, at=at, boot_id="") if xids else []


def with_peers(gpu: Gpu, device: Device | None) -> Gpu:
    """A source that does not name the far ends of links keeps those that are known."""
    if not gpu.nvlinks or not device:
        return gpu
    known = {each["link"]: each | {"active": False} for each in device.nvlinks or []}
    for link in gpu.nvlinks:
        known[link.link] = known.get(link.link, {}) | {"link": link.link, "active": link.active}
    links = [NvLink.model_validate(known[number]) for number in sorted(known)]
    return gpu.model_copy(update={"nvlinks": links})


def _take_first_zeros(
    readings: Sequence[tuple[Device, GpuHealth]],
    commit: Callable[[], AbstractContextManager[object]],
) -> None:
    """A first reading of zero opens and ends no fault, so it needs none of ingest's stages.

    A new source can give one for every GPU of a fleet.
    """
    for name in _ALARMS:
        first = [
            device
            for device, reading in readings
            if getattr(device, name) is None and getattr(reading, name) == 0
        ]
        for piece in batched_writes.pieces(first, _GPUS_AT_ONCE):
            # Another source may have read one since, or be storing it now, and found it otherwise.
            unread = Device.objects.filter(pk__in=[each.pk for each in piece], **{name: None})
            with commit():
                free = unread.order_by().select_for_update(no_key=True, skip_locked=True)
                Device.objects.filter(pk__in=free.values("pk")).update(**{name: 0})
        for device in first:
            setattr(device, name, 0)


def _differs(device: Device, gpu: GpuHealth) -> bool:
    values = {name: getattr(gpu, name) for name in _COMPARED}
    values["fabric_health"] = fabric_health(gpu.fabric_health_mask, gpu.fabric_health_summary)
    if links := with_peers(gpu, device).nvlinks:
        values["nvlinks"] = [link.model_dump() for link in links]
    return any(value not in (None, getattr(device, name)) for name, value in values.items())


def _known_xids(gpus: Iterable[tuple[Device, GpuHealth]]) -> set[tuple[int | None, int | None]]:
    suspects = [device.pk for device, reading in gpus if reading.last_xid]
    return set(Fault.objects.filter(device__in=suspects).values_list("device", "xid"))


def _has_new_xid(
    device: Device, reading: GpuHealth, known: set[tuple[int | None, int | None]]
) -> bool:
    return bool(reading.last_xid and device.slot) and (device.pk, reading.last_xid) not in known
