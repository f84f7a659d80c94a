"""Commands that read what tools printed: inspect and import."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seatrial.console.cli.base import (
    Command,
    cluster_option,
    moment_in,
    note,
    one_line,
    periodic_progress,
    read_file,
    say,
    say_table,
)
from seatrial.console.cli.connection import connect
from seatrial.core.errors import Invalid
from seatrial.core.text import count, printable

if TYPE_CHECKING:
    from seatrial.console.cli.client import Client, Row
    from seatrial.inventory.services.file_imports import File

_ROWS_SHOWN = 20
# For one request. The console takes 500 files, and by default 256 MiB.
UPLOAD_FILES, _UPLOAD_BYTES = 500, 128 * 2**20


@click.command(cls=Command)
@click.argument("file")
@click.option("--json", "as_json", is_flag=True, help="Print all of it, as JSON.")
def inspect(file: str, as_json: bool) -> None:
    """Say what a tool's output holds. Nothing is stored. A FILE of - is standard input."""
    from seatrial.inventory.formats import file_reader, tables

    content = read_file(file, file_reader.MAX_BYTES)
    with periodic_progress("reading"):
        found = file_reader.read(content)
        data = found.to_data()
    if as_json:
        say(json.dumps(data, indent=2))
        return
    say(f"{found.kind.title} ({found.kind.name})")
    for part in found.parts[:_ROWS_SHOWN]:
        say(f"{part.node}: {part.output.summary()}" if part.node else part.output.summary())
    for name, value in tables.facts(data):
        say(f"{name}: {value}")
    for table in tables.tables(data):
        say(f"\n{table.title} ({len(table.rows):,})")
        say_table(
            [tables.label(column) for column in table.columns],
            (
                [tables.cell(column, row.get(column))[:100] for column in table.columns]
                for row in table.rows[:_ROWS_SHOWN]
            ),
        )
        if (rest := len(table.rows) - _ROWS_SHOWN) > 0:
            say(f"… and {rest:,} more; --json prints all.")


@click.command("import", cls=Command)
@click.argument("paths", nargs=-1, required=True)
@click.option("--node", metavar="NAME", default="", help="The node that they are from, new or not.")
@click.option(
    "--name-by",
    type=click.Choice(["file", "folder"]),
    help="Name each node after its file (gpu001.xml) or its folder (gpu001/report.xml).",
)
@click.option(
    "--taken-at",
    metavar="TIME",
    help="When they were saved, as 2027-01-31T22:00+01:00 or `now`. By default, the time in each "
    "file, or else now.",
)
@click.option(
    "--time-zone",
    metavar="ZONE",
    default="",
    help="That of their local times, as Europe/Oslo. By default, each node's own, or else "
    "SEATRIAL_TIME_ZONE.",
)
@click.option("--dry-run", is_flag=True, help="Show what would change, and store nothing.")
@cluster_option
def import_files(
    paths: tuple[str, ...],
    node: str,
    name_by: str | None,
    taken_at: str | None,
    time_zone: str,
    dry_run: bool,
    cluster: str | None,
) -> None:
    """Store tools' saved output. PATHS are files, folders, or - for standard input."""
    names = [name for path in paths for name in _files_in(path)]
    options = {
        "node": node,
        "name_by": name_by or "",
        "taken_at": moment_in(taken_at) if taken_at else None,
        "time_zone": time_zone,
        "dry_run": dry_run,
    }
    api, results = connect(), []

    def show(result: "Row") -> None:
        results.append(result)
        _show(result, dry_run=dry_run, alone=len(names) == 1)

    with periodic_progress("importing"):
        if api.is_remote:
            _upload(api, names, cluster, options, show)
        else:
            from seatrial.console.cli import foreground

            foreground.import_files(_contents(names), cluster, options, show)
    refused = [result for result in results if result["problems"]]
    if len(names) == 1 and refused:
        raise Invalid(f"{refused[0]['name']}:", *refused[0]["problems"])
    if dry_run:
        note("This was a dry run: nothing was stored.")
    if refused:
        rest = "" if dry_run or refused == results else " The rest were stored."
        raise Invalid(f"{len(refused):,} of {count(len(names), 'file')} refused.{rest}")


