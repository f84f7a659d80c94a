"""What the three kinds share."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from typing import TypeVar

from django.utils import timezone

from seatrial.core.errors import Refused
from seatrial.core.text import count
from seatrial.health.telemetry import store
from seatrial.health.telemetry.store import Sample
from seatrial.inventory.connectors.protocol import HostError
from seatrial.inventory.models import Asset
from seatrial.inventory.sources.base import Found, Poll, Settings

Answer = TypeVar("Answer")

_SAMPLES_AT_ONCE = 512


class Sampling(Settings):
    interval_minutes = 1

    @classmethod
    def next_poll(cls, interval: timedelta) -> datetime:
        """On the minute, or the time that a poll takes would leave holes in the charts."""
        return timezone.now().replace(second=0, microsecond=0) + interval + timedelta(seconds=1)


def read_each(
    poll: Poll, nodes: Sequence[Asset], read: Callable[[Asset], Answer], parallel: int
) -> tuple[dict[Asset, tuple[datetime, Answer]], list[str]]:
    """The answers with their times, and what went wrong. `read` stays off the database."""
    answers, problems = {}, []

    def attempt(node: Asset) -> None:
        try:
            answer = read(node)
        except (HostError, Refused) as error:
            problems.append(f"{node}: {error}")
        else:
            answers[node] = timezone.now(), answer

    with ThreadPoolExecutor(parallel) as threads:
        poll.patiently(lambda: list(threads.map(attempt, nodes)))
    if problems and not answers:
        raise HostError(f"Read none of {count(len(nodes), 'node')}. {min(problems)}")
    return answers, sorted(problems)


def keep(poll: Poll, samples: Sequence[Sample], fitted: Mapping[int, Mapping[str, int]]) -> Found:
    """Store them, and say how much of the `fitted` hardware they cover."""
    for first in range(0, len(samples), _SAMPLES_AT_ONCE):
        with poll.lease.commit():
            span = poll.lease.row.interval_minutes
            store.save(samples[first : first + _SAMPLES_AT_ONCE], span=span)
    gpus = {device for sample in samples for device in sample.frame.devices}
    nodes, known = {sample.asset_id for sample in samples}, sum(map(len, fitted.values()))
    return Found(f"Sampled {len(gpus):,} of {count(known, 'GPU')} on {count(len(nodes), 'node')}")
