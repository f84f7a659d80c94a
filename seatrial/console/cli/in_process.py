"""Answers a command's requests in its own process, with the views that a served console uses."""

from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

import httpx
from django.conf import settings
from django.core.handlers.wsgi import WSGIRequest
from django.urls import resolve
from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request

from seatrial.console.cli.client import Client
from seatrial.core.actors import Actor, Via
from seatrial.core.errors import Invalid
from seatrial.core.models import User
from seatrial.core.services import clusters


def person(username: str) -> User:
    if found := User.objects.filter(username__iexact=username).first():
        return found
    raise Invalid(f"The console in {settings.DATA_DIR} has nobody named “{username}”.")


def client(username: str | None) -> Client:
    """It acts as this person, or else as the command line."""
    actor = Actor.of(person(username), Via.SHELL) if username else Actor.shell()
    clusters.default()

    # The served views never get this class, so no request from outside can be taken for it.
    class CommandLine(BaseAuthentication):
        def authenticate(self, request: Request) -> tuple[User | None, Actor]:
            return actor.user, actor

    def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request = WSGIRequest(environ)
        request.resolver_match = match = resolve(request.path_info)
        served: Any = match.func
        access = {"authentication_classes": [CommandLine], "permission_classes": []}
        view = served.cls.as_view(served.actions, **served.initkwargs | access)
        response = view(request, **match.kwargs)
        if hasattr(response, "render"):
            response.render()
        start_response(f"{response.status_code} {response.reason_phrase}", list(response.items()))
        return [b"".join(response)]

    transport = httpx.WSGITransport(application)
    return Client("http://localhost", folder=str(settings.DATA_DIR), transport=transport)
