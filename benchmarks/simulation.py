"""Work for simulated nodes. These run beside a stack, by way of `production.python`."""

import json
import secrets
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from importlib.resources import files
from pathlib import Path

from django.conf import settings
from django.utils import timezone

from seatrial.changes.formats.plan import Plan
from seatrial.changes.models import Change, RehearsedNode
from seatrial.changes.services import approval, planning
from seatrial.changes.verification import runs
from seatrial.core.actors import Actor
from seatrial.core.models import Role, User
from seatrial.core.services import clusters, people
from seatrial.inventory.connectors.hosts import host_of, simulated_fleet_dir
from seatrial.inventory.connectors.simulated.host import SimulatedHost
from seatrial.inventory.connectors.simulated.machine import Machine
from seatrial.inventory.faults import automatic_holds
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Asset, Hold, Transport
from seatrial.inventory.services import discovery, sources
from seatrial.inventory.sources.kinds import kind_named
from seatrial.repairs.models import Repair

# A stand-in for nccl-tests. A GPU node passes only on a check that measures its GPUs.
_INSTANT_ALL_REDUCE = """#!/bin/sh
echo '# nThread 1 nGpus 8 minBytes 1073741824 maxBytes 1073741824 step: 2(factor) validation: 1
# size count type redop root time algbw busbw #wrong time algbw busbw #wrong
1073741824 268435456 float sum -1 4000 268.44 469.76 0 4000 268.44 469.76 0
# Out of bounds values : 0 OK
# Avg bus bandwidth : 469.76'
"""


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
    plan = {
        "title": "Driver 580",
        "targets": {"hosts": hosts},
        "procedure": "simulated-driver",
        "parameters": {"driver_version": "580.95.05"},
        "waves": {"canary": 1, "size": wave},
        "limits": {"max_out": wave},
        "suite": "quick-pytorch",
    }
    change = _submit(plan)
    approve(change.pk)
    print(change.pk)


def connect(hosts: str) -> None:
    """Opens the workers' shared connections and sends the probe, but stores nothing."""
    cluster = clusters.default()
    nodes = [Asset(cluster=cluster, name=name) for name in hostlist.expand(hosts)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda node: host_of(node, Transport.SSH).snapshot(), nodes))


def submit_steps(hosts: str, wave: int, steps: dict[str, str]) -> None:
    """A change of these scripts, whose one check takes no time. Prints its ID once rehearsed."""
    common = {"version": 1, "name": "steps", "title": "Steps"}
    scripts = [{"name": name, "run": script} for name, script in steps.items()]
    procedure = {"risk": "low", "apply": scripts, "rollback": [{"name": "Undo", "run": "true"}]}
    _shelve("procedures", "steps", json.dumps(common | procedure))
    (program := Path(settings.DATA_DIR) / "all_reduce_perf").write_text(_INSTANT_ALL_REDUCE)
    program.chmod(0o755)
    check = {"name": "nccl_tests", "program": str(program), "repeats": 3}
    suite = {"detect_pct": 5, "checks": [check]}
    _shelve("suites", "steps", json.dumps(common | suite))
    plan = {
        "title": "Steps",
        "targets": {"hosts": hosts},
        "procedure": "steps",
        "waves": {"canary": wave, "size": wave},
        "limits": {"max_out": wave},
        "suite": "steps",
    }
    change = _submit(plan)
    waiting = RehearsedNode.objects.filter(state=RehearsedNode.State.WAITING)
    _wait_until(lambda: not waiting.exists(), "the rehearsal")
    print(change.pk)


def approve(pk: int) -> None:
    change = Change.objects.get(pk=pk)
    approval.approve(_person(Role.APPROVER), change, revision=change.submitted.number)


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


def _submit(plan: Mapping[str, object]) -> Change:
    now, operator = timezone.now(), _person(Role.OPERATOR)
    window = {"start": now - timedelta(minutes=1), "end": now + timedelta(days=1)}
    terms = {"rollback": {"scope": "failed"}, "window": window}
    change = planning.create(operator, Plan.from_data({**plan, **terms}))
    _person(Role.APPROVER)  # pre-flight wants someone who could approve it
    planning.submit(operator, change)
    return change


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
