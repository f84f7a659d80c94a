"""Nodes whose GPUs keep breaking, and the person who allows whatever their repairs ask."""

import math
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from random import Random
from typing import get_args

from chaos import hosts
from chaos.evidence import Execution
from chaos.evidence import Repair as RepairEvidence
from seatrial.changes.verification import runs
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict
from seatrial.core.services import clusters
from seatrial.inventory.connectors.simulated.host import BY_BMC
from seatrial.inventory.connectors.simulated.machine import Remedy
from seatrial.inventory.faults import automatic_holds
from seatrial.inventory.models import Asset, DiscoveryHost, Fault, Hold, Transport
from seatrial.inventory.services import discovery
from seatrial.repairs import services
from seatrial.repairs.models import Attempt, Repair, RepairPolicy, Rung

POOL, _HOSTS = "bay", 3


class RepairBay:
    """Its hosts are in no change, so every step on them after their baseline is a repair's."""

    def __init__(self, folder: Path, operator: Actor, seed: int) -> None:
        names = [f"{POOL}{number + 1}" for number in range(_HOSTS)]
        self.hosts = {name: hosts.Simulated(folder / name, 0, sensitive=False) for name in names}
        self._operator, self._chance = operator, Random(f"{seed}/{POOL}")
        self._cluster = clusters.default()
        automatic_holds.configure(
            operator, self._cluster, enabled=True, max_per_hour=10_000, max_held=_HOSTS
        )
        # A simulated BMC needs no credential. With none, no real one can be dialled.
        RepairPolicy.objects.create(
            cluster=self._cluster,
            alone_up_to=RepairPolicy.Limit.REBOOT,
            power_control=RepairPolicy.PowerControl.IPMI,
            bmc_address="{name}-bmc",
        )
        self._read(",".join(names))

    def is_quiet(self) -> bool:
        unread = DiscoveryHost.objects.filter(name__in=self.hosts).exclude(due_at=None)
        faults = Fault.objects.open().filter(asset__name__in=self.hosts)
        repairs = Repair.objects.open().filter(asset__name__in=self.hosts)
        held = Hold.objects.active().filter(asset__name__in=self.hosts)
        return not any(each.exists() for each in (unread, faults, held, repairs))

    def tend(self, *, more: bool) -> int:
        """With `more`, each node that is in service breaks again. Returns how often it answered."""
        for node in Asset.objects.filter(name__in=self.hosts) if more else []:
            if node.holds.active().exists() or node.faults.open().exists():
                continue
            if node.baselines.exists():
                self.hosts[node.name].break_gpu(self._chance.choice(get_args(Remedy)))
                self._read(node.name)
            elif not node.participations.exclude(state="done").exists():
                runs.start(self._operator, self._cluster, node.name, "matmul")
        waiting = list(Repair.objects.needing_a_person().filter(asset__name__in=self.hosts))
        for repair in waiting:
            # There is no vendor here, so a node that is due for one gets another rung.
            other = self._chance.choice([Rung.RESET, Rung.REBOOT, Rung.POWER_CYCLE])
            rung = other if repair.next_rung == Rung.VENDOR else repair.next_rung
            try:
                services.allow(self._operator, repair, rung, unseen=True)
            except Conflict:
                continue
        return len(waiting)

    def evidence(self) -> list[RepairEvidence]:
        found = []
        journals = {
            name: list(map(_attributed, each.journal())) for name, each in self.hosts.items()
        }
        for repair in Repair.objects.filter(asset__name__in=self.hosts).select_related("asset"):
            owners = [repair.reference]
            owners += [f"RUN-{pk}" for pk in repair.attempts.values_list("runs", flat=True)]
            journal = journals[repair.asset.name]
            holds = repair.asset.holds.filter(kind=Hold.Kind.REPAIR, cause_id=repair.pk)
            found.append(
                RepairEvidence(
                    repair.reference,
                    repair.state,
                    steps=[each for each in journal if each.label.partition("/")[0] in owners],
                    baseline=next(e.figures for e in journal if e.figures and e.succeeded),
                    held=[
                        (start.timestamp(), end.timestamp() if end else math.inf)
                        for start, end in holds.values_list("placed_at", "released_at")
                    ],
                )
            )
        return found

    def _read(self, names: str) -> None:
        discovery.discover(
            self._operator, self._cluster, names, transport=Transport.SIMULATED, pool=POOL
        )


def _attributed(execution: Execution) -> Execution:
    """A BMC knows no step's ID, so a power cycle counts against the attempt that last began."""
    if not execution.label.startswith(BY_BMC):
        return execution
    at = datetime.fromtimestamp(execution.started_at, UTC)
    begun = Attempt.objects.filter(repair__asset__name=execution.host, started_at__lte=at)
    attempt = begun.filter(rung=Rung.POWER_CYCLE).latest("pk")
    return replace(execution, label=f"{attempt.repair.reference}/power_cycle-{attempt.pk}")
