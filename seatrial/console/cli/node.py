"""The commands that correct the inventory."""

from collections.abc import Sequence

import click

from seatrial.console.cli.base import Group, cluster_option, fold, note, say, say_table
from seatrial.console.cli.connection import actor_option, connect
from seatrial.core.errors import Conflict


@click.group(cls=Group)
def node() -> None:
    """Rename, retire, delete and merge nodes."""


@node.command()
@click.argument("old", metavar="NODE")
@click.argument("name")
@click.option("--address", help="The name to reach it by from now on. By default, as before.")
@cluster_option
@actor_option
def rename(
    old: str, name: str, address: str | None, cluster: str | None, username: str | None
) -> None:
    """Give a node another name. Its history follows it, and its old name still finds it."""
    api = connect(username)
    found = api.node(old, cluster, retired="")
    renamed = api.patch(f"nodes/{found['id']}/", name=name, address=address)
    say(f"{found['name']} is now {renamed['name']}.")
    if renamed["address"]:
        note(f"It is reached as {renamed['address']}. --address changes that.")


@node.command()
@click.argument("hosts", nargs=-1, required=True)
@click.option("--reason", required=True, help="Why, for the record.")
@cluster_option
@actor_option
def retire(hosts: Sequence[str], reason: str, cluster: str | None, username: str | None) -> None:
    """Take nodes out of the lists, counts, polls and plans. They keep their history."""
    given = {"hosts": " ".join(hosts), "reason": reason, "cluster": cluster}
    retired = connect(username).post("nodes/retire/", **given)
    say(f"Retired {fold(each['name'] for each in retired)}.")


@node.command("bring-back")
@click.argument("hosts", nargs=-1, required=True)
@click.option("--reason", help="Why, for the record.")
@cluster_option
@actor_option
def bring_back(
    hosts: Sequence[str], reason: str | None, cluster: str | None, username: str | None
) -> None:
    """Put retired nodes back in the inventory, with the holds and faults that they had."""
    given = {"hosts": " ".join(hosts), "reason": reason, "cluster": cluster}
    back = connect(username).post("nodes/bring-back/", **given)
    say(f"Brought back {fold(each['name'] for each in back)}.")


@node.command()
@click.argument("name", metavar="NODE")
@cluster_option
@actor_option
def delete(name: str, cluster: str | None, username: str | None) -> None:
    """Delete a node that no change has touched, with all its records. It cannot be undone."""
    api = connect(username)
    found = api.node(name, cluster, retired="")
    # Such as that of a typo which has been merged into the real node.
    is_alias = name in found["aliases"] or name.lower() != found["name"].lower()
    if is_alias and name != found["name"]:
        raise Conflict(f"{name} is another name of {found['name']}. To delete that, give its own.")
    api.delete(f"nodes/{found['id']}/")
    say(f"Deleted {found['name']}.")


@node.command()
@click.argument("name", metavar="NODE")
@click.argument("into")
@cluster_option
@actor_option
def merge(name: str, into: str, cluster: str | None, username: str | None) -> None:
    """Merge two records of one machine. INTO stays, and takes all that NODE had."""
    api = connect(username)
    twin, kept = (api.node(each, cluster, retired="") for each in (name, into))
    api.post(f"nodes/{kept['id']}/merge/", twin=twin["id"])
    say(f"{twin['name']} is now part of {kept['name']}.")


@node.command()
def twins() -> None:
    """List the records that look like one machine."""
    if not (pairs := connect().rows("nodes/twins/")):
        note("No two nodes look alike.")
        return
    keys = ("twin", "kept", "cluster", "why")
    say_table(["Node", "Into", "Cluster", "Why"], ([each[key] for key in keys] for each in pairs))
