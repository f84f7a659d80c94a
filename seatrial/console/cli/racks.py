"""Commands that list, rename and remove racks and pools."""

from typing import TYPE_CHECKING

import click

from seatrial.console.cli.base import Group, cluster_option, note, say_table
from seatrial.console.cli.connection import actor_option, connect
from seatrial.core.errors import Invalid
from seatrial.core.text import some

if TYPE_CHECKING:
    from seatrial.console.cli.client import Client, Row


def _commands(kind: str) -> click.Group:
    group = Group(kind, help=f"List, rename and remove {kind}s.")

    def rows(api: "Client", cluster: str | None) -> list["Row"]:
        chosen = cluster and api.cluster(cluster)["name"]
        return [row for row in api.rows(f"{kind}s/") if not chosen or row["cluster"] == chosen]

    def path_of(api: "Client", name: str, cluster: str | None) -> str:
        found = [row for row in rows(api, cluster) if row["name"] == name]
        if not found:
            raise Invalid(f"There is no {kind} “{name}”. `seatrial {kind} list` shows them.")
        if len(found) > 1:
            raise Invalid(f"Name the cluster. Choose from {some([x['cluster'] for x in found])}.")
        return f"{kind}s/{found[0]['id']}/"

    @group.command("list", help=f"List the {kind}s.")
    @cluster_option
    def list_all(cluster: str | None) -> None:
        found = rows(connect(), cluster)
        say_table((kind.capitalize(), "Cluster"), ((x["name"], x["cluster"]) for x in found))

    @group.command(help=f"Rename a {kind}. The plans that name it follow.")
    @click.argument("name")
    @click.argument("new_name")
    @cluster_option
    @actor_option
    def rename(name: str, new_name: str, cluster: str | None, username: str | None) -> None:
        api = connect(username)
        renamed = api.patch(path_of(api, name, cluster), name=new_name)
        note(f"The {kind} {name} is now {renamed['name']}.")

    @group.command(help=f"Remove a {kind} that nothing uses.")
    @click.argument("name")
    @cluster_option
    @actor_option
    def remove(name: str, cluster: str | None, username: str | None) -> None:
        api = connect(username)
        api.delete(path_of(api, name, cluster))
        note(f"Removed the {kind} {name}.")

    return group


rack, pool = _commands("rack"), _commands("pool")
