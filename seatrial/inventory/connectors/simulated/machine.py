"""What a simulated host is made of, and what it reports about itself."""

import random
import time
import uuid
from functools import cache
from typing import Literal, Self, get_args

from pydantic import BaseModel, Field

from seatrial.inventory.connectors.simulated.tuning import Tuning
from seatrial.inventory.connectors.simulated.wiring import Wiring
from seatrial.inventory.formats.snapshot import (
    STOPPED,
    Gpu,
    MigDevice,
    Nic,
    NicPort,
    NvLink,
    Process,
    Snapshot,
    Software,
    Xid,
)


class GpuModel(BaseModel):
    name: str
    memory_mib: int
    vbios: str
    power_limit_w: int
    nvlinks: int
    figures: dict[str, float]
    fabric_service: str = "fabric_manager"


H100 = GpuModel(
    name="NVIDIA H100 80GB HBM3",
    memory_mib=81559,
    vbios="96.00.99.00.0D",
    power_limit_w=700,
    nvlinks=18,
    figures={"matmul": 690, "memory_bandwidth": 2980},
)
H200 = GpuModel(
    name="NVIDIA H200",
    memory_mib=143771,
    vbios="96.00.A5.00.03",
    power_limit_w=700,
    nvlinks=18,
    figures={"matmul": 700, "memory_bandwidth": 4250},
)
GB200 = GpuModel(
    name="NVIDIA GB200",
    memory_mib=189471,
    vbios="97.00.82.00.5F",
    power_limit_w=1200,
    nvlinks=18,
    figures={"matmul": 1600, "memory_bandwidth": 7100},
    fabric_service="imex",
)
_GPU_BUSES = ("18", "2a", "3a", "5d", "9a", "ab", "ba", "db")
_NIC_BUSES = ("19", "3b", "9b", "bb")


Remedy = Literal["reset", "reboot", "power-cycle"]


class SimulatedGpu(BaseModel):
    uuid: str
    serial: str
    slot: str
    speed: float  # relative to its model's figures
    present: bool = True
    throttled: bool = False
    wrong_results: bool = False
    links_down: list[int] = []
    ecc_uncorrected: int = 0
    remap_pending: bool = False
    remap_failed: bool = False
    mig_mib: list[int] | None = None  # its instances, if it is in MIG mode
    # The least that brings it back from being absent, wrong or slowed. With none, nothing does.
    mended_by: Remedy | None = None
    slowed_by: float = 0  # the share of its speed that it has lost

    @classmethod
    def made_from(cls, seed: str, slot: str) -> Self:
        rng = random.Random(f"{seed}/{slot}")
        return cls(
            uuid=f"GPU-{uuid.UUID(int=rng.getrandbits(128))}",
            serial=f"SIM{rng.randrange(10**10):010}",
            slot=slot,
            speed=rng.gauss(1, 0.006),
        )


class Network(BaseModel):
    """How it does with other nodes. Speeds are against the full speed."""

    speed: float = 1
    rail_speeds: dict[str, float] = {}
    fault: Literal["hang", "wrong", "killed", "no_torch"] | None = None
    drivers_without_rdma: list[str] = []
    drivers_without_gpudirect: list[str] = []


