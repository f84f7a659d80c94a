"""Exporting spreadsheets, and importing them with a preview."""

from django.http import HttpResponse
from django.shortcuts import render

from seatrial.core.errors import about
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.core.views.base import Request, errors_on, form_page, is_partial, page, posted
from seatrial.inventory import downloads
from seatrial.inventory.forms.sheets import SheetForm
from seatrial.inventory.services import allocations, spreadsheets
from seatrial.inventory.sheets import sheet_reader
from seatrial.inventory.sheets.grid import MAX_BYTES
from seatrial.inventory.sheets.kinds import SHEETS


@form_page
def sheets(request: Request) -> HttpResponse:
    actor, form, results = request.actor, None, []
    actor.require_somewhere(Permission.READ)
    dry_run, need = "confirm" not in request.POST, allocations.need(actor)
    if actor.can_somewhere(need) or request.method == "POST":
        form = SheetForm(actor, posted(request), request.FILES or None, need=need)
        if form.is_valid():
            with errors_on(form):
                file, cluster = form.cleaned_data["file"], form.take_cluster()
                with about("file"):
                    book = sheet_reader.read(file.read(MAX_BYTES + 1))
                results = spreadsheets.store(actor, cluster, book, name=file.name, dry_run=dry_run)
    context = {
        "form": form,
        "sheets": SHEETS.values(),
        "clusters": list(clusters.where(actor, Permission.READ)),
        "dry_run": dry_run,
        "results": results,
        "changes": sum(len(each.changes) for each in results),
    }
    return render(
        request, f"inventory/sheets/{'outcome' if is_partial(request) else 'sheets'}.html", context
    )


@page
def export(request: Request, name: str, file_format: str) -> HttpResponse:
    return downloads.sheet(request.actor, request.GET.get("cluster"), name, file_format)
