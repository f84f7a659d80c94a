import signal
import sys
from functools import partialmethod

import click
import httpx
import pytest
from click.testing import CliRunner
from django.test import Client

from seatrial.console.cli import boot, main
from seatrial.core.actors import Actor
from seatrial.core.services import tokens

URL = "http://127.0.0.1:8000"


class Shell:
    """Runs `seatrial` in this process, on the test's database."""

    def __init__(self, monkeypatch):
        self._monkeypatch = monkeypatch

    def run(self, *arguments, input=None):
        self._monkeypatch.setattr(sys, "argv", ["seatrial", *map(str, arguments)])
        return CliRunner().invoke(click.command()(main), [], input=input, catch_exceptions=False)

    def use_token_of(self, actor):
        """From now on commands are remote. Only the socket is left out: see `_serve`."""
        _, secret = tokens.issue(Actor.shell(), actor.user, name="command line")
        self._monkeypatch.setenv("SEATRIAL_URL", URL)
        self._monkeypatch.setenv("SEATRIAL_TOKEN", secret)
        self._monkeypatch.setattr(
            httpx.HTTPTransport, "handle_request", partialmethod(_serve, Client())
        )

    def ok(self, *arguments, input=None):
        done = self.run(*arguments, input=input)
        assert done.exit_code == 0, done.stderr
        return done.stdout

    def refusal(self, *arguments, input=None, status=1):
        """The one line that a refused command prints."""
        done = self.run(*arguments, input=input)
        assert (done.exit_code, done.stdout) == (status, ""), done.stderr
        [line] = done.stderr.splitlines()
        assert line.startswith("Error: ")
        assert "SEATRIAL_LOG_LEVEL" not in line, "That is a crash, not a refusal"
        return line


def _serve(transport, site, request):
    """Answers with the whole Django site, middleware and all, in the test's transaction."""
    assert str(request.url).startswith(URL)
    answer = site.generic(
        request.method,
        request.url.raw_path.decode(),
        request.read(),
        request.headers.get("Content-Type", ""),
        headers={name: request.headers[name] for name in ("Authorization", "Host")},
    )
    return httpx.Response(answer.status_code, headers=answer.items(), content=b"".join(answer))


@pytest.fixture
def shell(monkeypatch):
    monkeypatch.setattr(boot, "console", lambda **options: boot.require_server())
    monkeypatch.setattr(boot, "read_only", lambda **options: boot.require_server())
    on_sigterm = signal.getsignal(signal.SIGTERM)
    yield Shell(monkeypatch)
    signal.signal(signal.SIGTERM, on_sigterm)


@pytest.fixture(params=["local", "remote"])
def either_shell(request, shell, world):
    """Runs the test on the data directory, and again with the token of someone as powerful."""
    if request.param == "remote":
        shell.use_token_of(world.person("root", "admin", "operator"))
    return shell
