"""What changed on some nodes in a period, with identical differences grouped across nodes."""

from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import QuerySet

from seatrial.core.actors import Actor
from seatrial.core.errors import Invalid
from seatrial.inventory.formats import settings
from seatrial.inventory.formats.snapshot import COMPONENTS
from seatrial.inventory.models import Asset, Event

MAX_EVENTS = 100_000


@dataclass
class Difference:
    summary: str
    latest: Event  # which gives its kind and cause
    first_at: datetime
    node_ids: set[int] = field(default_factory=set)
    nodes: list[Asset] = field(default_factory=list)

    @property
    def simulated(self) -> bool:
        return any(node.simulated for node in self.nodes)


def between(
    actor: Actor,
    nodes: QuerySet[Asset],
    since: datetime,
    until: datetime | None = None,
    *,
    unexplained: bool = False,
) -> list[Difference]:
    """Latest first."""
    if until and until <= since:
        raise Invalid("The period must end after it starts.", field="until")
    visible = nodes.filter(pk__in=Asset.objects.visible_to(actor).values("pk"))
    events = Event.objects.visible_to(actor).filter(
        asset__in=visible.values("pk"), kind__in=Event.DIFFERENCES, at__gte=since
    )
    if until:
        events = events.filter(at__lt=until)
    if unexplained:
        events = events.filter(cause_kind="")
    if events.count() > MAX_EVENTS:
        raise Invalid(f"That is more than {MAX_EVENTS:,} events. Choose fewer nodes or less time.")
    found: dict[object, Difference] = {}
    for event in events.iterator():
        summary = _for_any_device(event)
        key = (summary, event.cause_kind, event.cause_id)
        difference = found.setdefault(key, Difference(summary, event, event.at))
        difference.first_at = event.at
        difference.node_ids.add(event.asset_id)
    by_id = {node.pk: node for node in visible}
    for difference in found.values():
        difference.nodes = sorted((by_id[pk] for pk in difference.node_ids if pk in by_id), key=str)
    return list(found.values())


def _for_any_device(event: Event) -> str:
    data = event.data
    if event.kind == Event.Kind.VERSION and data.get("component") in COMPONENTS:
        subject = f"{COMPONENTS[data['component']]} {data['aspect']}"
    elif event.kind == Event.Kind.SETTING and data["name"] in settings.OF_DEVICES:
        subject = settings.label(data["name"])
    else:
        return event.summary
    return f"{subject}: {data['before']} → {data['after']}"
