"""Connects to a host over its transport: SSH, Kubernetes, local or simulated."""

from collections.abc import Iterable
from pathlib import Path

from django.conf import settings
from django.db.models import prefetch_related_objects

from seatrial.core import credentials, site_config
from seatrial.core.errors import Invalid
from seatrial.core.models import Cluster
from seatrial.inventory.connectors.node_pod import NodePod
from seatrial.inventory.connectors.protocol import Host, HostError
from seatrial.inventory.connectors.real_host import kubernetes_host, local_host, ssh_host
from seatrial.inventory.connectors.simulated.host import SimulatedHost
from seatrial.inventory.models import Asset, Scheduler, Source, Transport


def simulated_fleet_dir() -> Path:
    return Path(settings.DATA_DIR) / "simulated"


def host_of(node: Asset, transport: str = "") -> Host:
    """The node may be unsaved, as at its first discovery. `transport` overrides its own."""
    transport = transport or node.transport
    if transport == Transport.SIMULATED:
        return SimulatedHost(simulated_fleet_dir() / node.reached_as)
    try:
        site = site_config.load(settings.DATA_DIR, node.cluster.name)
        if transport == Transport.KUBERNETES:
            return kubernetes_host(node.name, pod_on(node), site)
    except Invalid as error:
        raise HostError(str(error)) from None
    if transport == Transport.SSH:
        return ssh_host(node.reached_as, site, settings.DATA_DIR)
    if transport == Transport.LOCAL:
        return local_host(site, settings.DATA_DIR)
    raise HostError(f"{node.name} is known only from an imported file. Discover it first.")


def prefetch(nodes: Iterable[Asset]) -> None:
    """Lets `host_of` be called for these nodes in threads that must stay off the database."""
    by_pod = [node for node in nodes if node.transport == Transport.KUBERNETES]
    prefetch_related_objects(by_pod, "cluster__sources", "scheduler_states")


def kubernetes_source(cluster: Cluster) -> Source:
    for source in cluster.sources.all():
        if source.kind == Source.Kind.KUBERNETES and source.enabled:
            return source
    raise Invalid(f"{cluster} has no Kubernetes source that is turned on.")


def pod_on(node: Asset) -> NodePod:
    source = kubernetes_source(node.cluster)
    credential = credentials.named(source.settings["credential"], node.cluster.name)
    states = node.scheduler_states.all() if node.pk else ()
    names = (each.name for each in states if each.scheduler == Scheduler.KUBERNETES)
    return NodePod(credential, next(names, node.reached_as))


def host_for(node: Asset, runs_on: str) -> Host:
    return _head_node_of(node) if runs_on == "head_node" else host_of(node)


def _head_node_of(node: Asset) -> Host:
    """The host that provisions this node, with the journal that it keeps for this node."""
    if node.simulated:
        raise HostError("A simulated node has no head node.")
    try:
        site = site_config.load(settings.DATA_DIR, node.cluster.name)
    except Invalid as error:
        raise HostError(str(error)) from None
    if not site.head_node:
        raise HostError(f"seatrial.toml names no head_node for {node.cluster}.")
    # By its ID, since two clusters with one head node may each have a node of this name.
    return ssh_host(site.head_node, site, settings.DATA_DIR, f"node-{node.pk}")


def rendezvous_of(node: Asset) -> str | None:
    """The interface, address or network that the site sets for this node's multi-node checks.

    None if it sets none, or if the site's settings cannot be read, which `connect` reports.
    """
    try:
        site = site_config.load(settings.DATA_DIR, node.cluster.name)
    except Invalid:
        return None
    by_node = site.rendezvous_by_node or {}
    return by_node.get(node.name, by_node.get(node.reached_as, site.rendezvous))
