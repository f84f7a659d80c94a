"""Tells higher layers, which this one cannot import, that a node is about to be disrupted."""

from collections.abc import Callable
from typing import NamedTuple

from seatrial.changes.models import Change
from seatrial.inventory.models import Asset


class Disruption(NamedTuple):
    node: Asset
    change: Change
    step: str
    # The same for as long as one step waits its turn, however often that is announced.
    key: str
    # Call it between slow calls, to keep the worker's lease.
    renew: Callable[[], None]


# Each is called outside any transaction. If one raises, the step is not sent in that turn.
listeners: list[Callable[[Disruption], None]] = []


def announce(disruption: Disruption) -> None:
    for listener in listeners:
        listener(disruption)
