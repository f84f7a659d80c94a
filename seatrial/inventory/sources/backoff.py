"""Exponential backoff for the hosts that timed out when a source last polled them."""

from collections.abc import Collection
from datetime import datetime, timedelta

from django.utils import timezone

from seatrial.core.leases import Lease
from seatrial.core.text import count
from seatrial.core.time_zones import site_time
from seatrial.inventory.connectors.protocol import HostError, HostTimeout
from seatrial.inventory.models import Source

# After one timeout in a row, after two, and so on.
MINUTES = (1, 2, 4, 8)


class BackingOff(HostError):
    """The host was not asked."""


class Backoff:
    def __init__(self, lease: Lease[Source], names: Collection[str]) -> None:
        self._lease = lease
        known = lease.row.backoff
        self._hosts = {name: known[name] for name in names if name in known}

    def has_hung(self, name: str) -> bool:
        return name in self._hosts

    def refusal(self, name: str) -> BackingOff | None:
        if (host := self._hosts.get(name)) is None:
            return None
        if (until := datetime.fromisoformat(host["until"])) <= timezone.now():
            return None
        return BackingOff(
            f"It has timed out {count(host['timeouts'], 'time')} running, and is not asked again "
            f"before {site_time(until)}."
        )

    def note(self, name: str, error: BaseException | None) -> None:
        timeouts = self._hosts.pop(name, {}).get("timeouts", 0) + 1
        if isinstance(error, HostTimeout):
            until = timezone.now() + timedelta(minutes=MINUTES[:timeouts][-1])
            self._hosts[name] = {"timeouts": timeouts, "until": until.isoformat()}

    def save(self) -> None:
        if self._hosts != self._lease.row.backoff:
            with self._lease.commit():
                Source.objects.filter(pk=self._lease.row.pk).update(backoff=self._hosts)
