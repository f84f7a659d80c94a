"""Commands that read hosts: discover, snapshot and verify."""

import signal
from collections import Counter
from contextlib import suppress

import click

from seatrial.console.cli import boot, following
from seatrial.console.cli.base import Command, cluster_option, fold, note, one_line, say, say_table
from seatrial.console.cli.connection import connect
from seatrial.core.errors import Conflict
from seatrial.core.text import count

INCONCLUSIVE_STATUS = 3

parallel_option = click.option(
    "--parallel",
    type=click.IntRange(1, 256),
    default=32,
    show_default=True,
    help="How many hosts to talk to at once. A remote console goes by its own workers.",
)


@click.command(cls=Command)
@click.argument("hosts", nargs=-1)
@click.option("--local", is_flag=True, help="Read this machine, with no SSH.")
@click.option(
    "--selector",
    metavar="LABELS",
    default="",
    help="Read the Kubernetes source's nodes that have these labels, as kubectl takes them.",
)
@click.option(
    "--transport",
    type=click.Choice(["ssh", "kubernetes"]),
    help="How to reach the nodes from now on. By default a known node keeps its way, and a new "
    "one gets ssh, or kubernetes with --selector.",
)
@click.option("--rack", metavar="NAME", default="", help="Put the nodes in this rack.")
@click.option("--pool", metavar="NAME", default="", help="Put the nodes in this pool.")
@cluster_option
@parallel_option
def discover(
    hosts: tuple[str, ...],
    local: bool,
    selector: str,
    transport: str | None,
    rack: str,
    pool: str,
    cluster: str | None,
    parallel: int,
) -> None:
    """Read HOSTS, such as 'gpu[001-128]', into the inventory.

    If a host cannot be read, the others are kept and the exit status is 1.
    """
    if sum(map(bool, (hosts, local, selector))) != 1:
        raise click.UsageError("Give either hosts or --local or --selector")
    if local and transport:
        raise click.UsageError("--local takes no --transport")
    if local:
        boot.require_server()
    api = connect()
    if not api.is_remote:
        from seatrial.console.cli import foreground

        if selector or transport == "kubernetes":
            foreground.sync_sources()
    found = api.post(
        "discoveries/",
        hosts=" ".join(hosts) or None,
        local=local,
        selector=selector or None,
        transport=transport,
        rack=rack,
        pool=pool,
        cluster=cluster,
    )
    if api.is_remote:
        finished = following.hosts_read(api, found)
    else:
        finished = foreground.read_hosts(found["id"], parallel)
    failed = {}
    for host in finished:
        say(one_line(f"{host['name']}: {host['state'].capitalize()}. {host['message']}"))
        if host["state"] == "failed":
            failed[host["name"]] = host["message"]
    if failed:
        raise Conflict(
            f"Could not read {len(failed):,} of {count(len(found['hosts']), 'host')}: "
            f"{fold(failed)}. {min(failed)}: {failed[min(failed)]}"
        )


@click.command(cls=Command)
@click.option("--json", "as_json", is_flag=True, help="Print all of it, as JSON.")
def snapshot(as_json: bool) -> None:
    """Print what the probe sees on this host. It stores nothing, and needs no data directory."""
    from seatrial.inventory.formats.snapshot import COMPONENTS, Snapshot
    from seatrial.probe.snapshot import take

    seen = Snapshot.model_validate(take())
    if as_json:
        say(seen.model_dump_json(indent=2))
        return
    rows = [(label, seen.running(component)) for component, label in COMPONENTS.items()]
    rows += [(f"GPU {gpu.index}", f"{gpu.name or 'Unknown'} {gpu.uuid or ''}") for gpu in seen.gpus]
    rows += [(f"NIC {nic.name}", nic.model or nic.pci_bus_id) for nic in seen.nics or []]
    rows += [("Problem", problem.detail) for problem in seen.problems]
    say_table(["Host", ""], [("Name", seen.hostname), *(row for row in rows if row[1])])


@click.command(cls=Command)
@click.argument("hosts", nargs=-1, required=True)
@click.option(
    "--suite",
    metavar="NAME",
    default="",
    help="The suite to run. By default quick, or host if the nodes have no GPUs.",
)
@cluster_option
@parallel_option
def verify(hosts: tuple[str, ...], suite: str, cluster: str | None, parallel: int) -> None:
    """Benchmark HOSTS, and judge each against its baseline.

    The exit status is 0 if all pass, 1 if any fails, and otherwise 3. A node's first run becomes
    its baseline. It is judged by its peers, and with fewer than two it is inconclusive. A node that
    fails is quarantined.
    """
    from seatrial.changes.detectable_drop import detection_in_words

    api = connect()
    run = api.post("runs/", hosts=" ".join(hosts), suite=suite, cluster=cluster)
    name, path = f"RUN-{run['id']}", f"runs/{run['id']}/"
    note(f"{name}: the suite {run['suite']}{', on simulated nodes' if run['simulated'] else ''}.")
    outcomes: dict[str, str] = {}

    def finish() -> None:
        if api.is_remote:
            finished = following.nodes_measured(api, run)
        else:
            from seatrial.console.cli import foreground

            finished = foreground.measure(run["id"], parallel)
        for each, detectable_pct in finished:
            if each["node"] not in outcomes:
                outcomes[each["node"]] = each["outcome"]
                words = f"{each['summary']} {detection_in_words(detectable_pct)}"
                say(one_line(f"{each['node']}: {each['outcome']}. {words}"))
        for cross_check in following.get_patiently(api, f"{path}across/"):
            say(one_line(f"Across nodes: {cross_check['conclusion']}"))

    # With no console running, nobody else would release the nodes.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        finish()
    except KeyboardInterrupt:
        note("Cancelling. Each node is released when its check ends; Ctrl-C again leaves it held.")
        with suppress(Conflict):  # it has just ended
            api.post(f"{path}cancel/")
        finish()
        raise
    tally = Counter(outcomes.values())
    if failed := tally["fail"]:
        raise Conflict(f"{count(failed, 'node')} of {len(outcomes):,} failed {name}.")
    if unsure := len(outcomes) - tally["pass"]:
        note(f"{name} is inconclusive for {count(unsure, 'node')} of {len(outcomes):,}.")
        raise click.exceptions.Exit(INCONCLUSIVE_STATUS)
