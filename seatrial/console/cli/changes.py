"""`seatrial change`. There is no `approve`: that takes a signed-in person."""

import re
from typing import TYPE_CHECKING

import click

from seatrial.console.cli import boot, following
from seatrial.console.cli.base import Group, fold, in_utc, note, one_line, read_file, say, say_table
from seatrial.console.cli.connection import actor_option, connect
from seatrial.core.errors import Conflict, Forbidden, Invalid
from seatrial.core.text import count

if TYPE_CHECKING:
    from seatrial.console.cli.client import Client, Row

# Written out, so that a remote command needs no Django. A test holds them to the model.
UNSTARTED = ("draft", "in_review", "approved")
UNDER_WAY = ("in_review", "approved", "running", "paused")
UNFINISHED_STATUS = 3
_PART_NODES = {
    "goes_on": "Goes on",
    "already_on": "Already on",
    "not_for": "Has no steps for",
    "unknown_on": "Not known yet for",
}


def _require_author(
    context: click.Context, option: click.Parameter, name: str | None
) -> str | None:
    if name is None and not boot.token():
        raise click.MissingParameter(ctx=context, param=option)
    return name


reference_argument = click.argument("reference", metavar="CHANGE")
author_option = click.option(
    "--as",
    "username",
    metavar="USER",
    callback=_require_author,
    help="The operator who writes it, and so cannot approve it. Needed unless there is a token.",
)
submit_option = click.option("--submit", "and_submit", is_flag=True, help="Submit it for review.")
reason_option = click.option("--reason", default="", help="For the record.")


@click.group(cls=Group)
def change() -> None:
    """Write, inspect and steer changes. CHANGE is a reference such as CHG-12, or just 12.

    These commands only record what should happen. A running console does the rehearsal and the
    rollout. There is no command to approve: that takes a person who is signed in.
    """


@change.command()
@click.argument("file")
@author_option
@submit_option
def create(file: str, username: str | None, and_submit: bool) -> None:
    """Make a change from the YAML plan in FILE (or - for standard input).

    With --submit it is safe to run twice: a plan that has been submitted before makes nothing new,
    and the change that it became is shown.
    """
    plan, api = _plan(file), connect(username)
    answer = api.send("POST", "changes/", json=plan, params={"submit": and_submit})
    _say_state(made := api.json_of(answer))
    if answer.status_code == 200:
        note(f"This plan was already submitted, as {made['reference']}. Nothing was changed.")
        if made["state"] not in ("draft", *UNDER_WAY):
            note(f"To run it again, submit what `seatrial change clone {made['reference']}` makes.")
    for other in _open_changes(api, q=made["title"]) if and_submit else ():
        is_namesake = (other["title"], other["cluster"]) == (made["title"], made["cluster"])
        if is_namesake and other["id"] != made["id"]:
            note(f"{other['reference']} has the same title, and is still open.")


@change.command()
@reference_argument
@click.argument("file")
@author_option
@submit_option
def edit(reference: str, file: str, username: str | None, and_submit: bool) -> None:
    """Replace the plan. Any approval lapses."""
    plan, api = _plan(file), connect(username)
    path = _path(_change(api, reference))
    _say_state(api.call("PUT", path, json=plan, params={"submit": and_submit}))


@change.command()
@reference_argument
@author_option
def submit(reference: str, username: str | None) -> None:
    """Freeze a draft, send it for review, and have the running console rehearse it."""
    _order(reference, "submit", username)


@change.command()
@click.argument("file")
def check(file: str) -> None:
    """Show what the plan in FILE would do, and whether it could be submitted.

    It lists the waves and the warnings, or else all that stops the plan. Nothing is stored.
    """
    plan = _plan(file)
    checked = connect().call("POST", "changes/check/", json=plan)
    if checked["blockers"]:
        raise Invalid(*checked["blockers"])
    nodes = count(sum(map(len, checked["waves"])), "node")
    say(one_line(f"{plan['title']}: ready to submit, for {nodes}."))
    if checked["procedure"]:
        say(f"Procedure: {checked['procedure']}")
        for name, value in checked["parameters"].items():
            say(one_line(f"Parameter {name}: {value}"))
    _say_parts(checked)
    say(f"Suite: {plan['suite']}\nRisk: {checked['risk']}")
    for period in checked["periods"]:
        say(f"Window: {period}")
    for number, wave in enumerate(checked["waves"]):
        say(f"{_wave(number)}: {fold(wave)}")
    if checked["forecast"]:
        say(f"Expected: {checked['forecast']['basis']}")
    for sensitivity in checked["detects"]:
        say(one_line(f"Smallest drop: {sensitivity['sentence']}"))
    for warning in checked["warnings"]:
        say(one_line(f"Warning: {warning}"))


