"""Notifies the operators when the breaker trips, since it leaves broken nodes in service."""

from seatrial.core.text import some_lines
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Fault, HoldPolicy
from seatrial.notifications import services
from seatrial.notifications.models import Notice

_DETAILS = 5


def notify_of_trip(policy: HoldPolicy, faults: list[Fault]) -> None:
    event, nodes = Notice.Event.BREAKER_TRIPPED, {fault.asset.name: 0 for fault in faults}
    label = "[Simulated] " if all(fault.asset.simulated for fault in faults) else ""
    lines = [
        policy.tripped_because,
        "No node is held for a fault until an operator resets the breaker.",
        f"Not held, despite a critical fault: {hostlist.fold(nodes)}",
        *some_lines([f"{fault.asset}, {fault}" for fault in faults], _DETAILS),
    ]
    subject = f"{label}{event.label}: {policy}"
    services.write(policy.cluster_id, event, subject, "\n".join(lines), "/faults/", nodes=nodes)
