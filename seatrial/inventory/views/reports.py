"""The reports that imports leave: the list, and each one's content."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import django_tables2 as tables
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse

from seatrial.core.errors import Invalid
from seatrial.core.filters import base
from seatrial.core.templatetags import ui
from seatrial.core.views import columns
from seatrial.core.views.base import Request, page
from seatrial.core.views.lists import Table, listing
from seatrial.inventory.filters.reports import ReportFilter
from seatrial.inventory.formats import tables as layout
from seatrial.inventory.formats.kinds import KINDS
from seatrial.inventory.models import Import, Report
from seatrial.inventory.views import node_link_column

ROWS_ON_A_PAGE = 100
# Verdicts come before the figures behind them.
_FIRST = ("errors", "tests")


class ReportTable(Table):
    taken_at = columns.Shown(ui.when, "Taken")
    title = tables.Column(
        "Report",
        order_by="kind",
        attrs=columns.NOWRAP,
        linkify=lambda record: reverse("report", args=[record.pk]),
    )
    node = node_link_column.node()
    result = tables.Column("Result")
    summary = tables.Column("Summary", orderable=False)

    def render_result(self, record: Report) -> str:
        return ui.badge(record.result)


@page
def report_list(request: Request) -> HttpResponse:
    rows = Report.objects.visible_to(request.actor)
    kinds = rows.order_by("kind").values_list("kind", flat=True).distinct()
    menus = {"kind": [(kind, KINDS[kind].title) for kind in kinds], "result": Report.Result.choices}
    found = listing(request, rows.listed(), ReportFilter, ReportTable, menus)
    return render(request, "inventory/reports/list.html", {"listing": found})


@dataclass
class Cell:
    text: str
    style: str  # state, number, mono or nothing
    share: str = ""  # its fraction of the best value in its series, for a measurement's bar


@page
def report_detail(request: Request, pk: int) -> HttpResponse:
    report = get_object_or_404(Report.objects.visible_to(request.actor), pk=pk)
    # Through its model, since a database may not keep the order of a JSON object's keys.
    content = KINDS[report.kind].restore(report.content).model_dump(mode="json")
    found = sorted(layout.tables(content), key=lambda table: table.name not in _FIRST)
    chosen = [table for table in found if table.name == request.GET.get("table")]
    if len(asked := request.GET.get("q", "")) > base.MAX_SEARCH_LENGTH:
        raise Invalid(f"A search is at most {base.MAX_SEARCH_LENGTH} characters long.")
    words = asked.lower().split()
    context = {
        "report": report,
        "imported": Import.objects.visible_to(request.actor).filter(steps__report=report).last(),
        "shows_origin": report.shows_origin_to(request.actor),
        "facts": layout.facts(
            {name: content[name] for name in content if name not in ("taken_at", "passed")}
        ),
        "tables": found,
        "sections": [
            _section(table, words, request.GET.get("page") if chosen else None)
            for table in chosen or found
        ],
    }
    return render(request, "inventory/reports/detail.html", context)


def _section(table: layout.Table, words: list[str], number: str | None) -> dict[str, Any]:
    rows = [row for row in table.rows if _mentions(row, words)] if words else table.rows
    shown = Paginator(rows, ROWS_ON_A_PAGE).get_page(number)
    best: dict[object, float] = defaultdict(float)
    for row in table.rows if "unit" in table.columns else []:
        best[_series(row)] = max(best[_series(row)], row["value"] or 0)
    numeric = {
        column
        for column in table.columns
        if any(type(row.get(column)) in (int, float) for row in shown)
    }
    return {
        "table": table,
        "page": shown,
        "headings": [(layout.label(column), column in numeric) for column in table.columns],
        "rows": [
            [_cell(column, row, column in numeric, best[_series(row)]) for column in table.columns]
            for row in shown
        ],
    }


def _mentions(row: dict[str, Any], words: list[str]) -> bool:
    text = " ".join(str(value) for value in row.values() if value is not None).lower()
    return all(word in text for word in words)


def _series(row: dict[str, Any]) -> object:
    return row.get("metric"), row.get("run"), row.get("direction")


def _cell(column: str, row: dict[str, Any], is_number: bool, best: float) -> Cell:
    text = layout.cell(column, row.get(column))
    if column in ("status", "state") and text:
        return Cell(text, "state")
    if column == "value" and best and text:
        return Cell(text, "number", f"{row['value'] / best:.3f}")
    is_code = column.endswith(("uuid", "guid", "pci_bus_id", "vbios", "serial"))
    return Cell(
        text, "number" if is_number else "mono nowrap" if is_code else "nowrap" * (len(text) < 32)
    )
