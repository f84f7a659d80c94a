"""Pages to list, create, grant, decline and withdraw capacity requests."""

import hashlib

import django_tables2 as tables
from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone

from seatrial.capacity.filters import CapacityRequestFilter
from seatrial.capacity.forms import CapacityRequestForm, GrantForm, Kind
from seatrial.capacity.granted import RELATED, Given
from seatrial.capacity.models import CapacityRequest
from seatrial.capacity.services import capacity_requests
from seatrial.capacity.templatetags import capacity
from seatrial.capacity.views.home import visible_team
from seatrial.core.services import people
from seatrial.core.templatetags import ui
from seatrial.core.views import columns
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
from seatrial.core.views.lists import Options, Table, listing
from seatrial.inventory.models import Allocation
from seatrial.inventory.services import allocations
from seatrial.inventory.templatetags import inventory


class RequestTable(Table):
    what = tables.Column(
        "Asked for",
        order_by="gpus",
        linkify=lambda record: reverse("capacity-request", args=[record.pk]),
    )
    given = tables.Column("Given", orderable=False, empty_values=())
    team = tables.Column("Team", order_by="team__name")
    state = tables.Column("State")
    starts_at = tables.Column("From", empty_values=())
    ends_at = tables.Column("Until", empty_values=())
    asked_at = columns.Shown(ui.ago, "Asked")

    def render_state(self, record: CapacityRequest) -> str:
        return capacity.request_state(record)

    def render_given(self, record: CapacityRequest) -> str:
        given = Given.of(record)
        return given.what if given else "–"

    def render_starts_at(self, record: CapacityRequest) -> str:
        start = _term_of(record).starts_at
        return ui.when(start) if start else "At once"

    def render_ends_at(self, record: CapacityRequest) -> str:
        end = _term_of(record).ends_at
        return ui.when(end) if end else "No end"


def _term_of(asked: CapacityRequest) -> CapacityRequest | Allocation:
    return given.first if (given := Given.of(asked)) else asked


def _visible(request: Request, pk: int) -> CapacityRequest:
    rows = CapacityRequest.objects.visible_to(request.actor).prefetch_related(*RELATED)
    return get_object_or_404(rows, pk=pk)


@page
def request_list(request: Request) -> HttpResponse:
    rows = CapacityRequest.objects.visible_to(request.actor).select_related("team")
    rows = rows.prefetch_related(*RELATED)
    menus: dict[str, Options] = {
        "state": CapacityRequest.State.choices,
        "team": [team.name for team in people.teams_visible_to(request.actor)],
    }
    found = listing(request, rows, CapacityRequestFilter, RequestTable, menus)
    return render(request, "capacity/requests.html", {"listing": found})


@page
def detail(request: Request, pk: int) -> HttpResponse:
    asked, actor = _visible(request, pk), request.actor
    is_open = asked.state == CapacityRequest.State.OPEN
    context = {
        "asked": asked,
        "given": Given.of(asked),
        "answers": is_open and capacity_requests.may_answer(actor, asked.cluster_id),
        "withdraws": is_open and asked.team_id in actor.teams_in(asked.cluster_id),
    }
    return render(request, "capacity/request.html", context)


@form_page
def ask(request: Request, pk: int) -> HttpResponse:
    team, form = visible_team(request, pk), CapacityRequestForm(posted(request))
    names = [(each.name, each.name) for each in capacity_requests.clusters_for(request.actor, team)]
    if len(names) > 1:
        form.fields["cluster"] = forms.ChoiceField(choices=names)
    else:
        del form.fields["cluster"]
    if form.is_valid():
        with errors_on(form):
            asked = capacity_requests.ask(request.actor, team, **form.cleaned_data)
            messages.success(request, "The operators have your request.")
            return redirect("capacity-request", asked.pk)
    return show_form(request, form, f"Ask for capacity for {team}", "Ask")


@form_page
def grant(request: Request, pk: int) -> HttpResponse:
    asked = _visible(request, pk)
    allocations.authorise(request.actor, asked.cluster_id)
    later = asked.starts_at if asked.starts_at and asked.starts_at > timezone.now() else None
    wished = {"shared": asked.kind == Kind.SHARED, "starts_at": later, "ends_at": asked.ends_at}
    form, context = GrantForm(posted(request), initial=wished), {}
    if form.is_valid():
        with errors_on(form):
            terms = form.cleaned_data
            warnings = capacity_requests.grant(request.actor, asked, dry_run=True, **terms)
            # Of the warnings themselves, so that going on after one does not pass over another.
            warned = hashlib.sha256("\n".join(warnings).encode()).hexdigest()
            if not warnings or request.POST.get("warned") == warned:
                capacity_requests.grant(request.actor, asked, **terms)
                return redirect("capacity-request", asked.pk)
            context = {"warnings": warnings, "warned": warned}
    free = allocations.free_nodes(asked.cluster, later or timezone.now(), asked.ends_at)
    shown = {"asked": asked, "form": form, "free": inventory.folded(free.only("name"))}
    return render(request, "capacity/grant.html", {**shown, **context})


@action
def decline(request: Request, pk: int) -> HttpResponse:
    with reporting(request):
        capacity_requests.decline(request.actor, _visible(request, pk), reason(request))
    return redirect("capacity-request", pk)


@action
def withdraw(request: Request, pk: int) -> HttpResponse:
    with reporting(request):
        capacity_requests.withdraw(request.actor, _visible(request, pk))
    return redirect("capacity-request", pk)
