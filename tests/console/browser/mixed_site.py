"""Fills a data directory with simulated H100 nodes, one of them busy, and a GB200 domain."""

import subprocess
import sys
from collections import defaultdict
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from tests.paths import ROOT
from tests.rigs.console import Console

H100S, TRAYS, BUSY = "h[1-3]", "tray[1-2]", "h3"
FIRMWARE = "28.44.1036"
NIC_PROCEDURE = {
    "name": "simulated-nic",
    "title": "NIC firmware (simulated)",
    "parameters": {"firmware": {"type": "version"}},
    "components": {"nic_firmware": {"expect": "firmware"}},
    **{
        steps: [
            {"name": "Flash", "run": f"simctl flash-nics {version}"},
            {"name": "Reboot", "run": "simctl reboot", "reboot": True},
        ]
        for steps, version in (("apply", "$PARAM_FIRMWARE"), ("rollback", "$BEFORE_NIC_FIRMWARE"))
    },
}


@contextmanager
def served(data_dir):
    from tests.world import PASSWORD

    with Console(data_dir) as console:
        subprocess.run([sys.executable, "-m", __name__], env=console.env, cwd=ROOT, check=True)
        console.serve().passwords = defaultdict(lambda: PASSWORD)
        yield console


def plan(hosts, starts_in=timedelta()):
    from tests.world import GOOD

    start = datetime.now(UTC) + starts_in
    return {
        "title": "Driver",
        "targets": {"hosts": hosts},
        "procedure": "simulated-driver",
        "parameters": {"driver_version": GOOD},
        "rollback": {"scope": "failed"},
        "suite": "tiny",
        "window": {"start": start.isoformat(), "end": (start + timedelta(days=1)).isoformat()},
    }


def main():
    from seatrial.console.cli import boot

    boot.console()
    from django.conf import settings

    from seatrial.inventory.connectors.simulated.machine import GB200
    from seatrial.inventory.services import nodes
    from tests.changes.lab import JOB, SUITE
    from tests.world import World

    world = World(settings.DATA_DIR, None)
    world.procedure(**NIC_PROCEDURE)
    world.add_to_library("suites", SUITE | {"retries": 2})
    world.fleet(H100S, pool="h100", team=world.team, noise=0.001)
    world.fleet(TRAYS, pool="gb200", team=world.other_team, model=GB200, noise=0.001)
    nodes.organise(world.operator, world.cluster, TRAYS, nvlink_domain="nvl1")
    world.alter(BUSY, processes=JOB)


if __name__ == "__main__":
    main()
