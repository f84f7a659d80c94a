"""A worker's access to one host under a lease: snapshots, checks for jobs, and the log."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple, NoReturn, TypeVar

from django.db.models import Q
from django.utils import timezone

from seatrial.changes.models import Change, RestoreCheck, Run, Target
from seatrial.changes.models.restores import restore_is_unsettled
from seatrial.changes.unit_transitions import AT_REST
from seatrial.core import streams
from seatrial.core.leases import Lease, Wait
from seatrial.inventory.connectors.hosts import host_for, host_of
from seatrial.inventory.connectors.protocol import Host, HostError, HostTimeout
from seatrial.inventory.formats.snapshot import Snapshot, Usage
from seatrial.inventory.ingest import ingest, note_unreachable
from seatrial.inventory.models import Asset, Hold
from seatrial.inventory.scheduling import occupancy
from seatrial.inventory.scheduling.occupancy import Occupancy

UNREACHABLE_FOR = timedelta(minutes=10)
ASK_SCHEDULER_EVERY_S = 15
RETRY_S, LONGEST_RETRY_S = 5, 60
# For this long, what a host has just said need not be asked again in the same turn.
A_MOMENT = timedelta(seconds=2)

Answer = TypeVar("Answer", Snapshot, Usage)
Said = TypeVar("Said")


class GiveUp(Exception):
    """Raised in place of `Wait` when waiting longer would not help."""


class Closing(Wait):
    """The node has no jobs, but its scheduler has not yet drained or cordoned it."""


class Boot(NamedTuple):
    """A host refuses a step that was meant for another boot, or another journal."""

    boot_id: str
    epoch: str


@dataclass
class HostSession:
    lease: Lease[Any]
    node: Asset
    log_stream: str
    # How long to wait for the node to be empty.
    patience: timedelta
    # Why no further check should start, if the results are no longer wanted.
    called_off: str = ""
    # Signals, requeues or evicts the node's jobs and pods, and records each outcome.
    interrupt_occupants: Callable[[Occupancy], None] | None = None
    # Called each time that a running step is asked for its output. It may raise `Wait`.
    while_running: Callable[[], None] = lambda: None
    # What the host has said in this turn, and when.
    _snapshot: tuple[Snapshot, datetime] | None = field(default=None, init=False)
    _boot: tuple[Boot, datetime] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if not restore_is_unsettled():
            return
        if RestoreCheck.objects.around(self.node).exists():
            raise Wait("Waiting for nodes to be read again after a restore", 2)
        if _awaits_resume(self.node):
            raise Wait("Waiting for a person to resume the change after a restore")

    @cached_property
    def host(self) -> Host:
        return host_of(self.node)

    def host_for(self, runs_on: str) -> Host:
        return self.host if runs_on == "node" else host_for(self.node, runs_on)

    def snapshot(self, *, reuse: bool = False) -> Snapshot:
        """Read the host now, and bring the inventory up to date on the way.

        With `reuse`, a snapshot from a moment ago will do, unless a step has run since.
        """
        if reuse and (snapshot := _if_recent(self._snapshot)):
            return snapshot
        at, snapshot = timezone.now(), self._ask(lambda: self.host.snapshot())
        self._snapshot = snapshot, timezone.now()
        with self.lease.commit():
            ingest(self.node, snapshot, at=at)
        return snapshot

    def note_step(self, boot: Boot | None) -> None:
        """A step may have changed anything. `boot` is the node's, if the step's journal gave it."""
        self._snapshot, self._boot = None, boot and (boot, timezone.now())

    def recent_boot(self) -> Boot | None:
        """The node's, if it told this turn a moment ago."""
        return _if_recent(self._boot)

    def require_no_jobs(self) -> None:
        """Raises `Wait` unless the schedulers show it empty. They see jobs not yet on a GPU."""
        found = occupancy.ask(self.node, self.lease.renew)
        if self.interrupt_occupants:
            self.interrupt_occupants(found)
        if found.why_not_empty is None:
            return
        if not (found.occupants or found.doubts):
            raise Closing(found.why_not_empty, 1)
        raise Wait(found.why_not_empty, 2 if found.closing else ASK_SCHEDULER_EVERY_S)

    def require_empty(self, *, reuse: bool = False) -> Usage:
        """The schedulers are always asked. Never `reuse` before a step that could harm a job."""
        self.require_no_jobs()
        if self.node.unreachable:
            usage = self.snapshot().usage()  # so that the inventory hears that it is back
        elif reuse and (snapshot := _if_recent(self._snapshot)):
            usage = snapshot.usage()
        else:
            usage = self._ask(lambda: self.host.usage())
        if reason := usage.why_busy():
            raise Wait(reason)
        return usage

    def _ask(self, call: Callable[[], Answer]) -> Answer:
        self._snapshot = self._boot = None
        try:
            answer = call()
        except HostError as error:
            with self.lease.commit():
                note_unreachable(self.node, str(error))
            self.wait_for_contact(error)
        if answer.boot_id and answer.epoch:
            self._boot = Boot(answer.boot_id, answer.epoch), timezone.now()
        return answer

    def wait_for_contact(self, error: HostError, runs_on: str = "node") -> NoReturn:
        # The reason stays the same whatever the error, so that its age is that of the outage.
        host = "the head node" if runs_on == "head_node" else self.node
        reason, row = f"Cannot reach {host}", self.lease.row
        if row.activity != reason:
            with self.lease.commit():
                self.say(f"{reason}: {error}")
        elif timezone.now() > row.activity_since + UNREACHABLE_FOR:
            raise GiveUp(f"{reason}: {error}")
        raise Wait(reason, self.retry_s(reason, error))

    def retry_s(self, reason: str, error: HostError) -> float:
        """Seconds until the next try. It backs off while a host keeps timing out."""
        row = self.lease.row
        if not (isinstance(error, HostTimeout) and row.activity == reason):
            return RETRY_S
        silent_s: float = (timezone.now() - row.activity_since).total_seconds()
        return min(max(silent_s / 2, RETRY_S), LONGEST_RETRY_S)

    def say(self, line: str) -> None:
        say(self.log_stream, line)


def _if_recent(heard: tuple[Said, datetime] | None) -> Said | None:
    return heard[0] if heard and timezone.now() <= heard[1] + A_MOMENT else None


def _awaits_resume(node: Asset) -> bool:
    """Whether a restore's pause stops work on the node.

    A change that is ending may still release the nodes that it has not touched.
    """
    paused = Change.objects.filter(restore_pause__isnull=False)
    going_on = paused.filter(ending="").values("pk")
    own = Q(kind=Hold.Kind.CHANGE, cause_id__in=going_on)
    borrowed = Q(
        kind=Hold.Kind.RUN, cause_id__in=Run.objects.filter(change__in=going_on).values("pk")
    )
    in_flight = Target.objects.filter(asset=node, change__in=paused).exclude(
        unit__phase__in=AT_REST
    )
    return (
        Hold.objects.active().filter(own | borrowed, asset=node).exists()
        or in_flight.filter(unit__targets__touched_at__isnull=False).exists()
    )


def say(log_stream: str, line: str) -> None:
    """Add a line of Seatrial's own to a node's log. What the host prints is of kind `log`."""
    streams.publish(log_stream, "note", {"lines": [line]})
