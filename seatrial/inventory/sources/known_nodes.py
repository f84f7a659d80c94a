"""The source that runs the probe again on every node that has been discovered."""

from datetime import datetime

from django.db.models import QuerySet
from django.utils import timezone

from seatrial.core import demo
from seatrial.core.errors import Conflict
from seatrial.core.services import clusters
from seatrial.core.text import count
from seatrial.inventory import identity
from seatrial.inventory.connectors.hosts import host_of, prefetch
from seatrial.inventory.formats.snapshot import Snapshot
from seatrial.inventory.ingest import identity_of, ingest, note_unreachable
from seatrial.inventory.models import Asset, Hold, Transport
from seatrial.inventory.sources import batched_polls
from seatrial.inventory.sources.base import Poll, PollResult, Settings


class KnownNodesSettings(Settings):
    interval_minutes = 60
    about = "Devices, versions and settings of each discovered node, from the probe."

    @property
    def target(self) -> str:
        return "Every discovered node"

    def poll(self, poll: Poll) -> PollResult:
        known = poll.cluster.assets.nodes().exclude(transport=Transport.NONE)
        if demo.record():
            known = known.filter(transport=Transport.SIMULATED)
        # The probe opens the driver, which a change may be unloading or a run be measuring.
        nodes = {node.name: node for node in known.exclude(holds__in=_work_holds())}
        prefetch(nodes.values())

        def is_free(name: str) -> bool:
            clusters.lock(poll.cluster.pk)
            # It may have been deleted, or merged into another, since the poll began.
            return known.filter(pk=nodes[name].pk).exclude(holds__in=_work_holds()).exists()

        def store(name: str, answer: tuple[datetime, Snapshot]) -> None:
            asked_at, snapshot = answer
            if is_free(name):
                _require_same_host(nodes[name], snapshot)
                ingest(nodes[name], snapshot, at=asked_at)

        def on_error(name: str, error: str) -> None:
            if is_free(name):
                note_unreachable(nodes[name], error)

        found = batched_polls.poll_in_batches(
            poll,
            list(nodes),
            lambda name: (timezone.now(), host_of(nodes[name]).snapshot()),
            store,
            on_error,
            noun="node",
            is_wanted=lambda name: not _work_holds().filter(asset=nodes[name]).exists(),
        )
        if busy := known.filter(holds__in=_work_holds()).count():
            found.notes.append(f"Left {count(busy, 'node')} to the change or run that holds it.")
        if known.filter(transport=Transport.SIMULATED).exists():
            found.summary += " (simulated)"
        return found


def _work_holds() -> QuerySet[Hold]:
    return Hold.objects.active().filter(kind__in=Hold.WORK)


def _require_same_host(node: Asset, snapshot: Snapshot) -> None:
    if identity.of_host(node.cluster_id, identity_of(snapshot)).exclude(pk=node.pk).exists():
        raise Conflict("Its name now leads to a host that is known under another.")
