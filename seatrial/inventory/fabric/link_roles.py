"""Infers each link's role, and its expected rate and width, from the cluster as a whole."""

from collections import Counter, defaultdict
from collections.abc import Hashable

from django.db import transaction
from django.db.models.functions import Lower
from django.utils import timezone

from seatrial.core.services import clusters
from seatrial.inventory.fabric import comparison, layout, topology
from seatrial.inventory.fabric.graph import UP, Graph
from seatrial.inventory.formats.host_names import short_name
from seatrial.inventory.models import Alias, Asset, Link, NodeLayout, PlannedLink, Port, Transport
from seatrial.inventory.models.fabric import LinkRole, Medium

_MANAGEMENT_BELOW_GBIT_S = 100
_FEWEST_PEERS = 3


def sweep() -> None:
    """Review clusters whose links have changed. This is too slow to do for each node's report."""
    for cluster_id in sorted(_due()):
        with transaction.atomic():
            clusters.lock(cluster_id)
            # It may have waited for an import of the fabric, which reviews every link itself.
            if cluster_id in _due():
                review(cluster_id)


def _due() -> set[int]:
    due = set(Link.objects.filter(reviewed=False).order_by().values_list("cluster", flat=True))
    strays = Port.objects.filter(asset=None)
    if strays.exists():
        real = Asset.objects.nodes().exclude(transport=Transport.SIMULATED)
        named = real.annotate(host=Lower("name")).filter(host__in=strays.values("host"))
        for cluster_id, host in set(named.values_list("cluster", "host")):
            if Link.objects.filter(cluster=cluster_id, a__in=strays.filter(host=host)).exists():
                due.add(cluster_id)
    return due


@transaction.atomic
def review(cluster_id: int) -> None:
    graph = Graph.of_cluster(cluster_id, timezone.now())
    match_hosts(graph)
    infer_roles_and_rates(graph)
    graph.save()
    # Any other that is not reviewed belongs to a node that has been discovered meanwhile.
    gone = Link.objects.filter(cluster=cluster_id, state=Link.State.REMOVED)
    gone.filter(reviewed=False).update(reviewed=True)


def match_hosts(graph: Graph, *, simulated: bool = False) -> None:
    """An adapter that no node has reported belongs to the node that its description names."""
    aliases = Alias.objects.filter(asset__cluster=graph.cluster_id).values_list("name", "asset")
    own_names = ((asset.name, pk) for pk, asset in graph.assets.items())
    nodes = {
        short_name(name): asset
        for name, pk in (*aliases, *own_names)
        if (asset := graph.assets.get(pk))
        and asset.kind == Asset.Kind.NODE
        and asset.simulated == simulated
    }
    for port in graph.ports:
        if port.device_id is None and port.host in nodes:
            graph.set(port, asset=nodes[port.host])


def infer_roles_and_rates(graph: Graph) -> None:
    planned = comparison.compare(graph)
    topology.find_tiers(graph)
    _assign_roles(graph, planned)
    topology.find_rails(graph, planned)
    usual = _majority_rates(graph)
    for link in graph.links:
        rate, width = usual.get(_peer_group(graph, link), (None, None))
        rate = max(rate or 0, link.best_gbit_s or 0) or None
        width = max(width or 0, link.best_width or 0) or None
        if (plan := planned.get(link.a_id)) and plan.rate_gbit_s:
            rate = plan.rate_gbit_s
            width = link.width if (link.rate_gbit_s or 0) >= rate else width
        graph.set(link, expected_gbit_s=rate, expected_width=width, reviewed=True)


def _peer_group(graph: Graph, link: Link) -> Hashable:
    """Links that should be alike: a switch's uplinks, or the same adapter in the same model."""
    if link.a.on_switch and link.b:
        switches = (graph.switches[end.asset_id or 0] for end in link.ends)
        return min((switch.tier, switch.pk) for switch in switches)
    model = link.a.asset.gpu_model if link.a.asset else ""
    if link.medium == Medium.NVLINK:
        return link.medium, model
    return link.medium, model, link.a.name, link.b.asset_id if link.b else None


def _majority_rates(graph: Graph) -> dict[Hashable, tuple[float | None, int | None]]:
    """The rate and width of each group of peers in which at least two thirds agree."""
    groups: dict[Hashable, Counter[tuple[float | None, int | None]]] = defaultdict(Counter)
    for link in graph.links:
        if link.state == UP:
            groups[_peer_group(graph, link)][link.rate_gbit_s, link.width] += 1
    commonest = {key: (group.most_common(1)[0], group.total()) for key, group in groups.items()}
    return {
        key: value
        for key, ((value, agreeing), total) in commonest.items()
        if total >= _FEWEST_PEERS and 3 * agreeing >= 2 * total
    }


def _assign_roles(graph: Graph, planned: dict[int, PlannedLink]) -> None:
    """Use the role that a person chose, else the plan's, else a guess.

    An uplink defaults to the commonest role of the node links in its network.
    """
    layouts = NodeLayout.objects.filter(asset__cluster=graph.cluster_id)
    beside_gpus = {row.pk: layout.adapters_beside_gpus(layout.seats_of(row)) for row in layouts}
    votes: dict[int, Counter[str]] = defaultdict(Counter)

    def role_of(network: int) -> str:
        return max(sorted(votes[network]), key=votes[network].__getitem__, default=LinkRole.COMPUTE)

    for link in sorted(graph.links, key=lambda link: link.a.on_switch):
        switch = graph.switches.get(link.b.asset_id or 0) if link.b else None
        plan = planned.get(link.a_id)
        role = link.chosen_role or (plan.role if plan else "")
        if link.a.on_switch and switch:
            role = role or role_of(switch.network)
        else:
            role = role or _guess_role(link, beside_gpus.get(link.a.asset_id or 0))
            if switch:
                votes[switch.network][role] += 1
        graph.set(link, role=role)
    for switch in graph.switches.values():
        graph.set(switch, role=role_of(switch.network))


def _guess_role(link: Link, beside_gpus: set[str] | None) -> str:
    if link.medium == Medium.NVLINK:
        return LinkRole.COMPUTE
    if link.medium == Medium.ETHERNET and (link.best_gbit_s or 0) < _MANAGEMENT_BELOW_GBIT_S:
        return LinkRole.MANAGEMENT
    if beside_gpus and not link.a.name.startswith("HCA-"):
        is_compute = link.a.name.partition("/")[0] in beside_gpus
    else:
        is_compute = link.medium == Medium.INFINIBAND
    return LinkRole.COMPUTE if is_compute else LinkRole.STORAGE
