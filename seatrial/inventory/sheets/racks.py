"""The racks sheet: each node's rack, pool and NVLink domain."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from seatrial.core import batched_writes
from seatrial.core.errors import Refused
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.core.text import some
from seatrial.inventory.journal import recording as journal
from seatrial.inventory.journal import tables
from seatrial.inventory.models import Asset, NvLinkDomain, Pool, Rack
from seatrial.inventory.services import nodes
from seatrial.inventory.sheets import hosts
from seatrial.inventory.sheets.base import (
    CLEAR,
    CellError,
    Column,
    KnownNames,
    Row,
    Sheet,
    SheetImport,
)
from seatrial.inventory.sheets.hosts import Hosts

_GROUPS: dict[str, tuple[type[Rack | Pool | NvLinkDomain], str]] = {
    "rack": (Rack, "rack"),
    "pool": (Pool, "pool"),
    "nvlink_domain": (NvLinkDomain, "NVLink domain"),
}
_AT_ONCE = 200


class _Move(NamedTuple):
    row: Row
    name: str
    change: str  # its line in the diff


def _export(cluster: Cluster) -> Iterator[tuple[str, ...]]:
    for row in cluster.assets.nodes().values_list("name", *(f"{key}__name" for key in _GROUPS)):
        yield tuple(value or "" for value in row)


def _store(work: SheetImport) -> None:
    known = {
        key: KnownNames(model.objects.filter(cluster=work.cluster).values_list("name", flat=True))
        for key, (model, _) in _GROUPS.items()
    }
    inventory = Hosts(work.cluster)
    moves: dict[tuple[str, str], list[_Move]] = defaultdict(list)
    for row in work.rows:
        with work.at(row, "node"):
            wanted = {key: name for key in _GROUPS if (name := _group(row, key, known[key]))}
            for name in inventory.names_in(row, "node"):
                batched_writes.allow_commit()
                node = inventory.find(name, "node") or _add(work, inventory, name, wanted)
                journal.saw(tables.ASSETS, node.pk, [])
                journal.saw(tables.MEMBERSHIPS, node.pk, [f"{key}_id" for key in wanted])
                for key, group in wanted.items():
                    before = str(getattr(node, key) or "")
                    after = "" if group == CLEAR != before else group
                    if work.is_first(row, key, node.name, after) and after != before:
                        work.actor.require(Permission.OPERATE, work.cluster.pk)
                        work.changed(f"{node}, {_GROUPS[key][1]}", before, after)
                        moves[key, after].append(_Move(row, node.name, work.changes[-1]))
    for (key, group), own in moves.items():
        # The nodes of an NVLink fabric may only move together.
        for piece in batched_writes.pieces(own, len(own) if key == "nvlink_domain" else _AT_ONCE):
            _move(work, key, group, piece)


def _move(work: SheetImport, key: str, group: str, moves: Sequence[_Move]) -> None:
    try:
        names = ",".join(move.name for move in moves)
        nodes.organise(work.actor, work.cluster, names, **{key: group})
    except Refused as refusal:
        undone = {move.change for move in moves}
        work.changes = [change for change in work.changes if change not in undone]
        named = some([move.name for move in moves])
        work.problem(moves[0].row, key, f"{named} cannot move. {refusal}")


def _group(row: Row, key: str, known: KnownNames) -> str:
    name = row.name(key, known=known)
    if len(name) > 63 or "\n" in name:
        raise row.error(key, "is not a name of up to 63 characters.")
    if name not in ("", CLEAR):
        known.add(name)
    return name


def _add(work: SheetImport, inventory: Hosts, name: str, wanted: dict[str, str]) -> Asset:
    if not set(wanted.values()) - {CLEAR}:
        raise CellError(
            "node", f"{name} is not in the inventory. To add it, give a rack or a pool."
        )
    inventory.add(node := Asset.objects.create(cluster=work.cluster, name=name))
    work.changes.append(f"+ Node {node}")
    return node


SHEET = Sheet(
    "racks",
    "Each node’s rack, pool and NVLink domain. A node that is new is added.",
    (
        Column("node", "Node", f"{hosts.HEADINGS}, name, device"),
        Column("rack", "Rack", "rack name, rack id, cabinet"),
        Column("pool", "Pool", "pool name, node pool"),
        Column("nvlink_domain", "NVLink domain", "nvl domain"),
    ),
    tuple({"node", key} for key in _GROUPS),
    _export,
    _store,
)
