"""The command that writes spreadsheets. `import` reads them."""

import sys
from pathlib import Path

import click

from seatrial.console.cli.base import Command, cluster_option, note
from seatrial.console.cli.connection import connect
from seatrial.core.text import printable


@click.command(cls=Command)
@click.argument("sheet")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .csv or .xlsx file. By default, CSV goes to standard output.",
)
@cluster_option
def export(sheet: str, output: Path | None, cluster: str | None) -> None:
    """Write a spreadsheet. SHEET is racks, pools, teams, allocations, standards, cabling or all."""
    extension = output.suffix[1:].lower() if output else "csv"
    wanted = {"sheet": sheet, "extension": extension} | ({"cluster": cluster} if cluster else {})
    content = connect().send("GET", "sheets/export/", params=wanted).content
    if output:
        output.write_bytes(content)
        note(f"Wrote {output}.")
    else:
        text = content.decode("utf-8-sig")
        click.echo(printable(text) if sys.stdout.isatty() else text, nl=False)
