"""How each metric has moved from one change or run to the next."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import median

from django.db.models import F, QuerySet

from seatrial.changes.models import Measurement, Participant, Run
from seatrial.changes.models.runs import Outcome
from seatrial.changes.verification import stored_samples, team_check_visibility
from seatrial.core.actors import Actor
from seatrial.inventory.models import Asset

Stage = Measurement.Stage
MAX_MEASUREMENTS, MAX_POINTS = 5000, 30


@dataclass
class Point:
    """One change or run. Its levels are medians over the devices that it measured."""

    run: Run
    at: datetime
    nodes: int
    before: float | None
    after: float
    # The median of each device's own change, which no difference between devices can move.
    change_pct: float | None
    # The worst of its nodes' and waves'.
    outcome: str

    @property
    def name(self) -> str:
        return self.run.requested_by if self.run.change_id else str(self.run)


@dataclass
class Trend:
    metric: str
    title: str
    unit: str
    better: str
    hardware: str
    simulated: bool
    points: list[Point]
    earlier: int  # points that were left out


def trends(actor: Actor, nodes: QuerySet[Asset]) -> list[Trend]:
    """One trend for each metric and kind of node, so that each holds comparable results."""
    subjects = Participant.objects.visible_to(actor).filter(part=Participant.Part.SUBJECT)
    found = (
        Measurement.objects.filter(participant__in=subjects.filter(asset__in=nodes.values("pk")))
        .exclude(peer_key="")
        .exclude(stage__in=[Stage.ROLLBACK, Stage.PART])
        .annotate(wave_outcome=F("participant__target__unit__wave__verdict__outcome"))
        .select_related("participant__asset", "participant__run")
        .defer("circumstances", "participant__run__suite_content")
    )
    kinds = defaultdict(list)
    for measurement in reversed(found.order_by("-pk")[:MAX_MEASUREMENTS]):
        kinds[measurement.peer_key].append(measurement)
    latest_first = sorted(kinds.values(), key=lambda alike: -alike[-1].pk)
    return [trend for alike in latest_first for trend in _of_one_kind(actor, alike)]


def _of_one_kind(actor: Actor, alike: Sequence[Measurement]) -> list[Trend]:
    occasions: dict[tuple[bool, int], list[Measurement]] = defaultdict(list)
    for measurement in alike:
        run = measurement.participant.run
        occasions[run.change_id is None, run.change_id or run.pk].append(measurement)
    node, found = alike[-1].participant.asset, []
    for metric, required in stored_samples.metrics(alike[-1]).items():
        points = [point for each in occasions.values() if (point := _point(metric, each))]
        if points and team_check_visibility.may_see(actor, node.cluster_id, required.check):
            hardware = f"{node.gpu_count} × {node.gpu_model}" if node.gpu_count else "No GPU"
            described = (
                metric,
                required.title,
                required.unit,
                required.better,
                hardware,
                node.simulated,
            )
            found.append(Trend(*described, points[-MAX_POINTS:], len(points[:-MAX_POINTS])))
    return found


def _point(metric: str, measurements: Sequence[Measurement]) -> Point | None:
    before: dict[tuple[int, str], float] = {}
    after: dict[tuple[int, str], float] = {}
    for each in measurements:
        for device, level in each.levels.get(metric, {}).items():
            (before if each.stage == Stage.BEFORE else after)[each.participant_id, device] = level
    if not after:
        return None
    paired = [key for key in after if before.get(key)]
    outcomes = {each.participant.outcome for each in measurements}
    outcomes |= {getattr(each, "wave_outcome", "") for each in measurements}
    return Point(
        run=measurements[-1].participant.run,
        at=measurements[-1].started_at,
        nodes=len({participant for participant, _ in after}),
        before=median(before[key] for key in paired) if paired else None,
        after=median(after.values()),
        change_pct=median(100 * (after[k] / before[k] - 1) for k in paired) if paired else None,
        outcome=Outcome.worst(outcomes),
    )
