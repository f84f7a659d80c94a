"""Signing in: a password or single sign-on, then a code. Only the last step makes a session."""

import logging
import math
import time
from datetime import timedelta
from typing import Any

from axes.helpers import get_client_ip_address, get_client_username
from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView, LogoutView
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render, resolve_url
from django.urls import reverse
from django.utils import timezone
from django.utils.crypto import constant_time_compare, salted_hmac
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_http_methods

from seatrial.core.actors import Actor
from seatrial.core.errors import Refused
from seatrial.core.forms.sign_in import CodeForm
from seatrial.core.middleware.error_responses import refusal, too_many
from seatrial.core.middleware.rate_limits import client_address
from seatrial.core.models import User
from seatrial.core.oidc import Provider
from seatrial.core.services import lockouts, people, sign_ins, sso, totp
from seatrial.core.text import count
from seatrial.core.views.authenticator import enrolment
from seatrial.core.views.base import browser_time_zone, errors_on, posted

logger = logging.getLogger(__name__)

SECOND_STEP_S = 600
# Groups are read only at sign-in, so this is how long a role can outlast its group.
SSO_SESSION = timedelta(hours=12)


class SignIn(LoginView):
    template_name = "core/sign_in.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        more = {"is_new": not people.has_administrator(), "provider": settings.OIDC}
        return super().get_context_data(**kwargs) | more

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        user = form.get_user()
        assert isinstance(user, User)
        return first_step_passed(self.request, user, self.get_success_url(), by_password=True)

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        # django-axes counts neither an empty form nor an attempt that was locked out already.
        if getattr(self.request, "axes_failures_since_start", None):
            user = User.objects.filter(username=form.cleaned_data["username"]).first()
            address = client_address(self.request)
            sign_ins.record_failure(user, address, _why_refused(user))
            if getattr(self.request, "axes_locked_out", False):
                sign_ins.record_lockout(user, address)
        return super().form_invalid(form)


def _why_refused(user: User | None) -> str:
    if user is None:
        return "nobody has that name"
    return "wrong password" if user.is_active else "deactivated"


class SignOut(LogoutView):
    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        user = request.user
        # First, so that a log that cannot be written keeps nobody signed in.
        response = super().post(request, *args, **kwargs)
        if isinstance(user, User):
            sign_ins.record_sign_out(user, client_address(request))
        return response


def locked_out(
    request: HttpRequest, response: object = None, credentials: dict[str, str] | None = None
) -> HttpResponse:
    """django-axes calls this."""
    left = lockouts.time_left(
        get_client_username(request, credentials), get_client_ip_address(request)
    )
    seconds = max(math.ceil(left.total_seconds()), 1)
    wait = count(seconds, "second") if seconds < 60 else count(math.ceil(seconds / 60), "minute")
    problem = (
        f"Too many wrong passwords. Try again in {wait}, or ask an administrator to unlock you."
    )
    return too_many(request, problem, seconds)


def first_step_passed(
    request: HttpRequest, user: User, onward: str, *, by_password: bool
) -> HttpResponse:
    if not (totp.is_enrolled(user) or totp.is_required(by_password=by_password)):
        _sign_in(request, user, by_password=by_password)
        return redirect(onward)
    request.session.flush()
    request.session["half_way"] = {
        "user": user.pk,
        "hash": user.get_session_auth_hash(),
        "until": time.time() + SECOND_STEP_S,
        "onward": onward,
        "by_password": by_password,
    }
    return redirect("sign-in-code")


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def second_step(request: HttpRequest) -> HttpResponse:
    begun = request.session.get("half_way", {})
    user = begun and User.objects.filter(pk=begun["user"], is_active=True).first()
    if not user or time.time() > begun["until"] or begun["hash"] != user.get_session_auth_hash():
        return redirect("sign-in")

    def finish() -> None:
        del request.session["half_way"]
        _sign_in(request, user, by_password=begun["by_password"])

    if not totp.is_enrolled(user):
        return enrolment(request, user, then=finish, onward=begun["onward"])
    form = CodeForm(posted(request))
    if form.is_valid():
        with errors_on(form):
            totp.verify(Actor.of(user), form.cleaned_data["code"])
            finish()
            return redirect(begun["onward"])
        sign_ins.record_failure(user, client_address(request), "the code was refused")
    return render(request, "core/code.html", {"form": form})


def _sign_in(request: HttpRequest, user: User, *, by_password: bool) -> None:
    sign_ins.record_sign_in(user, client_address(request), by_password=by_password)
    people.note_browser_time_zone(user, browser_time_zone(request))
    auth.login(request, user, "seatrial.core.sessions.SignedIn")
    request.session.set_expiry(None if by_password else timezone.now() + SSO_SESSION)


def connect_key(request: HttpRequest) -> str:
    """An anti-CSRF key for the link that connects an account to single sign-on.

    It has to be a link, since the content security policy keeps a form from leading to the
    provider.
    """
    return salted_hmac("seatrial.connect", request.session.session_key or "").hexdigest()


@never_cache
@require_GET
def sso_start(request: HttpRequest) -> HttpResponse:
    provider, onward = _provider(), request.GET.get("next", "")
    if not (onward.startswith("/") and url_has_allowed_host_and_scheme(onward, None)):
        onward = resolve_url(settings.LOGIN_REDIRECT_URL)
    asked = constant_time_compare(request.GET.get("connect", ""), connect_key(request))
    request.session["sso"] = {"onward": onward, "connect": request.user.pk if asked else None}
    try:
        return provider.send_to(request, request.build_absolute_uri(reverse("sso-callback")))
    except Refused as error:
        return _sso_refusal(request, error)


@never_cache
@require_GET
def sso_callback(request: HttpRequest) -> HttpResponse:
    provider = _provider()
    if (begun := request.session.pop("sso", None)) is None:
        return redirect("sign-in")
    claims = None
    try:
        claims = provider.claims(request)
        if isinstance(request.user, User) and begun["connect"] == request.user.pk:
            sso.connect(Actor.of(request.user), claims)
            request.session.set_expiry(timezone.now() + SSO_SESSION)
            messages.success(request, f"You can now sign in with {provider.name}.")
            return redirect("account")
        return first_step_passed(request, sso.admit(claims), begun["onward"], by_password=False)
    except Refused as error:
        known = sso.known_as(claims) if claims else None
        sign_ins.record_failure(known, client_address(request), str(error))
        return _sso_refusal(request, error)


def _provider() -> Provider:
    if not isinstance(settings.OIDC, Provider):
        raise Http404
    return settings.OIDC


def _sso_refusal(request: HttpRequest, error: Refused) -> HttpResponse:
    logger.warning("Single sign-on refused: %s", error)
    return refusal(request.path, error.status, "That did not sign you in", str(error))
