"""A report's figures as the bar charts that `column-charts.js` draws."""

import json
from typing import NamedTuple

from seatrial.capacity.templatetags.capacity import amount
from seatrial.capacity.usage.report import TeamUsageReport
from seatrial.core import time_zones


class Series(NamedTuple):
    label: str
    figure: str
    tone: str = "busy"
    as_line: bool = False  # else a bar, on top of the series before it


class Chart(NamedTuple):
    title: str
    unit: str
    series: tuple[Series, ...]
    has_gaps: bool
    figures: str  # JSON


def of_use(report: TeamUsageReport) -> Chart:
    reserved = Series("Reserved", "reserved_gpu_hours", "neutral", as_line=True)
    return _chart(report, "Use", "GPU-hours", Series("Used by jobs", "gpu_hours"), reserved)


def of_report(report: TeamUsageReport) -> list[Chart]:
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


def _chart(
    report: TeamUsageReport, title: str, unit: str, *series: Series, scale: float = 1
) -> Chart:
    periods = report.total.periods
    rows = [
        {it: value * scale for it in series if (value := getattr(period, it.figure)) is not None}
        for period in periods
    ]
    columns = []
    for period, row in zip(periods, rows, strict=True):
        start = time_zones.site_date(period.start)
        said = (f"{it.label}: {amount(row[it]) if it in row else 'not known'}" for it in series)
        columns.append(
            {
                "label": f"{start.day} {start:%b}",
                "words": ". ".join([f"From {start:%a %Y-%m-%d}", *said]),
                "unknown": series[0] not in row,
            }
        )
    drawn = [
        {"tone": it.tone, "as_line": it.as_line, "values": [row.get(it) for row in rows]}
        for it in series
    ]
    has_gaps = any(column["unknown"] for column in columns)
    return Chart(title, unit, series, has_gaps, json.dumps({"columns": columns, "series": drawn}))
