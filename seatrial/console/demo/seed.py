"""Seeds a new demo, by calling the services as the demo's own users."""

import math
from collections.abc import Callable
from datetime import datetime, time, timedelta
from importlib.resources import files
from zoneinfo import ZoneInfo

from django.conf import settings
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.db import transaction
from django.utils import timezone

from seatrial.changes.formats.plan import Period, Plan
from seatrial.changes.models import Change
from seatrial.changes.services import approval, planning, windows
from seatrial.changes.verification import runs
from seatrial.console import inline_worker
from seatrial.console.demo import bulletin, faults, fleet, jobs, repairs, workloads
from seatrial.console.demo.layout import (
    CURRENT,
    GOOD,
    KERNEL,
    NEW_FIRMWARE,
    OFED,
    OWNED_TEAM,
    SLOW,
    SLOW_KERNEL,
    TEAMS,
    TOOLKIT,
    Layout,
)
from seatrial.core import audit, demo
from seatrial.core.actors import Actor
from seatrial.core.models import Cluster, Role, Team, User
from seatrial.core.services import clusters, people
from seatrial.core.text import count
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Asset, Pool
from seatrial.inventory.services import allocations, holds, nodes

ROLES = {
    "admin": Role.ADMIN,
    "operator": Role.OPERATOR,
    "approver": Role.APPROVER,
    "owner": Role.TEAM_OWNER,
    "viewer": Role.VIEWER,
}
STACK_TITLE = "Quarterly update: adapter firmware, kernel and driver"
STACK = [
    {"name": "simulated-nic-firmware", "parameters": {"firmware_version": NEW_FIRMWARE}},
    {"name": "simulated-kernel", "parameters": {"release": SLOW_KERNEL}},
    {"name": "simulated-driver", "parameters": {"driver_version": GOOD}},
]
OPEN_WINDOW = "Any time (demo)"
REPAIR = "Two NVLinks of GPU 5 are down. Waiting for the vendor."


def acting(username: str) -> Actor:
    return Actor.of(User.objects.get(username=username))


@transaction.atomic
def plant(
    layout: Layout, passwords: dict[str, str], *, with_hold: bool, tell: Callable[[str], None]
) -> None:
    """Seeds the demo in one transaction, so that an interrupted start leaves no rows behind."""
    cluster = clusters.default()
    _add_people(passwords)
    admin, operator = acting("admin"), acting("operator")
    fleet.build(operator, cluster, layout, tell)
    _allocate(admin, cluster, layout)
    workloads.plant(layout)
    jobs.plant(admin, acting("owner"), cluster, layout)
    _install_procedures()
    _fill_calendar(operator, cluster)
    faults.open_incident(operator)
    _run_earlier_work(operator, cluster, layout)
    repairs.plant(admin, operator, cluster, layout)
    # Only now, since no node that is off its pool's new standard would be accepted.
    _configure_pools(admin)
    bulletin.plant(operator, cluster)
    if with_hold and layout.in_repair:
        holds.place(operator, Asset.objects.get(name=layout.in_repair), REPAIR)
    changes = [
        _submit(
            operator,
            f"Upgrade the H100 pool to driver {GOOD}",
            "Moves the pool to the 580 branch, which CUDA 13 needs.",
            _driver(GOOD),
            layout.h100,
        ),
        _submit(
            operator,
            f"Try driver {SLOW} ahead of the next standard",
            f"In this simulation {SLOW} costs 6% of matrix throughput. Nothing in the plan says "
            "so: the canary's benchmarks have to find it.",
            _driver(SLOW),
            layout.slow_targets,
        ),
    ]
    _submit(
        operator,
        STACK_TITLE,
        "Three parts in one drain. In this simulation one of them costs 6%. Once the canary has "
        "failed, sign in as the operator and choose Find the cause.",
        {"procedures": STACK},
        layout.stack_targets,
    )
    audit.record(
        Actor.system(),
        demo.SEEDED,
        cluster,
        f"Made the demo, with {count(layout.size, 'simulated node')} and their history",
        nodes=layout.size,
        changes=[change.pk for change in changes],
    )


