"""A change on 2,048 nodes whose steps take no time, against the same on a tenth of them."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import psycopg

from benchmarks import production
from benchmarks.progress import Failed, note
from benchmarks.results import Result
from benchmarks.stacks import Stack

SMALL, LARGE, WAVE = 205, 2048, 256
# Nothing waits for a host here, so more threads would only take the interpreter from each other.
THREADS = 2
_WARM_UP = 8
_NOTE_SECONDS, _STALLED_SECONDS = 30, 600
_PROGRESS = """
    SELECT change.state, change.note, count(*) FILTER (WHERE result = 'passed'), sum(turn),
        extract(epoch FROM ended_at - (SELECT max(at) FROM changes_approval))
    FROM changes_change change JOIN changes_unit ON change_id = change.id
    WHERE change.id = %s GROUP BY change.id
"""


class Cost(NamedTuple):
    nodes: int
    seconds: float
    cpu_seconds: float

    @property
    def per_node(self) -> float:
        return self.cpu_seconds / self.nodes

    def __str__(self) -> str:
        return f"{self.nodes:,} nodes in {self.seconds:.0f} s, {self.per_node:.3f} s of CPU each"


def run() -> Iterator[Result]:
    small, large = measure(SMALL), measure(LARGE)
    yield Result("rollout_minutes", large.seconds / 60, str(large), at_most=10)
    growth = large.per_node / small.per_node
    yield Result("rollout_cost_per_node", growth, f"against {small}", at_most=1.5)


def measure(nodes: int) -> Cost:
    """On a fleet of that size, after a small change has made the workers import all they need."""
    with production.stack(workers=2, threads=THREADS) as stack:
        note(f"Discovering {nodes:,} simulated nodes")
        production.simulate(stack, f"discover('gpu[1-{nodes}],warm[1-{_WARM_UP}]')")
        _change(stack, "warm", _WARM_UP)
        cost = _change(stack, "gpu", nodes)
    note(str(cost))
    return cost


def _change(stack: Stack, prefix: str, nodes: int) -> Cost:
    """From its approval to its end. The CPU time is that of every server, the database too."""
    cpu_before = stack.cpu_seconds()
    change = int(production.simulate(stack, f"start_change('{prefix}[1-{nodes}]', {WAVE})"))
    moved, noted_at, moved_at = 0, time.monotonic(), time.monotonic()
    with psycopg.connect(stack.environment["DATABASE_URL"], autocommit=True) as database:
        while True:
            [(state, why, passed, moves, seconds)] = database.execute(_PROGRESS, [change])
            if moves > moved:
                moved, moved_at = moves, time.monotonic()
            if (
                state not in ("approved", "running")
                or time.monotonic() > moved_at + _STALLED_SECONDS
            ):
                break
            if time.monotonic() > noted_at + _NOTE_SECONDS:
                noted_at = time.monotonic()
                note(f"  {passed:,} of {nodes:,} nodes have passed")
            time.sleep(1)
    if (state, passed) != ("completed", nodes):
        raise Failed(f"The change is {state}, and {passed:,} of {nodes:,} nodes passed. {why}")
    return Cost(nodes, float(seconds), stack.cpu_seconds() - cpu_before)
