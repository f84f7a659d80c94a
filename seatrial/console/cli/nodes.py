"""Commands that list nodes: for people, for scripts and for Ansible."""

import json
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from seatrial.console.cli import ansible
from seatrial.console.cli.base import Command, fold, note, say, say_table
from seatrial.console.cli.connection import connect
from seatrial.core.errors import Invalid

if TYPE_CHECKING:
    from seatrial.console.cli.client import Row

# Written out, so that `--help` needs no Django. A test holds them to the model.
STATUSES = [
    *("retired", "quarantined", "changing", "verifying", "held", "unreachable", "down"),
    *("drained", "degraded", "stale", "in_service"),
]
_CSV_COLUMNS = [
    *("name", "cluster", "status", "pool", "rack", "nvlink_domain", "teams"),
    *("gpu_model", "gpu_count", "driver_version", "observed_at", "simulated"),
]
_FILTERS = [
    click.option("--cluster", metavar="NAME", help="By default, all of them."),
    click.option("--pool", metavar="NAME", help="Only the nodes in this pool."),
    click.option("--rack", metavar="NAME", help="Only the nodes in this rack."),
    click.option("--team", metavar="NAME", help="Only those on which this team has an allocation."),
    click.option(
        "--status", type=click.Choice(STATUSES), help="By default, all that are not retired."
    ),
    click.option("--gpu-model", metavar="MODEL", help="As the list shows it."),
    click.option("--driver", metavar="VERSIONS", help="Such as 580, 580.95.05 or '>=570,<580'."),
    click.option(
        "--running",
        metavar="COMPARISON",
        multiple=True,
        help="Any other component's version, such as 'kernel<6.8' or cuda=13. Repeat it for "
        "several.",
    ),
    click.option("--search", "q", metavar="WORDS", help="As in the list's search box."),
]


def _filter_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_FILTERS):
        command = option(command)
    return command


@click.command(cls=Command)
@click.argument("hosts", nargs=-1)
@_filter_options
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "json", "csv", "hosts"]),
    default="table",
    show_default=True,
    help="With hosts, one folded list, for clush and scontrol.",
)
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
def nodes(hosts: tuple[str, ...], form: str, as_json: bool, **filters: Any) -> None:
    """List the nodes that match every filter, of HOSTS or of the whole fleet."""
    from seatrial.inventory.formats import hostlist

    query, api = _query(filters), connect()
    found = api.rows("nodes/", **query)
    if hosts:
        wanted = api.present_names(hosts, filters["cluster"])
        found = [node for node in found if node["name"] in wanted]
    if as_json or form == "json":
        say(json.dumps(found, indent=2))
    elif form == "csv":
        _say_csv(found)
    elif not found:
        note("No node matches.")
    elif form == "hosts":
        say(hostlist.fold_for_slurm(node["name"] for node in found))
        if simulated := [node["name"] for node in found if node["simulated"]]:
            note(f"Simulated: {fold(simulated)}.")
    else:
        _say_table(found)


@click.command("ansible-inventory", cls=Command)
@click.option("--list", is_flag=True, expose_value=False, help="Print everything, as by default.")
@click.option("--host", metavar="NAME", help="Print only this node's variables.")
@_filter_options
def ansible_inventory(host: str | None, **filters: Any) -> None:
    """Print the nodes as an inventory script does for Ansible.

    They are grouped by cluster, pool, rack, team, GPU model and state.
    """
    query = _query(filters | {"node": host})
    inventory = ansible.inventory(connect().rows("nodes/", **query))
    say(json.dumps(inventory["_meta"]["hostvars"].get(host, {}) if host else inventory, indent=2))


def _query(filters: dict[str, Any]) -> dict[str, Any]:
    for comparison in filters.pop("running"):
        component, versions = _component_and_versions(comparison)
        filters[component] = ",".join(filter(None, [filters.get(component), versions]))
    if any(value is not None and not value.strip() for value in filters.values()):
        # The API would leave it out, so an unset shell variable would pick the whole fleet.
        raise click.UsageError("A filter is empty")
    return filters


def _component_and_versions(comparison: str) -> tuple[str, str]:
    from seatrial.inventory.formats.snapshot import COMPONENTS

    # The API would ignore a filter that it does not know.
    found = re.fullmatch(r"(\w+) ?(?:=|(?=[<>]))(.+)", comparison.strip())
    if not found or found[1] not in COMPONENTS:
        raise Invalid(
            f"“{comparison}” is not a comparison such as kernel<6.8. "
            f"Choose a component from {', '.join(COMPONENTS)}."
        )
    return found[1], found[2]


def _say_table(found: "list[Row]") -> None:
    say_table(
        ["Node", "Cluster", "Status", "Pool", "Rack", "GPUs", "Driver", "Teams"],
        (
            (
                f"{node['name']} (simulated)" if node["simulated"] else node["name"],
                *(node["cluster"], node["status"], node["pool"] or "", node["rack"] or ""),
                f"{node['gpu_count']} × {node['gpu_model']}" if node["gpu_count"] else "",
                *(node["driver_version"] or "", ", ".join(node["teams"])),
            )
            for node in found
        ),
    )


def _say_csv(found: "list[Row]") -> None:
    from seatrial.inventory.sheets import grid

    rows = [[_cell(node[column]) for column in _CSV_COLUMNS] for node in found]
    say(grid.to_csv([_CSV_COLUMNS, *rows]).decode("utf-8-sig").rstrip())


def _cell(value: object) -> str:
    match value:
        case list():
            return ", ".join(value)
        case bool():
            return str(value).lower()
    return "" if value is None else str(value)
