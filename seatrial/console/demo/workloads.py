"""The demo's endless simulated workloads, with four problem cases to diagnose."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count

from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from seatrial.console.demo import jobs
from seatrial.console.demo.layout import RACK_SIZE, Layout
from seatrial.inventory.connectors.hosts import simulated_fleet_dir
from seatrial.inventory.connectors.protocol import HostError
from seatrial.inventory.connectors.simulated.host import SimulatedHost
from seatrial.inventory.connectors.simulated.slurm import SimulatedJob
from seatrial.inventory.connectors.simulated.workloads import Scene, Trouble, Workload
from seatrial.inventory.models import Asset, Transport
from seatrial.monitoring.models import Minute
from seatrial.monitoring.telemetry import store

QUEUE, MEMORY, COMMUNICATION, LATENCY = "9001", "9002", "9003", "9004"
# Each case's complaint in its user's words, by job ID.
COMPLAINTS = {
    QUEUE: "My job has not started for hours.",
    MEMORY: "My fine-tuning run keeps starting again.",
    COMMUNICATION: "We doubled the nodes, and training is no faster.",
    LATENCY: "Most requests are quick, and some take seconds.",
}
PAST = timedelta(hours=3)
# Caps the minutes of telemetry fetched at start, over all nodes, so that a large demo starts as
# soon as a small one. The cases' nodes always get all of `PAST`.
_READINGS = 7_680
_GPUS, _HOT_AISLE_C = 8, 39
_NAMES = {"Pretraining": "pretrain", "Inference": "serve", "Research": "experiment"}


@dataclass
class Run:
    team: str
    nodes: list[str]
    job: str = ""
    trouble: Trouble | None = None


def runs(layout: Layout) -> list[Run]:
    """A demo too small for a team to have a node goes without that team's case."""
    found = {team: list(_divide(layout, team)) for team in layout.allocations}
    for team, job, trouble in (
        ("Research", MEMORY, Trouble.OUT_OF_MEMORY),
        ("Pretraining", COMMUNICATION, Trouble.COMMUNICATION),
        ("Inference", LATENCY, Trouble.UNEVEN),
    ):
        for run in found[team][:1]:
            run.job, run.trouble = job, trouble
    # Some of what is allocated lies idle.
    found["Research"] = found["Research"][:-1] or found["Research"]
    every, numbers = [run for own in found.values() for run in own], count(9100)
    for run in every:
        run.job = run.job or str(next(numbers))
    return every


def plant(layout: Layout) -> None:
    now = timezone.now().replace(microsecond=0)
    hot = layout.h200[:RACK_SIZE] if layout.size >= 4 * RACK_SIZE else []
    submitted = list(_queue(layout, now))
    for place, run in enumerate(runs(layout)):
        started = now - timedelta(hours=5, minutes=place * 97 % 900)
        workload = Workload(
            kind="inference" if run.team == "Inference" else "training",
            seed=int(run.job),
            trouble=run.trouble,
            nodes=len(run.nodes),
            since=started.timestamp(),
        )
        for name in run.nodes:
            with _host(name).state() as state:
                state.scene = Scene(workloads=[workload])
                if name in hot:
                    state.scene.inlet_c = _HOT_AISLE_C
        job = _job(run.job, run.team, len(run.nodes), started - timedelta(minutes=2 + place % 17))
        submitted.append(job.model_copy(update={"nodes": run.nodes, "started_at": started}))
    jobs.scheduler(layout).submit(submitted)


@transaction.atomic
def catch_up(layout: Layout) -> None:
    """Backfills telemetry from the hosts for the hours in which the demo was not running."""
    now = timezone.now()
    nodes = Asset.objects.nodes().filter(transport=Transport.SIMULATED)
    newest = dict(Minute.objects.values_list("asset").annotate(Max("at")))
    gpus, share = store.gpus_of(nodes), timedelta(minutes=_READINGS // layout.size)
    in_cases = {name for run in runs(layout) if run.trouble for name in run.nodes}
    for pk, name in ((node.pk, node.reached_as) for node in nodes):
        past = min(now - newest.get(pk, now - PAST), PAST, PAST if name in in_cases else share)
        if past >= timedelta(minutes=1):
            try:
                answer = _host(name).telemetry(int(past.total_seconds()))
            except HostError:  # it was stopped in the middle of a reboot
                continue
            store.save(store.samples_in(answer, pk, gpus.get(pk, {}), timezone.now()))


def _divide(layout: Layout, team: str) -> Iterator[Run]:
    size = max(2 if team == "Research" else 4, layout.size // 128)
    own = set(layout.allocations[team]) - {layout.in_repair}
    for pool in (layout.h100, layout.h200):
        names = [name for name in pool if name in own]
        yield from (Run(team, names[at : at + size]) for at in range(0, len(names), size))


def _queue(layout: Layout, now: datetime) -> Iterator[SimulatedJob]:
    """The pending jobs. The first needs more nodes than are free, and the rest wait behind it."""
    first = _job(QUEUE, "Pretraining", max(1, layout.size // 2), now - timedelta(hours=7))
    yield first.model_copy(update={"reason": "Resources"})
    for place, team in enumerate(["Research", "Pretraining"] * 3):
        nodes = max(1, layout.size // (4 + place))
        yield _job(str(9010 + place), team, nodes, now - timedelta(minutes=380 - 55 * place))


def _job(key: str, team: str, nodes: int, submitted_at: datetime) -> SimulatedJob:
    return SimulatedJob(
        id=key,
        name=f"{_NAMES[team]}-{key[1:].lstrip('0')}",
        user=team.lower(),
        account=team.lower(),
        gpus=nodes * _GPUS,
        submitted_at=submitted_at,
    )


def _host(name: str) -> SimulatedHost:
    return SimulatedHost(simulated_fleet_dir() / name)
