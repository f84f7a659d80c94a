"""Ingests many nodes' reports with the same result as `ingest`, in far fewer queries."""

from collections.abc import Mapping
from datetime import datetime

from django.db import transaction

from seatrial.inventory.fabric.from_host import with_moved_counters
from seatrial.inventory.formats.snapshot import Snapshot
from seatrial.inventory.ingest.intake import Intake
from seatrial.inventory.ingest.pushed import Pushed, identities
from seatrial.inventory.ingest.report import IngestResult, identity_of, ingest, ingest_reports
from seatrial.inventory.models import Asset, Device, Port, Transport

Reports = Mapping[Asset, Snapshot]


@transaction.atomic
def ingest_many(
    known: Mapping[Asset, Pushed], new: Reports, *, at: datetime
) -> dict[Asset, IngestResult]:
    """The caller has locked the known nodes, and made the new ones in this transaction."""
    unchanged = _unchanged_nodes(known, at)
    Asset.objects.filter(pk__in=[node.pk for node in unchanged]).update(observed_at=at)
    outcomes = dict.fromkeys(unchanged, IngestResult.UNCHANGED)
    all_new = {node: new[node] for node in _with_only_new_hardware(new)}
    together = [(Intake(node, at, blank=True), snapshot) for node, snapshot in all_new.items()]
    if together:
        outcomes |= zip(all_new, ingest_reports(together, contacted=True), strict=True)
    # One by one, since a device may have gone from one of these to another.
    others = {node: pushed.whole() for node, pushed in known.items() if node not in unchanged}
    for node, snapshot in {**others, **new}.items():
        if node not in outcomes:
            # That a node can send says nothing of whether the console can reach it.
            contacted = node.transport == Transport.NONE
            outcomes[node] = ingest(node, snapshot, at=at, contacted=contacted)
    return outcomes


def ingest_new(node: Asset, snapshot: Snapshot, *, at: datetime) -> IngestResult:
    """For a node that has just answered, and that the caller has made in this transaction."""
    if _with_only_new_hardware({node: snapshot}):
        return ingest_reports([(Intake(node, at, blank=True), snapshot)], contacted=True)[0]
    return ingest(node, snapshot, at=at)


def _unchanged_nodes(reports: Mapping[Asset, Pushed], at: datetime) -> set[Asset]:
    """The nodes whose reports are identical to their last ones."""
    same = {
        node: pushed.readings
        for node, pushed in reports.items()
        if node.observed_at and node.observed_at <= at and not node.unreachable
        if not node.retired_at
        if node.host_identity == identity_of(pushed.readings) and not pushed.readings.xids
        if node.report_digest == pushed.outline.digest
    }
    return same.keys() - with_moved_counters(same)


def _with_only_new_hardware(reports: Reports) -> list[Asset]:
    """The nodes none of whose devices and ports is in the inventory, or in an earlier report."""
    names = {node: identities(snapshot) for node, snapshot in reports.items()}
    every = set().union(*names.values())
    seen = set(Device.objects.filter(uid__in=every).order_by().values_list("uid", flat=True))
    seen.update(Port.objects.filter(guid__in=every).order_by().values_list("guid", flat=True))
    found = []
    for node, own in names.items():
        if seen.isdisjoint(own):
            found.append(node)
        seen |= own
    return found
