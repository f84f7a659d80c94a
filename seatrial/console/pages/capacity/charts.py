"""A report's figures as bar charts, laid out in per cent of an SVG's width and height."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from django.utils import timezone

from seatrial.console.templatetags.capacity import amount
from seatrial.health.usage.report import Report

_LABELS = 4


class Series(NamedTuple):
    label: str
    figure: str
    tone: str = "busy"
    as_line: bool = False  # else a bar, on top of the series before it


class Mark(NamedTuple):
    series: Series
    y: float
    height: float


@dataclass(frozen=True)
class Column:
    x: float
    width: float
    label: str  # on the axis, which has room for few
    words: str
    marks: list[Mark]
    unknown: bool


@dataclass(frozen=True)
class Chart:
    title: str
    unit: str
    series: list[Series]
    columns: list[Column]
    rules: list[tuple[float, str]]

    @property
    def has_gaps(self) -> bool:
        return any(column.unknown for column in self.columns)


def of_use(report: Report) -> Chart:
    reserved = Series("Reserved", "reserved_gpu_hours", "neutral", as_line=True)
    return _chart(report, "Use", "GPU-hours", Series("Used by jobs", "gpu_hours"), reserved)


def of_report(report: Report) -> list[Chart]:
    waits = Series("Median", "wait_median_s"), Series("p95", "wait_p95_s", "warn", as_line=True)
    lost = (
        Series("Maintenance", "maintenance_gpu_hours", "undo"),
        Series("Faults", "fault_gpu_hours", "bad"),
    )
    unused = (
        Series("No job", "unused_gpu_hours", "warn"),
        Series("Measured idle", "idle_gpu_hours", "neutral", as_line=True),
    )
    found = [
        of_use(report),
        _chart(report, "Queue wait", "hours", *waits, scale=1 / 3600),
        _chart(report, "Peak concurrency", "GPUs", Series("Peak", "peak_gpus")),
        _chart(report, "Failed starts", "jobs", Series("Failed", "failed_starts", "bad")),
        _chart(report, "Reserved but idle", "GPU-hours", *unused),
        _chart(report, "Energy", "kWh of GPUs, where measured", Series("Energy", "energy_kwh")),
        _chart(report, "Out of service", "GPU-hours", *lost),
    ]
    spare = Series("Spare", "spare_gpu_hours", "good")
    return found if report.team else [*found, _chart(report, "Spare capacity", "GPU-hours", spare)]


def _chart(report: Report, title: str, unit: str, *series: Series, scale: float = 1) -> Chart:
    periods = report.total.periods
    rows = [
        {it: value * scale for it in series if (value := getattr(period, it.figure)) is not None}
        for period in periods
    ]
    stacks = [sum(value for it, value in row.items() if not it.as_line) for row in rows]
    top = _round_up(max([*stacks, *(value for row in rows for value in row.values())]))
    width, every, columns = 100 / len(rows), math.ceil(len(rows) / _LABELS), []
    for place, (period, row) in enumerate(zip(periods, rows, strict=True)):
        start, marks, below = timezone.localtime(period.start), [], 0.0
        for each, value in row.items():
            height = max(value, 0) / top * 100
            below += 0 if each.as_line else height
            y = 100 - (height if each.as_line else below)
            marks.append(Mark(each, round(y, 2), round(height, 2)))
        said = (f"{it.label}: {amount(row[it]) if it in row else 'not known'}" for it in series)
        columns.append(
            Column(
                x=round(place * width, 2),
                width=round(width * 0.8, 2),
                label="" if place % every else f"{start.day} {start:%b}",
                words=". ".join([f"From {start:%a %Y-%m-%d}", *said]),
                marks=marks,
                unknown=series[0] not in row,
            )
        )
    rules = [(100 - 50.0 * step, amount(top * step / 2)) for step in range(3)]
    return Chart(title, unit, list(series), columns, rules)


def _round_up(highest: float) -> float:
    """To a number whose half is round too."""
    power = 10.0 ** math.floor(math.log10(max(highest, 0.2)))
    return next(step * power for step in (2, 4, 6, 8, 10) if step * power >= highest)
