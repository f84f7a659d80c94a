"""The fleet, and the people who keep changes coming and answer what the console asks."""

import secrets
from collections import Counter
from dataclasses import dataclass, replace
from datetime import timedelta
from random import Random
from typing import Any

from django.db import transaction
from django.utils import timezone

from chaos import hosts, library
from chaos.clients import Clients
from chaos.evidence import Limit, Order
from chaos.repairs import RepairBay
from chaos.stack import Stack
from seatrial.changes.engine.rollout import BLOCKED
from seatrial.changes.formats.plan import Plan
from seatrial.changes.models import Change, Participant, Unit
from seatrial.changes.selectors.cause_search import failed_unit
from seatrial.changes.services import approval, cause_search, planning, rehearsals, rollout_controls
from seatrial.changes.unit_transitions import AT_REST, UNANSWERED, Phase
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Invalid
from seatrial.core.models import Role, Stream
from seatrial.core.services import clusters, people, tokens
from seatrial.inventory.models import Hold, Pool, Transport
from seatrial.inventory.services import discovery, holds, nodes

# Each pool's limit. Two changes at a time compete for the room in a simulated one.
POOLS = {"east": 4, "west": 4, "ssh": 1}
_LANES_A_POOL, _HOSTS_A_LANE, _BEHIND_SSH = 2, 4, 3
_BAD_EVERY, _STACK_EVERY = 3, 2
# More than the workers have threads. They are in no change.
_HANGING = [f"hung{number}" for number in range(1, 21)]


@dataclass
class Lane:
    """Hosts that get one change after another."""

    pool: str
    hosts: list[hosts.Host]
    chance: Random
    begun: int = 0
    change: int | None = None

    @property
    def names(self) -> str:
        return ",".join(host.name for host in self.hosts)

    @property
    def transport(self) -> Transport:
        return Transport.SSH if self.pool == "ssh" else Transport.SIMULATED


class Site:
    def __init__(self, stack: Stack, seed: int) -> None:
        library.add_to_library(stack.data_dir)
        self.lanes = _lanes(stack, seed)
        self.hosts = {host.name: host for lane in self.lanes for host in lane.hosts}
        self.limits: list[Limit] = []
        self.orders: dict[int, Order] = {}
        self.answers = Counter[str]()
        self._operator, self._approver = _person(Role.OPERATOR), _person(Role.APPROVER)
        assert self._operator.user
        token = tokens.issue(Actor.shell(), self._operator.user, name="chaos")[1]
        self.clients = Clients(stack.port, token)
        for name in _HANGING:
            hosts.always_hanging(stack.data_dir / "simulated" / name)
        self._discover()
        self.bay = RepairBay(stack.data_dir / "simulated", self._operator, seed)

    def is_busy(self) -> bool:
        return Unit.objects.exclude(phase__in=[*AT_REST, *UNANSWERED]).exists()

    def is_quiet(self) -> bool:
        if Change.objects.live().exists() or not self.bay.is_quiet():
            return False
        self._watch(set())
        return not self.clients.listening()

    def results(self) -> Counter[str]:
        return Counter(Unit.objects.filter(phase=Phase.DONE).values_list("result", flat=True))

    def tend(self, *, more: bool) -> None:
        """One round of the people's work. With `more`, each free lane gets a new change."""
        live = set(Change.objects.live().values_list("pk", flat=True))
        self._answer()
        self.answers["rungs allowed"] += self.bay.tend(more=more)
        self._watch(live)
        for lane in self.lanes:
            if more and lane.change not in live:
                try:
                    self._begin(lane)
                except Invalid as error:
                    # The console last saw a repaired host with a kernel half installed.
                    if "would start kernel" not in str(error):
                        raise
                    self._read(lane)

    def read_hanging_hosts(self) -> bool:
        """As someone does who discovers a rack that has hung."""
        names = ",".join(_HANGING)
        discovery.discover(self._operator, clusters.default(), names, transport=Transport.SIMULATED)
        return True

    def _discover(self) -> None:
        shell = Actor.shell()
        for lane in self.lanes:
            self._read(lane)
        for name, most in POOLS.items():
            nodes.configure_pool(shell, Pool.objects.get(name=name), max_out=most, standards={})
            members = {host.name for lane in self.lanes if lane.pool == name for host in lane.hosts}
            self.limits.append(Limit(f"The pool {name}", frozenset(members), most))

    def _read(self, lane: Lane) -> None:
        shell, cluster = Actor.shell(), clusters.default()
        discovery.discover(shell, cluster, lane.names, transport=lane.transport, pool=lane.pool)

    def _begin(self, lane: Lane) -> None:
        with transaction.atomic():
            change, order = self._draft_search(lane) or self._draft_rollout(lane)
            planning.submit(self._operator, change)
            approval.approve(self._approver, change, revision=change.submitted.number)
        lane.change, lane.begun = change.pk, lane.begun + (not order.slow_part)
        self.orders[change.pk] = order
        members = frozenset(host.name for host in lane.hosts)
        self.limits.append(Limit(change.reference, members, change.plan.limits.max_out, change.pk))
        self.clients.follow(change.stream, change.pk)

    def _draft_search(self, lane: Lane) -> tuple[Change, Order] | None:
        """If the lane's last change was a stack that failed on a node."""
        last = Change.objects.filter(pk=lane.change or 0, title__startswith="Bad").first()
        if not (last and failed_unit(last)):
            return None
        slow_part = (library.SPEED if lane.pool == "ssh" else library.KERNEL)["name"]
        order = replace(self.orders[last.pk], slow_part=slow_part)
        return cause_search.draft(self._operator, last), order

    def _draft_rollout(self, lane: Lane) -> tuple[Change, Order]:
        turn = lane.begun + self.lanes.index(lane)
        bad, stacked = turn % _BAD_EVERY == 0, turn % _STACK_EVERY == 0
        work, versions = (_over_ssh if lane.pool == "ssh" else _simulated)(lane, bad, stacked)
        most, now = min(POOLS[lane.pool], lane.chance.choice([2, 3, 4])), timezone.now()
        plan = work | {
            "title": f"{'Bad' if bad else 'Good'} change {lane.begun + 1} of {lane.hosts[0].name}",
            "targets": {"hosts": lane.names},
            "rollback": {"scope": lane.chance.choice(["failed", "all"])},
            "waves": {"canary": 1, "size": most},
            "limits": {"max_out": most},
            "window": {"start": now - timedelta(minutes=1), "end": now + timedelta(days=1)},
        }
        return planning.create(self._operator, Plan.from_data(plan)), Order(versions, stacked)

    def _answer(self) -> None:
        """Nobody ever waives a check, so whatever is released must have passed one."""
        held = Hold.objects.active().filter(asset__name__in=self.hosts)
        for hold in held.exclude(kind__in=Hold.WORK).select_related("asset"):
            # Not while a change may still compare it with what it was.
            if not hold.asset.holds.active().filter(kind__in=Hold.WORK).exists():
                self.hosts[hold.asset.name].repair()
                holds.release(self._operator, hold, "Repaired")
                self.answers["repairs"] += 1
        try:
            for unit in Unit.objects.filter(phase__in=UNANSWERED):
                rollout_controls.decide(self._operator, unit, "retry")
                self.answers["retries"] += 1
            for change in Change.objects.filter(state=Change.State.PAUSED):
                rollout_controls.resume(self._operator, change)
                self.answers["resumes"] += 1
            for change in Change.objects.filter(waiting_for=BLOCKED):
                rehearsals.start(self._operator, change)
                self.answers["rehearsals"] += 1
        except Conflict:
            pass  # the engine was quicker

    def _watch(self, live: set[int]) -> None:
        """Follow each node that has begun, and leave each stream that is over and has been read."""
        recent = {client.change for client in self.clients.listening()}
        begun = Participant.objects.filter(run__change__in=recent).select_related("asset", "run")
        for each in begun:
            assert each.run.change_id
            for key in (each.stream, each.log_stream):
                self.clients.follow(key, each.run.change_id, each.asset.name)
        self.clients.settle(live, dict(Stream.objects.values_list("key", "head")))


