"""Work for simulated nodes. These run beside a stack, by way of `production.python`."""

import json
import secrets
import time
from collections.abc import Callable
from datetime import datetime, timedelta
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
from seatrial.inventory.models import Hold, Transport
from seatrial.inventory.services import discovery, sources
from seatrial.inventory.sources.kinds import kind_named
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


def put_under_slurm(over_ssh: str, others: str) -> None:
    """Has Seatrial drain for faults. The others have a simulated node's parts, and are not read."""
    actor, cluster = Actor.shell(), clusters.default()
    discover(others)
    # A scheduler's names are never matched to simulated nodes.
    cluster.assets.update(transport=Transport.NONE)
    found = discovery.discover(actor, cluster, over_ssh, pool="training")
    _wait_until(lambda: not found.hosts.exclude(due_at=None).exists(), "the discovery")
    sources.add(actor, cluster, "slurm", settings={"drain": True})
    unlisted = cluster.assets.nodes().filter(scheduler_states=None)
    _wait_until(lambda: not unlisted.exists(), "Slurm's list of nodes")
    most = found.hosts.count()
    automatic_holds.configure(actor, cluster, enabled=True, max_per_hour=most, max_held=most)


def print_times_of_repairs() -> None:
    """For each node, when its fault was read, when it was held, and when it was found empty."""
    held = Hold.objects.filter(kind=Hold.Kind.FAULT).select_related("asset")
    drained = Repair.objects.exclude(drained_at=None)
    _wait_until(lambda: drained.count() == held.count(), "the repairs")
    times = {
        hold.asset.name: {
            "read": hold.asset.faults.get(pk=hold.cause_id or 0).recorded_at,
            "hold": hold.placed_at,
            "found_empty": drained.get(asset=hold.asset).drained_at,
        }
        for hold in held
    }
    print(json.dumps(times, default=datetime.timestamp))


def print_how_long_unread() -> None:
    nodes, telemetry = (kind_named(kind).interval_minutes for kind in ("nodes", "telemetry"))
    print(f"A fault can go unread for {nodes} min, or {telemetry} min with a telemetry source")


def _wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, f"Gave up waiting for {what}"
        time.sleep(0.5)


def _shelve(folder: str, name: str, text: str) -> None:
    path = Path(settings.DATA_DIR) / folder / f"{name}.yaml"
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)


def _person(role: Role) -> Actor:
    if not (user := User.objects.filter(username=role).first()):
        user = people.create_user(Actor.shell(), username=role, password=secrets.token_urlsafe())
        people.grant_role(Actor.shell(), user, role)
    return Actor.of(user)
