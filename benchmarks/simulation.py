"""Work for simulated nodes. These run beside a stack, by way of `production.python`."""

import json
import secrets
import time
from datetime import timedelta
from importlib.resources import files
from pathlib import Path

from django.conf import settings
from django.utils import timezone

from seatrial.changes.formats.plan import Plan
from seatrial.changes.services import approval, planning
from seatrial.changes.verification import runs
from seatrial.core.actors import Actor
from seatrial.core.models import Role, User
from seatrial.core.services import clusters, people
from seatrial.inventory.connectors.hosts import simulated_fleet_dir
from seatrial.inventory.connectors.simulated.host import SimulatedHost
from seatrial.inventory.connectors.simulated.machine import Machine
from seatrial.inventory.faults import automatic_holds
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Transport
from seatrial.inventory.services import discovery
from seatrial.repairs.models import Repair


def discover(hosts: str, **traits: object) -> None:
    """Make nodes of eight GPUs, and wait until the workers have read them."""
    for name in hostlist.expand(hosts):
        SimulatedHost(simulated_fleet_dir() / name).create(Machine.hgx(name, gpus=8, **traits))
    found = discovery.discover(
        Actor.shell(), clusters.default(), hosts, transport=Transport.SIMULATED, pool="training"
    )
    while unread := found.hosts.exclude(due_at=None).count():
        print(f"{unread:,} nodes to discover", flush=True)
        time.sleep(1)


def start_change(hosts: str, wave: int) -> None:
    """A driver upgrade with a reboot and the suite `quick-pytorch`. Prints its ID."""
    procedure = files("seatrial.console.demo") / "simulated-driver.yaml"
    _shelve("procedures", "simulated-driver", procedure.read_text())
    now = timezone.now()
    plan = {
        "title": "Driver 580",
        "targets": {"hosts": hosts},
        "procedure": "simulated-driver",
        "parameters": {"driver_version": "580.95.05"},
        "rollback": {"scope": "failed"},
        "waves": {"canary": 1, "size": wave},
        "limits": {"max_out": wave},
        "suite": "quick-pytorch",
        "window": {"start": now - timedelta(minutes=1), "end": now + timedelta(days=1)},
    }
    operator, approver = _person(Role.OPERATOR), _person(Role.APPROVER)
    change = planning.create(operator, Plan.from_data(plan))
    planning.submit(operator, change)
    approval.approve(approver, change, revision=change.submitted.number)
    print(change.pk)


def start_run(hosts: str, repeats: int) -> None:
    """One long check on every GPU. Prints each node's stream of samples."""
    check = {"name": "matmul", "repeats": repeats, "timeout_s": 10 * repeats}
    suite = {"version": 1, "name": "long", "title": "Long", "detect_pct": 3, "checks": [check]}
    _shelve("suites", "long", json.dumps(suite))
    run = runs.start(_person(Role.OPERATOR), clusters.default(), hosts, "long")
    participants = run.participants.select_related("asset")
    print(json.dumps({each.asset.name: each.stream for each in participants}))


def time_faults(hosts: str) -> None:
    """Each node in turn loses a GPU. Prints the seconds from the read to its hold and its drain."""
    operator, cluster, names = _person(Role.OPERATOR), clusters.default(), hostlist.expand(hosts)
    most = len(names)
    automatic_holds.configure(operator, cluster, enabled=True, max_per_hour=most, max_held=most)
    seconds: dict[str, list[float]] = {"hold": [], "drain": []}
    for number, name in enumerate(names):
        time.sleep(number * 0.37)  # so that the faults fall at different points between two sweeps
        with SimulatedHost(simulated_fleet_dir() / name).state() as state:
            state.machine.gpus[0].present = False
        discovery.discover(operator, cluster, name)
        drained, deadline = Repair.objects.filter(asset__name=name), time.monotonic() + 120
        while not (repair := drained.exclude(drained_at=None).first()):
            assert time.monotonic() < deadline, f"{name} was not drained"
            time.sleep(0.1)
        assert repair.drained_at
        read_at = repair.faults.get().recorded_at
        seconds["hold"].append(
            (repair.asset.holds.earliest("pk").placed_at - read_at).total_seconds()
        )
        seconds["drain"].append((repair.drained_at - read_at).total_seconds())
    print(json.dumps(seconds))


def _shelve(folder: str, name: str, text: str) -> None:
    path = Path(settings.DATA_DIR) / folder / f"{name}.yaml"
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)


def _person(role: Role) -> Actor:
    if not (user := User.objects.filter(username=role).first()):
        user = people.create_user(Actor.shell(), username=role, password=secrets.token_urlsafe())
        people.grant_role(Actor.shell(), user, role)
    return Actor.of(user)
