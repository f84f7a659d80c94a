"""Renaming, merging and deleting a node. Each page says what it will affect before it acts."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from seatrial.core.errors import about
from seatrial.core.permissions import Permission
from seatrial.core.views.base import Request, errors_on, form_page, page, posted
from seatrial.inventory.corrections import deleting, merging, renaming, twins
from seatrial.inventory.forms.corrections import RenameForm, TwinForm
from seatrial.inventory.models import Asset
from seatrial.inventory.services import nodes

_TEMPLATE = "inventory/correct.html"


def _node(request: Request, pk: int, need: Permission) -> Asset:
    node = get_object_or_404(Asset.all_objects.nodes().visible_to(request.actor), pk=pk)
    request.actor.require(need, node.cluster_id)
    return node


@form_page
def rename(request: Request, pk: int) -> HttpResponse:
    node = _node(request, pk, Permission.OPERATE)
    form = RenameForm(node, posted(request))
    if form.is_valid():
        with errors_on(form), form.saving():
            renamed = renaming.rename(request.actor, node, **form.cleaned_data)
            is_new = renamed.name != node.name
            messages.success(request, f"{node} is now {renamed}." if is_new else "Saved.")
            return redirect("node", pk)
    context = {"title": f"Rename {node}", "node": node, "form": form, "button": "Rename it"}
    return render(request, _TEMPLATE, context | {"preview": renaming.preview(node)})


@form_page
def merge(request: Request, pk: int) -> HttpResponse:
    node, form = _node(request, pk, Permission.OPERATE), forms.Form(posted(request))
    choice = TwinForm(request.GET if "twin" in request.GET else None)
    context = {"title": f"Merge into {node}", "node": node, "choice": choice, "form": form}
    twin = None
    if choice.is_valid():
        with errors_on(choice), about("twin"):
            other = nodes.one_named(node.cluster, choice.cleaned_data["twin"])
            context |= {"preview": merging.preview(node, other), "twin": other}
            context |= {"button": f"Merge {other} into {node}"}
            twin = other
    if twin and form.is_valid():
        with errors_on(form):
            merging.merge(request.actor, node, twin)
            messages.success(request, f"{twin} is now part of {node}.")
            return redirect("node", pk)
    return render(request, _TEMPLATE, context)


@form_page
def delete(request: Request, pk: int) -> HttpResponse:
    node, form = _node(request, pk, Permission.ADMINISTER), forms.Form(posted(request))
    if form.is_valid():
        with errors_on(form):
            deleting.delete(request.actor, node)
            messages.success(request, f"Deleted {node}.")
            return redirect("nodes")
    context = {"title": f"Delete {node}", "node": node, "form": form, "is_final": True}
    context |= {"button": f"Delete {node} for good", "preview": deleting.preview(node)}
    return render(request, _TEMPLATE, context)


@page
def twin_list(request: Request) -> HttpResponse:
    request.actor.require_somewhere(Permission.READ)
    return render(request, "inventory/twins.html", {"pairs": twins.find(request.actor)})
