"""Reading hosts into the inventory: one leased task a host, so that they run side by side."""

import socket
from datetime import datetime

from django.db import transaction
from django.utils import timezone

from seatrial.core import audit, leases, streams
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Invalid, about
from seatrial.core.leases import Lease
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.core.text import count, printable
from seatrial.inventory import acceptance
from seatrial.inventory.connectors.hosts import host_of, kubernetes_source
from seatrial.inventory.connectors.protocol import HostError
from seatrial.inventory.formats import hostlist
from seatrial.inventory.formats.k8s_nodes import KubernetesNodes
from seatrial.inventory.formats.snapshot import Snapshot
from seatrial.inventory.imports import name_matching
from seatrial.inventory.imports.base import Effect, Incoming
from seatrial.inventory.imports.schedulers import store_kubernetes
from seatrial.inventory.ingest import identity_of, ingest, note_unreachable
from seatrial.inventory.models import (
    Asset,
    Discovery,
    DiscoveryHost,
    Pool,
    Rack,
    SchedulerState,
    Transport,
)
from seatrial.inventory.services import nodes
from seatrial.inventory.sources.schedulers import KubernetesSettings


@transaction.atomic
def discover(
    actor: Actor,
    cluster: Cluster,
    host_list: str,
    *,
    transport: str = "",
    default: str = Transport.SSH,
    rack: str = "",
    pool: str = "",
) -> Discovery:
    """Queue the hosts to be read. With no `transport`, a new one gets `default`.

    A known node keeps its own, unless `transport` moves it between SSH and Kubernetes.
    """
    actor.require(Permission.OPERATE, cluster.pk)
    if transport == Transport.KUBERNETES:
        with about("transport"):
            kubernetes_source(cluster)
    names = hostlist.expand(host_list)
    switches = Asset.objects.filter(cluster=cluster, name__in=names, kind=Asset.Kind.SWITCH)
    if switch := switches.first():
        raise Invalid(f"{switch} is a switch, not a node. Leave it out.", field="hosts")
    known = Asset.objects.filter(cluster=cluster, name__in=names).exclude(transport=Transport.NONE)
    if transport in Transport.remote():
        known = known.exclude(transport__in=Transport.remote())
    transport = transport or default
    transports = dict(known.values_list("name", "transport"))
    discovery = Discovery.objects.create(
        cluster=cluster,
        host_list=hostlist.fold(names),
        rack=nodes.group_named(Rack, cluster, rack),
        pool=nodes.group_named(Pool, cluster, pool),
        requested_by=actor.name,
    )
    DiscoveryHost.objects.bulk_create(
        DiscoveryHost(discovery=discovery, name=name, transport=transports.get(name, transport))
        for name in names
    )
    leases.wake(discovery.hosts.all())
    summary = f"Asked to read {count(len(names), 'host')}"
    audit.record(actor, "discovery.start", discovery, summary, cluster_id=cluster.pk)
    return discovery


def discover_labelled(
    actor: Actor,
    cluster: Cluster,
    selector: str,
    *,
    transport: str = "",
    rack: str = "",
    pool: str = "",
) -> Discovery:
    """Read those nodes of the Kubernetes source that match. It asks Kubernetes, so it may wait."""
    actor.require(Permission.OPERATE, cluster.pk)
    with about("selector"):
        source, asked_at = kubernetes_source(cluster), timezone.now()
    given = KubernetesSettings.from_data(source.settings)
    # A node that the source leaves out would never be cordoned.
    labels = ",".join(filter(None, [given.selector, selector]))
    try:
        with given.connect(cluster) as api:
            listed = api.nodes(labels)
    except HostError as error:
        raise Conflict(str(error)) from None
    names = [node.name for node in listed.nodes]
    with transaction.atomic():
        clusters.lock(cluster.pk)
        found = name_matching.match_or_add_nodes(cluster, names, may_add=names, effect=Effect())
        if not found:
            raise Invalid(f"Kubernetes has no node that matches {labels}.", field="selector")
        # Only the source's next poll knows the GPUs in use, so states that it has stored stay.
        stored = SchedulerState.objects.filter(asset__cluster=cluster, scheduler=source.kind)
        known = set(stored.values_list("name", flat=True))
        new = KubernetesNodes(nodes=[node for node in listed.nodes if node.name not in known])
        store_kubernetes(Incoming(actor, cluster, None, new, asked_at, dated=True))
        return discover(
            actor,
            cluster,
            hostlist.fold(node.name for node in found.values()),
            transport=transport,
            default=Transport.KUBERNETES,
            rack=rack,
            pool=pool,
        )


