"""Doing due work in the calling thread, with no broker: for seeding the demo, and for tests."""

from collections.abc import Callable

from seatrial.changes import rehearsals
from seatrial.changes.engine import phases, rereading, rollout, soaking
from seatrial.changes.models import (
    Change,
    CrossCheck,
    Notice,
    Participant,
    RehearsedNode,
    Reread,
    Soak,
    Target,
    Trial,
)
from seatrial.changes.notices import outbox
from seatrial.changes.verification import runs
from seatrial.changes.verification.across import leading, trials
from seatrial.core import leases
from seatrial.core.models import Leased
from seatrial.health.incidents import bundles
from seatrial.health.models import Bundle
from seatrial.inventory import discovery
from seatrial.inventory.models import DiscoveryHost, Reconciler
from seatrial.inventory.scheduling import reconciler

_TURNS: dict[type[Leased], Callable[[int], None]] = {
    Reread: rereading.reread_node,
    DiscoveryHost: discovery.read_host,
    Reconciler: reconciler.reconcile,
    Bundle: bundles.work_on_bundle,
    Notice: outbox.send,
    RehearsedNode: rehearsals.rehearse_node,
    Soak: soaking.watch,
    Target: phases.work_on_target,
    Participant: runs.work_on_participant,
    CrossCheck: leading.work_on_cross_check,
    Trial: trials.work_on_trial,
}


def work_once() -> bool:
    """Advance each live change, then take a turn on each due row. Returns whether any was due."""
    for pk in Change.objects.live().values_list("pk", flat=True):
        rollout.advance(pk)
    busy = leases.with_due_rows()
    turns = [
        (turn, pk)
        for model, turn in _TURNS.items()
        if model in busy
        for pk in leases.due(model).values_list("pk", flat=True)
    ]
    for turn, pk in turns:
        turn(pk)
    return bool(turns)


def work_until_idle() -> None:
    while work_once():
        pass
