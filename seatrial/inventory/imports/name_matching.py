"""Matching the names in another system's list of nodes to the inventory's."""

from collections.abc import Callable, Collection

from seatrial.core.errors import Invalid
from seatrial.core.models import Cluster
from seatrial.core.text import count, some
from seatrial.inventory.formats import hostlist
from seatrial.inventory.identity import NodeFinder
from seatrial.inventory.imports.base import Effect
from seatrial.inventory.models import Asset


def match_or_add_nodes(
    cluster: Cluster,
    names: Collection[str],
    *,
    may_add: Collection[str],
    effect: Effect,
    on_retired: Callable[[str, Asset], None] = lambda name, node: None,
) -> dict[str, Asset]:
    """Matches names to real nodes that are in use, and adds new ones in `may_add`."""
    found, doubtful = NodeFinder(cluster, names).match()
    unfit = [name for name, it in found.items() if it.simulated or it.kind != Asset.Kind.NODE]
    retired = [name for name, it in found.items() if it.retired_at and name not in unfit]
    new = [name for name in names if name not in found and name in may_add and name not in doubtful]
    unfit += [name for name in new if not _is_host_name(name)]
    for name in retired:
        on_retired(name, found[name])
    for name in unfit + retired:
        found.pop(name, None)
    added = Asset.objects.bulk_create(
        Asset(cluster=cluster, name=name) for name in dict.fromkeys(new) if name not in unfit
    )
    effect.changes += [f"+ Node {node}" for node in added]
    for left_out, why in (
        (unfit, "that cannot be a real node's"),
        (doubtful, "that several nodes could have"),
        (retired, "whose node is retired"),
    ):
        if left_out:
            effect.notes.append(f"Left out {count(len(left_out), 'name')} {why}: {some(left_out)}.")
    return found | {node.name: node for node in added}


def _is_host_name(name: str) -> bool:
    try:
        return bool(hostlist.check_name(name))
    except Invalid:
        return False
