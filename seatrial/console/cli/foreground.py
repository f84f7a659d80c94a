"""Runs a command's work in its own process, so that it needs no running console.

Workers may be working on the same rows. Leases keep the two from doing so at the same time.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from seatrial.changes.api.runs import ParticipantSerializer
from seatrial.changes.models import Participant, Run, Trial, Verdict
from seatrial.changes.verification import runs
from seatrial.changes.verification.multinode import coordinator, trials
from seatrial.console.cli.base import note
from seatrial.console.cli.client import Row
from seatrial.console.cli.progress import progress_bar
from seatrial.core import leases
from seatrial.core.actors import Actor
from seatrial.core.models import Leased
from seatrial.core.services import clusters
from seatrial.inventory.api.discovery import DiscoveryHostSerializer
from seatrial.inventory.api.reports import ImportedFile
from seatrial.inventory.models import DiscoveryHost, Source
from seatrial.inventory.services import discovery, file_imports
from seatrial.inventory.sources import from_config, polling

Work = TypeVar("Work", bound=Leased)
Turn = Callable[[int], None]


def sync_sources() -> None:
    """A source may have only just been written into seatrial.toml."""
    for problem in from_config.sync():
        note(problem)


def poll(source_id: int) -> None:
    """One turn of a source's poll."""
    polling.poll(source_id)
    if Source.objects.filter(pk=source_id).exclude(leased_until=None).exists():
        time.sleep(0.2)  # a worker has it


def import_files(
    files: Iterable[file_imports.File],
    cluster: str | None,
    options: dict[str, Any],
    show: Callable[[Row], None],
) -> None:
    """As POST reports/ does, but for any number of files, and each is shown once it is stored."""
    actor, at = Actor.shell(), options["taken_at"]
    if at and not at.tzinfo:
        options = options | {"taken_at": timezone.make_aware(at)}
    file_imports.import_files(
        actor,
        clusters.choose(actor, cluster),
        files,
        **options,
        on_result=lambda result: show(ImportedFile(result).data),
    )


def read_hosts(discovery_id: int, parallel: int) -> Iterator[Row]:
    """Yields each host as it is read, as the API shows it."""
    rows = DiscoveryHost.objects.filter(discovery=discovery_id)
    for host in work_through(rows, discovery.read_host, doing="Reading", parallel=parallel):
        yield DiscoveryHostSerializer(host).data


def measure(run_id: int, parallel: int) -> Iterator[tuple[Row, float | None]]:
    """Yields each subject as it finishes, as the API shows it, and its smallest detectable drop."""
    run = Run.objects.get(pk=run_id)
    rows = run.participants.filter(part=Participant.Part.SUBJECT).select_related("asset")
    multinode_work: list[tuple[QuerySet[Any], Turn]] = [
        (run.cross_checks.all(), coordinator.work_on_cross_check),
        (Trial.objects.filter(cross_check__run=run), trials.work_on_trial),
    ]
    for each in work_through(
        rows, runs.work_on_participant, doing=str(run), parallel=parallel, beside=multinode_work
    ):
        verdict = Verdict.objects.filter(measurement__participant=each).last()
        yield ParticipantSerializer(each).data, verdict.detectable_pct if verdict else None


def work_through(
    rows: QuerySet[Work],
    turn: Turn,
    *,
    doing: str,
    parallel: int,
    beside: Sequence[tuple[QuerySet[Any], Turn]] = (),
) -> Iterator[Work]:
    """Works on the rows in parallel, and yields each as it finishes.

    `beside` lists other rows that these wait for, which are worked on too.
    """
    left = set(rows.values_list("pk", flat=True))
    in_flight: dict[tuple[Turn, int], Future[None]] = {}
    pool = ThreadPoolExecutor(parallel)
    try:
        with progress_bar(doing, len(left)) as show:
            while left:
                for key in [key for key, future in in_flight.items() if future.done()]:
                    in_flight.pop(key).result()
                for some, take in [*beside, (rows, turn)]:
                    due = leases.due(some.model).filter(pk__in=some.values("pk")).order_by("due_at")
                    for pk in due.values_list("pk", flat=True)[: 3 * parallel]:
                        if (take, pk) not in in_flight and len(in_flight) < 2 * parallel:
                            in_flight[take, pk] = pool.submit(_take_turn, take, pk)
                unfinished = dict(rows.exclude(due_at=None).values_list("pk", "activity"))
                yield from rows.filter(pk__in=left - unfinished.keys())
                left &= unfinished.keys()
                show(len(left), next(filter(None, unfinished.values()), ""))
                time.sleep(0.1 if left else 0)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _take_turn(turn: Turn, pk: int) -> None:
    try:
        turn(pk)
    finally:
        connection.close()
