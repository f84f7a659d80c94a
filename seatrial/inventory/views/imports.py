"""Uploading saved output: first the diff, then the import."""

from django.http import HttpResponse
from django.shortcuts import render

from seatrial.core.views.base import Request, errors_on, form_page, is_partial, posted
from seatrial.inventory.formats import csaf
from seatrial.inventory.formats.kinds import KINDS
from seatrial.inventory.forms.imports import ImportForm
from seatrial.inventory.imports import uploads
from seatrial.inventory.imports.results import COMPANION
from seatrial.inventory.services.file_imports import import_files


@form_page
def import_report(request: Request) -> HttpResponse:
    """The browser keeps the files and sends them again to confirm, so a preview leaves nothing."""
    form = ImportForm(request.actor, posted(request), request.FILES or None)
    dry_run, results = "confirm" not in request.POST, []
    if form.is_valid():
        given = form.cleaned_data
        with errors_on(form):
            results = import_files(
                request.actor,
                form.take_cluster(),
                uploads.to_import(given["file"]),
                node=given["node"],
                name_by="file" if given["name_by_file"] else "",
                taken_at=given["taken_at"],
                time_zone=given["time_zone"],
                dry_run=dry_run,
            )
    context = {
        "form": form,
        "kinds": sorted(KINDS.values(), key=lambda kind: kind.title),
        "dry_run": dry_run,
        "results": sorted(results, key=lambda result: (not result.problems, result.name)),
        "accepted": sum(not each.problems and each.kind != COMPANION for each in results),
        "has_bulletins": any(each.kind == KINDS[csaf.KIND] for each in results),
        "refused": sum(bool(result.problems) for result in results),
    }
    return render(
        request, f"inventory/reports/{'outcome' if is_partial(request) else 'import'}.html", context
    )
