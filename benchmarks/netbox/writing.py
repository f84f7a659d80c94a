"""Loading nodes into NetBox, and finding that they have not changed, by its bulk endpoints."""

import time
from collections import defaultdict
from typing import Any

from benchmarks import fleet
from benchmarks.fleet import Node
from benchmarks.progress import Failed
from benchmarks.stacks import Stack, checked

_RAILS = range(fleet.GPUS)


def rows(netbox: Stack, kind: str, fields: str, **filters: Any) -> list[dict[str, Any]]:
    filters |= {"fields": fields, "limit": 0}
    page = checked(netbox.api.get(f"dcim/{kind}/", params=filters))
    found: list[dict[str, Any]] = page["results"]
    while page["next"]:
        page = checked(netbox.api.get(page["next"]))
        found += page["results"]
    return found


def ids(netbox: Stack, kind: str, **filters: Any) -> dict[str, int]:
    return {row["name"]: row["id"] for row in rows(netbox, kind, "id,name", **filters)}


def load(netbox: Stack, nodes: list[Node]) -> float:
    """Gives the seconds until the last answer, though NetBox's worker goes on for longer.

    The racks and the leaves are there already, and looking them up is not counted.
    """
    kind = {
        "site": ids(netbox, "sites")["main"],
        "role": ids(netbox, "device-roles")["node"],
        "device_type": rows(netbox, "device-types", "id", slug="node")[0]["id"],
    }
    gpu = rows(netbox, "module-types", "id")[0]["id"]
    racks = ids(netbox, "racks", name=sorted({node.rack for node in nodes}))
    sockets = _parts(netbox, "interfaces", device=_leaves(nodes))
    began = time.perf_counter()
    devices = [
        {
            "name": node.name,
            "rack": racks[node.rack],
            "position": node.height_in_rack,
            "face": "front",
            "custom_fields": {"driver": node.driver},
            **kind,
        }
        for node in nodes
    ]
    made = _create(netbox, "devices", devices)
    bays, ports = (_parts(netbox, each, device_id=made) for each in ("module-bays", "interfaces"))
    seats = [(*pair, rail) for pair in zip(nodes, made, strict=True) for rail in _RAILS]
    modules = [
        {
            "device": device,
            "module_bay": bays[node.name, f"GPU {index}"],
            "module_type": gpu,
            "serial": node.serial(index),
            "custom_fields": {"vbios": node.vbios, "uuid": node.uuid(index)},
            "replicate_components": False,
        }
        for node, device, index in seats
    ]
    _create(netbox, "modules", modules)
    cables = [
        {
            "a_terminations": _end(ports[node.name, f"mlx5_{rail}"]),
            "b_terminations": _end(sockets[node.leaf(rail), str(node.leaf_port)]),
        }
        for node, _, rail in seats
    ]
    _create(netbox, "cables", cables)
    return time.perf_counter() - began


def compare(netbox: Stack, nodes: list[Node]) -> float:
    """Read what a report of these nodes would tell, and find it the same. Gives the seconds."""
    began = time.perf_counter()
    names = [node.name for node in nodes]
    devices = rows(netbox, "devices", "id,name,rack,custom_fields", name=names)
    found: set[tuple[str, ...]]
    found = {(row["name"], row["rack"]["name"], row["custom_fields"]["driver"]) for row in devices}
    pks = [row["id"] for row in devices]
    found |= {
        (row["device"]["name"], row["serial"], *map(row["custom_fields"].get, ("uuid", "vbios")))
        for row in rows(netbox, "modules", "device,serial,custom_fields", device_id=pks)
    }
    # Pairing ports by their cable is quicker than asking NetBox for each one's peer.
    ends: dict[int, list[tuple[str, str]]] = defaultdict(list)
    for row in rows(netbox, "interfaces", "device,name,cable", device=names + _leaves(nodes)):
        if row["cable"]:
            ends[row["cable"]["id"]] += [(row["device"]["name"], row["name"])]
    cables = {tuple(sorted(pair)) for pair in ends.values() if min(pair)[0] in names}
    seconds = time.perf_counter() - began
    seats = [(node, rail) for node in nodes for rail in _RAILS]
    wanted: set[tuple[str, ...]] = {(node.name, node.rack, node.driver) for node in nodes}
    wanted |= {(node.name, node.serial(n), node.uuid(n), node.vbios) for node, n in seats}
    cabling = {((node.name, f"mlx5_{n}"), (node.leaf(n), str(node.leaf_port))) for node, n in seats}
    if found != wanted or cables != cabling:
        raise Failed(f"NetBox does not hold {names[0]} to {names[-1]} as they were given.")
    return seconds


def _leaves(nodes: list[Node]) -> list[str]:
    return sorted({node.leaf(rail) for node in nodes for rail in _RAILS})


def _parts(netbox: Stack, kind: str, **filters: Any) -> dict[tuple[str, str], int]:
    found = rows(netbox, kind, "id,name,device", **filters)
    return {(row["device"]["name"], row["name"]): row["id"] for row in found}


def _create(netbox: Stack, kind: str, bodies: list[dict[str, Any]]) -> list[int]:
    made = checked(netbox.api.post(f"dcim/{kind}/", json=bodies), 201)
    return [row["id"] for row in made]


def _end(interface: int) -> list[dict[str, Any]]:
    return [{"object_type": "dcim.interface", "object_id": interface}]
