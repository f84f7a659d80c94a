"""How soon a real Slurm has drained a node after its fault is read, among 2,048."""

import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import cache, production
from benchmarks.processes import program
from benchmarks.progress import Failed, note
from benchmarks.results import Result
from benchmarks.stacks import Stack, checked
from tests.rigs.slurm import ControllerAlone
from tests.rigs.sshd import Node, Sshd

NODES, FAULTS = 2048, 10
_XID = "NVRM: Xid (PCI:0000:1a:00): 79, pid=0, name=none, GPU has fallen off the bus."
_PATIENCE_S = 120


def run() -> Iterator[Result]:
    if os.geteuid():
        raise Failed("Slurm's controller gets a network of its own, which takes root.")
    with (
        cache.scratch() as folder,
        Sshd(folder / "ssh", program) as sshd,
        ControllerAlone(program, NODES) as slurm,
        production.stack(workers=2, threads=2) as stack,
    ):
        nodes = [sshd.host(f"gpu{number + 1}", gpus=8) for number in range(FAULTS)]
        for rig in (sshd, slurm):
            rig.configure(Path(stack.environment["SEATRIAL_DATA_DIR"]))
        note(f"Discovering {NODES:,} nodes")
        production.simulate(
            stack, f"put_under_slurm('gpu[1-{FAULTS}]', 'gpu[{FAULTS + 1}-{NODES}]')"
        )
        drained_at = {}
        for number, node in enumerate(nodes):
            time.sleep(number * 0.37)  # so that the faults fall at different points between sweeps
            drained_at[node.name] = _break_and_watch(stack, slurm, node)
        note(production.simulate(stack, "print_how_long_unread()"))
        times = json.loads(production.simulate(stack, "print_times_of_repairs()"))
    for name, at in drained_at.items():
        times[name]["drain"] = at
    for event in ("hold", "drain", "found_empty"):
        seconds = [each[event] - each["read"] for each in times.values()]
        detail = f"the slowest of {FAULTS} faults, whose median is {median(seconds):.1f} s"
        yield Result(f"fault_to_{event}_seconds", max(seconds), detail, at_most=10)


def _break_and_watch(stack: Stack, slurm: Any, node: Node) -> float:
    """Has the console read an Xid. Returns the time at which Slurm first calls the node drained."""
    node.root.write("", {"proc/uptime": "9.00 1.00", "dev/kmsg": f"3,1,9000000,-;{_XID}"})
    checked(stack.api.post("discoveries/", json={"hosts": node.name}), 201)
    deadline = time.monotonic() + _PATIENCE_S
    while not slurm.run("sinfo", "-h", "-n", node.name, "-o", "%T").startswith("drained"):
        if time.monotonic() > deadline:
            raise Failed(f"Slurm did not drain {node.name}.")
        time.sleep(0.2)
    return time.time()
