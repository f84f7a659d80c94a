"""The steps of each rung on one node. Their scripts are in procedures/lib/repair.sh."""

from itertools import chain
from typing import Literal, NamedTuple

from seatrial.changes import library
from seatrial.changes.formats.steps import Call, StepSpec
from seatrial.changes.verification import platforms
from seatrial.core.documents import Document
from seatrial.core.errors import Invalid
from seatrial.inventory.connectors.protocol import Command, script_of
from seatrial.inventory.models import Asset, Scheduler
from seatrial.inventory.sources import bmcs
from seatrial.repairs.models import Attempt, Repair, RepairPolicy, Rung

PowerControl = RepairPolicy.PowerControl

DISRUPTIVE = (Rung.RESET, Rung.REBOOT, Rung.POWER_CYCLE)
INCLUDE = ("common", "modules", "rdma", "mig", "repair")
_PEER_MEMORY = ("nvidia_peermem", "nv_peer_mem")
BOOT_S = 1500

Stage = Literal["prepare", "act", "restore"]


class Planned(NamedTuple):
    stage: Stage
    spec: StepSpec


class Steps(Document):
    # If one of these fails, the rung has not been tried.
    prepare: list[StepSpec] = []
    act: list[StepSpec] = []
    # These run however the others end.
    restore: list[StepSpec] = []
    included: str = ""
    platform: list[str] = []

    def in_order(self) -> list[Planned]:
        return [
            *(Planned("prepare", spec) for spec in self.prepare),
            *(Planned("act", spec) for spec in self.act),
            *(Planned("restore", spec) for spec in self.restore),
        ]

    def command(self, repair: Repair, spec: StepSpec, label: str) -> Command:
        variables = {
            # A site's hooks are written for a change.
            "SEATRIAL_CHANGE": repair.reference,
            "SEATRIAL_KEY": f"{repair.reference}-{repair.opened_at:%Y%m%dT%H%M%S}",
            "SEATRIAL_NODE": repair.asset.reached_as,
            "SEATRIAL_PLATFORM": " ".join(self.platform),
            "BEFORE_MIG_LAYOUT": repair.mig_layout,
            "BEFORE_PEER_MEMORY": repair.peer_memory,
        }
        script = script_of([self.included], spec.run)
        return spec.command(f"{repair.reference}/{label}", script, variables)


def why_not(node: Asset, rung: Rung) -> str:
    """Why the node cannot take this rung, if it cannot."""
    if rung == Rung.RESET:
        gpus = node.devices.gpus().fitted()
        if not gpus.exists():
            return "It has no GPU."
        if gpus.filter(vgpu=True).exists():
            return "A virtual GPU cannot be reset from inside its machine."
    if rung == Rung.POWER_CYCLE:
        try:
            _power_cycle(node)
        except Invalid as error:
            return str(error)
    return ""


def has_mig(node: Asset) -> bool:
    return node.devices.gpus().fitted().filter(mig_enabled=True).exists()


def peer_memory(node: Asset) -> str:
    """The modules that it had loaded when it was last read, which may have been by hand."""
    read = node.settings.filter(name="peer_memory").values_list("value", flat=True).first() or ""
    return " ".join(each for each in _PEER_MEMORY if each in read.split(", "))


def steps_of(repair: Repair, rung: Rung) -> Steps:
    node, platform = repair.asset, platforms.of_node(repair.asset)
    # What an earlier rung stopped is restored after every later one, since it may have failed to.
    earlier = repair.attempts.exclude(outcome=Attempt.Outcome.PASSED_OVER)
    taken = {rung, *earlier.values_list("rung", flat=True)}
    prepare, restore = [], _put_back(repair)
    if repair.mig_layout and rung in (Rung.REBOOT, Rung.POWER_CYCLE):
        prepare.append(_quiet("The MIG layout can be put back", "require_host_driver", 30))
    hooks = []
    if not taken.isdisjoint(DISRUPTIVE):
        hooks = library.hooks_for(node.cluster.name, simulated=node.simulated)
    if rung in DISRUPTIVE:
        prepare += chain.from_iterable(hook.silence for hook in hooks)
    if Rung.RESET in taken and node.scheduler_states.filter(scheduler=Scheduler.KUBERNETES):
        if rung == Rung.RESET:
            pause = Call(name="gpu_operator.pause_clients")
            prepare.append(StepSpec(name="Pause the GPU Operator's clients", action=pause))
        name, resume = "Resume the GPU Operator's clients", Call(name="gpu_operator.resume_clients")
        restore.append(StepSpec(name=name, action=resume, timeout_s=60, disruptive=False))
    restore += chain.from_iterable(hook.restore for hook in reversed(hooks))
    if node.unreachable and rung == Rung.POWER_CYCLE:
        prepare = [step for step in prepare if step.action or step.runs_on != "node"]
    return Steps(
        prepare=[step for step in prepare if step.applies_to(platform)],
        act=_acts(node, rung),
        restore=[step for step in restore if step.applies_to(platform)],
        included=_included(),
        platform=platform,
    )


def collection(node: Asset) -> Steps:
    run = "with_mig_layout bug_report" if has_mig(node) else "bug_report"
    # Longer than the script gives nvidia-bug-report.sh, so that what it has by then is sent.
    return Steps(act=[_quiet("Collect evidence", run, 780)], included=_included())


def _acts(node: Asset, rung: Rung) -> list[StepSpec]:
    if rung == Rung.RESET:
        return [StepSpec(name="Reset the GPUs", run="reset_gpus", timeout_s=600)]
    if rung == Rung.REBOOT:
        return [StepSpec(name="Reboot", run="reboot_node", reboot=True, timeout_s=BOOT_S)]
    if rung == Rung.POWER_CYCLE:
        return [StepSpec(name="Cycle the power", action=_power_cycle(node), timeout_s=BOOT_S)]
    return []


def _put_back(repair: Repair) -> list[StepSpec]:
    """What a boot loses. A person or the vendor may have booted the node too."""
    steps = []
    if repair.peer_memory:
        steps.append(_quiet("Peer memory is back", 'reload_installed "$BEFORE_PEER_MEMORY"', 180))
    if repair.mig_layout:
        steps.append(StepSpec(name="Put the MIG layout back", run='mig_set "$BEFORE_MIG_LAYOUT"'))
    return steps


def _quiet(name: str, run: str, timeout_s: int) -> StepSpec:
    return StepSpec(name=name, run=run, timeout_s=timeout_s, disruptive=False)


def _included() -> str:
    return "\n".join(map(library.included, INCLUDE))


def _power_cycle(node: Asset) -> Call:
    policy = RepairPolicy.of(node.cluster)
    login = {"credential": policy.credential}
    if policy.power_control == PowerControl.REDFISH:
        bmcs.url_of(node)
        return Call(name="redfish.power_cycle", inputs=login)
    if policy.power_control == PowerControl.IPMI:
        bmcs.own_address(node, policy.bmc_address)
        return Call(name="ipmi.power_cycle", inputs=login | {"address": policy.bmc_address})
    raise Invalid("The cluster's policy names no way to control the power.")
