"""Stores jobs. They are observations, so they make no audit entries. The caller holds the
cluster's lock.

A run is identified by its key and its start time or, until it starts, its submission time. So it
has one row, however often it is reported and whether by a poll or an imported file.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypeVar

from django.conf import settings
from django.db.models import F, QuerySet
from django.utils import timezone

from seatrial.capacity.jobs.job_rows import Run
from seatrial.capacity.jobs.journal_tables import ACCOUNTS, JOBS
from seatrial.capacity.models import Account, Job, JobNode
from seatrial.capacity.services import job_accounts
from seatrial.core import batched_writes
from seatrial.core.models import Cluster
from seatrial.core.text import count
from seatrial.inventory.identity import NodeFinder
from seatrial.inventory.imports.base import Effect
from seatrial.inventory.journal import recording as journal

Item = TypeVar("Item")

_IN_A_BATCH = 2000
_AT_ONCE = 2000
_MAX_GPUS = 10_000_000
# These fields keep their stored value when a report lacks them.
_FACTS = (
    *("name", "user", "account", "partition", "exit_code", "gpus", "node_list"),
    *("submitted_at", "eligible_at", "started_at", "suspended_s"),
)
_STATE = ("state", "reason", "ended_at")


@dataclass(frozen=True)
class JobStore:
    """Reads and writes the stored jobs of one scheduler in one cluster."""

    cluster: Cluster
    scheduler: str
    simulated: bool = False

    @property
    def rows(self) -> QuerySet[Job]:
        return Job.objects.filter(
            cluster=self.cluster, scheduler=self.scheduler, simulated=self.simulated
        )

    def known(self, runs: Sequence[Run]) -> dict[str, list[Job]]:
        """Returns the stored rows that have these runs' keys, by key."""
        found = defaultdict(list)
        for keys in _pieces(list({run.job.key for run in runs})):
            for job in self.rows.filter(key__in=keys).order_by("pk"):
                found[job.key].append(job)
        return found

    def store(self, runs: Sequence[Run]) -> Effect:
        added, changed, unknown, left_out = set[int](), set[int](), set[str](), Counter[str]()
        for piece in batched_writes.pieces(runs, _IN_A_BATCH):
            journal.watch(JOBS, self.rows.filter(key__in={run.job.key for run in piece}))
            journal.watch(ACCOUNTS, Account.objects.filter(cluster=self.cluster))
            new, updated, names = self._store(piece, left_out)
            journal.end_step()
            added.update(job.pk for job in new)
            changed.update(job.pk for job in updated if job.pk not in added)
            unknown |= names
        effect = Effect(notes=[f"Left out {count(n, 'job')} {why}." for why, n in left_out.items()])
        effect.changes += [f"+ {count(len(added), 'job')}"] if added else []
        effect.changes += [f"~ {count(len(changed), 'job')}, with news"] if changed else []
        if unknown:
            effect.notes.append(
                f"The jobs name {count(len(unknown), 'node')} not in the inventory."
            )
        return effect

    def _store(
        self, runs: Sequence[Run], left_out: Counter[str]
    ) -> tuple[list[Job], list[Job], set[str]]:
        """Returns the added jobs, the changed jobs, and the node names not in the inventory."""
        known = self.known(runs)
        before = {job.pk: _values(job) for rows in known.values() for job in rows}
        reported: dict[int, Run] = {}  # by the row's identity, since a new one has no ID yet
        for new, nodes in runs:
            _normalise(new, nodes)
            if job := _same_run(new, known[new.key]):
                if not _merge_report(job, new):
                    continue
                journal.saw(JOBS, job.pk)
            elif why := _why_not_kept(new):
                left_out[why] += 1
                continue
            else:
                known[new.key].append(job := new)
                job.cluster, job.scheduler = self.cluster, self.scheduler
                job.simulated = self.simulated
            reported[id(job)] = Run(job, job.node_list.split(",") if job.node_list else [])
        jobs = [run.job for run in reported.values()]
        job_accounts.set_job_teams(self.cluster, self.scheduler, jobs)
        added = [job for job in jobs if job.pk is None]
        changed = [job for job in jobs if job.pk and before[job.pk] != _values(job)]
        self._write(jobs, added, changed)
        return added, changed, self._link_nodes(list(reported.values()), changed)

    def close_missing(self, not_seen_since: datetime) -> None:
        """Ends the live jobs that are missing from a full queue listing, as of when last seen."""
        missing = self.rows.filter(state__in=Job.LIVE, ended_at=None, seen_at__lt=not_seen_since)
        # The waiting tasks of an array are one line, whose ID changes as each of them starts.
        missing.filter(key__contains="[").delete()
        missing.update(state=Job.State.GONE, ended_at=F("seen_at"), seen_at=not_seen_since)

    def delete_expired(self) -> None:
        """Deletes expired jobs by `seen_at`, so that jobs from an old file can be reported on."""
        limit = timezone.now() - timedelta(days=settings.JOB_DAYS)
        old = self.rows.filter(seen_at__lt=limit).exclude(ended_at=None)
        for pks in _pieces(list(old.values_list("pk", flat=True))):
            Job.objects.filter(pk__in=pks).delete()

    def _write(self, jobs: list[Job], added: list[Job], changed: list[Job]) -> None:
        confirmed, rewritten = defaultdict(list), {job.pk for job in changed}
        repeated = [job for job in jobs if job.pk and job.pk not in rewritten]
        imported = journal.imported_among(JOBS, [job.pk for job in repeated if job.ended_at])
        for job in repeated:
            if job.state in Job.LIVE or job.pk in imported:
                confirmed[job.seen_at].append(job.pk)
        for at, pks in confirmed.items():
            for piece in _pieces(pks):
                Job.objects.filter(pk__in=piece).update(seen_at=at)
        Job.objects.bulk_create(
            changed,
            _AT_ONCE,
            update_conflicts=True,
            unique_fields=["id"],
            update_fields=[*_FACTS, *_STATE, "team", "seen_at"],
        )
        Job.objects.bulk_create(added, _AT_ONCE)

    def _link_nodes(self, runs: list[Run], changed: list[Job]) -> set[str]:
        """Links runs to their nodes, and returns the names that match no node."""
        names = {name for run in runs for name in run.nodes}
        found, _ = NodeFinder(self.cluster, names).match(once=False)
        nodes = {
            name: it
            for name, it in found.items()
            if it.kind == it.Kind.NODE and it.simulated == self.simulated
        }
        for jobs in _pieces(changed):
            JobNode.objects.filter(job__in=jobs).delete()
        for piece in _pieces(runs):
            placed = JobNode.objects.filter(job__in=[run.job for run in piece])
            have = set(placed.values_list("job", "asset"))
            JobNode.objects.bulk_create(
                (
                    JobNode(job=job, asset=nodes[name], gpus=job.gpus and job.gpus / len(its))
                    for job, its in piece
                    for name in its
                    if name in nodes and (job.pk, nodes[name].pk) not in have
                ),
                _AT_ONCE,
                ignore_conflicts=True,
            )
        return names - nodes.keys()


