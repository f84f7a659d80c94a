"""Commands that keep running: the console, the demo, and production's worker and beat."""

import json
import os
from contextlib import ExitStack
from importlib import import_module

import click

from seatrial.console.cli import boot
from seatrial.console.cli.base import Command, note, say
from seatrial.core.errors import Conflict, Invalid

port_option = click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    help="0 picks a free one.",
)


@click.command(cls=Command)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@port_option
@click.option(
    "--processes",
    type=click.IntRange(1, 8),
    help="How many processes make pages, each on one core. More than one needs REDIS_URL.  "
    "[default: 2 with REDIS_URL]",
)
def serve(host: str, port: int, processes: int | None) -> None:
    """Run the console. With REDIS_URL it serves the web only."""
    boot.console()
    from django.conf import settings

    from seatrial.console import asgi_handler, server, server_embedded
    from seatrial.core import first_run
    from seatrial.core.services import people

    processes = processes or (2 if settings.REDIS_URL else 1)
    if processes > 1 and not settings.REDIS_URL:
        raise Invalid("More than one process needs REDIS_URL, to share tasks and live events.")
    if host not in ("0.0.0.0", "::", ""):
        settings.ALLOWED_HOSTS.append(f"[{host}]" if ":" in host else host)
    elif not os.environ.get("SEATRIAL_ALLOWED_HOSTS"):
        note("Set SEATRIAL_ALLOWED_HOSTS to the names by which other machines reach this one.")

    with ExitStack() as stack:
        if not settings.REDIS_URL:
            stack.enter_context(server_embedded.sole_console())
        listener = stack.enter_context(server.listen(host, port))
        if not settings.REDIS_URL:
            stack.enter_context(server_embedded.running_worker())
        address = server.address_of(listener)
        lines = [f"Seatrial is at {address}", f"Its state is in {settings.DATA_DIR}"]
        if not people.has_administrator():
            lines.append(f"Create the first administrator: {address}/setup/?key={first_run.key()}")
        if settings.REDIS_URL:
            asgi_handler.pool_connections(processes)
        server.serve(listener, lambda: say("\n".join(lines)), processes)


@click.command(cls=Command)
@click.option(
    "--nodes",
    type=click.IntRange(1, 20_000),
    help="How many simulated nodes a new demo has.  [default: 64]",
)
@port_option
@click.option("--auto", is_flag=True, help="Approve and run both driver changes, with no browser.")
@click.option("--json", "as_json", is_flag=True, help="With --auto: print the outcome as JSON.")
def demo(nodes: int | None, port: int, auto: bool, as_json: bool) -> None:
    """Run the console on a simulated fleet, with three changes ready to approve.

    It listens on loopback, and prints five sign-ins. With --auto, the exit status is 1 unless the
    good change completed, the slow one rolled back, no step ran twice and no node is still held.
    Steps are counted from the simulated hosts' own records. If --auto is started again on the same
    directory, it resumes.
    """
    if as_json and not auto:
        raise click.UsageError("--json goes with --auto")
    boot.console(demo=True)
    if auto:
        _run_unattended(nodes, as_json)
    else:
        _serve_demo(nodes, port)


def _serve_demo(nodes: int | None, port: int) -> None:
    from django.conf import settings

    from seatrial.console import server, server_embedded
    from seatrial.console.demo import startup

    with server_embedded.sole_console(), server.listen("127.0.0.1", port) as listener:
        passwords = startup.prepare(nodes, unattended=False, tell=note)
        lines = [
            f"The Seatrial demo is at {server.address_of(listener)}",
            "",
            *(f"  {username:<9} {password}" for username, password in passwords.items()),
            "",
            "Sign in as the approver to start a change. Every node but this-machine is simulated.",
            f"Its state is in {settings.DATA_DIR}. Ctrl-C stops it.",
        ]
        # Now, since the first request would have to share the interpreter with a busy worker.
        import_module(settings.ROOT_URLCONF)
        with server_embedded.running_worker():
            startup.refresh_inventory(tell=note)
            server.serve(listener, lambda: say("\n".join(lines)))


def _run_unattended(nodes: int | None, as_json: bool) -> None:
    from seatrial.console import server_embedded
    from seatrial.console.demo import startup, unattended

    with server_embedded.sole_console():
        startup.prepare(nodes, unattended=True, tell=note)
        with server_embedded.running_worker():
            startup.refresh_inventory(tell=note)
            unattended.run(tell=note)
        outcome = unattended.outcome()
    say(json.dumps(outcome.model_dump(), indent=2) if as_json else outcome)
    if not outcome.as_intended:
        raise Conflict("The demo did not end as it should.")


@click.command(cls=Command)
@click.option(
    "--threads",
    type=click.IntRange(1, 1000),
    default=16,
    show_default=True,
    help="How many tasks it works on at once.",
)
def worker(threads: int) -> None:
    """Do the console's work, from the queue in REDIS_URL. Run as many as you need."""
    boot.console()
    _require_redis()
    from seatrial.console.celery import app
    from seatrial.console.task_pool import TaskPool

    note(f"Working, with {threads} threads.")
    app.Worker(
        pool_cls=TaskPool,
        concurrency=threads,
        quiet=True,
        redirect_stdouts=False,
        without_heartbeat=True,
        without_mingle=True,
        without_gossip=True,
    ).start()


@click.command(cls=Command)
def beat() -> None:
    """Ask the workers every second to pick up whatever is due. Run one."""
    boot.require_server()
    _require_redis()
    boot.logging_only()
    from seatrial.console.celery import app

    # It sends one task by its name, and runs none.
    app.conf.imports = ["seatrial.console.heartbeats"]
    note("Sweeping every second.")
    # The schedule is one fixed entry, so there is nothing to keep on disk.
    app.Beat(scheduler="celery.beat:Scheduler", quiet=True, redirect_stdouts=False).run()


def _require_redis() -> None:
    if not os.environ.get("REDIS_URL"):
        raise Invalid("This needs REDIS_URL. Without it, `seatrial serve` does all the work.")
