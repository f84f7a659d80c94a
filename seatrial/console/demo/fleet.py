"""Creates the demo's simulated hosts, and some weeks of history for them."""

import shutil
from collections.abc import Callable
from datetime import timedelta

from django.utils import timezone

from seatrial.console.demo import fabric, faults, misconfigurations
from seatrial.console.demo.layout import (
    CURRENT,
    OFED,
    OLD_OFED,
    OLDEST,
    SLOW,
    SLOW_COST,
    SLOW_KERNEL,
    SUBTLE,
    SUBTLE_COST,
    Layout,
)
from seatrial.core.actors import Actor
from seatrial.core.models import Cluster
from seatrial.inventory.connectors.hosts import simulated_fleet_dir
from seatrial.inventory.connectors.simulated.host import SimulatedHost
from seatrial.inventory.connectors.simulated.machine import H100, H200, Machine, SimulatedGpu
from seatrial.inventory.formats import hostlist
from seatrial.inventory.ingest import ingest
from seatrial.inventory.models import Asset, Transport
from seatrial.inventory.services import discovery, nodes

AGE_DAYS = 45


def hosts() -> list[SimulatedHost]:
    simulated = Asset.objects.nodes().filter(transport=Transport.SIMULATED)
    return [_host(node.reached_as) for node in simulated]


def build(operator: Actor, cluster: Cluster, layout: Layout, tell: Callable[[str], None]) -> None:
    # Any hosts that are there were left by an interrupted start.
    shutil.rmtree(simulated_fleet_dir(), ignore_errors=True)
    fabric.create_switches_and_plan(operator, cluster, layout)
    for number, name in enumerate(layout.names, 1):
        _host(name).create(_machine(layout, name))
        node = Asset.objects.create(cluster=cluster, name=name, transport=Transport.SIMULATED)
        _observe(node, days_ago=AGE_DAYS)
        if number % 256 == 0:
            tell(f"Built {number:,} of {layout.size:,} nodes.")
    for rack, names in layout.racks.items():
        nodes.organise(operator, cluster, hostlist.fold(names), rack=rack)
    for pool, names in (("h100", layout.h100), ("h200", layout.h200)):
        if names:
            nodes.organise(operator, cluster, hostlist.fold(names), pool=pool)
    _simulate_history(layout)
    # Reading a node to which nothing has happened would only move its date, and take longer.
    now, simulated = timezone.now(), Asset.objects.nodes().filter(transport=Transport.SIMULATED)
    untouched = simulated.filter(observed_at__lte=now - timedelta(days=AGE_DAYS))
    aged = list(simulated.exclude(pk__in=untouched).values_list("name", flat=True))
    untouched.update(observed_at=now)
    found = discovery.discover(operator, cluster, hostlist.fold(aged))
    for pk in found.hosts.values_list("pk", flat=True):
        discovery.read_host(pk)
    fabric.read(cluster, layout)


def set_pace(pace: float) -> None:
    for host in hosts():
        with host.state() as state:
            state.machine.pace = pace


def _host(name: str) -> SimulatedHost:
    return SimulatedHost(simulated_fleet_dir() / name)


def _machine(layout: Layout, name: str) -> Machine:
    # The last few H100 nodes are still behind, so each has its own version to roll back to.
    driver = OLDEST if name in (*layout.laggards, *layout.behind) else CURRENT
    newer = name in layout.h200
    return Machine.hgx(
        name,
        model=H200 if newer else H100,
        driver=driver,
        driver_installed=driver,
        ofed=OLD_OFED if name in layout.behind else OFED,
        nic_firmware="28.44.1036" if newer else "28.43.2566",
        wiring=fabric.wiring(layout, name),
        driver_costs={SLOW: SLOW_COST, SUBTLE: SUBTLE_COST},
        kernel_costs={SLOW_KERNEL: SLOW_COST},
        tuning=misconfigurations.tuning(layout, name),
    )


def _simulate_history(layout: Layout) -> None:
    """Applies past hardware events, oldest first, and records a snapshot dated at each."""
    repaired, flapping, patched = (layout.names[n % layout.size] for n in (11, 21, 29))
    worn, buggy = (layout.names[n % layout.size] for n in (14, 7))
    apply_event(repaired, 23, faults.fall_off_the_bus)
    apply_event(repaired, 21, _replace_gpu)
    apply_event(worn, 17, faults.memory_error)
    apply_event(worn, 15, Machine.reboot)
    apply_event(flapping, 12, lambda machine: machine.ports_down.append(2))
    apply_event(flapping, 11.9, lambda machine: machine.ports_down.clear())
    apply_event(patched, 6, _patch_kernel)
    if layout.in_repair:
        # On a target, a kernel that waits for a reboot would block the demo's changes.
        apply_event(layout.in_repair, 3, _install_kernel)
        apply_event(
            layout.in_repair, 0.8, lambda machine: machine.gpus[5].links_down.extend([8, 9])
        )
    for place, fault in ((fabric.ERRING, fabric.gather_errors), (fabric.FLAPPING, fabric.flap)):
        apply_event(layout.names[place % layout.size], 0.1, lambda machine: None)
        apply_event(layout.names[place % layout.size], 0.05, fault)
    apply_event(buggy, 0, faults.program_error)
    apply_event(worn, 0, faults.memory_error)


def _replace_gpu(machine: Machine) -> None:
    machine.gpus[3] = SimulatedGpu.made_from(f"{machine.name}/spare", machine.gpus[3].slot)
    machine.reboot()


def _patch_kernel(machine: Machine) -> None:
    machine.kernel = "6.8.0-85-generic"


def _install_kernel(machine: Machine) -> None:
    machine.kernel_installed = "6.8.0-87-generic"


def apply_event(name: str, days_ago: float, event: Callable[[Machine], None]) -> None:
    with _host(name).state() as state:
        event(state.machine)
    _observe(Asset.objects.get(name=name), days_ago)


def _observe(node: Asset, days_ago: float) -> None:
    ingest(node, _host(node.name).snapshot(), at=timezone.now() - timedelta(days=days_ago))
