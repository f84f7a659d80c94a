"""`seatrial repair`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from seatrial.console.cli.base import Group, cluster_option, note, one_line, say, say_table
from seatrial.console.cli.connection import actor_option, connect
from seatrial.core.errors import Invalid
from seatrial.core.text import duration_in_words

if TYPE_CHECKING:
    from seatrial.console.cli.client import Client, Row

# Written out, so that `--help` needs no Django. A test holds them to the models.
RUNGS = ["verify", "reset", "reboot", "power_cycle", "vendor"]
LIMITS = ["collect", "reset", "reboot", "power_cycle"]
POWER_CONTROLS = ["none", "redfish", "ipmi"]

reference_argument = click.argument("reference", metavar="REPAIR")


@click.group(cls=Group)
def repair() -> None:
    """Inspect and steer repairs. REPAIR is a reference such as RPR-12, or just 12, or the name
    of a node that has an open repair.

    These commands only record what should happen. A running console does the work.
    """


@repair.command("list")
@click.option("--all", "everything", is_flag=True, help="Include those that have ended.")
def list_repairs(everything: bool) -> None:
    """List the open repairs, newest first."""
    if not (found := connect().rows("repairs/", open=None if everything else True)):
        note("There are no repairs." if everything else "No repair is open. Try --all.")
        return
    say_table(
        ["Repair", "Node", "State", "Cause", "Next", "Ticket"],
        (
            (
                *(each["reference"], _node(each), each["state"], each["cause"]),
                each["next_rung"] if each["state"] == "waiting" else "",
                each["ticket"] or "",
            )
            for each in found
        ),
    )


@repair.command()
@reference_argument
def show(reference: str) -> None:
    """Say why the node is out of service, what was tried and what comes next."""
    api = connect()
    found = _repair(api, reference)
    _say_state(found)
    facts = [
        ("Why", found["summary"]),
        *(("Fault", (api.find(f"faults/{pk}/") or {}).get("summary")) for pk in found["faults"]),
        *(("RMA criterion", each["criterion"]) for each in found["rma_criteria"]),
        *(("Replaced", _replacement(each)) for each in found["replacements"]),
        *(("Bug report", x["gap"] or f"{x['size']:,} bytes") for x in found["bug_reports"]),
        ("Ticket", found["ticket"]),
        ("Note", found["vendor_note"]),
    ]
    for label, fact in facts:
        if fact:
            say(one_line(f"{label}: {fact}"))
    if found["attempts"]:
        say()
        say_table(
            ["Tried", "Outcome", "Allowed by", "Detail"],
            (
                (
                    *(each["rung"], each["outcome"] or "running"),
                    "the policy" if each["allowed_by"] == "" else each["allowed_by"] or "",
                    each["detail"] or "",
                )
                for each in found["attempts"]
            ),
        )


@repair.command("open")
@click.argument("node")
@click.option("--reason", required=True, help="For the record.")
@cluster_option
@actor_option
def open_repair(node: str, reason: str, cluster: str | None, username: str | None) -> None:
    """Take NODE out of service, and open a repair for it. No job is stopped."""
    _say_state(connect(username).post("repairs/", node=node, reason=reason, cluster=cluster))


@repair.command()
@reference_argument
@click.argument("rung", type=click.Choice(RUNGS))
@click.option(
    "--unseen", is_flag=True, help="Go on although the node cannot show that it is empty."
)
@actor_option
def allow(reference: str, rung: str, unseen: bool, username: str | None) -> None:
    """Take this step in a repair that waits for a person."""
    _order(reference, "allow", username, rung=rung, unseen=unseen)


@repair.command()
@reference_argument
@click.argument("number", required=False)
@click.option("--note", "words", metavar="TEXT", help="It goes into the bundle.")
@actor_option
def ticket(reference: str, number: str | None, words: str | None, username: str | None) -> None:
    """Record the vendor's ticket NUMBER, a note, or both."""
    if number is None and words is None:
        raise click.UsageError("Give a ticket number or --note")
    _order(reference, "set-ticket", username, ticket=number, note=words)


@repair.command()
@reference_argument
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
def bundle(reference: str, file: Path | None) -> None:
    """Write the zip file for the vendor to FILE, by default RPR-N-NODE.zip. It replaces no file."""
    api = connect()
    found = _repair(api, reference)
    archive = api.send("GET", f"repairs/{found['id']}/bundle/").content
    # The console's words name a file in this folder, and in no other.
    file = file or Path(Path(f"{found['reference']}-{found['node']}.zip").name)
    with file.open("xb") as out:
        out.write(archive)
    say(file)


