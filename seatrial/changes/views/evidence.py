"""A change's evidence, as a page or a file."""

import base64
import hashlib
from importlib.resources import files

from django.http import HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils.safestring import mark_safe

from seatrial.changes.selectors import evidence
from seatrial.changes.views.detail import visible_change
from seatrial.changes.views.verdict_plots import plots
from seatrial.core.views.base import Request, page

# The report's tables have every node. Plots of all of a large change would fill hundreds of pages.
PLOTTED_NODES = 12
_REPORT_STYLES = (
    "core/theme",
    "core/base",
    "core/tables",
    "core/controls",
    "changes/verdicts",
    "changes/evidence",
)


@page
def change_evidence(request: Request, pk: int) -> HttpResponse:
    """One file that fetches nothing, so that it reads the same from a ticket or an archive."""
    change = visible_change(request, pk)
    report, kind = evidence.report(request.actor, change), request.GET.get("download")
    response: HttpResponse
    if kind == "json":
        response = JsonResponse(report, json_dumps_params={"indent": 1})
    else:
        folder = files("seatrial") / "static"
        styles = "".join((folder / f"{name}.css").read_text() for name in _REPORT_STYLES)
        digest = base64.b64encode(hashlib.sha256(styles.encode()).digest()).decode()
        policy = f"default-src 'none'; style-src 'sha256-{digest}'"
        context = {
            "report": report,
            "reached": [
                (node, _own_note(node)) for node in report["nodes"] if not _untouched(node)
            ],
            "untouched": [node["name"] for node in report["nodes"] if _untouched(node)],
            "policy": policy,
            "styles": mark_safe(styles),
            "plotted": _plotted(report["nodes"]),
            "most_plotted": PLOTTED_NODES,
            "saved": kind == "html",
        }
        response = render(request, "changes/runs/evidence.html", context)
        response["Content-Security-Policy"] = policy
    if kind in ("html", "json"):
        name = f"{change.reference}-evidence.{kind}"
        response["Content-Disposition"] = f'attachment; filename="{name}"'
    return response


def _own_note(node: evidence.Data) -> str:
    """Not one that repeats a verdict: below the rollback's, it would read as a later failure."""
    note: str = node.get("note") or ""
    return "" if any(note == each["summary"] for each in node["verdicts"]) else note


def _untouched(node: evidence.Data) -> bool:
    """Whether a node never started. These share a row, since there may be thousands."""
    return node["status"] == "not_started" and not (node["verdicts"] or node.get("note"))


def _plotted(nodes: list[evidence.Data]) -> list[tuple[str, evidence.Data, object]]:
    """Exceptions first, then from the canary on."""
    judged = sorted((n for n in nodes if n["verdicts"]), key=lambda n: n["status"] == "passed")
    return [
        (node["name"], verdict, plots(verdict["findings"]))
        for node in judged[:PLOTTED_NODES]
        for verdict in node["verdicts"]
    ]
