"""Renaming and removing racks and pools."""

from django.contrib import messages
from django.forms import Form
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from seatrial.core.permissions import Permission
from seatrial.core.views.base import Request, errors_on, form_page, posted
from seatrial.inventory.forms.pools import NameForm
from seatrial.inventory.services import groups
from seatrial.inventory.services.groups import RackOrPool


def _operable(request: Request, model: type[RackOrPool], pk: int) -> RackOrPool:
    request.actor.require_somewhere(Permission.READ)
    readable = model.objects.filter(request.actor.clusters_where(Permission.READ))
    group = get_object_or_404(readable, pk=pk)
    assert isinstance(group, RackOrPool)
    request.actor.require(Permission.OPERATE, group.cluster_id)
    return group


@form_page
def rename(request: Request, model: type[RackOrPool], pk: int) -> HttpResponse:
    group = _operable(request, model, pk)
    form, old = NameForm(posted(request), row=group), group.name
    if form.is_valid():
        with errors_on(form), form.saving():
            groups.rename(request.actor, group, form.cleaned_data["name"])
            messages.success(request, f"The {groups.kind_of(group)} {old} is now {group}.")
            return redirect("pools")
    effects = list(groups.effects_of_renaming(group))
    return _ask(request, form, group, "Rename", effects, groups.why_not_renamed(group))


@form_page
def remove(request: Request, model: type[RackOrPool], pk: int) -> HttpResponse:
    group, form = _operable(request, model, pk), Form(posted(request))
    if form.is_valid():
        with errors_on(form):
            groups.remove(request.actor, group)
            messages.success(request, f"Removed the {groups.kind_of(group)} {group}.")
            return redirect("pools")
    effects = list(groups.effects_of_removing(group))
    return _ask(request, form, group, "Remove", effects, groups.why_not_removed(group))


def _ask(
    request: Request,
    form: Form,
    group: RackOrPool,
    verb: str,
    effects: list[str],
    obstacles: list[str],
) -> HttpResponse:
    title = f"{verb} the {groups.kind_of(group)} {group}"
    context = {"form": form, "title": title, "button": verb, "effects": effects}
    return render(request, "inventory/group.html", context | {"obstacles": obstacles})
