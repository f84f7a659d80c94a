"""How a simulated host is set up. The defaults are those of a well-tuned x86 server."""

from typing import Literal

from pydantic import BaseModel

TOPOLOGY_FILE = "/etc/nccl/topology.xml"


class Tuning(BaseModel):
    grace_vm: bool = False
    cmdqv: bool = True
    deep_idle: bool = True
    governor: str = "performance"
    queue_pairs: int | None = 4
    topology_in_containers: bool = True
    job_binding: Literal["local", "unbound", "remote"] = "local"
    peer_memory: bool = True
    peer_memory_at_boot: bool = True  # or else someone loaded it by hand
    peer_memory_noted: bool = False  # by a procedure, to load it again

    def settings(
        self, gpus: list[str], nics: list[str], power_limit_w: int, *, busy: bool
    ) -> dict[str, dict[str, str | None] | None]:
        variables = {"NCCL_TOPO_FILE": TOPOLOGY_FILE}
        if self.queue_pairs:
            variables["NCCL_IB_QPS_PER_CONNECTION"] = str(self.queue_pairs)
        deep = "allowed" if self.deep_idle else "disabled"
        mounted = "passed" if self.topology_in_containers else "not passed"
        found: dict[str, str | dict[str, str]] = {
            "cpu": "intel",
            "platform": "bare metal",
            "kernel_module": "open",
            "smmu_cmdqv": "no SMMU",
            "idle_states": {"POLL": "allowed", "C1": "allowed", "C1E": deep, "C6": deep},
            "idle_options": {},
            "governor": self.governor,
            "numa_nodes": "2",
            "numa_balancing": "0",
            "page_size": "4 KiB",
            "acs": "off",
            "iommu": "passthrough",
            "peer_memory": "nvidia_peermem" if self.peer_memory else {},
            "rdma_adapters": str(len(nics)),
            "gpu_numa_node": {slot: str(int(slot > "0000:80")) for slot in gpus},
            "gpu_pcie_width": dict.fromkeys(gpus, "x16 of x16"),
            "nic_pcie_width": dict.fromkeys(nics, "x16 of x16"),
            "nic_pcie_speed": dict.fromkeys(nics, "32 of 32 GT/s"),
            "persistence_mode": dict.fromkeys(gpus, "on"),
            "power_limit": dict.fromkeys(gpus, f"{power_limit_w} W"),
            "default_power_limit": dict.fromkeys(gpus, f"{power_limit_w} W"),
            "nccl": variables,
            "nccl_topology": {TOPOLOGY_FILE: "5f1d0c7e93ab"},
            "enroot": {"": "installed", TOPOLOGY_FILE: mounted}
            | dict.fromkeys(variables, "passed"),
        }
        if self.grace_vm:
            found |= {
                "cpu": "neoverse-v2",
                "platform": "virtual machine",
                "smmu_cmdqv": "on" if self.cmdqv else "not exposed",
                "idle_states": {},
                "governor": {},
                "page_size": "64 KiB",
                "iommu": "translating",
            }
        if busy:
            found["job_binding"] = dict.fromkeys(gpus, self.job_binding)
        return {
            name: {"": value} if isinstance(value, str) else {**value}
            for name, value in found.items()
        }
