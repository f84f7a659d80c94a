"""Chooses the console that a command works on: a remote one, or that in the data directory."""

import os
import re
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import click

from seatrial.console import data_directory
from seatrial.console.cli import boot
from seatrial.console.cli.base import DATA_DIR_GIVEN
from seatrial.core import environment
from seatrial.core.errors import Invalid

if TYPE_CHECKING:
    from seatrial.console.cli.client import Client

actor_option = click.option(
    "--as",
    "username",
    metavar="USER",
    help="Whom the record names. With a token, it is the token's owner.",
)


def connect(username: str | None = None) -> "Client":
    """A client of the console's API, which is closed when the command ends."""
    context = click.get_current_context()
    api = _remote(context) if boot.token() else _local(username)
    context.call_on_close(api.close)
    if username and api.is_remote:
        owner = api.get("users/me/")["username"]
        if owner.lower() != username.lower():
            raise Invalid(f"SEATRIAL_TOKEN acts as {owner}, not as {username}. Leave out --as.")
    return api


def _local(username: str | None) -> "Client":
    # A pipeline that was not given its secret must not go on with a new, empty console.
    meant_remote = environment.TOKEN.name in os.environ and environment.URL.text()
    if meant_remote and not boot.has_console(data_directory.data_dir()):
        raise Invalid("SEATRIAL_TOKEN is empty.")
    boot.console()
    from seatrial.console.cli import in_process

    return in_process.client(username)


def _remote(context: click.Context) -> "Client":
    import ssl

    from seatrial.console.cli.client import Client

    if context.meta.get(DATA_DIR_GIVEN):
        raise click.UsageError(
            "--data-dir names one console, and SEATRIAL_TOKEN another. Leave one out", context
        )
    if not re.fullmatch(r"[!-~]+", token := boot.token()):
        raise Invalid("SEATRIAL_TOKEN has a space or a character that no token has.")
    # The system's authorities, where a site's own is installed.
    return Client(_url(), token, verify=ssl.create_default_context())


def _url() -> str:
    if not (url := environment.URL.text().strip().rstrip("/")):
        raise Invalid("SEATRIAL_TOKEN is set, but not SEATRIAL_URL, the address of its console.")
    try:
        parts = urlsplit(url)
        is_plain = parts.hostname and parts.port != 0 and not re.search(r"[@?#\s]", url)
    except ValueError:
        is_plain = False
    if not is_plain or parts.scheme not in ("http", "https"):
        # It is not quoted, since it may hold a password.
        raise Invalid("SEATRIAL_URL must be an address such as https://seatrial.example.com.")
    return url.removesuffix("/api/v1")
