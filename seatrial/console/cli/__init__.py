"""The `seatrial` command.

Settings depend on --data-dir, so each command imports what needs Django after `boot.console()`.
That also keeps `--help` quick, and `snapshot` free of any state.
"""

import os
import sys
from typing import NoReturn

import click

from seatrial.console.cli import (
    accounts,
    backups,
    changes,
    doctor,
    files,
    gpus,
    holds,
    hosts,
    imports,
    judge_results,
    node,
    nodes,
    procedures,
    racks,
    repairs,
    schemas,
    serving,
    sheets,
    sources,
)
from seatrial.console.cli.base import Group, one_line
from seatrial.core.errors import Refused


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="seatrial", message="seatrial %(version)s")
def seatrial() -> None:
    """A console for GPU clusters: inventory, approved changes and benchmarks."""


for command in (
    *(serving.serve, serving.demo, serving.worker, serving.beat),
    *(doctor.doctor, backups.backup, backups.restore),
    *(hosts.discover, hosts.snapshot, hosts.verify),
    *(nodes.nodes, node.node, nodes.ansible_inventory),
    *(holds.hold, holds.release, holds.holds),
    *(files.inspect, files.import_files, imports.imports),
    *(racks.rack, racks.pool),
    *(changes.change, repairs.repair, accounts.user, accounts.token),
    judge_results.judge,
    *(procedures.procedure, schemas.schema),
    gpus.check_gpus,
    *(sources.source, sheets.export),
):
    seatrial.add_command(command)


def main() -> None:
    try:
        sys.exit(seatrial.main(prog_name="seatrial", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else "seatrial"
        _fail(f"{error.format_message().rstrip('.')}. See `{path} --help`.", error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        click.echo("Interrupted.", err=True)
        # Work survives a crash, so there is no reason to wait for threads that wait for hosts.
        os._exit(130)
    except Exception as error:
        if os.environ.get("SEATRIAL_LOG_LEVEL") == "DEBUG":
            raise
        _fail(_explain(error))


def _explain(error: Exception) -> str:
    match error:
        case Refused() | click.ClickException():
            return str(error)
        case OSError(filename=str() as name):
            return f"{name}: {error.strerror}."
    from django.db import Error as DatabaseError  # only now, since a remote command needs no Django

    if isinstance(error, DatabaseError):
        return f"The database cannot be used: {error}"
    return f"{type(error).__name__}: {error}. SEATRIAL_LOG_LEVEL=DEBUG shows where it happened."


def _fail(message: str, status: int = 1) -> NoReturn:
    click.echo(f"Error: {one_line(message)}", err=True)
    sys.exit(status)
