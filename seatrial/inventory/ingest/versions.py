"""Ingests the installed and running versions of an asset's components."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Literal

from django.db import transaction

from seatrial.core.text import printable
from seatrial.inventory.formats.settings import NONE
from seatrial.inventory.formats.snapshot import COMPONENTS, Snapshot
from seatrial.inventory.ingest.intake import Devices, Intake, save_events, save_new
from seatrial.inventory.ingest.version_summary import summarise_versions
from seatrial.inventory.models import Asset, Device, Event, Setting, Version
from seatrial.inventory.models.assets import STALE_AFTER

Aspect = Literal["installed", "running"]
Reading = tuple[Device | None, str, Aspect, str | None]


def take_versions(intake: Intake, snapshot: Snapshot) -> None:
    _store(intake, _reported(snapshot, intake.devices))


@transaction.atomic
def record_versions(
    asset: Asset, versions: Mapping[str, str | None], *, at: datetime, aspect: Aspect = "running"
) -> list[Event]:
    """Store versions from a source other than the host: its BMC, its scheduler or the fabric.

    The host's own report wins while it is fresh, since labels lag and BMCs spell versions
    differently. The caller has authorised.
    """
    if unknown := versions.keys() - COMPONENTS.keys():
        raise ValueError(f"no component is named {min(unknown)}")
    asset.refresh_from_db(from_queryset=Asset.all_objects.select_for_update(no_key=True))
    from_host = set()
    if asset.report_changed_at:
        rows = asset.versions.filter(**{f"{aspect}_at": asset.report_changed_at})
        from_host = set(rows.values_list("component", flat=True)) & versions.keys()
    if from_host and asset.observed_at and at < asset.observed_at + STALE_AFTER:
        versions = {name: value for name, value in versions.items() if name not in from_host}
    elif from_host:
        # The host's next report must be read in full, even if it is the same as its last.
        asset.report_digest = ""
        asset.save(update_fields=["report_digest"])
    intake = Intake(asset, at)
    cleaned = {
        name: " ".join(printable(value or "").split())[:120] for name, value in versions.items()
    }
    _store(intake, [(None, name, aspect, value) for name, value in cleaned.items()])
    save_new([intake])
    summarise_versions([asset])
    save_events(asset, intake.events)
    return intake.events


def carry_timestamps_forward(node: Asset) -> None:
    """Before a changed report is ingested, date the previous one's rows by its last repeat."""
    since, until = node.report_changed_at, node.observed_at
    if since and since != until:
        node.versions.filter(installed_at=since).update(installed_at=until)
        node.versions.filter(running_at=since).update(running_at=until)
        Setting.objects.filter(asset=node, read_at=since).update(read_at=until)


def _store(intake: Intake, readings: Iterable[Reading]) -> None:
    stored = [] if intake.blank else Version.objects.filter(asset=intake.node)
    rows = {(row.device_id, row.component): row for row in stored}
    confirmed: dict[str, list[int]] = {"installed": [], "running": []}
    for device, component, aspect, value in readings:
        key = (device.pk if device else None, component)
        if not value or (value == NONE and key not in rows):
            continue
        blank = Version(
            asset=intake.node, device=device, component=component, first_read_at=intake.at
        )
        row = rows.setdefault(key, blank)
        earlier, earlier_at = getattr(row, aspect), getattr(row, f"{aspect}_at")
        if earlier_at and earlier_at > intake.at:
            continue
        setattr(row, aspect, value)
        setattr(row, f"{aspect}_at", intake.at)
        if row.pk and earlier == value:
            confirmed[aspect].append(row.pk)
        elif row.pk:
            row.save()
        if earlier and earlier != value:
            subject = f"{device} {row.label}" if device else row.label
            intake.note(
                Event.Kind.VERSION,
                f"{subject} {aspect}: {earlier} → {value}",
                device,
                component=component,
                aspect=aspect,
                before=earlier,
                after=value,
            )
    intake.new_rows += [row for row in rows.values() if row.pk is None]
    for name, pks in confirmed.items():
        if pks:
            Version.objects.filter(pk__in=pks).update(**{f"{name}_at": intake.at})


def _reported(snapshot: Snapshot, devices: Devices) -> Iterator[Reading]:
    for component in ("driver", "cuda", "kernel", "os"):
        yield None, component, "running", snapshot.running(component)
    yield None, "driver", "installed", snapshot.driver_installed
    flashed = {each.slot: each.installed for each in snapshot.software if each.slot}
    for each in snapshot.software:
        if each.component in COMPONENTS and not each.slot:
            yield None, each.component, "running", each.running
            yield None, each.component, "installed", each.installed
    for gpu in snapshot.gpus:
        if device := devices.get((Device.Kind.GPU, gpu.uuid or "")):
            yield device, "vbios", "running", gpu.vbios
    for nic in snapshot.nics or []:
        if device := devices.get((Device.Kind.NIC, nic.uid)):
            yield device, "nic_firmware", "running", nic.firmware_version
            yield device, "nic_firmware", "installed", flashed.get(nic.pci_bus_id)
