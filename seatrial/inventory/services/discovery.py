"""Reading hosts into the inventory: one leased task a host, so that they run side by side."""

import socket
from contextlib import suppress

from django.db import transaction
from django.utils import timezone

from seatrial.core import audit, leases, streams
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Invalid, Refused, about
from seatrial.core.leases import Lease
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.core.text import count, printable
from seatrial.inventory import acceptance, identity, reports_again
from seatrial.inventory.connectors.hosts import host_of, kubernetes_source
from seatrial.inventory.connectors.protocol import HostError
from seatrial.inventory.formats import hostlist
from seatrial.inventory.formats.host_names import same_host
from seatrial.inventory.formats.k8s_nodes import KubernetesNodes
from seatrial.inventory.formats.snapshot import Snapshot
from seatrial.inventory.imports import name_matching
from seatrial.inventory.imports.base import Effect, Incoming
from seatrial.inventory.imports.schedulers import store_kubernetes
from seatrial.inventory.ingest import identity_of, ingest, note_unreachable
from seatrial.inventory.ingest.batches import ingest_new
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


def start(
    actor: Actor,
    cluster: Cluster,
    *,
    hosts: str = "",
    selector: str = "",
    local: bool = False,
    transport: str = "",
    rack: str = "",
    pool: str = "",
) -> Discovery:
    """Read a list of hosts, the nodes with some labels, or the console's own machine."""
    if sum(map(bool, (hosts, selector, local))) > 1:
        raise Invalid("Give only one of hosts, labels and this machine.", field="hosts")
    if local:
        return discover_local(actor, cluster, rack=rack, pool=pool)
    if selector:
        return discover_labelled(
            actor, cluster, selector, transport=transport, rack=rack, pool=pool
        )
    return discover(actor, cluster, hosts, transport=transport, rack=rack, pool=pool)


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
    finder, transports = identity.NodeFinder(cluster, names, by_hostname=False), {}
    for name in names:
        if node := _named(finder, name):
            if node.kind == Asset.Kind.SWITCH:
                raise Invalid(f"{node} is a switch, not a node. Leave it out.", field="hosts")
            moves = transport in Transport.remote() and node.transport in Transport.remote()
            is_meant = name == node.name or not transport
            if node.transport != Transport.NONE and is_meant and not moves:
                transports[name] = node.transport
    transport = transport or default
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
    known = Asset.all_objects.filter(cluster=cluster, transport=Transport.LOCAL).first()
    name = hostlist.check_name(name or (known.name if known else socket.gethostname()))
    return discover(actor, cluster, name, transport=Transport.LOCAL, rack=rack, pool=pool)


def read_host(pk: int) -> None:
    related = ("discovery__cluster", "discovery__rack", "discovery__pool")
    leases.work(DiscoveryHost.objects.select_related(*related), pk, _read)


def _named(finder: identity.NodeFinder, name: str) -> Asset | None:
    """If the name fits several, the hardware will tell."""
    with suppress(identity.Ambiguous):
        return finder.find(name)
    return None


def _read(lease: Lease[DiscoveryHost]) -> None:
    row, cluster = lease.row, lease.row.discovery.cluster
    named = _named(identity.NodeFinder(cluster, [row.name], by_hostname=False), row.name)
    row.asset = named if named and row.name in (named.name, named.address) else None
    # A known node is reached as before. Any other name is tried just as it was given.
    asked = row.asset or Asset(name=row.name)
    asked.cluster = cluster
    # Dated from its start, so that a slow read cannot overwrite one that overtook it.
    asked_at = timezone.now()
    try:
        snapshot = host_of(asked, row.transport).snapshot()
    except HostError as error:
        with lease.commit():
            if row.asset and row.asset.transport == row.transport:
                note_unreachable(row.asset, str(error))
            _finish(lease, DiscoveryHost.State.FAILED, str(error))
        return
    with lease.commit():
        if row.asset is None:
            clusters.lock(cluster.pk)  # two names of one new machine may be read side by side
        try:
            node = _node_of(row, snapshot)
        except Refused as refusal:
            _finish(lease, DiscoveryHost.State.FAILED, str(refusal))
            return
        if node.retired_at:
            row.asset = node
            reports_again.note(node, f"it answered as {row.name}", asked_at)
            _finish(lease, DiscoveryHost.State.FAILED, reports_again.explanation(node))
        else:
            pool_before, store = node.pool_id, ingest if node.pk else ingest_new
            _enrol(row, node, asked.reached_as)
            found = _summary(row, node, snapshot, store(node, snapshot, at=asked_at))
            acceptance.join(node, pool_before)
            _finish(lease, DiscoveryHost.State.READ, found)


def _node_of(row: DiscoveryHost, snapshot: Snapshot) -> Asset:
    """The node that has answered, which is unsaved if it is new."""
    cluster = row.discovery.cluster
    hardware = {row.name: identity.Hardware.in_snapshot(snapshot)}
    node = identity.NodeFinder(cluster, hardware, hardware, by_hostname=False).find(row.name)
    # Under two names, one host could be in two changes at once.
    running = identity.of_host(cluster.pk, identity_of(snapshot))
    other = running.exclude(pk__in=[node.pk] if node else []).first()
    if other and other.cluster_id != cluster.pk:
        raise Conflict("This is the same host as a node of another cluster.")
    if other and node:
        raise Conflict(f"This is the same host as {other}.")
    if (node := node or other) is None:
        return Asset(cluster=cluster, name=row.name)
    names = [node.name, node.reached_as, *node.aliases.values_list("name", flat=True)]
    is_its_name = any(same_host(row.name, name) for name in names)
    ways = {node.transport, row.transport} - {Transport.NONE}
    may_go_this_way = len(ways) == 1 or ways <= set(Transport.remote())
    if not (may_go_this_way and (is_its_name or _is_out_of_reach(node))):
        raise Conflict(f"This is the same host as {node}.")
    return node


def _is_out_of_reach(node: Asset) -> bool:
    return node.transport == Transport.NONE or bool(node.unreachable or node.retired_at)


def _enrol(row: DiscoveryHost, node: Asset, answered_as: str) -> None:
    """Give the node its groups, and the way that has just led to it if it lacks one."""
    if _is_out_of_reach(node) or node.transport != row.transport:
        node.address = "" if answered_as == node.name else answered_as
    discovery, node.transport = row.discovery, row.transport
    node.rack, node.pool = discovery.rack or node.rack, discovery.pool or node.pool
    node.save(update_fields=["address", "transport", "rack", "pool"] if node.pk else None)
    # Whichever other node this name led to, it does so no longer.
    former = Asset.all_objects.filter(cluster=node.cluster_id, address__iexact=answered_as)
    former.exclude(pk=node.pk).update(address="")
    identity.learn_name(node, row.name)
    row.asset = node


def _summary(row: DiscoveryHost, node: Asset, snapshot: Snapshot, outcome: str) -> str:
    found = f"{outcome.capitalize()}: {count(len(snapshot.gpus), 'GPU')}"
    if snapshot.driver_version:
        found += f", driver {snapshot.driver_version}"
    known_as = [f"It is known as {node}."] if node.name != row.name else []
    details = dict.fromkeys(problem.detail for problem in snapshot.problems)
    return " ".join([f"{found}.", *known_as, *list(details)[:3]])


def _finish(lease: Lease[DiscoveryHost], state: str, message: str) -> None:
    row = lease.row
    row.state, row.message = state, printable(message)
    lease.finish(state=row.state, message=row.message, asset=row.asset)
    entry = {"host": row.name, "state": row.state, "message": row.message}
    streams.publish(row.discovery.stream, "state", entry)
