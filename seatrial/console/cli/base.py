"""What all commands share: --data-dir, and printing untrusted text safely."""

import os
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from seatrial.console import data_directory
from seatrial.core.errors import Invalid
from seatrial.core.text import printable

# The key in click's `Context.meta` that says that --data-dir was given.
DATA_DIR_GIVEN = "seatrial.data_dir_given"


def _use_data_dir(context: click.Context, option: click.Parameter, value: str | None) -> None:
    if value == "":
        # An unset shell variable must not quietly select the default console.
        raise click.BadParameter("it is empty")
    if value:
        os.environ[data_directory.VARIABLE] = value
        context.meta[DATA_DIR_GIVEN] = True


class Command(click.Command):
    """Adds --data-dir, so that it can be given anywhere on the command line."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params.append(
            click.Option(
                ["--data-dir"],
                metavar="DIR",
                expose_value=False,
                callback=_use_data_dir,
                help=f"Where the console keeps its state. Also {data_directory.VARIABLE}.",
            )
        )


class Group(Command, click.Group):
    command_class = Command


cluster_option = click.option("--cluster", metavar="NAME", help="Needed only if there are several.")


def read_file(name: str, max_bytes: int) -> bytes:
    """Reads at most `max_bytes` + 1 bytes, so that the parser can refuse a file that is too big."""
    with click.open_file(name, "rb") as file:
        content: bytes = file.read(max_bytes + 1)
    return content


def one_line(text: object) -> str:
    return " ".join(printable(str(text)).split())


def fold(names: Iterable[str]) -> str:
    from seatrial.inventory.formats import hostlist  # slow to import, for `--help`

    return hostlist.fold(names)


def in_utc(moment: str, *, seconds: bool = False) -> str:
    """One of the API's times, to be read."""
    shown = datetime.fromisoformat(moment).astimezone(UTC)
    return shown.strftime(f"%Y-%m-%d %H:%M{':%S' if seconds else ''} UTC")


def moment_in(text: str) -> datetime:
    """A time that was typed. If it has no offset, the console takes it to be in its own zone."""
    try:
        return datetime.now(UTC) if text == "now" else datetime.fromisoformat(text)
    except ValueError:
        raise Invalid(f"“{text}” is not a time like 2027-01-31T22:00+01:00, or `now`.") from None


def say(text: object = "") -> None:
    """A result, on standard output."""
    click.echo(printable(str(text)))


def note(text: object) -> None:
    """Progress or advice, on standard error."""
    click.echo(one_line(text), err=True)


@contextmanager
def periodic_progress(doing: str, every_s: float = 5) -> Iterator[None]:
    """Prints "Still ..." at intervals, for work that cannot report its progress."""
    began, done = time.monotonic(), threading.Event()

    def tell() -> None:
        while not done.wait(every_s):
            note(f"Still {doing}, after {time.monotonic() - began:.0f} s.")

    threading.Thread(target=tell, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def say_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        # As `Text`, since rich would read the brackets of gpu[a-c] in a string as markup.
        table.add_row(*(Text(one_line(cell)) for cell in row))
    # In a pipe, a row stays on one line.
    console = Console(width=None if Console().is_terminal else 10_000)
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))
