"""Giving Seatrial the fleet through its API, as its nodes and its fabric would report it."""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import cache, fleet, production
from benchmarks.fleet import Node
from benchmarks.progress import Failed, note
from benchmarks.stacks import Stack, checked

BATCH = 128
_RAILS = range(fleet.GPUS)


def send_reports(seatrial: Stack, nodes: list[Node], outcome: str) -> float:
    """Gives the seconds that it took, with the time to write the JSON."""
    seconds = 0.0
    for first in range(0, len(nodes), BATCH):
        batch = [_report(node) for node in nodes[first : first + BATCH]]
        began = time.perf_counter()
        answer = checked(seatrial.api.post("snapshots/", json={"nodes": batch}))
        seconds += time.perf_counter() - began
        if [each["outcome"] for each in answer["results"]] != [outcome] * len(batch):
            raise Failed(f"Not every report was {outcome}: {json.dumps(answer)[:500]}")
        if outcome == "new" and (first + BATCH) % 1024 == 0:
            note(f"  {first + BATCH:,} of {len(nodes):,} nodes")
    return seconds


def load(seatrial: Stack, nodes: list[Node]) -> float:
    """A node does not know where its InfiniBand cables lead, so the fabric's view follows."""
    seconds = send_reports(seatrial, nodes, "new")
    note(f"  {len(nodes):,} nodes took {seconds:.0f} s. Now the far ends of their links")
    upload = {"file": ("ibnetdiscover.txt", "".join(_ibnetdiscover(nodes)).encode())}
    began = time.perf_counter()
    checked(seatrial.api.post("reports/", files=upload))
    seconds += time.perf_counter() - began
    _check_whole(seatrial, nodes)
    return seconds


def filled(size: int) -> Path:
    """PostgreSQL's files, with a fleet of that size in them."""

    def fill(folder: Path) -> None:
        with production.stack(keep_in=folder, workers=0) as seatrial:
            load(seatrial, fleet.nodes(size))

    made_from = f"{production.schema()} {cache.digest(Path(__file__), Path(fleet.__file__))}"
    return cache.kept(f"seatrial-{size}", made_from, fill, f"Loading {size:,} nodes into Seatrial")


def _check_whole(seatrial: Stack, nodes: list[Node]) -> None:
    for name, each in (("nodes", 1), ("gpus", fleet.GPUS), ("links", fleet.GPUS)):
        found = checked(seatrial.api.get(f"{name}/?limit=1"))["count"]
        if found != each * len(nodes):
            raise Failed(f"Seatrial has {found:,} {name}, not {each * len(nodes):,}.")
    links = seatrial.api.get(f"links/?node={nodes[-1].name}").text
    if not all(nodes[-1].leaf(rail) in links for rail in _RAILS):
        raise Failed(f"The links of {nodes[-1].name} do not lead to its leaves: {links[:500]}")


def _report(node: Node) -> dict[str, Any]:
    gpus = [
        {
            "index": index,
            "uuid": node.uuid(index),
            "name": fleet.MODEL,
            "serial": node.serial(index),
            "pci_bus_id": f"0000:{index + 1}8:00.0",
            "vbios": node.vbios,
        }
        for index in _RAILS
    ]
    port = {"port": 1, "link_layer": "infiniband", "state": "active", "rate_gbit_s": 400}
    nics = [
        {
            "name": f"mlx5_{rail}",
            "uid": node.guid(rail),
            "pci_bus_id": f"0000:{rail + 1}a:00.0",
            "ports": [port | {"guid": node.guid(rail)}],
        }
        for rail in _RAILS
    ]
    snapshot = {"driver_version": node.driver, "gpus": gpus, "gpus_complete": True, "nics": nics}
    widths = [{"pci_bus_id": nic["pci_bus_id"], "port": 1, "width": 4} for nic in nics]
    snapshot |= {"port_readings": widths}
    return {"name": node.name, "rack": node.rack, "snapshot": snapshot}


def _ibnetdiscover(nodes: list[Node]) -> Iterator[str]:
    """As `ibnetdiscover -p` prints it: each cable from both of its ends."""
    for node in nodes:
        for rail in _RAILS:
            leaf_guid = f"0xfc6a1c03{node.leaf_number(rail):08x}"
            near = f"CA 1 1 {node.guid(rail)}", f"{node.name} mlx5_{rail}"
            far = f"SW 1 {node.leaf_port} {leaf_guid}", f"MF0;{node.leaf(rail)}:MQM9700/U1"
            for a, b in ((near, far), (far, near)):
                yield f"{a[0]} 4x NDR - {b[0]} ( '{a[1]}' - '{b[1]}' )\n"