@change.command()
@reference_argument
@actor_option
def rehearse(reference: str, username: str | None) -> None:
    """Have the running console rehearse a draft, or a submitted plan again.

    It repeats the nodes that have not passed, or all of them if all have.
    """
    api = connect(username)
    path = _path(_change(api, reference))
    api.post(f"{path}rehearse/")
    _say_state(found := api.get(path))
    _say_rehearsal(api, found)


@change.command()
@reference_argument
@author_option
def clone(reference: str, username: str | None) -> None:
    """Make a new draft of a change's plan."""
    _order(reference, "clone", username)


@change.command("list")
@click.option("--all", "everything", is_flag=True, help="Include those that have ended.")
def list_changes(everything: bool) -> None:
    """List the changes that have not ended, newest first."""
    api = connect()
    if not (found := api.rows("changes/") if everything else _open_changes(api)):
        note("There are no changes." if everything else "No change is open. Try --all.")
        return
    say_table(
        ["Change", "State", "Author", "Title"],
        ((each["reference"], each["state"], each["author"], _title(each)) for each in found),
    )


@change.command()
@reference_argument
@click.option("--plan", "as_plan", is_flag=True, help="Print only its plan, as YAML to edit.")
def show(reference: str, as_plan: bool) -> None:
    """Show a change's state, that of each of its nodes, and, until it starts, its rehearsal."""
    api = connect()
    found = _change(api, reference)
    if as_plan:
        from seatrial.changes.formats.plan import Plan

        if "plan" not in found:
            raise Forbidden("A team's owner may not read a change's plan.")
        say(Plan.from_data(found["plan"]).to_yaml().rstrip())
        return
    _say_state(found)
    if found["revision"]:
        say(f"Revision: {found['revision']}")
        for period in found["periods"]:
            say(f"Window: {period}")
        for answer in found.get("approvals", []):
            say(one_line(f"{answer['sentence']}. {answer['comment']}"))
        say()
        _say_targets(api.rows(f"{_path(found)}targets/"))
    _say_rehearsal(api, found)


@change.command()
@reference_argument
@click.option(
    "--timeout",
    "timeout_s",
    metavar="SECONDS",
    type=click.IntRange(0, 31_536_000),
    help="Stop watching after this long. The change goes on.",
)
def watch(reference: str, timeout_s: int | None) -> None:
    """Follow a change until it ends, and exit with its outcome.

    It prints each node's progress from the start, and waits through reviews, pauses and restarts
    of the console. The exit status is 0 if the change completes, and 1 if it ends otherwise or is
    a draft. It is 3 if --timeout comes first, or the console stays away for 15 minutes.
    """
    from seatrial.console.cli.client import Unavailable

    api = connect()
    try:
        found = _follow(api, _change(api, reference), timeout_s)
    except Unavailable as error:
        note(f"{error} The outcome of {reference} is not known.")
        raise click.exceptions.Exit(UNFINISHED_STATUS) from None
    _say_state(found)
    if tally := sorted(found["tally"].items()):
        say(f"Nodes: {', '.join(f'{number:,} {_words(status)}' for status, number in tally)}")
    if found["state"] == "draft":
        raise Conflict(f"{found['reference']} is a draft, and does nothing until it is submitted.")
    if found["state"] in UNDER_WAY:
        note(f"Stopped watching after {timeout_s:,} s. {found['reference']} has not ended.")
        raise click.exceptions.Exit(UNFINISHED_STATUS)
    if found["state"] != "completed":
        raise Conflict(f"{found['reference']} ended as {_words(found['state'])}.")


@change.command()
@reference_argument
@reason_option
@actor_option
def pause(reference: str, reason: str, username: str | None) -> None:
    """Start no more nodes. Those under way finish."""
    _order(reference, "pause", username, reason=reason)


@change.command()
@reference_argument
@actor_option
def resume(reference: str, username: str | None) -> None:
    """Go on with a paused change."""
    _order(reference, "resume", username)


@change.command()
@reference_argument
@reason_option
@actor_option
def cancel(reference: str, reason: str, username: str | None) -> None:
    """End the change. Nodes that have passed keep it."""
    _order(reference, "cancel", username, reason=reason)


