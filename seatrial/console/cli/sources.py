"""Commands for polled sources."""

from typing import TYPE_CHECKING, Any

import click

from seatrial.console.cli import following
from seatrial.console.cli.base import Group, cluster_option, in_utc, note, say, say_table
from seatrial.console.cli.connection import connect
from seatrial.core.errors import Conflict, Invalid
from seatrial.core.text import some

if TYPE_CHECKING:
    from seatrial.console.cli.client import Client, Row


@click.group(cls=Group)
def source() -> None:
    """Sources that keep the inventory current. They can also be set in seatrial.toml."""


@source.command("list")
def list_sources() -> None:
    """Show each source's last success or error."""
    say_table(
        ["Source", "Cluster", "Kind", "Status", "Last success", "Result"],
        (
            [
                *(each["name"], each["cluster"], each["kind_label"], each["status_label"]),
                in_utc(each["succeeded_at"]) if each["succeeded_at"] else "never",
                each["error"] or each["summary"],
            ]
            for each in _connect().rows("sources/")
        ),
    )


@source.command()
@click.argument("kind")
@click.argument("settings", metavar="[KEY=VALUE]...", nargs=-1)
@click.option("--name", default="", help="By default, its kind.")
@cluster_option
def add(kind: str, settings: tuple[str, ...], name: str, cluster: str | None) -> None:
    """Add a source, with the keys that it would have in seatrial.toml, and poll it."""
    api = _connect()
    added = api.post("sources/", kind=kind, name=name or None, cluster=cluster, **_values(settings))
    say(f"Added {added['name']}.")
    if added["enabled"]:
        _poll(api, added)


@source.command()
@click.argument("name")
@click.argument("settings", metavar="KEY=VALUE...", nargs=-1, required=True)
@cluster_option
def edit(name: str, settings: tuple[str, ...], cluster: str | None) -> None:
    """Set some of a source's keys, such as drain=true. The others stay as they are."""
    chosen = _source(api := _connect(), name, cluster)
    values = _values(settings)
    values["settings"] = chosen["settings"] | values["settings"]
    api.patch(f"sources/{chosen['id']}/", **values)
    say(f"Saved {chosen['name']}.")


@source.command()
@click.argument("name")
@cluster_option
def poll(name: str, cluster: str | None) -> None:
    """Poll a source now, and wait. It fails unless everything was read."""
    api = _connect()
    _poll(api, _source(api, name, cluster))


def _connect() -> "Client":
    if not (api := connect()).is_remote:
        from seatrial.console.cli import foreground

        foreground.sync_sources()
    return api


def _values(pairs: tuple[str, ...]) -> dict[str, Any]:
    if odd := [pair for pair in pairs if "=" not in pair]:
        raise Invalid(f"“{odd[0]}” is not KEY=VALUE.")
    settings = dict(pair.split("=", 1) for pair in pairs)
    if misplaced := settings.keys() & {"kind", "cluster"}:
        raise Invalid(f"{min(misplaced)} cannot be set as a key.")
    own = {key: settings.pop(key, None) for key in ("enabled", "interval_minutes")}
    return {**own, "settings": settings}


def _source(api: "Client", name: str, cluster: str | None) -> "Row":
    place = api.cluster(cluster)["name"]
    choices = {each["name"]: each for each in api.rows("sources/") if each["cluster"] == place}
    if not (chosen := choices.get(name)):
        raise Invalid(f"{place} has no source “{name}”. Choose from {some(list(choices), 10)}.")
    return chosen


def _poll(api: "Client", chosen: "Row") -> None:
    path, told = f"sources/{chosen['id']}/", ""
    chosen = api.post(f"{path}poll/")
    while chosen["polling"]:
        if api.is_remote:
            following.pause()
        else:
            from seatrial.console.cli import foreground

            foreground.poll(chosen["id"])
        chosen = following.get_patiently(api, path)
        if chosen["activity"] and chosen["activity"] != told:
            note(told := chosen["activity"])
    if chosen["error"]:
        raise Conflict(chosen["error"])
    for line in (f"{chosen['summary']}.", *chosen["notes"], *chosen["problems"]):
        say(line)
    if chosen["problems"]:
        raise Conflict(f"{chosen['name']} was read only in part.")
