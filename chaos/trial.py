"""One run: faults while changes roll, then calm until they have ended, then the evidence."""

import math
import time
from collections.abc import Callable

from chaos import library
from chaos.evidence import Evidence, Hold, Standing, Transcript
from chaos.faults import Faults
from chaos.site import Site
from chaos.stack import Stack
from seatrial.changes.models import Change, Run, Unit
from seatrial.changes.selectors import cause_search
from seatrial.core import streams
from seatrial.inventory import models as inventory

FAULT_EVERY_S, TEND_EVERY_S, NOTE_EVERY_S = 0.45, 1, 20
# With nothing moving for this long, it is time to judge whatever there is. A repair takes
# 150 s to give up on a power cycle that was lost.
STALLED_S = 210


class Trial:
    def __init__(self, stack: Stack, seed: int, note: Callable[[str], None]) -> None:
        self.site = Site(stack, seed)
        self.faults = Faults(stack, self.site, seed)
        self._processes, self._note = stack.processes, note
        self._longest_standstill_s = 0.0

    def run(self, faults: int) -> Evidence:
        unread = inventory.DiscoveryHost.objects.exclude(due_at=None)
        self._until(lambda: not unread.exists(), lambda: None)
        self._note(f"Rolling changes over {len(self.site.hosts)} hosts")
        self._until(lambda: self._is_enough(faults), self.faults.inject, more=True)
        self._note("No more faults. Waiting for the changes to end")
        self.faults.wear_off()
        self._until(self.site.is_quiet, lambda: None)
        return self._evidence()

    def _is_enough(self, faults: int) -> bool:
        return self.faults.tally.total() >= faults and not self.faults.untried

    def _until(self, done: Callable[[], bool], act: Callable[[], None], more: bool = False) -> None:
        tended_at = noted_at = moved_at = time.monotonic()
        last_move = None
        while not done() and (now := time.monotonic()) < moved_at + STALLED_S:
            for process in self._processes:
                process.revive()
            if now > tended_at + TEND_EVERY_S:
                self.site.tend(more=more)
                tended_at = now
                move = Unit.objects.order_by("since").values_list("since", flat=True).last()
                if more:
                    self._longest_standstill_s = max(self._longest_standstill_s, now - moved_at)
                if move != last_move:
                    last_move, moved_at = move, now
            act()
            if now > noted_at + NOTE_EVERY_S:
                results, noted_at = self.site.results(), now
                self._note(
                    f"{self.faults.tally.total():,} faults; nodes: {results['passed']} passed, "
                    f"{results['rolled_back']} rolled back, {results['quarantined']} quarantined"
                )
            time.sleep(max(0, now + FAULT_EVERY_S - time.monotonic()))

    def _evidence(self) -> Evidence:
        change_of_run = dict(Run.objects.exclude(change=None).values_list("pk", "change"))
        hosts = self.site.hosts.values()
        return Evidence(
            executions=[each for host in hosts for each in host.executions(change_of_run)],
            upsets={host.name: host.upsets for host in hosts},
            repeatable=library.REPEATABLE,
            limits=self.site.limits,
            orders=self.site.orders,
            causes=_causes(),
            holds=_holds(),
            transcripts=[
                Transcript(key, each.change, each.host, list(each.entries), _whole_stream(key))
                for key, each in self.site.clients.by_key.items()
            ],
            standings=[
                Standing(*row)
                for row in Change.objects.values_list("pk", "state", "note", "waiting_for")
            ],
            repairs=self.site.bay.evidence(),
            longest_standstill_s=self._longest_standstill_s,
            results=self.site.results(),
        )


def _causes() -> dict[int, list[str]]:
    searches = map(cause_search.of, Change.objects.exclude(cause_of=None))
    return {each.change: list(each.suspects) for each in searches if each.answer == "cause"}


def _holds() -> list[Hold]:
    kinds, found = inventory.Hold.Kind, []
    quarantines = list(inventory.Hold.objects.filter(kind=kinds.QUARANTINE))
    for hold in inventory.Hold.objects.filter(kind=kinds.CHANGE).select_related("asset"):
        assert hold.cause_id
        start = hold.placed_at.timestamp()
        end = hold.released_at.timestamp() if hold.released_at else math.inf
        quarantined = any(
            each.asset_id == hold.asset_id and start <= each.placed_at.timestamp() <= end
            for each in quarantines
        )
        found.append(Hold(hold.asset.name, hold.cause_id, start, end, quarantined))
    return found


def _whole_stream(key: str) -> list[dict[str, object]]:
    entries: list[dict[str, object]] = []
    while batch := streams.read(key, len(entries)):
        entries += batch
    return entries