@repair.command("bring-back")
@reference_argument
@actor_option
def bring_back(reference: str, username: str | None) -> None:
    """Say that the work is done. The node is verified, and returns to service if it passes."""
    _order(reference, "bring-back", username)


@repair.command()
@reference_argument
@click.option("--reason", required=True, help="For the record.")
@actor_option
def close(reference: str, reason: str, username: str | None) -> None:
    """End the repair and release the node, without a verification."""
    _order(reference, "close", username, reason=reason)


@repair.command()
@click.option(
    "--alone-up-to", type=click.Choice(LIMITS), help="The harshest step that needs no person."
)
@click.option("--power-control", type=click.Choice(POWER_CONTROLS), help="How to cycle the power.")
@click.option("--bmc-address", metavar="PATTERN", help="For IPMI, such as {name}-bmc.")
@click.option("--credential", metavar="NAME", help="One in seatrial.toml, for the BMCs.")
@cluster_option
@actor_option
def policy(cluster: str | None, username: str | None, **given: str | None) -> None:
    """Show how far a cluster's repairs go without a person. Options change it."""
    api = connect(username)
    path = f"repair-policies/{api.cluster(cluster)['id']}/"
    found, names = api.get(path), sorted(given)
    if changes := {name: value for name, value in given.items() if value is not None}:
        found = api.put(path, **{name: found[name] for name in names} | changes)
    for name in names:
        say(one_line(f"{name.replace('_', '-')}: {found[name]}"))


@repair.command()
@click.option("--days", type=click.IntRange(1, 3660), default=30, help="How far to look back.")
@click.option("--cluster", metavar="NAME", help="By default, all of them.")
def report(days: int, cluster: str | None) -> None:
    """Show the time from fault to drain and to service, and GPU-hours lost, by cause and pool."""
    api = connect()
    named = api.cluster(cluster)["name"] if cluster else None
    found = api.get("repair-report/", days=days, cluster=named)
    if not found["totals"]:
        note("No repair was open in that time.")
        return
    rows = [
        *(_figures("cause", line["cause"], line) for line in found["by_cause"]),
        *(_figures("pool", f"{x['cluster']}/{x['pool']}", x) for x in found["by_pool"]),
        *(_figures("all", "", line) for line in found["totals"]),
    ]
    times = ["To drain", "Longest", "To service", "Longest"]
    say_table(["By", "Which", "Repairs", "Open", *times, "GPU-hours lost"], rows)


def _figures(by: str, name: str, line: "Row") -> list[object]:
    return [
        *(by, f"{name} (simulated)" if line["simulated"] else name, line["repairs"], line["open"]),
        *(*_times(line["to_drain"]), *_times(line["to_service"])),
        f"{line['gpu_hours_lost']:,.1f}",
    ]


def _times(times: "Row | None") -> list[str]:
    return [duration_in_words(times[key]) if times else "–" for key in ("median_s", "longest_s")]


def _order(reference: str, verb: str, username: str | None, **fields: object) -> None:
    api = connect(username)
    _say_state(api.post(f"repairs/{_repair(api, reference)['id']}/{verb}/", **fields))


def _repair(api: "Client", reference: str) -> "Row":
    number = re.fullmatch(r"(?:RPR-)?([0-9]{1,18})", name := reference.strip(), re.IGNORECASE)
    if found := number and api.find(f"repairs/{number[1]}/"):
        return found
    on_node = api.rows("repairs/", node=name, open=True) if name else []
    if not on_node:
        raise Invalid(f"There is no repair “{reference}”. See `seatrial repair list --all`.")
    if len(on_node) > 1:
        references = ", ".join(each["reference"] for each in on_node)
        raise Invalid(f"Several nodes have that name. Give one of {references}.")
    return dict(api.get(f"repairs/{on_node[0]['id']}/"))


def _node(found: "Row") -> str:
    return f"{found['node']} (simulated)" if found["simulated"] else str(found["node"])


def _replacement(swap: "Row") -> str:
    new, old = (swap[f"{which}_serial"] or swap[f"{which}_uid"] for which in ("new", "old"))
    return f"{swap['slot']}: {new} for {old}"


def _say_state(found: "Row") -> None:
    reference = found["reference"]
    say(one_line(f"{reference} {found['state']}: {_node(found)}, {found['cause']}"))
    for line in filter(None, [found["note"], found["activity"]]):
        say(one_line(line))
    if found["state"] == "waiting":
        flag = " --unseen" if found["unseen"] else ""
        say(f"Next: seatrial repair allow {reference} {found['next_rung']}{flag}")
    elif found["state"] == "awaiting_part":
        say(f"Next, once the work is done: seatrial repair bring-back {reference}")
