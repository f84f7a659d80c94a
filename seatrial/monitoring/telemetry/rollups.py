"""Rolls samples up by the hour, and deletes expired rows so that storage stays bounded."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Any

import numpy as np
from django.conf import settings
from django.db import transaction
from django.db.models import Exists, Max, Min, OuterRef, QuerySet

from seatrial.inventory.models import Asset
from seatrial.monitoring.models import Hour, Minute
from seatrial.monitoring.telemetry.frames import Frame, combined, stack
from seatrial.monitoring.telemetry.metrics import GPU_COLUMN, IDLE_BELOW

# Samples carry their poll's start time, so they can arrive this long after their hour ends.
_LATE_SAMPLE_GRACE = timedelta(minutes=5)
_NODES_AT_ONCE, _ROWS_AT_ONCE = 256, 20_000


def hour_of(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(minute=0, second=0, microsecond=0)


def done_until() -> datetime | None:
    """The start of the newest hour that has a roll-up. It may lack some nodes."""
    newest: datetime | None = Hour.objects.aggregate(at=Max("at"))["at"]
    return newest


def roll_up_ended_hours(now: datetime) -> None:
    hour = _next_sampled(done_until())
    while hour and hour + Hour.LENGTH + _LATE_SAMPLE_GRACE <= now:
        _roll_up(hour)
        hour = _next_sampled(hour + Hour.LENGTH)


def delete_expired(now: datetime) -> None:
    _delete_in_batches(Minute.objects.filter(at__lt=now - timedelta(hours=settings.SAMPLE_HOURS)))
    _delete_in_batches(Hour.objects.filter(at__lt=now - timedelta(days=settings.ROLLUP_DAYS)))


def summarise(nodes: Iterable[Asset | int], start: datetime, end: datetime) -> Iterator[Hour]:
    """Unsaved roll-ups of the samples from `start` to `end`, both included."""
    rows = Minute.objects.filter(asset__in=nodes, at__range=(start, end)).order_by("asset_id", "at")
    samples = rows.values_list("asset_id", "at", "span", "values")
    for (node, hour), group in groupby(samples, lambda row: (row[0], hour_of(row[1]))):
        _, moments, spans, values = zip(*group, strict=True)
        # A sample stands for its span, or until the next one or the end of the hour.
        gaps = np.diff([int((at - hour).total_seconds()) // 60 for at in moments], append=60)
        yield _summary(node, hour, np.minimum(spans, gaps), [Frame.unpack(each) for each in values])


def _next_sampled(start: datetime | None) -> datetime | None:
    rows = Minute.objects.filter(at__gte=start) if start else Minute.objects.all()
    first = rows.aggregate(at=Min("at"))["at"]
    return hour_of(first) if first else None


def _roll_up(hour: datetime) -> None:
    end = hour + Hour.LENGTH - timedelta(seconds=1)
    sampled = Minute.objects.filter(asset=OuterRef("pk"), at__range=(hour, end))
    done = Hour.objects.filter(asset=OuterRef("pk"), at=hour)
    nodes = list(
        Asset.all_objects.filter(~Exists(done), Exists(sampled)).values_list("pk", flat=True)
    )
    for first in range(0, len(nodes), _NODES_AT_ONCE):
        hours = list(summarise(nodes[first : first + _NODES_AT_ONCE], hour, end))
        Hour.objects.bulk_create(hours, ignore_conflicts=True)


def _summary(node: int, hour: datetime, spans: np.ndarray, frames: list[Frame]) -> Hour:
    devices, gpus, hosts = stack(frames)
    mean = Frame(devices, *combined(gpus, hosts))
    peak = Frame(devices, np.fmax.reduce(gpus), np.fmax.reduce(hosts))
    peak.gpu("throttle")[:] = mean.gpu("throttle")
    use, power = (gpus[:, :, GPU_COLUMN[key]] for key in ("utilisation", "power"))
    return Hour(
        asset_id=node,
        at=hour,
        minutes=int(spans.sum()),
        means=mean.pack(),
        peaks=peak.pack(),
        gpu_minutes=float(spans @ (~np.isnan(use)).sum(axis=1)),
        idle_gpu_minutes=float(spans @ (use < IDLE_BELOW).sum(axis=1)),
        gpu_energy_wh=None if np.isnan(power).all() else float(spans @ np.nansum(power, 1)) / 60,
    )


def _delete_in_batches(rows: QuerySet[Any]) -> None:
    """Deletes in batches, so that no other writer waits long."""
    while True:
        with transaction.atomic():
            piece = rows.model.objects.filter(pk__in=rows.values("pk")[:_ROWS_AT_ONCE])
            if piece.delete()[0] < _ROWS_AT_ONCE:
                return
