"""Refuses a log that is imported for one node, but whose host names or GPUs are another's."""

from collections.abc import Collection, Sequence

from seatrial.core.errors import Conflict
from seatrial.core.models import Cluster
from seatrial.core.text import some
from seatrial.inventory.formats.host_names import same_host
from seatrial.inventory.models import Alias, Asset, Device


def check_hosts(cluster: Cluster, name: str, hosts: Sequence[str], uuids: Collection[str]) -> None:
    nodes = Asset.all_objects.nodes().filter(cluster=cluster).values_list("name", "hostname")
    # Its name here may be an alias, so the name that it gives itself counts too.
    aliases = Alias.objects.filter(asset__cluster=cluster, asset__name=name)
    own_names = [*(nodes.filter(name=name).first() or [name]), *map(str, aliases)]
    if not (others := [host for host in hosts if not _is_among(host, own_names)]):
        return
    # A name that no node has is an old name of this one, if the GPUs are this one's.
    is_renamed = len(hosts) == 1 and _ever_in_node(cluster, name, uuids)
    if not is_renamed or any(_is_among(others[0], names) for names in nodes):
        fix = "without naming a node" if hosts[1:] else f"as {others[0]}"
        raise Conflict(
            f"Its lines name the host {some(others, 3)}, so it is not the log of {name}. Check the "
            f"node's name, or import it {fix}."
        )


def check_gpus(cluster: Cluster, name: str, uuids: Collection[str]) -> None:
    """An old log may name a GPU that has moved on, but not one that was never in the node."""
    never_in_node = set(uuids) - _ever_in_node(cluster, name, uuids)
    if gpu := Device.objects.gpus().fitted().filter(uid__in=never_in_node).first():
        holder = gpu.asset if gpu.asset.cluster_id == cluster.pk else "another cluster"
        raise Conflict(
            f"Its lines name {gpu.uid}, which is in {holder} and has never been in {name}. Check "
            f"the node's name. If the GPU has moved, first read {name} or import its GPU report."
        )


def _ever_in_node(cluster: Cluster, name: str, uuids: Collection[str]) -> set[str]:
    """Those of these GPUs that have ever been in the node."""
    stayed = Device.objects.gpus().filter(
        placements__asset__cluster=cluster, placements__asset__name=name
    )
    return set(stayed.values_list("uid", flat=True)).intersection(uuids)


def _is_among(host: str, names: Sequence[str]) -> bool:
    return any(same_host(host, name) for name in names if name)
