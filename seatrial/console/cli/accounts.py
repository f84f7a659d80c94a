"""Commands for people and tokens."""

import sys
from typing import TYPE_CHECKING

import click

from seatrial.console.cli import boot
from seatrial.console.cli.base import Command, Group, say
from seatrial.console.cli.connection import connect
from seatrial.core.errors import Invalid
from seatrial.core.permissions import ROLE_PERMISSIONS

if TYPE_CHECKING:
    from seatrial.console.cli.client import Client, Row

stdin_option = click.option(
    "--password-stdin", is_flag=True, help="Read the password from standard input."
)


@click.command(cls=Command)
@click.argument("username", metavar="USER")
@click.option("--name", default="command line", show_default=True, help="What it is for.")
@click.option("--days", type=int, help="How long it lasts.  [default: until revoked]")
def token(username: str, name: str, days: int | None) -> None:
    """Print a new API token that acts as USER, for `Authorization: Bearer`.

    The token cannot be shown again.
    """
    api = connect()
    owner = _person(api, username)["username"]
    say(api.post("tokens/", user=owner, name=name, days=days)["secret"])


@click.group(cls=Group)
def user() -> None:
    """Add people, set their passwords, and let them in again."""


@user.command()
@click.argument("username", metavar="USER")
@click.option(
    "--role",
    "roles",
    type=click.Choice(list(ROLE_PERMISSIONS)),
    multiple=True,
    required=True,
    help="Repeat it for several.",
)
@click.option("--team", metavar="NAME", help="The team that a team_owner owns. Made if it is new.")
@click.option("--cluster", metavar="NAME", help="Limit the roles to this cluster.")
@click.option("--email", default="", help="Where their notices go.")
@stdin_option
@click.option("--no-password", is_flag=True, help="For an account that only uses tokens.")
def add(
    username: str,
    roles: tuple[str, ...],
    team: str | None,
    cluster: str | None,
    email: str,
    password_stdin: bool,
    no_password: bool,
) -> None:
    """Add a person, with one or more roles. The password is asked for on the terminal."""
    if ("team_owner" in roles) != bool(team):
        raise click.UsageError("--role team_owner and --team go together")
    secret = None if no_password else _ask_for_password(password_stdin)
    added = connect().post(
        "users/",
        username=username,
        password=secret,
        email=email,
        roles=roles,
        cluster=cluster,
        team=team,
    )
    say(f"Added {added['username']}: {', '.join(each['in_words'] for each in added['grants'])}.")


@user.command()
@click.argument("username", metavar="USER")
@stdin_option
def password(username: str, password_stdin: bool) -> None:
    """Set a person's password, which signs them out everywhere. No token may do that."""
    boot.console()
    from seatrial.console.cli.in_process import person
    from seatrial.core.actors import Actor
    from seatrial.core.services import people

    found = person(username)
    people.set_password(Actor.shell(), found, _ask_for_password(password_stdin))
    say(f"Set the password of {found}.")


@user.command()
@click.argument("username", metavar="USER")
def unlock(username: str) -> None:
    """Forget a person's wrong passwords and wrong codes."""
    found = _person(api := connect(), username)
    api.post(f"users/{found['id']}/unlock/")
    say(f"Unlocked {found['username']}.")


@user.command("remove-totp")
@click.argument("username", metavar="USER")
def remove_totp(username: str) -> None:
    """Remove a person's authenticator and recovery codes, which signs them out everywhere."""
    found = _person(api := connect(), username)
    api.post(f"users/{found['id']}/remove-totp/")
    say(f"Removed the authenticator of {found['username']}.")


@user.command("confirm-tokens")
@click.argument("username", metavar="[USER]", required=False)
def confirm_tokens(username: str | None) -> None:
    """Let the tokens work again that a restore has suspended: one person's, or everyone's."""
    api = connect()
    owner = _person(api, username)["username"] if username else None
    suspended = [each for each in api.rows("tokens/") if each["state"] == "suspended"]
    chosen = [each for each in suspended if owner in (None, each["user"])]
    for each in chosen:
        api.post(f"tokens/{each['id']}/confirm/")
        say(f"Confirmed the token {each['name']} ({each['prefix']}…) of {each['user']}.")
    if not chosen:
        say("No such token is suspended.")


def _person(api: "Client", username: str) -> "Row":
    for each in api.rows("users/"):
        if each["username"].lower() == username.lower():
            return each
    hint = " Only an administrator's token sees other people." if api.is_remote else ""
    raise Invalid(f"The console {api.where} has nobody named “{username}”.{hint}")


def _ask_for_password(from_stdin: bool) -> str:
    if from_stdin:
        return sys.stdin.readline().rstrip("\r\n")
    if not sys.stdin.isatty():
        raise click.UsageError("There is no terminal to ask on: use --password-stdin")
    return str(click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
