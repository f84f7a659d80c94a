"""The first administrator, and one's own account."""

from django.conf import settings
from django.contrib import auth, messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from seatrial.core import first_run
from seatrial.core.forms.people import TimeZoneForm
from seatrial.core.forms.sign_in import FirstAdministratorForm, OwnPasswordForm
from seatrial.core.services import people, totp
from seatrial.core.views import sign_in
from seatrial.core.views.base import (
    Request,
    browser_time_zone,
    errors_on,
    form_page,
    posted,
    show_form,
)


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def setup(request: HttpRequest) -> HttpResponse:
    if people.has_administrator():
        return redirect("sign-in")
    if not first_run.is_key(request.GET.get("key", "")):
        raise Http404
    form = FirstAdministratorForm(posted(request))
    if form.is_valid():
        with errors_on(form):
            user = people.create_first_administrator(
                username=form.cleaned_data["username"], password=form.cleaned_data["password"]
            )
            advice = (
                "Discover your hosts next, then add an approver: nobody approves their own plan."
            )
            messages.success(request, f"You are an administrator and an operator. {advice}")
            return sign_in.first_step_passed(request, user, reverse("dashboard"), by_password=True)
    return render(request, "core/setup.html", {"form": form})


@form_page
def account(request: Request) -> HttpResponse:
    form, user = OwnPasswordForm(posted(request)), request.actor.user
    assert user is not None
    if form.is_valid():
        with errors_on(form):
            given = form.cleaned_data
            people.set_password(request.actor, user, given["password"], current=given["current"])
            auth.update_session_auth_hash(request, user)
            messages.success(request, "Changed your password, and signed you out elsewhere.")
            return redirect("account")
    context = {
        "form": form,
        "enrolled": totp.is_enrolled(user),
        "provider": settings.OIDC,
        "connect_key": sign_in.connect_key(request),
    }
    return render(request, "core/account.html", context)


@form_page
def time_zone(request: Request) -> HttpResponse:
    user = request.actor.user
    assert user is not None
    form = TimeZoneForm(posted(request), initial={"time_zone": user.time_zone})
    if form.is_valid():
        with errors_on(form):
            people.choose_time_zone(request.actor, form.cleaned_data["time_zone"])
            messages.success(request, f"Times are now in {user.zone(browser_time_zone(request))}.")
            return redirect("account")
    lede = "You read and type times in it. A window keeps its own zone, and has yours beside it."
    return show_form(request, form, "Your time zone", "Save", lede=lede)
