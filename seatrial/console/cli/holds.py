"""Commands that take nodes out of service, and put them back."""

from typing import TYPE_CHECKING

import click

from seatrial.console.cli.base import (
    Command,
    cluster_option,
    fold,
    in_utc,
    moment_in,
    note,
    say,
    say_table,
)
from seatrial.console.cli.connection import actor_option, connect
from seatrial.core.errors import Conflict

if TYPE_CHECKING:
    from seatrial.console.cli.client import Client, Row

hosts_argument = click.argument("hosts", nargs=-1, required=True)


@click.command(cls=Command)
@hosts_argument
@click.option("--reason", help="Why. The nodes' teams and the scheduler are told.")
@click.option(
    "--until",
    metavar="TIME",
    help="When you expect to release them, as 2027-01-31T22:00+01:00. Nothing is released then.",
)
@cluster_option
@actor_option
def hold(
    hosts: tuple[str, ...],
    reason: str | None,
    until: str | None,
    cluster: str | None,
    username: str | None,
) -> None:
    """Take HOSTS out of service, all of them or none. No job is stopped.

    With --until and no --reason, it moves the expected end of the holds that people have on them.
    """
    if reason is None and until is None:
        raise click.UsageError("Give a --reason")
    end = moment_in(until).isoformat() if until is not None else None
    api = connect(username)
    if reason is None:
        held = _move_end(api, hosts, cluster, end)
    else:
        held = api.post(
            "nodes/hold/", hosts=" ".join(hosts), reason=reason, expected_end=end, cluster=cluster
        )
    how_long = f", until about {in_utc(held[0]['expected_end'])}" if end else ""
    say(f"Held {fold(each['node'] for each in held)}{how_long}.")


@click.command(cls=Command)
@hosts_argument
@click.option("--reason", default="", help="Needed for a hold that is not your own.")
@click.option(
    "--force", is_flag=True, help="Also release holds for a fault, a quarantine or acceptance."
)
@cluster_option
@actor_option
def release(
    hosts: tuple[str, ...], reason: str, force: bool, cluster: str | None, username: str | None
) -> None:
    """Release the holds that people have on HOSTS, all of them or none."""
    api = connect(username)
    released = api.post(
        "nodes/release/", hosts=" ".join(hosts), reason=reason, force=force, cluster=cluster
    )
    say(f"Released {fold(each['node'] for each in released)}.")
    if left := _holds_on(api, hosts, cluster):
        note(f"Still held: {fold(each['node'] for each in left)}. See `seatrial holds`.")


@click.command(cls=Command)
@click.argument("hosts", nargs=-1)
@click.option("--cluster", metavar="NAME", help="By default, all of them.")
def holds(hosts: tuple[str, ...], cluster: str | None) -> None:
    """List the holds in force, on HOSTS or on any node."""
    if not (found := _holds_on(connect(), hosts, cluster)):
        note("No node is held.")
        return
    say_table(
        ["Node", "Kind", "By", "Since", "Until", "Reason"],
        (
            (
                *(each["node"], each["kind"], each["placed_by"] or "", in_utc(each["placed_at"])),
                in_utc(each["expected_end"]) if each["expected_end"] else "",
                each["reason"],
            )
            for each in found
        ),
    )


def _move_end(
    api: "Client", hosts: tuple[str, ...], cluster: str | None, end: str | None
) -> "list[Row]":
    cluster = api.cluster(cluster)["name"]
    chosen = [each for each in _holds_on(api, hosts, cluster) if each["kind"] == "person"]
    if free := api.present_names(hosts, cluster) - {each["node"] for each in chosen}:
        raise Conflict(f"Nobody holds {fold(free)}. Give a --reason for a new hold.")
    return [api.post(f"holds/{each['id']}/set-expected-end/", expected_end=end) for each in chosen]


def _holds_on(api: "Client", hosts: tuple[str, ...], cluster: str | None) -> "list[Row]":
    found = api.rows("holds/", cluster=cluster)
    wanted = api.present_names(hosts, cluster) if hosts else None
    return [each for each in found if wanted is None or each["node"] in wanted]