def _normalise(job: Job, nodes: list[str]) -> None:
    job.node_list = ",".join(nodes)
    job.gpus = job.gpus and min(job.gpus, _MAX_GPUS)
    if job.started_at:
        # A scheduler's clock may be ahead, and a job may start while the queue is being read.
        job.seen_at = max(job.seen_at, job.started_at)
        job.ended_at = job.ended_at and max(job.ended_at, job.started_at)
    if job.state not in Job.LIVE:
        job.ended_at = job.ended_at or job.started_at


def _why_not_kept(job: Job) -> str | None:
    if job.gpus == 0:
        return "with no GPUs"
    if job.state == Job.State.RUNNING and not job.started_at:
        return "with no start"
    if not (job.started_at or job.submitted_at):
        return "with no time of submission or start"
    return None


def _same_run(new: Job, rows: list[Job]) -> Job | None:
    if new.started_at:
        alike = [job for job in rows if job.started_at == new.started_at]
        rows = [job for job in rows if job.started_at is None]
    else:
        alike = []
    alike += [job for job in rows if job.submitted_at and job.submitted_at == new.submitted_at]
    return next(iter(alike), None)


def _merge_report(job: Job, new: Job) -> bool:
    """Merges `new` into `job` unless it is older. Returns whether it was merged."""
    if job.started_at and not new.started_at:
        return False
    has_outcome = job.state not in (*Job.LIVE, Job.State.GONE)
    if new.state in Job.LIVE and (has_outcome or new.seen_at < job.until):
        return False
    for name in _FACTS:
        setattr(job, name, getattr(new, name) or getattr(job, name))
    if not (has_outcome and new.state == Job.State.GONE):
        for name in _STATE:
            setattr(job, name, getattr(new, name))
    job.seen_at = new.seen_at
    return True


def _values(job: Job) -> list[object]:
    return [getattr(job, name) for name in (*_FACTS, *_STATE, "team_id")]


def _pieces(items: list[Item]) -> Iterator[list[Item]]:
    return (items[first : first + _AT_ONCE] for first in range(0, len(items), _AT_ONCE))
