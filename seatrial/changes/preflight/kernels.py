"""Blocks a plan whose reboot would start a kernel that the plan does not name."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from django.db.models import F, QuerySet

from seatrial.changes.actions.redfish import ACTIVATIONS
from seatrial.changes.formats.plan import Frozen
from seatrial.changes.formats.stack import Part
from seatrial.changes.formats.steps import StepSpec
from seatrial.changes.preflight.node_traits import of_gpus
from seatrial.core import prepared
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Asset, Setting, Version
from seatrial.probe.node_image import PERSISTENT


def restarts(part: Part) -> bool:
    """Whether it may restart a node, by a script or through the BMC, to apply or to roll back."""

    def resets_host(step: StepSpec) -> bool:
        if step.action and step.action.name.endswith(".power_cycle"):
            return True
        if not (step.action and step.action.name == "redfish.activate"):
            return False
        reset = ACTIVATIONS.get(step.action.input("activation", part.parameters))
        return reset is not None and reset[0] == "ComputerSystem"

    return any(step.reboot or resets_host(step) for step in part.procedure.steps)


def blockers(frozen: Frozen, targets: Sequence[Asset]) -> Iterator[str]:
    if not any(map(restarts, frozen.parts)):
        return
    # The engine asks about each node alone, and nearly always there is nothing to look into.
    if len(targets) == 1 and not _other_kernel_installed(targets[0].pk):
        return
    kernels = _not_yet_running().filter(asset__in=targets).select_related("asset")
    # A provisioner chooses the kernel of these, whatever an earlier probe found in their /boot.
    provisioned = Setting.objects.filter(name="root").exclude(value=PERSISTENT)
    pending = list(kernels.exclude(asset__in=provisioned.values("asset")))
    traits, names = of_gpus([row.asset for row in pending]), defaultdict(list)
    for row in pending:
        own = frozen.stack.on(traits[row.asset_id])
        # A kernel part that is skipped, or that comes after a reboot, does not choose what boots.
        needed = [
            index
            for index, part in enumerate(own.parts)
            if len(own.parts) == 1 or part.new_values.get("kernel") != row.running
        ]
        steps = own.apply_steps(needed)
        rebooted = next((n for n, step in enumerate(steps) if step.spec.reboot), len(steps))
        chosen = any("kernel" in own.parts[step.part].new_values for step in steps[: rebooted + 1])
        if any(restarts(own.parts[index]) for index in needed) and not chosen:
            names[row.installed, row.running].append(row.asset.name)
    for (installed, running), nodes in names.items():
        yield (
            f"The reboot would start kernel {installed} in place of {running}, which is not in "
            f"the plan and which no rollback undoes: {hostlist.fold(nodes)}. Change to it first "
            f"with the procedure kernel; or remove it, or make {running} the boot loader's "
            "default, and discover them again."
        )


def _not_yet_running() -> QuerySet[Version]:
    kernels = Version.objects.filter(component="kernel")
    return kernels.exclude(installed="").exclude(running="").exclude(installed=F("running"))


@prepared.first
def _other_kernel_installed(node_id: int) -> QuerySet[Version, int]:
    return _not_yet_running().filter(asset=node_id).values_list("pk", flat=True)
