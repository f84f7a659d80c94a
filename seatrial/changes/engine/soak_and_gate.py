"""Between waves: the soak, in which a new fault stops the change, and the manual gate."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django.utils import timezone

from seatrial.changes import notices, states
from seatrial.changes.engine import units
from seatrial.changes.models import Change, Soak, Target, Wave
from seatrial.changes.unit_transitions import CHANGED, Phase
from seatrial.changes.wave_transitions import WaveSignal
from seatrial.core import leases, time_zones
from seatrial.core.actors import Actor
from seatrial.core.leases import Lease, Wait
from seatrial.inventory.connectors.hosts import host_of
from seatrial.inventory.connectors.protocol import HostError
from seatrial.inventory.formats import hostlist, xid_catalog
from seatrial.inventory.formats.snapshot import Snapshot
from seatrial.inventory.ingest import ingest, note_unreachable
from seatrial.inventory.models import Asset, Device, Hold, Port
from seatrial.inventory.services import holds

LOOK_EVERY = timedelta(minutes=2)
SILENT_FOR = timedelta(minutes=10)
_UNREACHABLE = "Cannot reach it"


def start_or_check_soak(change: Change, wave: Wave) -> bool:
    """Starts or checks a finished wave's soak, under the lock. True if the wave cannot close."""
    if not (minutes := change.submitted.frozen.plan.waves.soak_minutes):
        return False
    if wave.state != Wave.State.SOAKING:
        states.move_waves([wave], WaveSignal.SOAK)
        until = timezone.now() + timedelta(minutes=minutes)
        changed = change.targets.filter(unit__wave=wave, unit__result__in=CHANGED)
        Soak.objects.bulk_create(
            Soak(wave=wave, target=target, until=until, healthy=_health_figures(target.asset))
            for target in changed.select_related("asset")
        )
        leases.wake(wave.soaks.all())
        notices.notify_of_returns(change)
    if faulty := wave.soaks.filter(state=Soak.State.FAULTY).first():
        units.halt(change, wave, f"A new fault in the soak of “{wave}”. {faulty}")
        return True
    return wave.soaks.filter(state=Soak.State.WATCHING).exists()


def why_waiting(wave: Wave) -> str:
    soak = wave.soaks.first() if wave.state == Wave.State.SOAKING else None
    return f"“{wave}” soaks until {time_zones.site_time(soak.until)}" if soak else ""


def found_fault(change: Change) -> bool:
    return Soak.objects.filter(wave__change=change, state=Soak.State.FAULTY).exists()


def watched(cluster_id: int) -> dict[int, str]:
    """Why each soaking node must wait: another change on it would be mistaken for a fault."""
    soaks = Soak.objects.filter(
        wave__change__cluster=cluster_id, wave__state=Wave.State.SOAKING, state=Soak.State.WATCHING
    )
    pairs = soaks.values_list("target__asset", "target__change")
    return {node: f"It is in the soak of CHG-{change}" for node, change in pairs}


def stop_at_gate(change: Change, wave: Wave) -> None:
    """Pauses after a closed wave if the plan has a gate there, or the soak missed some nodes."""
    if not change.started_at:
        return
    gate, blind = change.submitted.frozen.plan.waves.gate, _unobserved_nodes(wave)
    if not change.units.filter(phase=Phase.PENDING).exists():
        if blind:
            states.record(Actor.system(), change, "soak", blind)
    elif blind or gate == "every" or (gate == "canary" and wave.number == 0):
        why = blind or f"“{wave}” is done, and the plan has a gate here."
        states.pause_for(change, f"{why} Resume to start the next wave.")


def _unobserved_nodes(wave: Wave) -> str:
    unseen = defaultdict(list)
    blind = wave.soaks.filter(state=Soak.State.UNKNOWN)
    for why, name in blind.values_list("detail", "target__asset__name"):
        unseen[why].append(name)
    return " ".join(f"The soak {why} {hostlist.fold(names)}." for why, names in unseen.items())


def watch(pk: int) -> None:
    leases.work(Soak.objects.select_related("wave", "target__unit", "target__asset"), pk, _turn)


def _turn(lease: Lease[Soak]) -> None:
    soak, node, now = lease.row, lease.row.target.asset, timezone.now()
    if soak.wave.state != Wave.State.SOAKING or soak.target.unit.reverted:
        lease.finish()
        return
    if Hold.objects.active().filter(asset=node, kind=Hold.Kind.CHANGE).exists():
        # Whatever it shows now is the doing of a rollback, or of another change.
        raise Wait("A change is at work on it", LOOK_EVERY.total_seconds())
    if Target.objects.filter(asset=node, touched_at__gt=soak.target.touched_at).exists():
        _finish(lease, Soak.State.UNKNOWN, "was cut short by another change on")
        return
    try:
        snapshot = host_of(node).snapshot()
    except HostError as error:
        with lease.commit():
            note_unreachable(node, str(error))
        since = soak.activity_since if soak.activity == _UNREACHABLE else None
        if since is None or now < since + SILENT_FOR:
            raise Wait(_UNREACHABLE, 30) from None
        _finish(lease, Soak.State.FAULTY, "It stopped answering.")
        return
    with lease.commit():
        ingest(node, snapshot, at=now)
    if faults := list(_faults(soak, snapshot)):
        _finish(lease, Soak.State.FAULTY, f"{'; '.join(faults[:3])}.")
    elif now < soak.until:
        raise Wait("Soaking", min(LOOK_EVERY, soak.until - now).total_seconds())
    elif snapshot.xids is None and node.gpu_count:
        _finish(lease, Soak.State.UNKNOWN, "could not read the kernel's log of")
    else:
        _finish(lease, Soak.State.CLEAN)


def _faults(soak: Soak, snapshot: Snapshot) -> Iterator[str]:
    node, then = soak.target.asset, soak.healthy
    found = _health_figures(node)
    if node.impairment and then["whole"]:
        yield node.impairment
    if found["boot"] != then["boot"]:
        yield "It rebooted"
    if found["ecc_errors"] > then["ecc_errors"]:
        yield "A GPU has new uncorrected ECC errors"
    for key, noun in (("nvlinks", "NVLinks"), ("ports", "network ports")):
        if found[key] < then[key]:
            yield f"{found[key]} of its {then[key]} {noun} are up"
    in_service = (timezone.now() - soak.target.unit.since).total_seconds()
    harms = xid_catalog.gate_failures(snapshot.xids or [])
    yield from dict.fromkeys(words for record, words in harms if record.age_s < in_service)


def _health_figures(node: Asset) -> dict[str, Any]:
    """The node's health figures, to compare at the start of the soak and during it."""
    gpus = list(Device.objects.gpus().fitted().filter(asset=node))
    return {
        "whole": not node.impairment,
        "boot": node.host_identity,
        "ecc_errors": sum(gpu.ecc_uncorrected or 0 for gpu in gpus),
        "nvlinks": sum(gpu.active_nvlinks for gpu in gpus),
        "ports": Port.objects.filter(asset=node, device__kind="nic", state="active").count(),
    }


def _finish(lease: Lease[Soak], state: str, detail: str = "") -> None:
    target = lease.row.target
    with lease.commit():
        if state == Soak.State.FAULTY:
            why = f"A new fault after CHG-{target.change_id}. {detail}"
            holds.place_quarantine(target.asset, Hold.Kind.CHANGE, target.change_id, why)
        lease.finish(state=state, detail=detail)
        leases.enqueue(Change.task, target.change_id)