def discover_local(
    actor: Actor, cluster: Cluster, *, name: str = "", rack: str = "", pool: str = ""
) -> Discovery:
    """Read the console's own machine. Steps would run there too, so it takes an administrator."""
    actor.require(Permission.ADMINISTER, None)
    known = Asset.objects.filter(cluster=cluster, transport=Transport.LOCAL).first()
    name = hostlist.check_name(name or (known.name if known else socket.gethostname()))
    return discover(actor, cluster, name, transport=Transport.LOCAL, rack=rack, pool=pool)


def read_host(pk: int) -> None:
    leases.work(DiscoveryHost.objects.select_related("discovery__cluster"), pk, _read)


def _read(lease: Lease[DiscoveryHost]) -> None:
    row, cluster = lease.row, lease.row.discovery.cluster
    row.asset = Asset.objects.filter(cluster=cluster, name=row.name).first()
    # Dated from its start, so that a slow read cannot overwrite one that overtook it.
    asked_at = timezone.now()
    try:
        node = row.asset or Asset(cluster=cluster, name=row.name)
        snapshot = host_of(node, row.transport).snapshot()
    except HostError as error:
        with lease.commit():
            if row.asset and row.asset.transport == row.transport:
                note_unreachable(row.asset, str(error))
            _finish(lease, DiscoveryHost.State.FAILED, str(error))
        return
    with lease.commit():
        if duplicate := _same_host_under_another_name(row, snapshot):
            # Under two names, one host could be in two changes at once.
            other = (
                duplicate.name
                if duplicate.cluster_id == cluster.pk
                else "a node of another cluster"
            )
            _finish(lease, DiscoveryHost.State.FAILED, f"This is the same host as {other}.")
        else:
            _finish(lease, DiscoveryHost.State.READ, _store(row, snapshot, asked_at))


def _same_host_under_another_name(row: DiscoveryHost, snapshot: Snapshot) -> Asset | None:
    if not (identity := identity_of(snapshot)):
        return None
    same_host = Asset.objects.filter(host_identity=identity)
    return same_host.exclude(cluster=row.discovery.cluster, name=row.name).first()


def _store(row: DiscoveryHost, snapshot: Snapshot, at: datetime) -> str:
    discovery = row.discovery
    memberships = {"rack": discovery.rack, "pool": discovery.pool}
    pool_before = row.asset.pool_id if row.asset else None
    row.asset, _ = Asset.objects.update_or_create(
        cluster=discovery.cluster,
        name=row.name,
        defaults={"transport": row.transport}
        | {kind: group for kind, group in memberships.items() if group},
    )
    outcome = ingest(row.asset, snapshot, at=at)
    acceptance.join(row.asset, pool_before)
    found = f"{outcome.capitalize()}: {count(len(snapshot.gpus), 'GPU')}"
    if snapshot.driver_version:
        found += f", driver {snapshot.driver_version}"
    details = dict.fromkeys(problem.detail for problem in snapshot.problems)
    return " ".join([f"{found}.", *list(details)[:3]])


def _finish(lease: Lease[DiscoveryHost], state: str, message: str) -> None:
    row = lease.row
    row.state, row.message = state, printable(message)
    row.save(update_fields=["state", "message", "asset"])
    lease.finish()
    entry = {"host": row.name, "state": row.state, "message": row.message}
    streams.publish(row.discovery.stream, "state", entry)
