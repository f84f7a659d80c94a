"""Energy and idle time, from telemetry's hourly roll-ups.

An hour of a dedicated node or GPU goes to the team that had it when the hour began. Any other
node's energy goes to the jobs on it, by their share of its GPUs. The rest belongs to no team.
"""

import math
from collections import defaultdict
from datetime import datetime

from django.db import models
from django.db.models import F, Q, QuerySet

from seatrial.capacity.usage.cluster_usage import Node, Survey
from seatrial.capacity.usage.tally import HOUR, Sum, within
from seatrial.changes.recurrence import Span
from seatrial.monitoring.models import Hour
from seatrial.monitoring.telemetry.frames import Frame
from seatrial.monitoring.telemetry.metrics import IDLE_BELOW
from seatrial.monitoring.telemetry.rollups import hour_of

_ENERGY = {
    "wh": models.Sum("gpu_energy_wh", default=0),
    "metered": models.Sum(
        F("minutes") * F("asset__gpu_count"), filter=Q(gpu_energy_wh__isnull=False), default=0
    ),
}
_NODES_AT_ONCE = 500


def measure(survey: Survey) -> None:
    start, end = survey.span
    hours = Hour.objects.filter(asset__cluster=survey.cluster_id, at__gte=start, at__lt=end)
    for node in survey.nodes.values():
        for claim in node.reserved + node.borrowed:
            survey.tallies[claim.team].spread(Sum.POWERED, claim.span, claim.gpus)
    _of_whole_nodes(survey, hours)
    _of_single_gpus(survey, hours)
    _of_jobs(survey, hours)
    if not survey.team:
        _of_the_rest(survey, hours)


def _of_whole_nodes(survey: Survey, hours: QuerySet[Hour]) -> None:
    # In one filter, so that every condition is about the same allocation.
    owned = hours.filter(
        Q(asset__allocations__ends_at=None) | Q(asset__allocations__ends_at__gt=F("at")),
        Q(asset__allocations__team=survey.team) if survey.team else Q(),
        asset__allocations__starts_at__lte=F("at"),
        asset__allocations__shared=False,
        asset__allocations__device=None,
    )
    sums = owned.values_list("asset__allocations__team", "at").annotate(
        watched=models.Sum("gpu_minutes"), idle=models.Sum("idle_gpu_minutes"), **_ENERGY
    )
    for team, at, watched, idle, wh, metered in sums:
        survey.tallies[team].add(Sum.WATCHED, at, watched / 60)
        survey.tallies[team].add(Sum.IDLE, at, idle / 60)
        _add_energy(survey, team, at, wh, metered / 60)


def _of_single_gpus(survey: Survey, hours: QuerySet[Hour]) -> None:
    """Measures GPUs allocated singly, from their hourly means. MIG instances are not measured."""
    split = survey.dedicated.exclude(device=None).values("asset")
    rows = hours.filter(asset__in=split).values_list("asset", "at", "minutes", "means")
    for pk, at, minutes, means in rows.iterator(2000):
        frame = Frame.unpack(means)
        for claim in survey.nodes[pk].reserved if pk in survey.nodes else []:
            if claim.device in frame.devices and claim.span.start <= at < claim.span.end:
                place, tally = frame.devices.index(claim.device), survey.tallies[claim.team]
                use, power = (float(frame.gpu(key)[place]) for key in ("utilisation", "power"))
                if not math.isnan(use):
                    tally.add(Sum.WATCHED, at, minutes / 60)
                    tally.add(Sum.IDLE, at, minutes / 60 * (use < IDLE_BELOW))
                if not math.isnan(power):
                    _add_energy(survey, claim.team, at, power * minutes / 60, minutes / 60)


def _of_jobs(survey: Survey, hours: QuerySet[Hour]) -> None:
    busy = [pk for pk, node in survey.nodes.items() if node.borrowed and node.gpus]
    for first in range(0, len(busy), _NODES_AT_ONCE):
        rows = hours.filter(asset__in=busy[first : first + _NODES_AT_ONCE], gpu_energy_wh__gte=0)
        metered: dict[int, list[tuple[datetime, int, float]]] = defaultdict(list)
        for pk, at, minutes, wh in rows.values_list("asset", "at", "minutes", "gpu_energy_wh"):
            metered[pk].append((at, minutes, wh or 0))
        for pk, its in metered.items():
            node = survey.nodes[pk]
            used = _use_by_hour(node, survey.span)
            for at, minutes, wh in its:
                # MIG instances and time slices each count as a GPU, and so may outnumber them.
                whole = max(node.gpus, sum(used[at].values()))
                for team, gpu_hours in used[at].items():
                    share = gpu_hours / whole
                    _add_energy(survey, team, at, wh * share, node.gpus * minutes / 60 * share)


def _use_by_hour(node: Node, bounds: Span) -> dict[datetime, dict[int | None, float]]:
    """GPU-hours by hour and team, except in hours that began while a team had the whole node."""
    used: dict[datetime, dict[int | None, float]] = defaultdict(lambda: defaultdict(float))
    owned = [claim.span for claim in node.reserved if not claim.device]
    for claim in node.borrowed:
        for start, end in within([claim.span], bounds):
            at = hour_of(start)
            while at < end:
                if not any(span.start <= at < span.end for span in owned):
                    length = min(end, at + HOUR) - max(start, at)
                    used[at][claim.team] += claim.gpus * (length / HOUR)
                at += HOUR
    return used


def _of_the_rest(survey: Survey, hours: QuerySet[Hour]) -> None:
    rest = survey.tallies[None]
    for what in (Sum.POWERED, Sum.METERED, Sum.ENERGY_WH):
        teams = [tally.sums[what] for team, tally in survey.tallies.items() if team]
        rest.sums[what] = [-sum(sums[period] for sums in teams) for period in range(rest.size)]
    rest.spread(Sum.POWERED, survey.span, sum(node.gpus for node in survey.nodes.values()))
    for node in survey.nodes.values():
        for span in node.retired:
            rest.spread(Sum.POWERED, span, -node.gpus)
    for at, wh, metered in hours.values_list("at").annotate(**_ENERGY):
        _add_energy(survey, None, at, wh, metered / 60)


def _add_energy(
    survey: Survey, team: int | None, at: datetime, wh: float, gpu_hours: float
) -> None:
    survey.tallies[team].add(Sum.ENERGY_WH, at, wh)
    survey.tallies[team].add(Sum.METERED, at, gpu_hours)
