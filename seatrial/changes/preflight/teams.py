"""Where a plan goes against what a team has asked for. A team can warn, but never block."""

from collections.abc import Iterator

from seatrial.changes.models import AvoidedDates, ServiceLevel
from seatrial.changes.preflight.forecast import Forecast
from seatrial.changes.preflight.targets import Layout
from seatrial.changes.recurrence import Span
from seatrial.core.models import Cluster
from seatrial.inventory.allocations import teams_by_node
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Asset


def warnings(
    cluster: Cluster, layout: Layout, spans: list[Span], outlook: Forecast
) -> Iterator[str]:
    most_at_once = {loss.team: loss.most_at_once for loss in outlook.losses if loss.team}
    levels = ServiceLevel.objects.filter(team__in=most_at_once).select_related("team")
    avoided = AvoidedDates.objects.coming().filter(team__in=most_at_once).select_related("team")
    clashes = [dates for dates in avoided if any(map(dates.span.overlaps, spans))]
    if not (levels or clashes):
        return
    nodes = Asset.objects.nodes().filter(cluster=cluster).only("cluster", "pool", "gpu_count")
    teams = teams_by_node(nodes, spans[0].start, spans[-1].end)
    for level in levels:
        has = sum(node.gpu_count for node in nodes if level.team in teams[node.pk])
        if (out := most_at_once[level.team]) > level.tolerated * has:
            yield (
                f"One wave takes {out:,} of the {has:,} GPUs of {level.team}, whose service class "
                f"({str(level).lower()}) can spare {level.tolerated:.0%} at once. Set "
                "limits.per_team, or agree it with them."
            )
    waves = [[node for unit in wave for node in unit] for wave in layout]
    for dates in clashes:
        hit = [
            node.name
            for wave, when in zip(waves, outlook.times, strict=True)
            for node in wave
            if when and when.overlaps(dates.span) and dates.team in teams[node.pk]
        ]
        fate = f"The forecast takes {hostlist.fold(hit)} then" if hit else "Its window is open then"
        yield (
            f"{dates.team} asks to be spared on {dates}: “{dates.reason}”. {fate}. Choose another "
            "window, exclude their nodes, or agree it with them."
        )
