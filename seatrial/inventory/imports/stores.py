"""Which kinds of output change the inventory, and how. Every kind is also kept as a report.

A function here runs in the file's transaction, with the actor authorised and the cluster locked.
It refuses the whole file by raising `Refused`, before it writes anything. A dry run calls it too
and then rolls back, so whatever it does outside the database waits for `transaction.on_commit`.
"""

from collections.abc import Callable
from typing import Any

from seatrial.inventory.imports import bulletins, fabric, firmware, gpus, kernel_logs, schedulers
from seatrial.inventory.imports.base import Effect, Incoming

STORES: dict[str, Callable[[Incoming[Any]], Effect]] = {
    "nvidia-smi-xml": gpus.store_report,
    "nvidia-smi-csv": gpus.store_report,
    "nvidia-smi-text": gpus.store_report,
    "nvidia-smi-table": gpus.store_report,
    "nvidia-smi-error": gpus.store_report,
    "nvidia-bug-report": gpus.store_report,
    "slurm-nodes": schedulers.store_slurm,
    "redfish": firmware.store,
    "k8s-nodes": schedulers.store_kubernetes,
    "dcgm-exporter": gpus.store_scrape,
    "ibnetdiscover": fabric.store_subnet,
    "iblinkinfo": fabric.store_subnet,
    "ibstat": fabric.store_ports,
    "nvidia-smi-topo": fabric.store_topology,
    "nvidia-smi-nvlink": fabric.store_nvlinks,
    "csaf": bulletins.store,
    "kernel-log": kernel_logs.store,
    "fabric-manager-log": kernel_logs.store,
}