def _lanes(stack: Stack, seed: int) -> list[Lane]:
    lanes = []
    for pool in ("east", "west"):
        for number in range(_LANES_A_POOL):
            # A bad change stops at the canary in one lane, and in a later wave in the other.
            members: list[hosts.Host] = [
                hosts.Simulated(
                    stack.data_dir / "simulated" / f"{pool}{number * _HOSTS_A_LANE + place + 1}",
                    place,
                    sensitive=place >= 2 * number,
                )
                for place in range(_HOSTS_A_LANE)
            ]
            lanes.append(Lane(pool, members, Random(f"{seed}/{pool}/{number}")))
    real: list[hosts.Host] = [
        hosts.BehindSsh(f"ssh{n + 1}", n, stack.sshd) for n in range(_BEHIND_SSH)
    ]
    return [*lanes, Lane("ssh", real, Random(f"{seed}/ssh"))]


def _over_ssh(lane: Lane, bad: bool, stacked: bool) -> tuple[dict[str, Any], dict[str, str]]:
    """A plan's procedures and suite, and the versions that it is to leave."""
    speeds = {"speed": hosts.BAD_SPEED if bad else hosts.GOOD_SPEED, "earlier": hosts.GOOD_SPEED}
    versions = {"level": str(10 + lane.begun)} if stacked else {}
    parts = [_part(library.SPEED, speeds), *([_part(library.LEVEL, versions)] if stacked else [])]
    return {"procedures": parts, "suite": "read-speed"}, versions


def _simulated(lane: Lane, bad: bool, stacked: bool) -> tuple[dict[str, Any], dict[str, str]]:
    """The same. In a bad stack the kernel is slow, between parts that are sound."""
    driver = hosts.BAD_DRIVER if bad and not stacked else hosts.GOOD_DRIVERS[lane.begun % 2]
    if not stacked:
        parts = [_part(library.DRIVER, {"driver_version": driver})]
        return {"procedures": parts, "suite": "matmul"}, {"driver": driver}
    firmware = f"28.44.{1000 + lane.begun}"
    kernel = hosts.BAD_KERNEL if bad else lane.chance.choice(hosts.GOOD_KERNELS)
    parts = [
        _part(library.QUIET, {}),
        _part(library.FIRMWARE, {"firmware_version": firmware}),
        _part(library.KERNEL, {"release": kernel}),
        _part(library.BARE_DRIVER, {"driver_version": driver}),
    ]
    versions = {"nic_firmware": firmware, "kernel": kernel, "driver": driver}
    return {"procedures": parts, "suite": "matmul"}, versions


def _part(procedure: dict[str, Any], parameters: dict[str, Any]) -> dict[str, Any]:
    return {"name": procedure["name"], "parameters": parameters}


def _person(role: Role) -> Actor:
    user = people.create_user(Actor.shell(), username=role, password=secrets.token_urlsafe())
    people.grant_role(Actor.shell(), user, role)
    return Actor.of(user)