def _fill_calendar(operator: Actor, cluster: Cluster) -> None:
    now, zone = timezone.now(), "Europe/Oslo"
    always = Period(start=now - timedelta(days=1), end=now + timedelta(days=3650))
    windows.create(operator, cluster, OPEN_WINDOW, always)
    today = now.astimezone(ZoneInfo(zone)).date()
    tuesday = datetime.combine(today - timedelta(days=today.weekday() + 27), time(22))
    night = Period(start=tuesday, end=tuesday + timedelta(hours=8), timezone=zone)
    windows.create(operator, cluster, "Tuesday night", night, repeat="weekly")


def _add_people(passwords: dict[str, str]) -> None:
    shell, hasher = Actor.shell(), PBKDF2PasswordHasher()
    for name, description in TEAMS.items():
        people.save_team(shell, name=name, description=description, cuda="12.8")
    for username, role in ROLES.items():
        user = people.create_user(shell, username=username, password=None)
        # These are random, and lie in clear beside the database, so a slow hash would only delay
        # the first page. Django makes it a full one at the first sign-in.
        user.password = hasher.encode(passwords[username], hasher.salt(), iterations=1000)
        user.save(update_fields=["password"])
        team = Team.objects.get(name=OWNED_TEAM) if role == Role.TEAM_OWNER else None
        people.grant_role(shell, user, role, team=team)


def _allocate(admin: Actor, cluster: Cluster, layout: Layout) -> None:
    since = timezone.now() - timedelta(days=40)
    for name, share in layout.allocations.items():
        if share:
            team = Team.objects.get(name=name)
            allocations.grant(admin, cluster, team, hosts=hostlist.fold(share), starts_at=since)


def _configure_pools(admin: Actor) -> None:
    for pool in Pool.objects.all():
        # The H100 standard has just been raised, which is what the good change is for.
        driver = GOOD if pool.name == "h100" else CURRENT
        limit = max(12, pool.assets.count() // 3)
        nodes.configure_pool(
            admin,
            pool,
            max_out=limit,
            standards={
                "driver": driver,
                "kernel": KERNEL,
                "ofed": OFED,
                "container_toolkit": TOOLKIT,
            },
            acceptance_suite="quick",
        )


def _install_procedures() -> None:
    folder = settings.DATA_DIR / "procedures"
    folder.mkdir(exist_ok=True)
    for file in files("seatrial.console.demo").iterdir():
        if file.name.endswith(".yaml"):
            (folder / file.name).write_bytes(file.read_bytes())


def _run_earlier_work(operator: Actor, cluster: Cluster, layout: Layout) -> None:
    """Has the engine carry out a change and two runs. The hosts' steps take no time yet."""
    subjects = hostlist.fold(layout.laggards)
    change = _submit(
        operator,
        f"Bring {subjects} up to driver {CURRENT}",
        "They were away for repair during the last rollout.",
        _driver(CURRENT),
        layout.laggards,
    )
    approval.approve(acting("approver"), change, revision=1, comment="Same as the rest. Go ahead.")
    inline_worker.work_until_idle()
    # The first run becomes the baseline that the second is judged against.
    for _ in range(2):
        runs.start(operator, cluster, layout.laggards[0])
        inline_worker.work_until_idle()


def _driver(version: str) -> dict[str, object]:
    return {"procedure": "simulated-driver", "parameters": {"driver_version": version}}


def _submit(
    operator: Actor, title: str, why: str, work: dict[str, object], targets: list[str]
) -> Change:
    wave = max(4, math.ceil(len(targets) / 5))
    plan = {
        "title": title,
        "description": why,
        "targets": {"hosts": hostlist.fold(targets)},
        **work,
        "rollback": {"scope": "failed"},
        "waves": {"canary": 1, "size": wave},
        "limits": {"max_out": wave + 2},
        "suite": "quick",
        "window": OPEN_WINDOW,
    }
    change = planning.create(operator, Plan.from_data(plan))
    planning.submit(operator, change)
    return change
