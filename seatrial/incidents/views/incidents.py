"""Opening an incident, working on it, and closing it."""

from functools import partial
from typing import Any

import django_tables2 as tables
from django import forms
from django.db.models import Sum
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.html import format_html

from seatrial.core import excerpts
from seatrial.core.errors import Conflict, Invalid
from seatrial.core.filters import base
from seatrial.core.permissions import Permission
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
from seatrial.core.views.lists import Table, listing
from seatrial.incidents import closing_proof, downloads, runbooks, services
from seatrial.incidents.filters import IncidentFilter
from seatrial.incidents.forms import CloseForm, IncidentForm
from seatrial.incidents.models import Bundle, Incident
from seatrial.incidents.selectors import related_records
from seatrial.inventory.faults.chart_period import charts_query
from seatrial.inventory.models import Asset
from seatrial.inventory.services import nodes
from seatrial.inventory.templatetags import inventory

SHOWN = 15


class IncidentTable(Table):
    id = tables.Column("Incident", linkify=("incident", [tables.A("pk")]), attrs=columns.NOWRAP)
    title = tables.Column("Title", orderable=False)
    state = columns.Shown(ui.badge, "State", orderable=False)
    nodes = columns.Shown(
        lambda them: inventory.folded(them.all()) or "–", "Nodes", orderable=False
    )
    symptom = tables.Column("Symptom")
    began_at = columns.Shown(ui.when, "Began")
    closed_at = columns.Shown(ui.when, "Closed")

    def render_id(self, record: Incident) -> str:
        return str(record)

    def render_title(self, record: Incident) -> str:
        return format_html("{} {}", record.title, ui.simulated(record.simulated))


@page
def incident_list(request: Request) -> HttpResponse:
    request.actor.require_somewhere(Permission.READ)
    rows = Incident.objects.visible_to(request.actor).with_all_nodes()
    menus: dict[str, Any] = {
        "open": [("true", "Open"), ("false", "Closed")],
        "symptom": base.distinct(rows, "symptom"),
    }
    found = listing(request, rows, IncidentFilter, IncidentTable, menus)
    return render(request, "incidents/incidents.html", {"listing": found})


@form_page
def new(request: Request) -> HttpResponse:
    initial: dict[str, Any] = request.GET.dict()
    form = IncidentForm(request.actor, posted(request), initial=initial)
    symptoms = {slug: each.title for slug, each in runbooks.catalog().runbooks.items()}
    if given := request.POST.get("symptom", initial.get("symptom")):
        symptoms.setdefault(given, given)
    form.offer("symptom", [("", "Something else"), *symptoms.items()])
    if form.is_valid():
        with errors_on(form):
            cluster, hosts = form.take_cluster(), form.cleaned_data.pop("nodes")
            named = nodes.named(cluster, hosts) if hosts else []
            incident = services.open_incident(
                request.actor, cluster=cluster, nodes=named, **form.cleaned_data
            )
            return redirect("incident", incident.pk)
    lede = "Its evidence is saved at once, and again before a change disrupts any of its nodes."
    return show_form(request, form, "Open an incident", "Open it", lede=lede)


@form_page
def detail(request: Request, pk: int) -> HttpResponse:
    """Shows an incident. Its inline forms post here, so that an error keeps what was typed."""
    incident, problems = _incident(request, pk), []
    if request.method == "POST":
        request.actor.require(Permission.OPERATE, incident.cluster_id)
        try:
            _add(request, incident)
        except (Invalid, Conflict) as refusal:
            problems = refusal.problems
        else:
            return redirect("incident", pk)
    shown = partial(excerpts.paged, request, limit=SHOWN)
    bundles = shown("bundles", incident.bundles.annotate(size=Sum("files__size")).order_by("-pk"))
    runs = excerpts.paged(request, "runs", closing_proof.runs_since(incident), closing_proof.LATEST)
    members = list(Asset.all_objects.filter(incidents=incident).with_status())
    operates = request.actor.can(Permission.OPERATE, incident.cluster_id)
    context = {
        "incident": incident,
        "problems": problems,
        "charts": charts_query(incident.cluster, members, incident.began_at, incident.until),
        "editable": operates and not incident.closed_at,
        "nodes": members,
        "runbook": runbooks.catalog().runbooks.get(incident.symptom),
        "faults": shown("faults", related_records.faults(incident)),
        "changes": shown("changes", related_records.changes(incident)),
        "differences": shown("differences", related_records.differences(incident)),
        "jobs": shown("jobs", related_records.jobs(incident)),
        "earlier": shown("earlier", related_records.earlier(incident)),
        "bundles": bundles,
        "saving": any(bundle.is_saving for bundle in bundles),
        "queued": any(bundle.is_queued for bundle in bundles),
        "runs": runs,
        "proofs": [] if incident.closed_at else closing_proof.candidates(incident, runs),
    }
    return render(request, "incidents/incident.html", context)


def _add(request: Request, incident: Incident) -> None:
    given = request.POST
    if "nodes" in given:
        services.add_nodes(request.actor, incident, nodes.named(incident.cluster, given["nodes"]))
    elif "hypothesis" in given:
        services.add_hypothesis(request.actor, incident, given["hypothesis"])
    else:
        services.add_observation(request.actor, incident, given.get("evidence", ""))


@action
def weigh(request: Request, pk: int, hypothesis: int) -> HttpResponse:
    incident, standing = _incident(request, pk), request.POST.get("standing", "")
    with reporting(request):
        services.weigh(request.actor, incident, hypothesis, standing, reason(request))
    return redirect("incident", pk)


@action
def save_evidence(request: Request, pk: int) -> HttpResponse:
    with reporting(request):
        services.save_evidence(request.actor, _incident(request, pk))
    return redirect("incident", pk)


@form_page
def close(request: Request, pk: int) -> HttpResponse:
    incident = _incident(request, pk)
    request.actor.require(Permission.OPERATE, incident.cluster_id)
    form = CloseForm(posted(request))
    passed = [run for run, objections in closing_proof.candidates(incident) if not objections]
    field = form.fields["run"]
    assert isinstance(field, forms.ChoiceField)
    field.choices = [(run.pk, f"{run}, {run.suite_name}") for run in passed] + [("", "None")]
    form.initial["run"] = passed[0].pk if passed else ""
    if form.is_valid():
        with errors_on(form):
            services.close(request.actor, incident, **form.cleaned_data)
            return redirect("incident", pk)
    lede = "It takes a run that began after it was opened and passed on all its nodes."
    return show_form(request, form, f"Close {incident}", "Close it", lede=lede)


@page
def download(request: Request, pk: int) -> Any:
    return downloads.bundle(get_object_or_404(Bundle.objects.visible_to(request.actor), pk=pk))


@action
def delete_bundle(request: Request, pk: int) -> HttpResponse:
    bundle = get_object_or_404(Bundle.objects.visible_to(request.actor), pk=pk)
    with reporting(request, "Deleted the bundle. Backups made since it was saved still have it."):
        services.delete_bundle(request.actor, bundle, reason(request))
    return redirect("incident", bundle.incident_id)


def _incident(request: Request, pk: int) -> Incident:
    visible = Incident.objects.visible_to(request.actor).select_related("cluster")
    return get_object_or_404(visible, pk=pk)
