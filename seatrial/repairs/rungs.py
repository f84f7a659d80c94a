"""The steps of each rung on one node. Their scripts are in procedures/lib/repair.sh."""

from seatrial.changes import library
from seatrial.changes.formats.steps import Call, StepSpec
from seatrial.core.documents import Document
from seatrial.core.errors import Invalid
from seatrial.inventory.connectors.protocol import Command
from seatrial.inventory.models import Asset, Scheduler
from seatrial.inventory.sources import bmcs
from seatrial.repairs.models import Repair, RepairPolicy, Rung

PowerControl = RepairPolicy.PowerControl

DISRUPTIVE = (Rung.RESET, Rung.REBOOT, Rung.POWER_CYCLE)
_INCLUDE = ("common", "mig", "repair")
_BOOT_S = 1500


class Steps(Document):
    act: list[StepSpec] = []
    # These run however the others end.
    restore: list[StepSpec] = []
    included: str = ""

    def command(self, repair: Repair, spec: StepSpec, label: str) -> Command:
        return Command(
            kind="reboot" if spec.reboot else "script",
            label=f"{repair.reference}/{label}",
            timeout_s=spec.timeout_s,
            script=f"{self.included}\n{spec.run}",
            environment={
                "SEATRIAL_KEY": f"{repair.reference}-{repair.opened_at:%Y%m%dT%H%M%S}",
                "SEATRIAL_NODE": repair.asset.reached_as,
                "BEFORE_MIG_LAYOUT": repair.mig_layout,
            },
        )


def why_not(node: Asset, rung: Rung) -> str:
    """Why the node cannot take this rung, if it cannot."""
    if rung == Rung.RESET:
        gpus = node.devices.gpus().fitted()
        if not gpus.exists():
            return "It has no GPU."
        if gpus.filter(vgpu=True).exists():
            return "A virtual GPU cannot be reset from inside its machine."
    if rung == Rung.POWER_CYCLE and not node.simulated:
        try:
            _power_cycle(node)
        except Invalid as error:
            return str(error)
    return ""


def has_mig(node: Asset) -> bool:
    return node.devices.gpus().fitted().filter(mig_enabled=True).exists()


def steps_of(repair: Repair, rung: Rung) -> Steps:
    node = repair.asset
    if node.simulated:
        run = f"simctl {rung.replace('_', '-')}"
        step = StepSpec(name=rung.label, run=run, reboot=rung != Rung.RESET)
        return Steps(act=[step] if rung in DISRUPTIVE else [])
    in_kubernetes = node.scheduler_states.filter(scheduler=Scheduler.KUBERNETES).exists()
    act, restore = [], []
    if rung == Rung.RESET:
        if in_kubernetes:
            pause = Call(name="gpu_operator.pause_clients")
            act.append(StepSpec(name="Pause the GPU Operator's clients", action=pause))
        act.append(StepSpec(name="Reset the GPUs", run="reset_gpus", timeout_s=600))
    elif rung == Rung.REBOOT:
        act.append(StepSpec(name="Reboot", run="reboot_node", reboot=True, timeout_s=_BOOT_S))
    elif rung == Rung.POWER_CYCLE:
        act.append(StepSpec(name="Cycle the power", action=_power_cycle(node), timeout_s=_BOOT_S))
    if repair.mig_layout:
        restore.append(StepSpec(name="Put the MIG layout back", run='mig_set "$BEFORE_MIG_LAYOUT"'))
    # After every rung, since an earlier one may have failed to.
    if in_kubernetes and (rung == Rung.RESET or repair.attempts.filter(rung=Rung.RESET).exists()):
        name, resume = "Resume the GPU Operator's clients", Call(name="gpu_operator.resume_clients")
        restore.append(StepSpec(name=name, action=resume, timeout_s=60, disruptive=False))
    return Steps(act=act, restore=restore, included=_included())


def collection(node: Asset) -> Steps:
    run = "simctl bug-report" if node.simulated else "bug_report"
    if has_mig(node) and not node.simulated:
        run = f"with_mig_layout {run}"
    # Longer than the script gives nvidia-bug-report.sh, so that what it has by then is sent.
    step = StepSpec(name="Collect evidence", run=run, timeout_s=780, disruptive=False)
    return Steps(act=[step], included="" if node.simulated else _included())


def _included() -> str:
    return "\n".join(map(library.included, _INCLUDE))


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
