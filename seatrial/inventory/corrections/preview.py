"""What a correction would do, for the page that asks first."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from seatrial.core.errors import Conflict
from seatrial.core.services import clusters
from seatrial.core.text import some_lines
from seatrial.inventory.models import Asset

_MOST_OBSTACLES = 10


@dataclass
class Preview:
    effects: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)


def refuse(obstacles: Sequence[str]) -> None:
    if obstacles:
        raise Conflict(*some_lines(obstacles, _MOST_OBSTACLES))


def lock(nodes: Sequence[Asset]) -> list[Asset]:
    """Lock one cluster's nodes, and return them as they are now, in the same order."""
    clusters.lock(nodes[0].cluster_id)
    rows = Asset.all_objects.select_for_update(no_key=True).order_by("pk")
    found = {node.pk: node for node in rows.filter(pk__in=[node.pk for node in nodes])}
    refuse([f"{node} is no longer in the inventory." for node in nodes if node.pk not in found])
    return [found[node.pk] for node in nodes]
