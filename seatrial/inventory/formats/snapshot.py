"""What a source says about one host. `None` always means "could not see", never "there is none".

Hosts are untrusted, so every field is bounded and stripped of control characters here.
"""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from seatrial.core.text import printable, some
from seatrial.inventory.formats.settings import NONE

# The running version of a daemon that is installed and has no process.
STOPPED = "stopped"
COMPONENTS = {
    "driver": "Driver",
    "fabric_manager": "Fabric manager",
    "imex": "IMEX",
    "cuda": "CUDA",
    "container_toolkit": "Container toolkit",
    "kernel": "Kernel",
    "ofed": "OFED",
    "os": "OS",
    "image": "Node image",
    "vbios": "VBIOS",
    "nic_firmware": "NIC firmware",
    "bios": "BIOS",
    "bmc_firmware": "BMC firmware",
    "hgx_firmware": "HGX firmware",
    "nvswitch_firmware": "NVSwitch firmware",
    "switch_firmware": "Switch firmware",
}
# Only a BMC or the fabric reports these in full, so a procedure needs its own way to read them.
OUT_OF_BAND = ("bmc_firmware", "hgx_firmware", "nvswitch_firmware", "switch_firmware")
PROBED = tuple(name for name in COMPONENTS if name not in OUT_OF_BAND)

_NORMAL_PCI = re.compile(r"[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")


def normalise_pci(address: str) -> str:
    """`00000000:0A:00.0` and `0000:0a:00` both become `0000:0a:00.0`."""
    if _NORMAL_PCI.fullmatch(address):
        return address
    pattern = r"(?:([0-9a-f]{1,8}):)?([0-9a-f]{2}):([0-9a-f]{2})(?:\.([0-7]))?"
    if not (found := re.fullmatch(pattern, address.strip().lower())):
        raise ValueError(f"{address[:40]!r} is not a PCI address")
    domain, bus, device, function = found.groups("0")
    return f"{int(domain, 16):04x}:{bus}:{device}.{function}"