class Machine(BaseModel):
    name: str
    model: GpuModel = H100
    gpus: list[SimulatedGpu] = []
    driver: str = "570.172.08"
    driver_installed: str = "570.172.08"
    operator_has_driver: bool = False
    kernel: str = "6.8.0-79-generic"
    kernel_installed: str | None = None  # if not the running one
    ofed: str | None = None  # None for the kernel's own modules
    ofed_installed: str | None = None  # if not the running one
    tuning: Tuning = Tuning()
    nic_firmware: str = "28.43.2566"
    nic_firmware_flashed: str | None = None  # it runs after the next reboot
    ports_down: list[int] = []
    wiring: Wiring = Wiring()
    network: Network = Network()
    processes: list[Process] = []
    scheduler_daemons: list[str] = []
    # What a rehearsal will not find: "torch", "cuda", a program, a container runtime or an image.
    not_installed: list[str] = []
    reachable: bool = True
    # The share of matrix throughput that each driver, or kernel, loses on this host.
    driver_costs: dict[str, float] = {}
    kernel_costs: dict[str, float] = {}
    drivers_that_break_nccl: list[str] = []
    fabric_ready: bool = True
    xids: list[tuple[float, str]] = []  # lines of the kernel's log, each with its Unix time
    noise: float = 0.003
    # How far each GPU's level moves from run to run. None is as far as its samples, as on an H200.
    drift: float | None = None
    # Real seconds to a simulated second. At 0 every step ends at once.
    pace: float = 0
    boot_id: str = Field(default_factory=lambda: str(uuid.uuid4()))
    epoch: str = Field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def hgx(cls, name: str, *, gpus: int = 8, **traits: object) -> Self:
        fitted = [SimulatedGpu.made_from(name, f"0000:{bus}:00.0") for bus in _GPU_BUSES[:gpus]]
        return cls.model_validate({"name": name, "gpus": fitted, **traits})

    @property
    def rails(self) -> list[str]:
        return [f"mlx5_{index}" for index in range(len(_NIC_BUSES))]

    def drifted(self, run: str) -> Self:
        """A copy whose GPUs have the speeds that they show in that run."""
        rng = random.Random(f"{self.name}/{run}/drift")
        drift = self.noise if self.drift is None else self.drift
        gpus = [
            gpu.model_copy(
                update={"speed": gpu.speed * (1 - gpu.slowed_by) * rng.lognormvariate(0, drift)}
            )
            for gpu in self.gpus
        ]
        return self.model_copy(update={"gpus": gpus})

    def reboot(self, remedy: Remedy = "reboot") -> None:
        self.boot_id = str(uuid.uuid4())
        self.driver = self.driver_installed
        self.kernel = self.kernel_installed or self.kernel
        self.ofed = self.ofed_installed or self.ofed
        self.nic_firmware = self.nic_firmware_flashed or self.nic_firmware
        self.processes, self.xids = [], []
        self.tuning.peer_memory &= self.tuning.peer_memory_at_boot
        self.reset_gpus(remedy)

    def reset_gpus(self, remedy: Remedy = "reset") -> None:
        enough = get_args(Remedy)[: get_args(Remedy).index(remedy) + 1]
        for gpu in self.gpus:
            if gpu.mended_by in enough:
                gpu.present, gpu.wrong_results, gpu.slowed_by, gpu.mended_by = True, False, 0, None
            gpu.ecc_uncorrected, gpu.remap_pending = 0, False
            gpu.mig_mib = gpu.mig_mib and []  # the mode lasts, and its instances do not

    def logged_xids(self) -> list[Xid]:
        return [
            Xid(number=number, age_s=time.time() - at, message=message)
            for number, (at, message) in enumerate(self.xids)
        ]

    def snapshot(self) -> Snapshot:
        present = [gpu for gpu in self.gpus if gpu.present]
        ofed = Software(
            component="ofed", installed=self.ofed_installed or self.ofed, running=self.ofed
        )
        snapshot = Snapshot(
            hostname=self.name,
            boot_id=self.boot_id,
            epoch=self.epoch,
            os="Ubuntu 24.04.3 LTS",
            architecture="aarch64" if self.tuning.grace_vm else "x86_64",
            kernel=self.kernel,
            driver_version=self.driver,
            driver_installed=self.driver_installed,
            cuda_version={"570": "12.8", "580": "13.0", "595": "13.2"}.get(self.driver[:3]),
            gpus=[self._gpu(index, gpu) for index, gpu in enumerate(present)],
            gpus_complete=True,
            pci_gpus=[gpu.slot for gpu in present],
            mig_devices=[
                MigDevice(
                    gpu_index=index,
                    gpu_instance_id=number,
                    uuid=f"MIG-{gpu.uuid[4:]}-{number}",
                    memory_total_mib=mib,
                )
                for index, gpu in enumerate(present)
                for number, mib in enumerate(gpu.mig_mib or [], 1)
            ],
            nics=[self._nic(index, bus) for index, bus in enumerate(_NIC_BUSES)],
            gpu_processes=self.processes,
            xids=self.logged_xids(),
            software=[
                Software(
                    component=self.model.fabric_service,
                    installed=self.driver_installed,
                    running=self.driver if self.fabric_ready else STOPPED,
                ),
                Software(component="container_toolkit", installed="1.17.8", running="1.17.8"),
                Software(component="kernel", installed=self.kernel_installed or self.kernel),
                Software(component="bios", running="2.7.5"),
                *([ofed] if self.ofed else []),
            ],
            settings=self.tuning.settings(
                [gpu.slot for gpu in present],
                [f"0000:{bus}:00.0" for bus in _NIC_BUSES],
                self.model.power_limit_w,
                busy=bool(self.processes),
            )
            | {"scheduler_daemons": dict.fromkeys(self.scheduler_daemons, "running")},
        )
        return self.wiring.complete(snapshot)

    def _gpu(self, index: int, gpu: SimulatedGpu) -> Gpu:
        return Gpu(
            index=index,
            uuid=gpu.uuid,
            name=self.model.name,
            serial=gpu.serial,
            pci_bus_id=gpu.slot,
            vbios=self.model.vbios,
            memory_total_mib=self.model.memory_mib,
            mig_enabled=gpu.mig_mib is not None,
            ecc_enabled=True,
            ecc_uncorrected=gpu.ecc_uncorrected,
            remap_pending=gpu.remap_pending,
            remap_failed=gpu.remap_failed,
            vgpu=False,
            power_limit_w=self.model.power_limit_w,
            nvlinks=[
                _nvlink(link, link not in gpu.links_down) for link in range(self.model.nvlinks)
            ],
        )

    def _nic(self, index: int, bus: str) -> Nic:
        guid = f"0x02{random.Random(f'{self.name}/{bus}').getrandbits(56):014x}"
        up = index not in self.ports_down
        port = NicPort(
            port=1,
            link_layer="infiniband",
            state="active" if up else "down",
            physical_state="linkup" if up else "polling",
            rate_gbit_s=400,
            guid=guid,
        )
        return Nic(
            name=f"mlx5_{index}",
            uid=guid,
            pci_bus_id=f"0000:{bus}:00.0",
            model="ConnectX-7",
            firmware_version=self.nic_firmware,
            ports=[port],
        )


@cache
def _nvlink(link: int, active: bool) -> NvLink:
    if not active:
        return NvLink(link=link, active=False)
    return NvLink(link=link, active=True, peer_kind="switch", peer=f"0000:0{5 + link % 4}:00.0")
