"""The engine's lab, with GPUs that break in chosen ways."""

import re
import time
from datetime import timedelta

from django.utils import timezone

from seatrial.changes.formats.plan import Period
from seatrial.changes.services import windows
from seatrial.changes.verification import runs
from seatrial.console import inline_worker
from seatrial.inventory.faults import automatic_holds
from seatrial.repairs import opening
from seatrial.repairs.models import Repair, RepairPolicy
from tests.changes.lab import Lab

SECOND = timedelta(seconds=1)


class Workshop(Lab):
    def ready(self, hosts="gpu1", *, alone_up_to="power_cycle", **traits):
        """Nodes that have a baseline, in a cluster that holds them for faults."""
        self.fleet(hosts, **traits)
        self.start_run(hosts)
        automatic_holds.configure(
            self.operator, self.cluster, enabled=True, max_per_hour=3, max_held=10
        )
        # A simulated BMC needs no credential, so none is set up, and no real one could be dialled.
        bmc = {"power_control": "ipmi", "bmc_address": "127.0.0.{number}"}
        RepairPolicy.objects.create(cluster=self.cluster, alone_up_to=alone_up_to, **bmc)

    def start_run(self, hosts="gpu1"):
        runs.start(self.operator, self.cluster, hosts, "tiny")
        self.work()

    def freeze_for(self, time):
        period = Period(start=timezone.now(), end=timezone.now() + time)
        windows.create(self.operator, self.cluster, "Launch", period, kind="freeze")

    def xid(self, code, name="gpu1", *, read=True, **traits):
        """Its first GPU logs the Xid, and takes on the traits."""
        self.clock.move_to(timezone.now() + SECOND)
        self.alter_gpu(name, **traits)
        with self.host(name).state() as state:
            slot = state.machine.gpus[0].slot.removesuffix(".0")
            state.machine.xids.append((time.time(), f"NVRM: Xid (PCI:{slot}): {code}, pid=1"))
        self.clock.move_to(timezone.now() + SECOND)
        if read:
            self.discover(name)

    def sweep(self, name="gpu1"):
        automatic_holds.sweep()
        opening.sweep()
        return Repair.objects.filter(asset__name=name).first()

    def settle(self, name="gpu1", *, later=None):
        """Sweeps and works. Returns the node's latest repair."""
        if later:
            self.clock.move_to(timezone.now() + later)
        self.sweep()
        self.work()
        return self.sweep(name)

    def turn(self, name="gpu1", *, later):
        self.clock.move_to(timezone.now() + later)
        inline_worker.work_once()
        return self.sweep(name)

    def until(self, state, name="gpu1"):
        """Works until the node's repair has just entered the state."""
        repair = self.sweep(name)
        while repair.state != state:
            assert inline_worker.work_once(), repair.state
            repair.refresh_from_db()
        return repair

    def done_to(self, name="gpu1", *, also=()):
        """What the host itself says that repairs ran on it."""
        kinds = "|".join(["collect", "reset", "reboot", "power_cycle", *also])
        return re.findall(rf"(?m)^(?:RPR-\d+|BMC)/({kinds})", "\n".join(self.history(name)))


def tried(repair):
    return list(repair.attempts.values_list("rung", "outcome"))
