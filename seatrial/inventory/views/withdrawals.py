"""The files that were imported, and withdrawing one."""

import django_tables2 as tables
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from seatrial.core import audit
from seatrial.core.permissions import Permission
from seatrial.core.templatetags import ui
from seatrial.core.views import columns
from seatrial.core.views.base import Request, errors_on, form_page, page, posted
from seatrial.core.views.lists import Table, listing
from seatrial.inventory.filters.reports import ImportFilter
from seatrial.inventory.forms.imports import WithdrawalForm
from seatrial.inventory.journal.outcome import Fate
from seatrial.inventory.models import Import
from seatrial.inventory.services import withdrawals

# A preview takes as long as the withdrawal. A file has a step for each node.
_MOST_STEPS_TO_PREVIEW = 40
_HEADINGS = {
    Fate.REMOVED: "Will be removed",
    Fate.RESTORED: "Will be put back",
    Fate.RELEASED: "Will be released",
    Fate.CLOSED: "Will be closed",
    Fate.KEPT: "Will stay",
}


class ImportTable(Table):
    id = tables.Column("Number", attrs=columns.NUMBER)
    imported_at = columns.Shown(ui.when, "Imported", attrs=columns.NOWRAP)
    file_name = tables.Column("File", attrs={"td": {"class": "mono"}})
    title = tables.Column("Kind", order_by="kind")
    summary = tables.Column("About", orderable=False)
    imported_by = tables.Column("By")
    withdrawal = columns.Part("inventory/reports/withdrawal.html", "imported", "Withdrawal")


@page
def import_list(request: Request) -> HttpResponse:
    request.actor.require_somewhere(Permission.READ)
    menus = {"state": ImportFilter.STATES}
    rows = Import.objects.visible_to(request.actor)
    found = listing(request, rows, ImportFilter, ImportTable, menus)
    earlier = audit.visible_to(request.actor).filter(action="sheet.import")
    if first := rows.filter(kind=Import.SPREADSHEET).last():
        earlier = earlier.filter(at__lt=first.imported_at)
    context = {"listing": found, "has_earlier_sheets": earlier.exists()}
    return render(request, "inventory/reports/imports.html", context)


@form_page
def withdraw(request: Request, pk: int) -> HttpResponse:
    request.actor.require_somewhere(Permission.READ)
    imported = get_object_or_404(Import.objects.visible_to(request.actor), pk=pk)
    withdrawals.authorise(request.actor, imported)
    form = WithdrawalForm(posted(request))
    if form.is_valid():
        with errors_on(form):
            outcome = withdrawals.withdraw(request.actor, imported, form.cleaned_data["reason"])
            messages.success(request, f"Withdrew {imported}. {outcome.summary}")
            return redirect("imports")
    context: dict[str, object] = {"imported": imported, "form": form}
    if "preview" not in request.GET and imported.steps.count() > _MOST_STEPS_TO_PREVIEW:
        context["is_long"] = True
    elif not imported.withdrawn_at:
        outcome = withdrawals.withdraw(request.actor, imported, dry_run=True)
        groups = outcome.groups
        fates = {words: [x for x in groups if x.fate == fate] for fate, words in _HEADINGS.items()}
        context |= {"fates": fates, "notes": outcome.notes, "is_idle": not groups}
    return render(request, "inventory/reports/withdraw.html", context)
