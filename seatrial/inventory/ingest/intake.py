from dataclasses import dataclass, field
from datetime import datetime

from django.db import models

from seatrial.inventory.models import Asset, Device, Event, Hold


@dataclass
class Intake:
    """One report being taken in, and the differences found so far."""

    node: Asset
    at: datetime
    events: list[Event] = field(default_factory=list)
    new_gpus: list[Device] = field(default_factory=list)
    # Each device that differs, with the earlier values of what differs.
    altered: list[tuple[Device, dict[str, object]]] = field(default_factory=list)

    def note(self, kind: str, summary: str, device: Device | None = None, **data: object) -> None:
        self.events.append(
            Event(asset=self.node, device=device, at=self.at, kind=kind, summary=summary, data=data)
        )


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
