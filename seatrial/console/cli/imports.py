"""Commands that list the files that were imported, and withdraw one."""

import click

from seatrial.console.cli.base import (
    Group,
    cluster_option,
    in_utc,
    note,
    one_line,
    periodic_progress,
    say,
    say_table,
)
from seatrial.console.cli.connection import actor_option, connect


@click.group(cls=Group)
def imports() -> None:
    """List the files that were imported, and withdraw one."""


@imports.command("list")
@click.argument("words", nargs=-1)
@cluster_option
def list_imports(words: tuple[str, ...], cluster: str | None) -> None:
    """List them, newest first. WORDS are of a file's name, a node or a person."""
    say_table(
        ("Number", "Imported", "By", "File", "Kind", "About", "Withdrawn by"),
        (
            (
                *(row["id"], in_utc(row["imported_at"], seconds=True), row["imported_by"]),
                *(row["file_name"], row["kind"], row["summary"], row["withdrawn_by"]),
            )
            for row in connect().rows("imports/", q=" ".join(words), cluster=cluster)
        ),
    )


@imports.command()
@click.argument("number", type=click.IntRange(1, 10**17))
@click.option("--reason", default="", help="For the audit log.")
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@actor_option
def withdraw(number: int, reason: str, dry_run: bool, username: str | None) -> None:
    """Take back what came only from one file, and leave what has been seen since."""
    api = connect(username)
    with periodic_progress("withdrawing"):
        done = api.post(f"imports/{number}/withdraw/", reason=reason, dry_run=dry_run)
    for group in done["groups"]:
        say(one_line(f"{group['fate'].capitalize()} {group['summary']}"))
        for item in group["items"]:
            say(f"  {one_line(item)}")
    for words in done["notes"]:
        note(words)
    note("This was a dry run: nothing was changed." if dry_run else f"Withdrew import {number}.")