@change.command("roll-back")
@reference_argument
@click.option("--reason", required=True, help="For the record.")
@click.option(
    "--override-freeze",
    "freezes",
    metavar="NAME",
    multiple=True,
    help="Do not wait for this freeze. The change is then flagged for review.",
)
@actor_option
def roll_back(reference: str, reason: str, freezes: tuple[str, ...], username: str | None) -> None:
    """Have the running console return every changed node to its earlier versions.

    It waits for a freeze, unless --override-freeze names that freeze.
    """
    _order(reference, "roll-back", username, reason=reason, override_freezes=freezes)


def _order(reference: str, verb: str, username: str | None, **fields: object) -> None:
    api = connect(username)
    _say_state(api.post(f"{_path(_change(api, reference))}{verb}/", **fields))


def _plan(file: str) -> "Row":
    from seatrial.changes.formats.plan import Plan
    from seatrial.core.documents import MAX_BYTES

    return Plan.from_yaml(read_file(file, MAX_BYTES)).to_data()


def _change(api: "Client", reference: str) -> "Row":
    number = re.fullmatch(r"(?:CHG-)?([0-9]{1,18})", reference.strip(), re.IGNORECASE)
    if found := number and api.find(f"changes/{number[1]}/"):
        return found
    raise Invalid(f"There is no change “{reference}”. See `seatrial change list --all`.")


def _open_changes(api: "Client", **query: str) -> "list[Row]":
    return api.rows("changes/", open=True, **query)


def _path(found: "Row") -> str:
    return f"changes/{found['id']}/"


def _title(found: "Row") -> str:
    return f"{found['title']} (simulated)" if found["simulated"] else str(found["title"])


def _wave(number: int) -> str:
    return f"Wave {number}" if number else "Canary"


def _words(value: str) -> str:
    return value.replace("_", " ")


def _follow(api: "Client", found: "Row", timeout_s: int | None) -> "Row":
    """Prints what happens, and returns the change as it is when there is no more to wait for."""
    told = ""
    for update in following.follow(api, _path(found), timeout_s, lambda x: "change" in x["data"]):
        found = update.row
        for entry in update.entries:
            _say_entry(found["reference"], entry)
        if found["state"] not in UNDER_WAY:
            break
        if (why := _why_it_waits(found)) and why != told:
            note(why)
        told = why
    return found


def _why_it_waits(found: "Row") -> str:
    if found["needs_approval"]:
        return f"It waits for {found.get('missing') or 'an approver'} to sign in and approve it."
    return str(found.get("note", ""))


def _say_entry(reference: str, entry: "Row") -> None:
    match entry["data"]:
        case {"change": state}:
            who, what = reference, _words(state)
        case {"nodes": nodes, "status": status}:
            who, what = fold(nodes), _words(status)
        case {"node": node, "activity": activity} if activity:
            who, what = node or reference, activity
        case _:
            return
    say(one_line(f"{in_utc(entry['at'], seconds=True)} {who}: {what}"))


def _say_targets(targets: "list[Row]") -> None:
    """A stack has a column for each part. A team's owner is shown neither those nor the notes."""
    names = [part["name"] for part in targets[0].get("parts", [])] if targets else []
    say_table(
        ["Wave", "Node", "Status", *names, "Note"],
        (
            (
                *(_wave(each["wave"]), each["node"], each["status_label"]),
                *(_words(part["state"]).capitalize() for part in each.get("parts", [])),
                each.get("activity") or each.get("note", ""),
            )
            for each in targets
        ),
    )


def _say_parts(checked: "Row") -> None:
    for number, part in enumerate(checked["parts"], 1):
        values = (f"{name}={value}" for name, value in part["parameters"].items())
        say(one_line(" ".join([f"Part {number}: {part['name']}", *values])))
        say(f"  {part['reboots_in_words']}")
        for field, words in _PART_NODES.items():
            if part[field]:
                say(f"  {words} {fold(part[field])}")


def _say_rehearsal(api: "Client", found: "Row") -> None:
    """Prints the rehearsal's results and the blockers, for a change that has not started."""
    if found["state"] not in UNSTARTED or "plan" not in found:
        return
    checked = api.get(f"{_path(found)}preflight/")
    _say_parts(checked)
    if checked["rehearsed"]:
        say()
        say_table(
            ["Rehearsed", "Procedure", "Suite", "Found"],
            (
                (fold(each["nodes"]), each["procedure"], each["suite"], " ".join(each["found"]))
                for each in checked["rehearsed"]
            ),
        )
    for blocker in checked["blockers"]:
        say(one_line(f"Blocker: {blocker}"))


def _say_state(found: "Row") -> None:
    say(one_line(f"{found['reference']} {found['state']}: {_title(found)}"))
    for line in filter(None, [found.get("note"), found.get("waiting_for")]):
        say(one_line(line))
