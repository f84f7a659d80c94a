"""The list of pools and racks, and each pool's limit and standard."""

from django.contrib import messages
from django.db.models import Count, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from seatrial.core.permissions import Permission
from seatrial.core.views.base import Request, errors_on, form_page, page, posted, show_form
from seatrial.inventory.formats.snapshot import COMPONENTS
from seatrial.inventory.forms.pools import PoolForm
from seatrial.inventory.models import Asset, Pool, Rack
from seatrial.inventory.services import nodes

_SIZE = Count("assets", filter=Q(assets__retired_at=None))


def visible_pools(request: Request) -> QuerySet[Pool]:
    request.actor.require_somewhere(Permission.READ)
    return Pool.objects.filter(request.actor.clusters_where(Permission.READ))


@page
def pool_list(request: Request) -> HttpResponse:
    pools = visible_pools(request).annotate(size=_SIZE).order_by("name")
    counted = Asset.objects.nodes().out().order_by().values_list("pool").annotate(Count("pk"))
    out = dict(counted)
    rows = [
        (
            pool,
            out.get(pool.pk, 0),
            {COMPONENTS.get(each.component): each.desired for each in pool.standards.all()},
        )
        for pool in pools.select_related("cluster").prefetch_related("standards")
    ]
    racks = Rack.objects.filter(request.actor.clusters_where(Permission.READ))
    racks = racks.annotate(size=_SIZE).select_related("cluster").order_by("name")
    return render(request, "inventory/pools.html", {"pools": rows, "racks": racks})


@form_page
def edit_pool(request: Request, pk: int) -> HttpResponse:
    pool = get_object_or_404(visible_pools(request), pk=pk)
    request.actor.require(Permission.ADMINISTER, pool.cluster_id)
    form = PoolForm(posted(request), row=pool)
    if form.is_valid():
        with errors_on(form), form.saving():
            standards = {component: form.cleaned_data[component] for component in COMPONENTS}
            given = {name: form.cleaned_data[name] for name in form.declared_fields}
            nodes.configure_pool(request.actor, pool, standards=standards, **given)
            messages.success(request, f"Saved the pool {pool}.")
            return redirect("pools")
    return show_form(request, form, f"Pool {pool}", "Save")
