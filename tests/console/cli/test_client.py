"""What goes wrong between a command and a remote console, over real TLS on loopback."""

import socket

import pytest

from seatrial.console.cli import client
from tests.rigs.https import Fake, certificate

TOKEN = "st_abc.secret"
NODE = {"name": "gpu1", "simulated": False}


class FakeConsole(Fake):
    authorization = f"Bearer {TOKEN}"

    def answer(self, path, query):
        """One node a page, and a `next` that must not be followed."""
        offset = int(query["offset"][0])
        following = f"{self.url}/elsewhere" if offset < 2 else None
        return 200, {"next": following, "results": [NODE | {"name": f"gpu{offset}"}]}

    def accept(self, path, headers, body):
        return None, None


@pytest.fixture(scope="module")
def trusted(tmp_path_factory, program):
    return certificate(tmp_path_factory.mktemp("tls") / "console.pem", program("openssl"))


@pytest.fixture
def console(trusted, monkeypatch, tmp_path):
    with FakeConsole(trusted) as fake:
        monkeypatch.setenv("SEATRIAL_URL", f"{fake.url}/")
        monkeypatch.setenv("SEATRIAL_TOKEN", f"{TOKEN}\r\n")
        monkeypatch.setenv("SSL_CERT_FILE", str(trusted))
        monkeypatch.setenv("SEATRIAL_DATA_DIR", str(tmp_path))
        monkeypatch.setenv("no_proxy", "*")
        yield fake


def test_every_page_is_read_from_the_consoles_own_address(shell, console):
    assert shell.ok("nodes", "--format", "hosts") == "gpu[0-2]\n"
    assert {path.partition("?")[0] for path in console.requests} == {"/api/v1/nodes/"}


@pytest.mark.parametrize(
    ("status", "body", "words"),
    [
        (302, b"", "/elsewhere. Set SEATRIAL_URL"),
        (200, b"<html>Sign in</html>", "answered 200, but not as Seatrial's API does"),
        (404, b"<html>Not found</html>", "answered 404, but not as Seatrial's API does"),
        (400, {"problems": [7]}, "answered 400, but not as Seatrial's API does"),
        (502, b"Bad gateway", "answered 502."),
        (403, {"problems": [f"No\n\x1b[2J{TOKEN}\x1b]0;title\x07"]}, "Error: No (the token)"),
        (None, None, "did not answer"),
    ],
)
def test_a_bad_answer_is_one_safe_line(shell, console, status, body, words):
    console.override = status, body

    line = shell.refusal("nodes")

    assert words in line
    assert line.isprintable()
    assert TOKEN not in line
    assert len(console.requests) == 1


def test_a_write_that_got_no_answer_is_in_doubt_and_is_not_repeated(shell, console):
    assert "may have done what you asked" in shell.refusal("verify", "gpu1")
    assert len(console.requests) == 1


def test_an_unknown_certificate_gets_no_token(shell, console, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")

    assert "is not trusted" in shell.refusal("nodes")
    assert console.requests == []


def test_a_console_that_is_down(shell, console, monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("SEATRIAL_URL", url := f"http://127.0.0.1:{unused.getsockname()[1]}")

        line = shell.refusal("nodes")

    assert f"Cannot reach {url}" in line
    assert "Connection refused" in line


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("SEATRIAL_URL", "", "but not SEATRIAL_URL"),
        ("SEATRIAL_URL", "127.0.0.1:1", "must be an address"),
        ("SEATRIAL_URL", "https://ada:secret@127.0.0.1:1", "must be an address"),
        ("SEATRIAL_URL", "https://127.0.0.1:port", "must be an address"),
        ("SEATRIAL_TOKEN", "Bearer secret", "has a space"),
        ("SEATRIAL_TOKEN", "secret…", "a character that no token has"),
        ("SEATRIAL_TOKEN", "", "SEATRIAL_TOKEN is empty"),
    ],
)
def test_a_wrong_variable_is_named_and_not_quoted(shell, console, monkeypatch, name, value, words):
    monkeypatch.delenv("DATABASE_URL", raising=False)
    monkeypatch.setenv(name, value)

    line = shell.refusal("nodes")

    assert words in line
    assert "secret" not in line
    assert console.requests == []


def test_a_data_directory_beside_a_token_is_refused(shell, console, tmp_path):
    assert "Leave one out" in shell.refusal("--data-dir", tmp_path, "change", "list", status=2)
    assert console.requests == []


def test_an_address_alone_means_the_data_directory(shell, console, monkeypatch, db):
    monkeypatch.delenv("SEATRIAL_TOKEN")

    assert shell.ok("nodes", "--json") == "[]\n"
    assert console.requests == []


def test_a_command_waits_as_long_as_the_console_asks(shell, world, settings, monkeypatch):
    settings.REQUESTS_PER_MINUTE = 1
    shell.use_token_of(world.viewer)
    shell.ok("nodes")
    waits = []

    def sleep(seconds):
        waits.append(seconds)
        settings.REQUESTS_PER_MINUTE = 0

    monkeypatch.setattr(client.time, "sleep", sleep)

    assert shell.ok("nodes", "--json") == "[]\n"
    assert len(waits) == 1
