from functools import cached_property

import django_tables2 as tables
from django.http import HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string

from seatrial.changes.filters import ChangeFilter
from seatrial.changes.models import Change
from seatrial.changes.selectors.outcomes import Outcome, of_each
from seatrial.changes.views.progress import Progress, with_progress
from seatrial.core.templatetags import ui
from seatrial.core.views import columns
from seatrial.core.views.base import Request, page
from seatrial.core.views.lists import Table, listing


class ChangeTable(Table):
    title = tables.Column("Change", order_by="pk")
    state = tables.Column("State")
    nodes = tables.Column("Nodes", orderable=False, empty_values=())
    window = tables.Column("Window", "revision__window", order_by="revision__window__starts_at")
    author = tables.Column("Author", order_by="author__username")
    created_at = columns.Shown(ui.ago, "Written")

    @cached_property
    def progress(self) -> dict[Change, Progress]:
        return dict(with_progress(self.request.actor, (row.record for row in self.paginated_rows)))

    @cached_property
    def outcomes(self) -> dict[Change, Outcome]:
        return of_each(self.request.actor, (row.record for row in self.paginated_rows))

    def render_title(self, record: Change) -> str:
        return render_to_string("changes/parts/link.html", {"change": record})

    def render_state(self, record: Change) -> str:
        return render_to_string("changes/parts/outcome.html", {"outcome": self.outcomes[record]})

    def render_nodes(self, record: Change) -> str:
        return self.progress[record].words


@page
def change_list(request: Request) -> HttpResponse:
    rows = Change.objects.visible_to(request.actor).select_related("author", "revision__window")
    found = listing(request, rows, ChangeFilter, ChangeTable, {"state": Change.State.choices})
    return render(request, "changes/changes.html", {"listing": found})
