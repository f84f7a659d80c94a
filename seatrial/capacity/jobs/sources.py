"""Sources that poll for jobs: Slurm's queue and accounting, and Kubernetes pods."""

import secrets
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

from django.utils import timezone
from pydantic import Field

from seatrial.capacity.jobs import job_rows
from seatrial.capacity.jobs.job_rows import Run
from seatrial.capacity.jobs.store import JobStore
from seatrial.capacity.models import Job
from seatrial.core.actors import Actor
from seatrial.core.errors import Invalid
from seatrial.core.models import Cluster
from seatrial.core.services import clusters
from seatrial.core.text import count
from seatrial.inventory.connectors.hosts import simulated_fleet_dir
from seatrial.inventory.connectors.protocol import HostError
from seatrial.inventory.connectors.simulated.slurm import SimulatedSlurm
from seatrial.inventory.connectors.slurm import Slurm
from seatrial.inventory.connectors.subprocess_io import TooLong
from seatrial.inventory.formats import k8s_pods, slurm_queue, slurm_sacct
from seatrial.inventory.models import Scheduler, Source
from seatrial.inventory.models.scheduling import STATE_STALE_AFTER
from seatrial.inventory.sources.base import HostSettings, Poll, PollResult, Settings
from seatrial.inventory.sources.schedulers import KubernetesSettings, SlurmSettings

_COLUMNS = (
    "JobID,JobName,User,Account,Partition,State,ExitCode,"
    "Submit,Eligible,Start,End,ElapsedRaw,AllocTRES,ReqTRES,NodeList"
)
# Accounting may lag behind the controller.
_OVERLAP = timedelta(minutes=30)
_MAX_SACCT_WINDOW, _MIN_SACCT_WINDOW = timedelta(days=7), timedelta(minutes=20)


class SlurmJobsSettings(HostSettings):
    interval_minutes = 2
    about = "Waiting and running jobs from squeue, and ended ones from sacct."

    host: str = Field(default="", description=SlurmSettings.model_fields["host"].description)
    history_days: int = Field(
        default=30,
        ge=0,
        le=400,
        title="Days of history",
        description="How far back the first poll reads accounting. With 0, sacct is never run: "
        "for a Slurm that keeps no accounting.",
    )

    def poll(self, poll: Poll) -> PollResult:
        slurm = self._connect(poll.cluster)
        ledger = JobStore(poll.cluster, Scheduler.SLURM, isinstance(slurm, SimulatedSlurm))
        found, ended = PollResult(""), set()
        try:
            for batch in self._accounting(slurm, poll):
                _store(poll, ledger, batch)
                ended |= {(job.key, job.started_at) for job, _ in batch if job.gpus}
        except (HostError, Invalid) as error:
            found.problems.append(f"Accounting could not be read. {error}")
        mark = _separator()
        options = (
            "--all",
            "--noheader",
            "--states=all",
            f"--Format={slurm_queue.format_with(mark)}",
        )
        listed = slurm_queue.parse(slurm.run("squeue", *options), mark)
        found.notes = _store_queue(
            poll, ledger, [job_rows.of_slurm(job, UTC, poll.at) for job in listed]
        )
        found.summary = f"{_queue_summary(ledger)}, {len(ended):,} ended"
        found.summary += " (simulated)" if ledger.simulated else ""
        return found

    def _connect(self, cluster: Cluster) -> Slurm | SimulatedSlurm:
        # By its folder, which stays when the simulated node is renamed or deleted.
        if self.host and (folder := simulated_fleet_dir() / self.host).is_dir():
            return SimulatedSlurm(folder)
        return SlurmSettings(host=self.host).connect(cluster)

    def _accounting(self, slurm: Slurm | SimulatedSlurm, poll: Poll) -> Iterator[list[Run]]:
        """Yields the runs that ended since the last clean poll, one time window per batch."""
        source, length = poll.lease.row, _MAX_SACCT_WINDOW
        start = poll.at - timedelta(days=self.history_days)
        if source.succeeded_at and not source.problems:
            start = max(start, source.succeeded_at - _OVERLAP)
        while start < poll.at:
            end = min(start + length, poll.at)
            try:
                printed = slurm.run("sacct", *_sacct_options(start, end))
            except TooLong:
                if (length := (end - start) / 4) < _MIN_SACCT_WINDOW:
                    raise
                poll.lease.renew()
                continue
            found = (
                job_rows.of_slurm(job, UTC, poll.at) for job in slurm_sacct.parse(printed).jobs
            )
            yield [run for run in found if run.job.ended_at]
            start = end


class PodsSettings(Settings):
    interval_minutes = 2
    about = "Each pod that asks for GPUs, and why it waits, from the Kubernetes API."

    credential: str = Field(description="One that names a kubeconfig. Its user must list pods.")

    @property
    def target(self) -> str:
        return self.credential

    def check(self, actor: Actor, cluster: Cluster) -> None:
        KubernetesSettings(credential=self.credential).check(actor, cluster)

    def poll(self, poll: Poll) -> PollResult:
        with KubernetesSettings(credential=self.credential).connect(poll.cluster) as api:
            listed = api.gpu_pods(poll.lease.renew)
        pods = k8s_pods.with_gpus(listed.pods, listed.claims).pods
        ledger = JobStore(poll.cluster, Scheduler.KUBERNETES)
        notes = _store_queue(poll, ledger, [job_rows.of_pod(pod, poll.at) for pod in pods])
        return PollResult(_queue_summary(ledger), notes, listed.problems)


def are_current(clusters: Iterable[Cluster]) -> bool:
    """Whether jobs were polled recently. If not, having no jobs does not mean an empty queue."""
    polled = Source.objects.filter(cluster__in=clusters, kind__in=Job.SOURCES)
    return polled.filter(succeeded_at__gte=timezone.now() - STATE_STALE_AFTER).exists()


def _store(poll: Poll, ledger: JobStore, found: list[Run]) -> list[str]:
    with poll.lease.commit():
        clusters.lock(poll.cluster.pk)
        return ledger.store(found).notes


def _store_queue(poll: Poll, ledger: JobStore, found: list[Run]) -> list[str]:
    with poll.lease.commit():
        notes = _store(poll, ledger, found)
        ledger.close_missing(poll.at)
        ledger.delete_expired()
    return notes


def _queue_summary(ledger: JobStore) -> str:
    live = ledger.rows.filter(ended_at=None)
    waiting, running = (live.filter(state=state).count() for state in Job.LIVE)
    return f"{count(running, 'job')} running, {waiting:,} waiting"


def _sacct_options(start: datetime, end: datetime) -> list[str]:
    return [
        *("--allusers", "--allocations", "--duplicates", "--noconvert", "--parsable2"),
        f"--delimiter={_separator()}",
        f"--format={_COLUMNS}",
        f"--starttime={start.astimezone(UTC):%Y-%m-%dT%H:%M:%S}",
        f"--endtime={end.astimezone(UTC):%Y-%m-%dT%H:%M:%S}",
    ]


def _separator() -> str:
    """Returns a random delimiter, because a job's name could contain any predictable one."""
    return "|" + "".join(secrets.choice("!#%&*+^@~;<>") for _ in range(6))
