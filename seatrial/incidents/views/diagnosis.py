"""The diagnosis of a job or some nodes."""

from typing import Any
from urllib.parse import urlencode

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils.text import Truncator

from seatrial.capacity.models import Job
from seatrial.core import excerpts
from seatrial.core.views.base import Request, errors_on, page
from seatrial.incidents.diagnosis import diagnosis_reports
from seatrial.incidents.diagnosis.diagnosis_reports import DiagnosisReport
from seatrial.incidents.forms import DiagnosisForm
from seatrial.inventory.filters.node_selection import listed_nodes

SUGGESTED = 8


@page
def diagnosis(request: Request) -> HttpResponse:
    actor, form = request.actor, DiagnosisForm(request.GET)
    jobs, job, report = Job.objects.visible_to(actor).select_related("cluster", "team"), None, None
    if form.is_valid():
        asked = form.cleaned_data
        with errors_on(form):
            if asked["job"]:
                job = get_object_or_404(jobs, pk=asked["job"])
                report = diagnosis_reports.of_job(actor, job, asked["start"], asked["end"])
            elif asked["nodes"]:
                nodes = listed_nodes(actor, asked["nodes"], asked["cluster"])
                report = diagnosis_reports.of_nodes(actor, nodes, asked["start"], asked["end"])
    context: dict[str, Any] = {"form": form, "job": job, "report": report}
    if report:
        findings = report.diagnosis.findings
        context |= {
            "candidates": [each for each in findings if each.is_candidate],
            "others": [each for each in findings if not each.is_candidate],
            "faults": excerpts.paged(
                request, "faults", report.faults, diagnosis_reports.FAULTS_LISTED
            ),
            "jobs": excerpts.paged(request, "jobs", report.jobs, diagnosis_reports.JOBS_LISTED),
            "charts_query": urlencode(_subject(report) | _period(report)),
            "incident_query": urlencode(_incident(report)),
        }
    else:
        waiting = jobs.waiting().order_by("submitted_at", "pk")
        running = jobs.running().filter(gpus__gt=0).order_by("-gpus", "pk")
        context["suggestions"] = {
            "Waiting longest": excerpts.paged(request, "waiting", waiting, SUGGESTED),
            "Largest running": excerpts.paged(request, "running", running, SUGGESTED),
        }
    return render(request, "incidents/diagnosis.html", context)


def _subject(report: DiagnosisReport) -> dict[str, str]:
    return {"cluster": report.cluster.name, "nodes": report.hosts}


def _period(report: DiagnosisReport) -> dict[str, str]:
    start, end = (each.isoformat(timespec="seconds") for each in (report.start, report.end))
    return {"start": start, "end": end}


def _incident(report: DiagnosisReport) -> dict[str, str]:
    """Prefills the new-incident form: measurements as evidence, the cause as a hypothesis."""
    what = f"job {report.job.key}" if report.job else report.hosts
    given = _subject(report) | {"began_at": _period(report)["start"], "origin_kind": "diagnosis"}
    if not (troubles := report.diagnosis.troubles):
        return given
    best = troubles[0]
    return given | {
        "title": Truncator(f"{best.title}: {what}").chars(200),
        "symptom": best.runbook,
        "evidence": Truncator("\n".join(best.evidence)).chars(1500),
        "hypothesis": f"{best.title}. Against it: {' '.join(best.against)}",
    }
