"""Runs the parts, and ends with one line of JSON."""

import json
import signal
import sys
from importlib import import_module

import click

from benchmarks.progress import Failed, note
from benchmarks.results import Result

# Each is a module here whose `run()` yields Results.
PARTS = ["ingest", "pages", "crowd", "scale", "live", "rollout", "hanging", "telemetry"]
PARTS += ["repairs", "failing_nodes", "tools"]


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
def main(parts: tuple[str, ...]) -> None:
    """Measure the named parts, or all. The exit status is 1 if one could not be measured."""
    # So that the servers are stopped and their files removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    results: list[Result] = []
    failed = []
    for part in parts or PARTS:
        note(f"== {part}")
        try:
            for result in import_module(f"benchmarks.{part}").run():
                results.append(result)
                note(str(result))
        except Failed as failure:
            note(f"{part} could not be measured. {failure}")
            failed.append(part)
    print(*results, sep="\n")
    ratios = {each.name: round(each.ratio, 3) for each in results}
    missed = [each.name for each in results if each.missed] + failed
    print(json.dumps({"ratios": ratios, "missed": missed}))
    sys.exit(bool(failed))


main(prog_name="make bench ARGS=")
