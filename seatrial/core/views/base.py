"""What every page shares: a signed-in actor, and refusals shown where they belong."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar

from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.forms import BaseForm
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from seatrial.core import streams
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Invalid, Refused
from seatrial.core.forms import refusals
from seatrial.core.models import User
from seatrial.core.views import double_submit

MAX_REASON = 2000


class Request(HttpRequest):
    """A request inside a `page`, `form_page` or `action`."""

    actor: Actor
    refused: bool  # set if the action was refused, although the response is a redirect


View = Callable[..., HttpResponse]
Row = TypeVar("Row")


def _signed_in(*methods: str) -> Callable[[View], View]:
    def decorate(view: View) -> View:
        @never_cache
        @require_http_methods(list(methods))
        @wraps(view)
        def guarded(request: Request, **arguments: Any) -> HttpResponse:
            if not isinstance(request.user, User):
                if is_partial(request):
                    return HttpResponse(status=401, headers={"HX-Refresh": "true"})
                # An action has no page to come back to. Its form's page still has the draft.
                origin = request.headers.get("Referer", "/")
                return redirect_to_login(request.get_full_path() if "GET" in methods else origin)
            request.actor = Actor.of(request.user)
            _unify_line_breaks(request)
            # Not in a middleware, since the API answers everyone in the site's zone.
            with timezone.override(request.user.zone(browser_time_zone(request))):
                try:
                    return double_submit.once(request, lambda: view(request, **arguments))
                except Refused as refusal:
                    context = {"problems": refusal.problems}
                    return render(request, "core/refused.html", context, status=refusal.status)

        guarded.methods = methods  # type: ignore[attr-defined]
        return guarded

    return decorate


def _unify_line_breaks(request: HttpRequest) -> None:
    """Turns CRLF into LF. A browser counts a line break as one character, but sends two."""
    fields = request.POST.copy()
    for name, values in request.POST.lists():
        fields.setlist(name, [value.replace("\r\n", "\n") for value in values])
    request.POST = fields  # type: ignore[assignment]


page = _signed_in("GET", "HEAD")
form_page = _signed_in("GET", "HEAD", "POST")
action = _signed_in("POST")


def first_or_404(rows: list[Row]) -> Row:
    if not rows:
        raise Http404
    return rows[0]


def browser_time_zone(request: HttpRequest) -> str:
    """base.js keeps it in a cookie."""
    return request.COOKIES.get("time_zone", "")


def is_partial(request: HttpRequest) -> bool:
    return request.headers.get("HX-Request") == "true"


@contextmanager
def errors_on(form: BaseForm) -> Iterator[None]:
    """Show a service's refusal on the form, which keeps all that was typed."""
    try:
        yield
    except (Invalid, Conflict) as refusal:
        refusals.show(form, refusal.problems)


@contextmanager
def reporting(request: Request, success: str = "") -> Iterator[None]:
    """Shows a service's success or refusal as a message on the next page."""
    try:
        yield
    except (Invalid, Conflict) as refusal:
        request.refused = True
        # refusals.js moves it to the field that the tag names.
        field = getattr(refusal.problems[0], "field", "")
        messages.error(request, " ".join(map(refusals.labelled, refusal.problems)), field)
    else:
        if success:
            messages.success(request, success)


def stream_cursors(*keys: str) -> str:
    """The streams' cursors, for `data-follow`.

    Call it before reading what the page shows, or an entry may be missed.
    """
    return " ".join(f"{key}:{streams.head(key)}" for key in keys)


def posted(request: HttpRequest) -> QueryDict | None:
    """The data to bind a form to."""
    return request.POST if request.method == "POST" else None


def reason(request: HttpRequest, name: str = "reason") -> str:
    text = request.POST.get(name, "").strip()
    if len(text) > MAX_REASON:
        raise Invalid(
            f"The {name} has {len(text):,} characters, and may have {MAX_REASON:,}.", field=name
        )
    return text


def back(request: HttpRequest, route: str, *arguments: object) -> HttpResponse:
    """Redirects to the page that the button was on, or else to the route."""
    origin = request.headers.get("Referer", "")
    # A form that was refused is shown at its action's address, which has no page to go back to.
    is_elsewhere = origin != request.build_absolute_uri()
    if is_elsewhere and url_has_allowed_host_and_scheme(origin, {request.get_host()}):
        return redirect(origin)
    return redirect(route, *arguments)


def show_form(
    request: Request, form: BaseForm, title: str, button: str, *, lede: str = ""
) -> HttpResponse:
    """A page that is one plain form."""
    context = {"form": form, "title": title, "button": button, "lede": lede}
    return render(request, "core/form.html", context)
