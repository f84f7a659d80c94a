"""Blockers for nodes that boot from an image, and for the head node that provisions them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from django.conf import settings

from seatrial.changes.formats.procedure import Procedure
from seatrial.core import site_config
from seatrial.core.errors import Invalid
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Asset, Setting
from seatrial.probe.node_image import PERSISTENT


def blockers(procedures: Sequence[Procedure], targets: Sequence[Asset]) -> Iterator[str]:
    yield from _of_roots(procedures, targets)
    if real := [node for node in targets if not node.simulated]:
        try:
            yield from _of_head_nodes(procedures, real)
        except Invalid as error:
            yield str(error)


def _of_roots(procedures: Sequence[Procedure], targets: Sequence[Asset]) -> Iterator[str]:
    installing = [each.name for each in procedures if each.installs]
    switching = any(each.name == "node-image" for each in procedures)
    if not (installing or switching):
        return
    roots, names = Setting.objects.filter(asset__in=targets, name="root"), defaultdict(list)
    for name, kind in roots.values_list("asset__name", "value"):
        names[kind].append(name)
    for kind, nodes in sorted(names.items()):
        if kind != PERSISTENT and installing:
            yield (
                f"What {' and '.join(installing)} would install is gone at the next boot, since "
                f"the root is {kind}: {hostlist.fold(nodes)}. Build it into an image, and change "
                "to that with the procedure node-image."
            )
        elif kind == PERSISTENT and switching:
            yield (
                "node-image is for nodes that get their image at every boot, and these keep "
                f"theirs on disk: {hostlist.fold(nodes)}. Exclude them."
            )


def _of_head_nodes(procedures: Sequence[Procedure], targets: Sequence[Asset]) -> Iterator[str]:
    cluster = targets[0].cluster.name
    own = site_config.load(settings.DATA_DIR, cluster).head_node
    for procedure in procedures:
        if not own and any(step.runs_on == "head_node" for step in procedure.steps):
            yield (
                f"{procedure.name} has steps for a head node, and {cluster} has none. An "
                "administrator names it, as head_node in seatrial.toml."
            )
    # One cluster's head node may be listed in another.
    site = site_config.site(settings.DATA_DIR)
    named = {own, *(each.head_node for each in (site.hosts, *site.clusters.values()))}
    heads = [name.rpartition("@")[2] for name in named if name]
    if found := [node.name for node in targets if any(_is_named(node, head) for head in heads)]:
        yield f"No plan may change a head node: exclude {hostlist.fold(found)}."


def _is_named(node: Asset, name: str) -> bool:
    """With or without its domain."""
    wanted = f"{name.lower()}."
    own = [f"{each.lower()}." for each in (node.name, node.address, node.hostname) if each]
    return any(each.startswith(wanted) or wanted.startswith(each) for each in own)
