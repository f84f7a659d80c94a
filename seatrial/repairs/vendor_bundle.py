"""The zip file to send to a vendor: what a support case asks for."""

import hashlib
import json
import zipfile
from collections.abc import Iterator
from datetime import UTC, datetime
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from django.core.serializers.json import DjangoJSONEncoder
from django.db.models import Q
from django.template.loader import render_to_string
from django.utils import timezone

from seatrial.core.actors import Actor
from seatrial.core.permissions import Permission
from seatrial.inventory.models import Device, Fault
from seatrial.repairs import rma
from seatrial.repairs.models import BugReport, Repair

MAX_FAULTS = 1000


def name_of(repair: Repair) -> str:
    return f"{repair.reference}-{repair.asset.name}"


def archive(actor: Actor, repair: Repair) -> IO[bytes]:
    """Logs name every team's programs, so it is only for those who read the whole cluster."""
    actor.require(Permission.READ, repair.asset.cluster_id)
    case, out = _case(actor, repair), SpooledTemporaryFile(max_size=2**24)  # noqa: SIM115
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as zipped:
        for name, content in _files(repair, case):
            zipped.writestr(f"{name_of(repair)}/{name}", content)
    out.seek(0)
    return out


def _files(repair: Repair, case: dict[str, Any]) -> Iterator[tuple[str, bytes]]:
    sums = {}
    for number, report in enumerate(repair.bug_reports.exclude(ended_at=None), 1):
        for name, content in _evidence(report).items():
            sums[f"evidence-{number}/{name}"] = hashlib.sha256(content).hexdigest()
            yield f"evidence-{number}/{name}", content
    case = case | {"sha256": sums}
    yield "summary.txt", render_to_string("repairs/vendor_summary.txt", case).encode()
    yield "repair.json", json.dumps(case, cls=DjangoJSONEncoder, indent=1).encode()


def _evidence(report: BugReport) -> dict[str, bytes]:
    files = {
        "nvidia-bug-report.log.gz": report.content() if report.size else b"",
        "kernel.log": report.kernel_log.encode(),
    }
    return {name: content for name, content in files.items() if content}


def _case(actor: Actor, repair: Repair) -> dict[str, Any]:
    node, faults = repair.asset, list(repair.faults.select_related("device").order_by("at", "pk"))
    # The slot is where it failed. By now, the GPU may be somewhere else.
    suspects = {fault.device: fault.slot for fault in faults if fault.device}
    if repair.device:
        suspects.setdefault(repair.device, repair.slot)
    history = Fault.objects.visible_to(actor).hardware().select_related("asset", "device")
    history = history.filter(Q(asset=node) | Q(device__in=suspects))
    met, own = rma.criteria_met(faults), {fault.pk for fault in faults}
    return {
        "format": 1,
        "repair": repair.reference,
        "simulated": node.simulated,
        "made_at": _utc(timezone.now()),
        "state": repair.state,
        "ticket": repair.ticket,
        "note": repair.vendor_note,
        "cause": repair.cause,
        "summary": repair.summary,
        "opened_at": _utc(repair.opened_at),
        "node": {
            "name": node.name,
            "rack": node.rack.name if node.rack else None,
            "read_at": _utc(node.observed_at),
        },
        "suspects": [_device(device, slot) for device, slot in suspects.items()],
        "rma_criteria": [
            {"criterion": words, "uuid": fault.device_uid, "seen_at": _utc(fault.at)}
            for words, fault in met
        ],
        "rma_remark": rma.IF_MET if met else rma.IF_NONE,
        "tried": [
            {
                "rung": attempt.rung,
                "outcome": attempt.outcome or None,
                "detail": attempt.detail,
                "started_at": _utc(attempt.started_at),
            }
            for attempt in repair.attempts.all()
        ],
        "replacements": [
            {"old": _device(each.old, each.slot), "new": _device(each.new, each.slot)}
            for each in repair.replacements.select_related("old", "new")
        ],
        "versions": {
            version.component: version.running or version.installed
            for version in node.versions.filter(device=None)
        },
        "gpus": [_device(gpu, gpu.slot) for gpu in node.devices.gpus().fitted()],
        "faults": [_fault(fault, fault.pk in own) for fault in history[:MAX_FAULTS]][::-1],
        "earlier_faults_left_out": max(history.count() - MAX_FAULTS, 0),
        "gaps": _gaps(repair),
    }


def _device(device: Device, slot: str) -> dict[str, Any]:
    return {
        "kind": device.kind,
        "model": device.model,
        "serial": device.serial,
        "uuid": device.uid,
        "slot": slot,
        "vbios": device.vbios,
        "state": device.state,
    }


def _fault(fault: Fault, is_own: bool) -> dict[str, Any]:
    return {
        "at": _utc(fault.at),
        "clock": fault.clock,
        "node": fault.asset.name,
        "slot": fault.slot,
        "uuid": fault.device_uid,
        "serial": fault.device.serial if fault.device else "",
        "symptom": fault.symptom,
        "severity": fault.severity,
        "in_this_repair": is_own,
        "lines": [line["text"] for line in fault.lines],
    }


def _gaps(repair: Repair) -> list[str]:
    reports = list(repair.bug_reports.defer("kernel_log"))
    if not reports:
        return ["No bug report has been collected."]
    gaps = ((each, each.gap if each.ended_at else "Still being collected.") for each in reports)
    return [f"The bug report of {_utc(each.started_at)}: {gap}" for each, gap in gaps if gap]


def _utc(moment: datetime | None) -> str | None:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" if moment else None
