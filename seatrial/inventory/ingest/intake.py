"""The working state of one report's ingest, and the helpers that save it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from django.db import models

from seatrial.core import bulk_writes
from seatrial.inventory.models import Asset, Device, Event, Hold, Port

# The devices that a report lists, by kind and UID.
Devices = dict[tuple[str, str], Device]


@dataclass
class Intake:
    """One report being ingested, and the differences found so far."""

    node: Asset
    at: datetime
    # Nothing is stored yet of the node or of its hardware, so there is nothing to look up.
    blank: bool = False
    devices: Devices = field(default_factory=dict)
    ports: list[Port] = field(default_factory=list)
    # Rows that wait for `save_new`, so that those of many reports go in one statement.
    new_rows: list[models.Model] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    new_gpus: list[Device] = field(default_factory=list)
    # Where GPUs that the inventory never knew have just been lost.
    lost_slots: list[str] = field(default_factory=list)
    # Each device that differs, with the earlier values of what differs.
    altered: list[tuple[Device, dict[str, object]]] = field(default_factory=list)

    def note(self, kind: str, summary: str, device: Device | None = None, **data: object) -> None:
        self.events.append(
            Event(asset=self.node, device=device, at=self.at, kind=kind, summary=summary, data=data)
        )


def save_new(intakes: Iterable[Intake]) -> None:
    """GPUs go first and their MIG instances next, so that other rows can point at them."""
    by_kind: dict[tuple[type[models.Model], bool], list[models.Model]] = defaultdict(list)
    for intake in intakes:
        for row in intake.new_rows:
            is_child = isinstance(row, Device) and row.kind == Device.Kind.MIG
            by_kind[type(row), is_child].append(row)
        intake.new_rows.clear()
    for _, rows in sorted(by_kind.items(), key=lambda x: (x[0][0] is not Device, x[0][1])):
        bulk_writes.insert(rows)


def assign(row: models.Model, values: dict[str, object]) -> dict[str, object]:
    """Set what the source could see, and return the earlier values of what differed."""
    earlier = {
        name: getattr(row, name)
        for name, value in values.items()
        if value is not None and getattr(row, name) != value
    }
    for name in earlier:
        setattr(row, name, values[name])
    return earlier


def save_events(node: Asset, events: list[Event]) -> None:
    if events and (hold := Hold.objects.active().filter(asset=node, kind=Hold.Kind.CHANGE).first()):
        for event in events:
            event.cause_kind, event.cause_id = hold.cause_kind, hold.cause_id
    Event.objects.bulk_create(events)
