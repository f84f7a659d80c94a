"""Reading hosts into the inventory, and watching it happen."""

from collections import Counter

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from seatrial.core import excerpts
from seatrial.core.permissions import Permission
from seatrial.core.views.base import Request, errors_on, form_page, page, posted, stream_cursors
from seatrial.inventory.formats import hostlist
from seatrial.inventory.forms.nodes import DiscoveryForm
from seatrial.inventory.models import Discovery, DiscoveryHost, Transport
from seatrial.inventory.services import discovery

MAX_ROWS = 300


@form_page
def discover(request: Request) -> HttpResponse:
    actor = request.actor
    form = DiscoveryForm(actor, posted(request), initial=request.GET.dict())
    if not actor.can(Permission.ADMINISTER, None):
        del form.fields["local"]
    if form.is_valid():
        with errors_on(form):
            found = discovery.start(actor, form.take_cluster(), **form.cleaned_data)
            return redirect("discovery", found.pk)
    recent = excerpts.paged(request, "recent", Discovery.objects.visible_to(actor), 8)
    return render(request, "inventory/discover.html", {"form": form, "recent": recent})


@page
def progress(request: Request, pk: int) -> HttpResponse:
    found = get_object_or_404(Discovery.objects.visible_to(request.actor), pk=pk)
    follow = stream_cursors(found.stream)
    hosts = list(found.hosts.select_related("asset"))
    failed = [host for host in hosts if host.state == DiscoveryHost.State.FAILED]
    tally = Counter(host.state for host in hosts)
    # A new node that failed is still unknown, and would be tried again over SSH.
    by_pod = all(host.transport == Transport.KUBERNETES for host in failed)
    context = {
        "discovery": found,
        "follow": follow,
        "tally": dict(tally),
        "total": len(hosts),
        "done": len(hosts) - tally[DiscoveryHost.State.WAITING],
        "failed": hostlist.fold(host.name for host in failed),
        "retry_transport": Transport.KUBERNETES if by_pod else "",
        "hosts": excerpts.paged(request, "live", sorted(hosts, key=lambda x: x.state), MAX_ROWS),
    }
    return render(request, "inventory/discovery.html", context)
