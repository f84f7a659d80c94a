from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone

from seatrial.changes.formats.plan import Period
from seatrial.changes.forms.windows import WindowForm
from seatrial.changes.models import Window
from seatrial.changes.services import windows
from seatrial.core import excerpts
from seatrial.core.permissions import Permission
from seatrial.core.views.base import (
    Request,
    action,
    errors_on,
    form_page,
    page,
    posted,
    reason,
    reporting,
    show_form,
)
from seatrial.inventory.services import allocations

PAST_WINDOWS = 20


@page
def window_list(request: Request) -> HttpResponse:
    request.actor.require_somewhere(Permission.READ)
    shared = Window.objects.visible_to(request.actor).shared().prefetch_related("revisions__change")
    rows = [(window, window.upcoming) for window in shared]
    coming = sorted(((window, span) for window, span in rows if span), key=lambda row: row[1])
    past = [(window, None) for window, span in reversed(rows) if not span]
    shown = excerpts.paged(request, "windows", [*coming, *past], len(coming) + PAST_WINDOWS)
    context = {"windows": shown, "now": timezone.now()}
    return render(request, "changes/windows.html", context)


@form_page
def add_window(request: Request) -> HttpResponse:
    actor, initial = request.actor, {"timezone": timezone.get_current_timezone_name()}
    form = WindowForm(actor, posted(request), initial=initial, need=allocations.need(actor))
    if form.is_valid():
        with errors_on(form):
            cluster, given = form.take_cluster(), form.cleaned_data
            period = Period.from_data({name: given.pop(name) for name in Period.model_fields})
            window = windows.create(actor, cluster, period=period, **given)
            messages.success(request, f"Added the {window.kind} {window}.")
            return redirect("windows")
    lede = "It cannot be edited afterwards, and only an administrator can lift a freeze."
    return show_form(request, form, "Add a window or freeze", "Add", lede=lede)


@action
def delete_window(request: Request, pk: int) -> HttpResponse:
    window = get_object_or_404(Window.objects.visible_to(request.actor), pk=pk)
    done = "Lifted" if window.is_freeze and window.upcoming else "Deleted"
    with reporting(request, f"{done} the {window.kind} {window}."):
        windows.delete(request.actor, window, reason(request))
    return redirect("windows")
