"""The command that prints a file format's JSON Schema."""

import click

from seatrial.console.cli.base import Command, say

FORMATS = ["plan", "procedure", "suite"]


@click.command(cls=Command)
@click.argument("kind", type=click.Choice(FORMATS))
def schema(kind: str) -> None:
    """Print the JSON Schema of a plan, a procedure or a suite, for an editor to complete them."""
    from seatrial.changes.formats import json_schemas

    say(json_schemas.as_text(kind))