Word = Annotated[str, AfterValidator(lambda text: " ".join(printable(text).split())[:120])]
Sentence = Annotated[str, AfterValidator(lambda text: " ".join(printable(text).split())[:500])]
PciAddress = Annotated[str, AfterValidator(normalise_pci)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Uint32 = Annotated[int, Field(ge=0, lt=2**32)]


class Reported(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class NvLink(Reported):
    link: Count
    active: bool
    peer_kind: Word | None = None  # gpu, switch or cpu
    peer: Word | None = None  # its PCI address


def links_up(links: list[NvLink] | None) -> int:
    return sum(link.active for link in links or [])


class Gpu(Reported):
    index: Count | None = None
    uuid: Word | None = None
    name: Word | None = None
    serial: Word | None = None
    pci_bus_id: PciAddress | None = None
    vbios: Word | None = None
    memory_total_mib: Count | None = None
    mig_enabled: bool | None = None
    ecc_enabled: bool | None = None
    ecc_uncorrected: Count | None = None
    remap_pending: bool | None = None
    remap_failed: bool | None = None
    sram_threshold_exceeded: bool | None = None
    recovery_action: Count | None = None  # a `gpu_health.Recovery`; 0 if it needs none
    # Off the bus or unreachable. Its UUID, PCI address or index says which GPU is meant.
    lost: bool = False
    vgpu: bool | None = None
    power_limit_w: float | None = None
    temperature_c: float | None = None
    memory_temperature_c: float | None = None
    # Empty if the source says that none is up, and does not number them.
    nvlinks: Annotated[list[NvLink], Field(max_length=64)] | None = None
    # State and status in one: not started, in progress, ready, or "failed with" and the error.
    # Empty for a GPU that is on no fabric.
    fabric_state: Word | None = None
    fabric_health_mask: Uint32 | None = None  # see `gpu_health.FabricField`
    fabric_health_summary: Count | None = None  # a `gpu_health.FabricSummary`
    fabric_cluster: Word | None = None  # a UUID, all zeros for a fabric that ends at the node
    fabric_clique: Uint32 | None = None


class MigDevice(Reported):
    gpu_index: Count
    gpu_instance_id: Count
    compute_instance_id: Count = 0
    uuid: Word | None = None
    memory_total_mib: Count | None = None


class NicPort(Reported):
    port: Count
    link_layer: Word | None = None  # infiniband or ethernet
    state: Word | None = None
    physical_state: Word | None = None
    rate_gbit_s: float | None = None
    guid: Word | None = None


class Nic(Reported):
    name: Word
    uid: Word  # node GUID, or permanent MAC address
    pci_bus_id: PciAddress
    model: Word | None = None
    firmware_version: Word | None = None
    ports: list[NicPort] = Field(default=[], max_length=16)


class PciSeat(Reported):
    pci_bus_id: PciAddress
    numa_node: Count | None = None
    cpus: Word | None = None
    ancestry: list[PciAddress] = Field(default=[], max_length=16)  # bridges, from the CPU's down


class Neighbour(Reported):
    """A switch's port, as LLDP tells of it."""

    chassis: Word
    port: Word
    name: Word = ""
    description: Word = ""


class PortReading(Reported):
    pci_bus_id: PciAddress
    port: Count
    width: Count | None = None
    neighbour: Neighbour | None = None
    counters: dict[Word, Annotated[int, Field(ge=0, lt=2**64)]] = Field(default={}, max_length=16)


class Process(Reported):
    pid: Count
    name: Word | None = None
    user: Word | None = None
    holds: Word | None = None  # a device file, if it has that open and runs nothing on a GPU

    def __str__(self) -> str:
        owner = f" of {self.user}" if self.user else ""
        holding = f", holds {self.holds} open" if self.holds else ""
        return f"{self.name or 'a process'} (PID {self.pid}{holding}){owner}"


class Xid(Reported):
    number: int = Field(ge=0, lt=2**63)  # of its record in this boot's kernel log
    age_s: float
    uptime_s: float | None = None  # its stamp in the log
    message: Sentence


class Problem(Reported):
    # no_gpu, no_nvml, driver_not_loaded, library_mismatch, missing_function, gpu_lost, hung,
    # reset_required, no_permission or error
    kind: Word
    subject: Word = ""
    detail: Sentence


class Software(Reported):
    component: Word
    slot: PciAddress | None = None  # for a device's firmware
    installed: Word | None = None
    running: Word | None = None


BySubject = Annotated[dict[Word, Sentence | None], Field(max_length=256)]


class Usage(Reported):
    """The part of a snapshot that decides whether a step may start. It is far quicker to read."""

    boot_id: Word | None = None
    epoch: Word | None = None
    gpu_processes: Annotated[list[Process], Field(max_length=1024)] | None = None
    problems: list[Problem] = Field(default=[], max_length=256)  # with any pending MIG mode

    def why_busy(self) -> str | None:
        if self.gpu_processes is None:
            return "Cannot tell whether anything is using the GPUs"
        if self.gpu_processes:
            return f"GPUs are in use by {some([str(each) for each in self.gpu_processes], 3)}"
        return None


class Snapshot(Reported):
    format: Literal[1] = 1
    hostname: Word | None = None
    time_zone: Word | None = None
    boot_id: Word | None = None
    system_uuid: Word | None = None  # of SMBIOS, as is the serial; only root can read them
    system_serial: Word | None = None
    epoch: Word | None = None
    os: Word | None = None
    architecture: Word | None = None
    kernel: Word | None = None
    driver_version: Word | None = None  # the loaded kernel module
    driver_installed: Word | None = None  # the module on disk
    cuda_version: Word | None = None
    gpus: list[Gpu] = Field(default=[], max_length=128)
    # Whether a GPU that is not in `gpus` is known to be gone.
    gpus_complete: bool = False
    # NVIDIA GPUs on the PCI bus, which show without a driver.
    pci_gpus: Annotated[list[PciAddress], Field(max_length=128)] | None = None
    mig_devices: Annotated[list[MigDevice], Field(max_length=1024)] | None = None
    nics: Annotated[list[Nic], Field(max_length=256)] | None = None
    pci_seats: list[PciSeat] = Field(default=[], max_length=384)
    port_readings: list[PortReading] = Field(default=[], max_length=1024)
    gpu_processes: Annotated[list[Process], Field(max_length=1024)] | None = None
    software: list[Software] = Field(default=[], max_length=512)
    settings: dict[Word, BySubject | None] = Field(default={}, max_length=128)
    xids: Annotated[list[Xid], Field(max_length=1024)] | None = None
    problems: list[Problem] = Field(default=[], max_length=256)

    def usage(self) -> Usage:
        return Usage.model_construct(**{name: getattr(self, name) for name in Usage.model_fields})

    def why_busy(self) -> str | None:
        return self.usage().why_busy()

    def running(self, component: str) -> str | None:
        """The running version. Devices that differ give a list, which equals no single version."""
        by_component: dict[str, list[str | None]] = {
            "driver": [self.driver_version],
            "cuda": [self.cuda_version],
            "kernel": [self.kernel],
            "os": [self.os],
            "vbios": [gpu.vbios for gpu in self.gpus],
            "nic_firmware": [
                nic.firmware_version for nic in self.nics or [] if nic.firmware_version
            ],
        }
        others = [each.running for each in self.software if each.component == component]
        versions = by_component.get(component, others)
        if not versions or not all(versions) or {NONE, STOPPED} & set(versions):
            return None
        return ",".join(sorted({version for version in versions if version}))
