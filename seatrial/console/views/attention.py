"""The whole list of what needs attention."""

from typing import Any

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render

from seatrial.console.attention import CHOICES, AttentionList
from seatrial.core.errors import Invalid
from seatrial.core.views import lists
from seatrial.core.views.base import Request, page


@page
def everything(request: Request) -> HttpResponse:
    only, names = request.GET.get("kind", ""), [name for name, _ in CHOICES]
    if only and only not in names:
        raise Invalid(f"There is no such kind. Choose from {', '.join(names)}.")
    whole = AttentionList(request.actor)
    shown: Any = AttentionList(request.actor, only) if only else whole
    context = {
        "total": len(whole),
        "tally": whole.tally(),
        "only": only,
        "page": Paginator(shown, lists.PAGE_SIZE).get_page(request.GET.get("page")),
    }
    return render(request, "console/attention.html", context)
