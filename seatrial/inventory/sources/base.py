"""Base classes for a kind of source: its settings, and how it is polled."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import ClassVar, TypeVar

from django.utils import timezone

from seatrial.core.actors import Actor, Via
from seatrial.core.documents import Document
from seatrial.core.errors import about
from seatrial.core.leases import LEASE, Lease
from seatrial.core.models import Cluster, Grant, Role
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.core.thread_pool import waiting_for_host
from seatrial.inventory.formats import hostlist
from seatrial.inventory.formats.base import Output
from seatrial.inventory.imports.base import Effect, Incoming
from seatrial.inventory.models import Asset, Source

Read = TypeVar("Read", bound=Output)
Answer = TypeVar("Answer")

MAX_LINES = 50  # of notes, and of problems


def site_actor() -> Actor:
    """Seatrial itself, carrying out what an administrator has set up."""
    return Actor(None, Via.SYSTEM, (Grant(role=Role.ADMIN), Grant(role=Role.OPERATOR)))


@dataclass
class PollResult:
    summary: str
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # the parts that could not be read


class Poll:
    """One poll of a source. I/O happens outside `lease.commit()`, and writes inside it."""

    def __init__(self, lease: Lease[Source]) -> None:
        self.lease, self.cluster = lease, lease.row.cluster
        # Dated from its start, so that a slow poll cannot overwrite a reading that overtook it.
        self.at = timezone.now()

    def store(
        self, store: Callable[[Incoming[Read]], Effect], output: Read, node: Asset | None = None
    ) -> Effect:
        """Store an answer with the function that stores the same output from a file."""
        with self.lease.commit():
            clusters.lock(self.cluster.pk)
            return store(Incoming(Actor.system(), self.cluster, node, output, self.at, dated=True))

    def read_renewing_lease(self, read: Callable[[], Answer]) -> Answer:
        """Run a slow `read` in a thread, renewing the lease. `read` must not use the database."""
        with ThreadPoolExecutor(1) as thread:
            answer = thread.submit(read)
            while True:
                with waiting_for_host():
                    if wait([answer], LEASE.total_seconds() / 4).done:
                        return answer.result()
                self.lease.renew()


class Settings(Document):
    """A kind's settings. They may come from the web, so none is a command, a path or a secret."""

    interval_minutes: ClassVar[int]
    about: ClassVar[str]

    @property
    def target(self) -> str:
        """What is polled, in a few words."""
        raise NotImplementedError

    @classmethod
    def next_poll(cls, interval: timedelta) -> datetime:
        return timezone.now() + interval

    def check(self, actor: Actor, cluster: Cluster) -> None:
        """Refuse, before it is saved, what could never work or is not this actor's to set up."""

    def poll(self, poll: Poll) -> PollResult:
        """Raises `HostError` or `Refused` with a sentence that is safe to show."""
        raise NotImplementedError


class HostSettings(Settings):
    """Settings of a source whose commands run on one host, by default the console's machine."""

    host: str = ""

    @property
    def target(self) -> str:
        return self.host or "The console’s machine"

    def check(self, actor: Actor, cluster: Cluster) -> None:
        if self.host:
            with about("host"):
                hostlist.check_name(self.host)
        else:  # the console's machine belongs to no one cluster
            actor.require(Permission.ADMINISTER, None)
