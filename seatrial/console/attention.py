"""Needs attention: everything that waits for one person, from every feature, the worst first."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from seatrial.capacity import attention as capacity
from seatrial.changes import attention as changes
from seatrial.core.actors import Actor
from seatrial.core.attention import Item, Kind
from seatrial.inventory import attention as inventory
from seatrial.repairs import attention as repairs

# In the order in which they are listed.
KINDS: list[Kind[Any]] = [
    inventory.TrippedBreakers(),
    changes.Decisions(),
    inventory.UnheldNodes(),
    repairs.WaitingRepairs(),
    changes.PausedChanges(),
    changes.BlockedChanges(),
    repairs.SlowRepairs(),
    inventory.TroubledSources(),
    inventory.ExposedNodes(),
    changes.Approvals(),
    changes.Reviews(),
    inventory.UnaskedClusters(),
    inventory.RetiredReporters(),
    inventory.TwinRecords(),
    capacity.CapacityRequests(),
    repairs.RepairsWithTheVendor(),
]
CHOICES = [(kind.name, kind.label) for kind in KINDS]


class Entry(NamedTuple):
    kind: Kind[Any]
    pk: int
    item: Item


class AttentionList:
    """It can be paged like a queryset. Each kind is counted once, and read only if it is shown."""

    def __init__(self, actor: Actor, only: str = "") -> None:
        self._rows = {kind: kind.rows(actor) for kind in KINDS if only in ("", kind.name)}
        self._counts = {
            kind: len(rows) if isinstance(rows, list) else rows.count()
            for kind, rows in self._rows.items()
        }

    def __len__(self) -> int:
        return sum(self._counts.values())

    def __getitem__(self, wanted: slice) -> list[Entry]:
        return [
            Entry(kind, row.pk, kind.item(row))
            for kind, start, stop in self._parts(wanted)
            for row in self._rows[kind][start:stop]
        ]

    def tally(self, after: int = 0) -> dict[Kind[Any], int]:
        """How many there are of each kind, leaving out the first few of the list."""
        return {kind: stop - start for kind, start, stop in self._parts(slice(after, None))}

    def _parts(self, wanted: slice) -> Iterator[tuple[Kind[Any], int, int]]:
        """Where a slice of the whole list falls in each kind's rows."""
        start, stop, _ = wanted.indices(len(self))
        for kind, count in self._counts.items():
            first, last = max(start, 0), min(stop, count)
            if first < last:
                yield kind, first, last
            start, stop = start - count, stop - count