def _files_in(path: str) -> list[str]:
    if path == "-" or not Path(path).is_dir():
        return [path]
    found = sorted(
        str(file)
        for file in Path(path).rglob("*")
        if file.is_file() and not any(part[0] == "." for part in file.relative_to(path).parts)
    )
    if not found:
        raise Invalid(f"The folder {path} holds no file.")
    return _without_companions(found)


def _without_companions(names: list[str]) -> list[str]:
    """A folder of bulletins has thousands of checksums and the like, which need not be read."""
    from seatrial.inventory.formats import csaf

    def is_bulletin(name: str) -> bool:
        with suppress(OSError), Path(name).open(errors="replace") as file:
            return re.search(csaf.MARK, file.read(65536)) is not None
        return False

    kept = [name for name in names if not csaf.COMPANION.search(name)]
    if kept == names or not any(is_bulletin(name) for name in kept if name.endswith(".json")):
        return names
    note(f"Passed over {count(len(names) - len(kept), 'other file')} beside the bulletins.")
    return kept


def _contents(names: list[str]) -> "Iterator[File]":
    from seatrial.inventory.formats.file_reader import MAX_BYTES

    def content(name: str) -> bytes:
        try:
            return read_file(name, MAX_BYTES)
        except OSError as error:
            raise Invalid(f"{error.strerror}.") from None

    for done, name in enumerate(names):
        if done and done % 100 == 0:
            note(f"Read {done:,} of {count(len(names), 'file')}.")
        yield "(standard input)" if name == "-" else name, partial(content, name)


def _upload(
    api: "Client",
    names: list[str],
    cluster: str | None,
    options: dict[str, Any],
    show: "Callable[[Row], None]",
) -> None:
    fields = {key: value for key, value in {**options, "cluster": cluster}.items() if value}
    if "taken_at" in fields:
        fields["taken_at"] = fields["taken_at"].isoformat()
    batch: list[tuple[str, bytes]] = []

    def send() -> None:
        answer = api.call(
            "POST",
            "reports/",
            data=fields | {"path": [name for name, _ in batch], "itemise": True},
            files=[("file", ("file", content)) for _, content in batch],
        )
        batch.clear()
        for result in answer["files"]:
            show(result)

    if len(names) > UPLOAD_FILES:
        # As within one request: a spreadsheet may name nodes that the other files add.
        names = sorted(names, key=lambda name: name.lower().endswith((".csv", ".xlsx")))
    for name, read in _contents(names):
        try:
            content = read()
        except Invalid as error:
            show({"name": name, "problems": error.problems})
            continue
        size = sum(len(each) for _, each in batch) + len(content)
        if batch and (len(batch) == UPLOAD_FILES or size > _UPLOAD_BYTES):
            send()
        batch.append((printable(name), content))
    if batch:
        send()


def _show(result: "Row", *, dry_run: bool, alone: bool) -> None:
    if result["problems"]:
        if not alone:
            note(f"{result['name']}: refused. {' '.join(result['problems'])}")
        return
    say(f"{result['name']}: {result['kind_label'] or ''}")
    for part in result["parts"]:
        would = dry_run and part["outcome"] == "stored"
        outcome = "would be stored" if would else part["outcome_label"].lower()
        say(f"  {part['node'] or 'Cluster'}: {outcome}. {part['summary']}.")
        shown = part["changes"] if dry_run else part["changes"][:_ROWS_SHOWN]
        for line in (*shown, *part["notes"]):
            say(f"    {one_line(line)}")
        if rest := len(part["changes"]) - len(shown):
            say(f"    … and {count(rest, 'more change')}.")
    if number := next((part["import_id"] for part in result["parts"] if part["import_id"]), None):
        say(f"  This is import {number}.")
    for hosts, said in result["skipped"].items():
        note(f"Skipped {hosts}, which printed: {said}")
