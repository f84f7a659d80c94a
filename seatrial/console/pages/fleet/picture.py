"""The fleet as racks of tiles. `fleet/parts/picture.html` shows it."""

from collections import Counter
from dataclasses import dataclass, field
from heapq import nsmallest
from typing import Any

from django.db.models import Count

from seatrial.core.actors import Actor
from seatrial.inventory.models import Asset, Transport
from seatrial.inventory.models.assets import Status

# Past this many nodes a tile for each is neither readable nor quick, so racks are the tiles.
MAX_NODE_TILES = 256
# And past this many racks, those with the most pressing trouble are shown.
MAX_RACK_TILES = 120

_URGENCY = {status: rank for rank, status in enumerate(Status.values)}


@dataclass
class RackPicture:
    cluster: str
    name: str | None
    simulated: bool = False
    counts: dict[str, int] = field(default_factory=dict)
    nodes: list[dict[str, Any]] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(self.counts.values())

    @property
    def worst(self) -> tuple[Status, int]:
        status = min(self.counts, key=_URGENCY.__getitem__)
        return Status(status), self.counts[status]


@dataclass
class Picture:
    racks: list[RackPicture]
    racks_left_out: int
    tally: dict[Status, int]
    several_clusters: bool


def draw(actor: Actor) -> Picture:
    visible = Asset.objects.nodes().visible_to(actor).with_status()
    counted = visible.order_by().values_list("cluster__name", "rack__name", "status", "transport")
    racks: dict[tuple[str, str | None], RackPicture] = {}
    tally: Counter[str] = Counter()
    for cluster, name, status, transport, number in counted.annotate(number=Count("*")):
        if (rack := racks.get((cluster, name))) is None:
            rack = racks[cluster, name] = RackPicture(cluster, name)
        rack.counts[status] = rack.counts.get(status, 0) + number
        rack.simulated |= transport == Transport.SIMULATED
        tally[status] += number
    shown = list(racks.values())
    if tally.total() <= MAX_NODE_TILES:
        fields = ("pk", "name", "status", "gpu_count", "gpu_model", "cluster__name", "rack__name")
        for node in visible.values(*fields):
            node["label"] = Status(node["status"]).label
            node["pips"] = range(min(node["gpu_count"], 8))
            # It may have come, or been moved, since the count.
            if rack := racks.get((node["cluster__name"], node["rack__name"])):
                rack.nodes.append(node)
    else:
        shown = nsmallest(MAX_RACK_TILES, shown, key=lambda rack: (_urgency(rack), _place(rack)))
    return Picture(
        racks=sorted(shown, key=_place),
        racks_left_out=len(racks) - len(shown),
        tally={status: tally[status] for status in Status if tally[status]},
        several_clusters=len({cluster for cluster, _ in racks}) > 1,
    )


def _urgency(rack: RackPicture) -> int:
    return min(map(_URGENCY.__getitem__, rack.counts))


def _place(rack: RackPicture) -> tuple[str, bool, str]:
    return rack.cluster, rack.name is None, rack.name or ""
