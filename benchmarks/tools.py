"""Reading and changing hosts behind a real sshd, against Ansible and ClusterShell."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import psycopg

from benchmarks import cache, production
from benchmarks.peers import Cost, Peers
from benchmarks.processes import program
from benchmarks.progress import Failed, note
from benchmarks.results import Result
from benchmarks.stacks import Stack, checked
from tests.rigs.sshd import Node, Sshd

HOSTS, PARALLEL = 128, 32
_WORKERS = 2
# Each leaves a line in its host's throwaway root, to show that it ran once and in its turn.
_STEPS = {
    name: f'echo {name} >> "$SEATRIAL_ROOT/etc/steps"' for name in ("Stop", "Install", "Start")
}
_STALLED_SECONDS = 1800
_HOSTS_IN_STATE = "SELECT count(*) FROM inventory_discoveryhost WHERE state = %s"
_CHANGE = """
    SELECT change.state, change.note, count(*) FILTER (WHERE result = 'passed'),
        extract(epoch FROM ended_at - (SELECT max(at) FROM changes_approval))
    FROM changes_change change JOIN changes_unit ON change_id = change.id
    WHERE change.id = %s GROUP BY change.id
"""


def run() -> Iterator[Result]:
    with cache.scratch() as folder, Sshd(folder / "ssh", program) as sshd:
        nodes = [_host(sshd, number + 1) for number in range(HOSTS)]
        new, again, change = _seatrial(sshd, nodes)
        peers = Peers(folder, [node.name for node in nodes], sshd.config, PARALLEL)
        note("ClusterShell")
        probe = partial(peers.clush_probe, sshd.access().probe_dir)
        probe()
        clush = probe()
        note("Ansible")
        peers.ansible_setup()
        setup = peers.ansible_setup()
        playbook = peers.ansible_playbook(_STEPS)
        _require_steps(nodes, "Ansible")
    for name, read in (("read", new), ("reread", again)):
        yield _times_faster(f"{name}_against_ansible", read, setup, at_least=5)
        detail = f"{read}, against {clush}"
        yield Result(f"{name}_over_clush", read.seconds / clush.seconds, detail, at_most=3)
    yield _times_faster("change_against_ansible", change, playbook, at_least=2)


def _times_faster(name: str, ours: Cost, theirs: Cost, at_least: float) -> Result:
    return Result(name, theirs.seconds / ours.seconds, f"{ours}, against {theirs}", at_least)


def _host(sshd: Sshd, number: int) -> Node:
    node: Node = sshd.host(f"gpu{number}", gpus=8)
    assert node.nvml
    for gpu in range(8):
        node.nvml.set(gpu, serial=f"1650{number:05}{gpu:04}")
        node.nvml.wire(gpu)
    return node


def _seatrial(sshd: Sshd, nodes: list[Node]) -> tuple[Cost, Cost, Cost]:
    """Reading new nodes, reading them again, and changing them."""
    hosts, spares = f"gpu[1-{HOSTS}]", [_host(sshd, HOSTS + 1 + n) for n in range(_WORKERS)]
    spare_hosts = ",".join(node.name for node in spares)
    with (
        production.stack(workers=_WORKERS, threads=PARALLEL // _WORKERS) as stack,
        psycopg.connect(stack.environment["DATABASE_URL"], autocommit=True) as database,
    ):
        sshd.configure(
            Path(stack.environment["SEATRIAL_DATA_DIR"]), host_python=cache.interpreter()
        )
        note("Seatrial: warming up")
        _read(stack, database, spare_hosts)
        _change(stack, database, spare_hosts, spares)
        production.simulate(stack, f"connect('{hosts}')")
        note("Seatrial")
        new, again = _read(stack, database, hosts), _read(stack, database, hosts)
        return new, again, _change(stack, database, hosts, nodes)


def _read(stack: Stack, database: psycopg.Connection, hosts: str) -> Cost:
    def number_of(state: str) -> int:
        [(number,)] = database.execute(_HOSTS_IN_STATE, [state])
        return int(number)

    cpu_before, began = stack.cpu_seconds(), time.monotonic()
    checked(stack.api.post("discoveries/", json={"hosts": hosts, "pool": "training"}), 201)
    _wait_while(lambda: number_of("waiting") > 0, 0.05)
    cost = Cost(time.monotonic() - began, stack.cpu_seconds() - cpu_before)
    if failed := number_of("failed"):
        raise Failed(f"Seatrial could not read {failed} of {hosts}.")
    return cost


def _change(stack: Stack, database: psycopg.Connection, hosts: str, nodes: list[Node]) -> Cost:
    """From its approval to its end."""

    def is_live() -> bool:
        [(state, *_)] = database.execute(_CHANGE, [change])
        return state in ("approved", "running")

    change = int(production.simulate(stack, f"submit_steps('{hosts}', {PARALLEL}, {_STEPS!r})"))
    cpu_before = stack.cpu_seconds()
    production.simulate(stack, f"approve({change})")
    _wait_while(is_live, 0.5)
    cpu_seconds = stack.cpu_seconds() - cpu_before
    [(state, why, passed, seconds)] = database.execute(_CHANGE, [change])
    if (state, passed) != ("completed", len(nodes)):
        raise Failed(f"The change is {state}, and {passed} of {len(nodes)} nodes passed. {why}")
    _require_steps(nodes, "Seatrial")
    return Cost(float(seconds), cpu_seconds)


def _wait_while(condition: Callable[[], bool], every_s: float) -> None:
    deadline = time.monotonic() + _STALLED_SECONDS
    while condition():
        if time.monotonic() > deadline:
            raise Failed(f"Seatrial had not finished after {_STALLED_SECONDS} s.")
        time.sleep(every_s)


def _require_steps(nodes: list[Node], tool: str) -> None:
    for node in nodes:
        log = node.root.path / "etc/steps"
        ran = log.read_text().splitlines() if log.exists() else []
        if ran != list(_STEPS):
            raise Failed(f"The steps that {tool} ran on {node.name} were {ran}.")
        log.unlink()
