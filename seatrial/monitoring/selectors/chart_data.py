"""Telemetry chart data: GPU and host values on one time axis, with changes, runs and faults."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
from django.db.models import Q
from django.utils import timezone

from seatrial.core.actors import Actor
from seatrial.core.errors import Invalid
from seatrial.inventory.models import Asset, Event, Fault, Hold
from seatrial.monitoring.selectors import telemetry_samples
from seatrial.monitoring.selectors.visibility import Visibility
from seatrial.monitoring.telemetry import metrics
from seatrial.monitoring.telemetry.frames import Series, Values, combined, unknown

MAX_NODES, MAX_POINTS, MAX_MARKS = 32, 360, 200
USUAL_PERIOD, _LONGEST = timedelta(hours=3), timedelta(days=400)

Points = dict[str, list[float | None]]


@dataclass(frozen=True)
class Line:
    """A GPU, or with no `gpu` the host. A metric that it never reported is left out."""

    node: str
    simulated: bool
    gpu: int | None
    label: str
    values: Points


@dataclass(frozen=True)
class Mark:
    kind: str  # change, run or fault
    node: str
    at: datetime
    until: datetime | None
    summary: str
    cause_kind: str
    cause_id: int | None


@dataclass(frozen=True)
class Charts:
    times: list[int]
    step_s: int
    lines: list[Line]
    marks: list[Mark]

    @property
    def marks_cut(self) -> bool:
        """Whether there may be earlier ones than these."""
        kinds = Counter((mark.until is None, mark.kind == "fault") for mark in self.marks)
        return MAX_MARKS in kinds.values()


def period(
    start: datetime | None, end: datetime | None, usual: timedelta = USUAL_PERIOD
) -> tuple[datetime, datetime]:
    now = timezone.now()
    if any(each and not now - 10 * _LONGEST < each < now + _LONGEST for each in (start, end)):
        raise Invalid("Give times from the last few years.", field="start")
    end = min(end or now, now)
    start = start or end - usual
    if start >= end:
        raise Invalid("The period must start before it ends, and before now.", field="start")
    if end - start > _LONGEST:
        raise Invalid(f"The period may be at most {_LONGEST.days} days.", field="start")
    return start, end


def of(actor: Actor, nodes: Sequence[Asset], start: datetime, end: datetime) -> Charts:
    """The caller picks nodes that the viewer may see."""
    if len(nodes) > MAX_NODES:
        raise Invalid(f"Choose at most {MAX_NODES} nodes.")
    visibility = Visibility(actor, nodes, start - timedelta(hours=1))
    history = visibility.of_history(telemetry_samples.history(nodes, start, end))
    merged = math.ceil(len(history.times) / MAX_POINTS)
    return Charts(
        times=history.times[::merged].tolist(),
        step_s=history.step_s * merged,
        lines=[line for node in history.nodes for line in _lines(node, merged)],
        marks=sorted(_marks(actor, nodes, start, end), key=lambda mark: mark.at),
    )


def _lines(node: Series, merged: int) -> Iterator[Line]:
    gpus, host = combined(_folded(node.gpu_values, merged), _folded(node.host_values, merged))
    for place, gpu in enumerate(node.gpus):
        yield Line(
            node.name, node.simulated, gpu.id, gpu.label, _points(gpus[:, place], metrics.GPU)
        )
    if values := _points(host, metrics.HOST):
        yield Line(node.name, node.simulated, None, "Host", values)


def _folded(values: Values, merged: int) -> Values:
    """Groups every `merged` samples into a step. Axis 0 is within the step, axis 1 the step."""
    padded = np.concatenate([values, unknown(-len(values) % merged, *values.shape[1:])])
    return padded.reshape(len(padded) // merged, merged, *values.shape[1:]).swapaxes(0, 1)


def _points(values: Values, columns: dict[str, metrics.Metric]) -> Points:
    return {
        key: [None if math.isnan(value) else value for value in column.round(2).tolist()]
        for key, column in zip(columns, values.T.astype(float), strict=True)
        if not np.isnan(column).all()
    }


def _marks(actor: Actor, nodes: Sequence[Asset], start: datetime, end: datetime) -> Iterator[Mark]:
    """The newest of each kind, so that a change's many events cannot push out a fault."""
    names = {node.pk: node.name for node in nodes}
    holds = Hold.objects.visible_to(actor).filter(
        asset__in=nodes, kind__in=Hold.WORK, placed_at__lte=end
    )
    holds = holds.filter(Q(released_at=None) | Q(released_at__gte=start))
    for hold in holds.order_by("-placed_at")[:MAX_MARKS]:
        about = (hold.released_at or end, hold.reason, hold.cause_kind, hold.cause_id)
        yield Mark(hold.kind, names[hold.asset_id], hold.placed_at, *about)
    kinds = (Event.Kind.VERSION, Event.Kind.SETTING)
    events = Event.objects.visible_to(actor).filter(
        asset__in=nodes, kind__in=kinds, at__range=(start, end)
    )
    for event in events.order_by("-at")[:MAX_MARKS]:
        cause = (event.cause_kind, event.cause_id)
        yield Mark("change", names[event.asset_id], event.at, None, event.summary, *cause)
    faults = Fault.objects.visible_to(actor).filter(asset__in=nodes, at__range=(start, end))
    for fault in faults[:MAX_MARKS]:
        yield Mark("fault", names[fault.asset_id], fault.at, None, fault.summary, "fault", fault.pk)
