"""Which procedures can change a node's driver, by where that driver comes from."""

from collections.abc import Collection
from enum import Enum

from seatrial.changes.formats.procedure import Procedure
from seatrial.inventory.models import Asset, SchedulerState, Setting
from seatrial.probe.node_image import PERSISTENT


class DriverOrigin(Enum):
    DISK = "is installed on disk"
    IMAGE = "comes with the node image"
    OPERATOR = "is run by the GPU Operator"

    def takes(self, procedure: Procedure) -> bool:
        if _is_for_operator(procedure):
            return self is DriverOrigin.OPERATOR
        return self is DriverOrigin.DISK or not procedure.installs


def driver_origins(nodes: Collection[Asset]) -> dict[int, DriverOrigin]:
    """By node. The GPU Operator's driver needs nothing of the root, whatever kind that is."""
    roots = Setting.objects.filter(asset__in=nodes, name="root").exclude(value=PERSISTENT)
    pods = SchedulerState.objects.filter(asset__in=nodes, uncordon_risks__isnull=False)
    return {
        **{node.pk: DriverOrigin.DISK for node in nodes},
        **dict.fromkeys(roots.values_list("asset", flat=True), DriverOrigin.IMAGE),
        **dict.fromkeys(pods.values_list("asset", flat=True), DriverOrigin.OPERATOR),
    }


def fitting(procedures: list[Procedure], origins: Collection[DriverOrigin]) -> list[Procedure]:
    """Those that suit all of the origins. One that is written for the GPU Operator comes first."""
    suited = (each for each in procedures if all(origin.takes(each) for origin in origins))
    return sorted(suited, key=_is_for_operator, reverse=True)


def _is_for_operator(procedure: Procedure) -> bool:
    actions = (step.action.name for step in procedure.apply if step.action)
    return "gpu_operator.await_driver" in actions
