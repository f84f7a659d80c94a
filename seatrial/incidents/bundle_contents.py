"""Builds the files of an evidence bundle, as text by file name."""

import csv
import io
import json
from collections.abc import Callable
from datetime import datetime
from typing import Any

import numpy as np
from django.core.serializers.json import DjangoJSONEncoder
from django.utils import timezone

from seatrial.capacity.models import Job
from seatrial.core import excerpts
from seatrial.incidents.models import Incident
from seatrial.incidents.selectors import related_records
from seatrial.inventory.connectors.hosts import host_of
from seatrial.inventory.connectors.protocol import HostError
from seatrial.inventory.ingest import ingest
from seatrial.inventory.models import Asset, Device
from seatrial.monitoring.models import Hour, Minute
from seatrial.monitoring.telemetry import metrics
from seatrial.monitoring.telemetry.frames import Frame

Files = dict[str, str]

MAX_ROWS = 20_000
_JOB = (
    *("key", "name", "user", "account", "partition", "state", "reason", "exit_code", "gpus"),
    *("node_list", "submitted_at", "started_at", "ended_at", "simulated"),
)
_FAULT = (
    *("id", "asset__name", "device__uid", "device__serial", "slot", "kind", "xid", "sxid", "at"),
    *("last_at", "clock", "summary", "severity", "occurrence", "resolved_at", "lines"),
)
_EVENT = ("at", "asset__name", "kind", "summary", "cause_kind", "cause_id")


def records(incident: Incident) -> Files:
    queue = Job.objects.filter(cluster=incident.cluster_id).waiting()
    changes = [
        {"change": str(each), "title": each.title, "state": each.state, "began": each.started_at}
        for each in related_records.changes(incident)
    ]
    return {
        "faults.json": _rows(related_records.faults(incident), _FAULT),
        "events.json": _rows(related_records.events(incident), _EVENT),
        "jobs.json": _rows(related_records.jobs(incident), _JOB),
        "queue.json": _rows(queue, _JOB),
        "changes.json": as_json(changes),
        "observations.json": _rows(incident.observations.all(), ("at", "author", "text")),
    }


def from_host(
    node: Asset, renew: Callable[[], None], *, may_open_driver: bool
) -> tuple[Files, list[str]]:
    """Reads the kernel log and a snapshot, which a reboot would lose. Returns files and gaps."""
    files, gaps = {}, []
    # The log first, since a hung driver may keep the snapshot from ever answering.
    try:
        log = host_of(node).kernel_log()
        if log.text is None:
            gaps.append(f"{node}: its kernel log cannot be read. Connect as root, or set sudo.")
        else:
            files["kernel.log"] = log.text
        renew()
        if not may_open_driver:
            return files, [*gaps, f"{node}: no snapshot, since a change or run was at work on it."]
        at, snapshot = timezone.now(), host_of(node).snapshot()
    except HostError as error:
        gaps.append(f"{node}: no snapshot{'' if files else ' or kernel log'}. {error}")
    else:
        files["snapshot.json"] = snapshot.model_dump_json(indent=1)
        ingest(node, snapshot, at=at)
    renew()
    return files, gaps


def telemetry(node: Asset, start: datetime, end: datetime) -> Files:
    """Every sample that is kept, and hourly means from before the oldest of them."""
    minutes = Minute.objects.filter(asset=node, at__range=(start, end)).order_by("at")
    rows = [(each.at, each.span, Frame.unpack(each.values)) for each in minutes]
    before = rows[0][0] - Hour.LENGTH if rows else end
    hours = Hour.objects.filter(asset=node, at__gt=start - Hour.LENGTH, at__lte=before)
    rows[:0] = [(each.at, 60, Frame.unpack(each.means)) for each in hours.order_by("at")]
    return {"telemetry.csv": _table(rows, node.simulated)} if rows else {}


def as_json(data: object) -> str:
    return json.dumps(data, cls=DjangoJSONEncoder, indent=1)


def _rows(rows: Any, fields: tuple[str, ...]) -> str:
    names = [name.replace("asset__name", "node").replace("__", "_") for name in fields]
    found = excerpts.first(rows.values_list(*fields), MAX_ROWS)
    cut = [{"left_out": found.total - len(found)}] if found.is_cut else []
    return as_json([*(dict(zip(names, row, strict=True)) for row in found), *cut])


def _table(rows: list[tuple[datetime, int, Frame]], simulated: bool) -> str:
    seen = {pk for _, _, frame in rows for pk in frame.devices}
    uuids = dict(Device.objects.filter(pk__in=seen).values_list("pk", "uid"))
    out = io.StringIO()
    table = csv.writer(out)
    units = [f"{key} [{each.unit}]" if each.unit else key for key, each in metrics.ALL.items()]
    table.writerow(["time", "minutes", "simulated", "gpu", *units])
    for at, span, frame in rows:
        lead = [at.isoformat(), span, "yes" if simulated else "no"]
        host = _cells(frame.host_values)
        for pk, values in zip(frame.devices, frame.gpu_values, strict=True):
            # The UUID comes from the node, so strip what a spreadsheet would read as a formula.
            table.writerow([*lead, uuids.get(pk, "").lstrip("=+-@"), *_cells(values), *host])
        if not frame.devices:
            table.writerow([*lead, "", *[""] * len(metrics.GPU), *host])
    return out.getvalue()


def _cells(values: np.ndarray) -> list[str]:
    return ["" if np.isnan(value) else f"{value:.7g}" for value in values]
