"""Faults from a saved kernel log."""

from seatrial.inventory.faults import logs
from seatrial.inventory.formats.kernel_log import KernelLog
from seatrial.inventory.imports.incoming import Effect, Incoming
from seatrial.inventory.models import Fault


def store(incoming: Incoming[KernelLog]) -> Effect:
    if incoming.asset is None:
        note = "To record its faults, import it again and name the node (--node)."
        return Effect(notes=[note] if incoming.output.events else [])
    new = logs.observe_log(incoming.node, incoming.output, at=incoming.at, dated=incoming.dated)
    effect = Effect(changes=[f"+ Fault ({fault.severity}): {fault}" for fault in new])
    if not incoming.dated and any(fault.clock == Fault.Clock.UNDATED for fault in new):
        effect.notes.append(
            "Its lines have no dates, so its faults are dated back from now. The output of "
            "`journalctl -k -o short-iso` has them, and would correct these."
        )
    return effect
