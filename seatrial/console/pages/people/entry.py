"""The first administrator, and one's own account."""

from django import forms
from django.conf import settings
from django.contrib import auth, messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from seatrial.console import first_run
from seatrial.console.pages.base import Request, errors_on, form_page, posted
from seatrial.console.pages.forms import password_field
from seatrial.console.pages.people import signing_in
from seatrial.core import people, totp


class NewPasswordForm(forms.Form):
    password = password_field(label="New password", help_text="At least 10 characters.")
    again = password_field(label="The same again")

    def clean_again(self) -> None:
        if self.cleaned_data["again"] != self.data.get("password"):
            raise forms.ValidationError("The two passwords differ.")


class FirstAdministratorForm(NewPasswordForm):
    username = forms.CharField(max_length=150, initial="admin")
    field_order = ["username"]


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
            return signing_in.first_step_passed(
                request, user, reverse("dashboard"), by_password=True
            )
    return render(request, "people/setup.html", {"form": form})


class OwnPasswordForm(NewPasswordForm):
    current = password_field(label="Current password")
    field_order = ["current"]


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
        "connect_key": signing_in.connect_key(request),
    }
    return render(request, "people/account.html", context)
