"""Holding, releasing, retiring and bringing back the nodes of a host list, after a preview."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from seatrial.core.actors import Actor
from seatrial.core.errors import Invalid
from seatrial.core.permissions import Permission
from seatrial.core.text import count, is_number
from seatrial.core.views.base import Request, back, errors_on, form_page, page, posted, reporting
from seatrial.inventory.corrections import retiring
from seatrial.inventory.corrections.preview import Preview
from seatrial.inventory.formats import hostlist
from seatrial.inventory.forms import corrections as correction_forms
from seatrial.inventory.models import Asset
from seatrial.inventory.services import host_lists, nodes


@dataclass(frozen=True)
class Verb:
    title: str
    done: str  # takes the count of what the service returns
    noun: str
    form: type[forms.Form]
    preview: Callable[[Actor, list[Asset]], Preview]
    service: Callable[..., list[Any]]
    find: Callable[..., list[Asset]] = nodes.named


VERBS = {
    "hold": Verb(
        *("Hold", "Held {}.", "node", correction_forms.HoldForm),
        lambda actor, chosen: host_lists.preview_hold(chosen),
        host_lists.hold,
    ),
    "release": Verb(
        *("Release", "Released {}.", "hold", correction_forms.ReleaseForm),
        host_lists.preview_release,
        host_lists.release,
    ),
    "retire": Verb(
        *("Retire", "Retired {}.", "node", correction_forms.RetireForm),
        lambda actor, chosen: retiring.preview(chosen),
        retiring.retire,
    ),
    "bring-back": Verb(
        *("Bring back", "Brought back {}.", "node", correction_forms.BringBackForm),
        lambda actor, chosen: retiring.preview_return(chosen),
        retiring.bring_back,
        nodes.named_or_retired,
    ),
}
# Where the rows that are ticked in a list may be taken.
_ROUTES = {"organise", *(f"nodes-{name}" for name in VERBS)}


@form_page
def act(request: Request, name: str) -> HttpResponse:
    """The host list is in the address, so what is posted acts on just what was shown."""
    verb, chosen = VERBS[name], []
    given = request.GET if "hosts" in request.GET else None
    choice = correction_forms.HostListForm(request.actor, given, initial=request.GET.dict())
    if choice.is_valid():
        with errors_on(choice):
            chosen = verb.find(choice.take_cluster(), choice.cleaned_data["hosts"])
    form = verb.form(posted(request))
    if chosen and form.is_valid():
        with errors_on(form):
            rows = verb.service(request.actor, chosen, **form.cleaned_data)
            messages.success(request, verb.done.format(count(len(rows), verb.noun)))
            return redirect("node", chosen[0].pk) if len(chosen) == 1 else redirect("nodes")
    if "force" in form.fields and not host_lists.needing_force(chosen).exists():
        del form.fields["force"]
    what = str(chosen[0]) if len(chosen) == 1 else count(len(chosen), "node")
    context = {
        "title": f"{verb.title} nodes",
        "choice": choice,
        "nodes": chosen,
        "preview": chosen and verb.preview(request.actor, chosen),
        "form": form,
        "button": f"{verb.title} {what}",
    }
    return render(request, "inventory/correct.html", context)


@page
def selected(request: Request) -> HttpResponse:
    """Turns the rows that are ticked into a host list."""
    request.actor.require_somewhere(Permission.OPERATE)
    ids = [each for each in request.GET.getlist("id") if is_number(each, max_digits=18)]
    chosen = Asset.all_objects.nodes().operable_by(request.actor).filter(pk__in=ids)
    rows = list(chosen.values_list("cluster__name", "name"))
    with reporting(request):
        if (route := request.GET.get("to")) not in _ROUTES:
            raise Invalid("Tick some rows, and choose what to do with them.")
        if len(clusters := {cluster for cluster, _ in rows}) > 1:
            raise Invalid("Tick nodes of one cluster at a time.")
        query = {
            "hosts": hostlist.fold(name for _, name in rows),
            "cluster": min(clusters, default=""),
        }
        return redirect(reverse(route, query=query if rows else None))
    return back(request, "nodes")
