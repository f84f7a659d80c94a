"""Receives snapshots that a site pushes, for nodes that the console does not read itself."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property, partial

from django.db import transaction
from django.utils import timezone

from seatrial.core import audit
from seatrial.core.actors import Actor
from seatrial.core.errors import Forbidden, Invalid
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.core.text import count, some
from seatrial.inventory import acceptance, identity
from seatrial.inventory.formats import hostlist
from seatrial.inventory.formats.snapshot import Snapshot
from seatrial.inventory.ingest import IngestResult
from seatrial.inventory.ingest.batches import ingest_many
from seatrial.inventory.ingest.pushed import Pushed
from seatrial.inventory.models import Asset, Device, Pool, Rack
from seatrial.inventory.services import nodes

# The cluster is locked while they are stored.
MAX_NODES = 256
_NOT_STORED = (IngestResult.OUTDATED, IngestResult.RETIRED)


@dataclass(frozen=True)
class Sent:
    """An empty rack or pool leaves the node where it is."""

    name: str
    snapshot: Snapshot | Pushed
    rack: str = ""
    pool: str = ""

    @cached_property
    def pushed(self) -> Pushed:
        return self.snapshot if isinstance(self.snapshot, Pushed) else Pushed.of(self.snapshot)


@transaction.atomic
def receive(
    actor: Actor, cluster: Cluster, sent: Sequence[Sent], *, taken_at: datetime | None = None
) -> list[tuple[Asset, IngestResult]]:
    """Store all of them or none, making the nodes that are new. The answer is in their order."""
    actor.require(Permission.OPERATE, cluster.pk)
    _check(actor, sent)
    clusters.lock(cluster.pk)
    # A clock that is ahead must not lock out the readings that follow.
    at = min(taken_at or timezone.now(), timezone.now())
    known = _known(cluster, sent)
    new = _create(cluster, [each for each in sent if each.name not in known])
    outcomes = ingest_many(
        {known[each.name]: each.pushed for each in sent if each.name in known},
        {new[each.name]: each.pushed.whole() for each in sent if each.name in new},
        at=at,
    )
    for node in new.values():
        acceptance.join(node, None)
    for each in sent:
        if (had := known.get(each.name)) and outcomes[had] not in _NOT_STORED:
            identity.learn_name(had, each.name)
            _move(actor, cluster, had, each)
    _record(actor, cluster, outcomes)
    by_name = known | new
    return [(by_name[each.name], outcomes[by_name[each.name]]) for each in sent]


def _check(actor: Actor, sent: Sequence[Sent]) -> None:
    if not 1 <= len(sent) <= MAX_NODES:
        raise Invalid(f"Send from 1 to {MAX_NODES} nodes at a time, not {len(sent):,}.")
    names = Counter(hostlist.check_name(each.name).lower() for each in sent)
    gpus = Counter(uuid for each in sent for uuid in each.pushed.outline.gpus)
    for what, counts in (("node", names), ("GPU", gpus)):
        if twice := [name for name, times in counts.items() if times > 1]:
            raise Invalid(f"A {what} can be given only once: {some(twice)}.")
    if not actor.can(Permission.OPERATE, None):
        named = set().union(*(each.pushed.outline.identities for each in sent))
        others = Device.objects.exclude(actor.clusters_where(Permission.OPERATE, "asset__cluster"))
        if others.filter(uid__in=named).exists():
            raise Forbidden("A device in these belongs to a cluster that you do not operate.")


def _known(cluster: Cluster, sent: Sequence[Sent]) -> dict[str, Asset]:
    outlines = {each.name: each.pushed.outline for each in sent}
    hardware = {name: identity.Hardware.of(it.gpus, it.nics) for name, it in outlines.items()}
    rows = Asset.all_objects.filter(cluster=cluster).select_related("rack", "pool").order_by("pk")
    locked = rows.select_for_update(no_key=True, of=["self"])
    # Nearly every node is sent under its own name, and so is read only once.
    by_id = {node.pk: node for node in locked.filter(name__in=list(hardware))}
    found, doubtful = identity.NodeFinder(cluster, hardware, hardware, named=by_id.values()).match()
    if doubtful:
        raise Invalid(f"Several nodes could be {some(doubtful)}. Give the full names.")
    if others := {node.pk for node in found.values()} - by_id.keys():
        by_id |= {node.pk: node for node in locked.filter(pk__in=others)}
    known = {name: by_id[node.pk] for name, node in found.items()}
    for node in known.values():
        nodes.require_real(node)
    return known


def _create(cluster: Cluster, sent: Sequence[Sent]) -> dict[str, Asset]:
    rack = cache(partial(nodes.group_named, Rack, cluster))
    pool = cache(partial(nodes.group_named, Pool, cluster))
    made = Asset.objects.bulk_create(
        Asset(cluster=cluster, name=each.name, rack=rack(each.rack), pool=pool(each.pool))
        for each in sent
    )
    return {node.name: node for node in made}


def _move(actor: Actor, cluster: Cluster, node: Asset, sent: Sent) -> None:
    rack = sent.rack if sent.rack and sent.rack != str(node.rack or "") else None
    pool = sent.pool if sent.pool and sent.pool != str(node.pool or "") else None
    if rack or pool:
        nodes.organise(actor, cluster, node.name, rack=rack, pool=pool)


def _record(actor: Actor, cluster: Cluster, outcomes: dict[Asset, IngestResult]) -> None:
    """Audit only new and changed nodes, since unchanged reports may arrive every minute."""
    new, changed = (
        [node.name for node in outcomes if outcomes[node] is wanted]
        for wanted in (IngestResult.NEW, IngestResult.CHANGED)
    )
    if new or changed:
        audit.record(
            actor,
            "snapshots.receive",
            cluster,
            f"Sent the snapshots of {count(len(new), 'new node')} and {len(changed)} changed",
            cluster_id=cluster.pk,
            new=hostlist.fold(new),
            changed=hostlist.fold(changed),
        )
