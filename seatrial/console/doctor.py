"""The read-only checks of `seatrial doctor`. A check whose result is unknown does not pass."""

import socket
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from functools import cached_property
from pathlib import Path

import redis
from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from seatrial.console import data_directory, heartbeats
from seatrial.console.heartbeats import Heartbeat
from seatrial.core import disk, leases, site_config
from seatrial.core.errors import Invalid, Refused
from seatrial.core.models import Cluster
from seatrial.core.text import count, some
from seatrial.inventory.connectors import hosts, node_pod, ssh
from seatrial.inventory.connectors.probe_zipapp import OLD_PYTHON
from seatrial.inventory.connectors.protocol import HostError
from seatrial.inventory.connectors.subprocess_io import ProcessResult, exchange
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Asset, Scheduler, Source, Transport
from seatrial.inventory.sources.schedulers import KubernetesSettings, SlurmSettings

NODES_A_CLUSTER, LOGIN_S = 3, 30
# Longer than a lease, after which even a dead worker's rows have been taken over.
LATE = leases.LEASE + timedelta(minutes=1)
_LOGIN_TEST_SCRIPT = f"""
import sys
if sys.version_info < (3, 8): sys.exit("{OLD_PYTHON}")
print("seatrial-ok")
""".encode()


class Status(StrEnum):
    OK = "ok"
    FAILED = "failed"
    UNKNOWN = "unknown"
    NOT_USED = "not_used"


@dataclass(frozen=True)
class DoctorResult:
    check: str
    status: Status
    detail: str
    next_step: str = ""


# A `DoctorResult` without the name of its check.
Found = tuple[Status, str, str]


@dataclass
class DoctorChecks:
    here: bool = False
    hosts: str | None = None

    def run(self, names: Iterable[str]) -> list[DoctorResult]:
        checks: dict[str, Callable[[], list[Found]]] = {
            "database": lambda: [self._database],
            "disk": lambda: [_disk()],
            "broker": lambda: [self._broker],
            "workers": lambda: [self._workers()],
            "beat": lambda: [self._beat()],
            "ssh": self._ssh,
            "pods": self._pods,
            "schedulers": self._schedulers,
        }
        findings = []
        for name in names:
            try:
                found = checks[name]()
            except (DatabaseError, redis.RedisError) as error:
                found = [(Status.UNKNOWN, f"The check broke off: {error}", "Run it again.")]
            findings += [DoctorResult(name, *each) for each in found]
        return findings

    @cached_property
    def _database(self) -> Found:
        name = connection.settings_dict["NAME"]
        start = "Check --data-dir and DATABASE_URL. For a new console, run `seatrial serve`."
        if connection.vendor == "sqlite" and not Path(name).exists():
            return Status.FAILED, f"There is no database at {name}.", start
        try:
            executor = MigrationExecutor(connection)
            applied, graph = executor.loader.applied_migrations, executor.loader.graph
            read_only = connection.vendor == "postgresql" and _is_read_only()
        except DatabaseError as error:
            cure = (
                "Check that PostgreSQL is running, and the host, user and password in DATABASE_URL."
                if connection.vendor == "postgresql"
                else "Check the file's permissions. If it is damaged, restore a backup."
            )
            return Status.FAILED, f"It cannot be read: {error}", cure
        if not applied:
            return Status.FAILED, f"{name} holds no console.", start
        if newer := sorted(applied.keys() - graph.nodes.keys()):
            detail = f"A newer version of Seatrial has migrated it ({'.'.join(newer[0])})."
            return Status.FAILED, detail, "Install that version here."
        if missing := graph.nodes.keys() - applied.keys():
            detail = f"It lacks {count(len(missing), 'migration')} of this version."
            return Status.FAILED, detail, "Take a backup, then restart Seatrial, which migrates it."
        if read_only:
            return Status.FAILED, "It is read-only.", "Point DATABASE_URL at the primary server."
        return Status.OK, f"{connection.display_name} answers, and is up to date.", ""

    @cached_property
    def _broker(self) -> Found:
        if not settings.REDIS_URL:
            return Status.NOT_USED, "Without REDIS_URL, the queue is inside `seatrial serve`.", ""
        try:
            waiting = heartbeats.client(settings.REDIS_URL).llen("celery")
        except (redis.RedisError, ValueError) as error:
            cure = "Check that Redis is running, and the host and password in REDIS_URL."
            return Status.FAILED, f"Redis cannot be used: {error}", cure
        return Status.OK, f"Redis answers, with {waiting:,} in its queue.", ""

    def _workers(self) -> Found:
        if not settings.REDIS_URL:
            if not data_directory.is_locked(settings.DATA_DIR / data_directory.CONSOLE_LOCK):
                cure = "Run `seatrial serve`. In production, give this command REDIS_URL."
                return Status.FAILED, f"No console is running in {settings.DATA_DIR}.", cure
            running = "The console is running, with its own worker."
        elif self._broker[0] != Status.OK:
            return _needs("broker")
        elif machines := self._machines(Heartbeat.WORKER):
            running = f"{count(len(machines), 'worker')}, on {some(sorted(set(machines)))}."
        else:
            cure = "Start `seatrial worker` with the same REDIS_URL, or read its log."
            return Status.FAILED, f"No worker is running{self._where}.", cure
        if self.here:  # a backlog is not one machine's fault
            return Status.OK, running, ""
        if self._database[0] != Status.OK:
            return _needs("database")
        long_ago = timezone.now() - LATE
        late = (leases.due(model).filter(due_at__lt=long_ago) for model in leases.leased_models())
        if number := sum(rows.count() for rows in late):
            detail = f"{running} Work is over {LATE.seconds // 60} minutes late: {number:,} due."
            return Status.FAILED, detail, "Check beat, read the workers' logs, or add a worker."
        return Status.OK, running, ""

    def _beat(self) -> Found:
        if not settings.REDIS_URL:
            return Status.NOT_USED, "Without REDIS_URL, `seatrial serve` does the sweeping.", ""
        if self._broker[0] != Status.OK:
            return _needs("broker")
        if not (machines := self._machines(Heartbeat.BEAT)):
            cure = "Start one `seatrial beat` with the same REDIS_URL. Without it, changes stall."
            return Status.FAILED, f"No beat is running{self._where}.", cure
        if not (self.here or self._machines(Heartbeat.SWEEP)):
            detail = f"Beat is running, but no sweep has been done for {heartbeats.LASTS_S} s."
            return Status.FAILED, detail, "Start a worker, or read the workers' logs."
        return Status.OK, f"Beat is running, on {some(machines)}.", ""

    def _ssh(self) -> list[Found]:
        cure = f"[hosts] in {site_config.FILE_NAME}, the key and known_hosts"
        return self._try_nodes(Transport.SSH, _why_no_login, "over SSH", "Logged in", cure)

    def _pods(self) -> list[Found]:
        cure = "the Kubernetes source's kubeconfig, and that deploy/kubernetes is applied"
        return self._try_nodes(
            Transport.KUBERNETES, _why_no_pod, "through Kubernetes", "Entered the pod", cure
        )

    def _try_nodes(
        self, transport: str, why_not: Callable[[Asset], str], way: str, done: str, suspects: str
    ) -> list[Found]:
        if self._database[0] != Status.OK:
            return [_needs("database")]
        if not (nodes := self._nodes_to_try(transport)):
            among = "in the inventory" if self.hosts is None else "of those"
            return [(Status.NOT_USED, f"No node {among} is reached {way}.", "")]
        hosts.prefetch(nodes)
        with ThreadPoolExecutor(32) as pool:
            causes = list(pool.map(why_not, nodes))
        cure = (
            "Run this where the workers run, as their user. If it fails there too, check "
            f"{suspects}."
        )
        found: list[Found] = [(Status.FAILED, cause, cure) for cause in causes if cause]
        if reached := [node.name for node, cause in zip(nodes, causes, strict=True) if not cause]:
            found.append((Status.OK, f"{done} and ran Python on {hostlist.fold(reached)}.", ""))
        return found

    def _nodes_to_try(self, transport: str) -> list[Asset]:
        remote = Asset.objects.nodes().filter(transport__in=Transport.remote())
        nodes = remote.filter(transport=transport).select_related("cluster")
        if self.hosts is None:
            likeliest = nodes.order_by("unreachable", "-observed_at")
            return [
                node
                for cluster in Cluster.objects.all()
                for node in likeliest.filter(cluster=cluster)[:NODES_A_CLUSTER]
            ]
        names = set(hostlist.expand(self.hosts))
        if others := names - set(remote.values_list("name", flat=True)):
            raise Invalid(
                "Not in the inventory as reached over SSH or through Kubernetes: "
                f"{hostlist.fold(others)}."
            )
        return [node for node in nodes if node.name in names]

    def _schedulers(self) -> list[Found]:
        if self._database[0] != Status.OK:
            return [_needs("database")]
        sources = Source.objects.filter(kind__in=Scheduler.values, enabled=True)
        found = [_check_scheduler(source) for source in sources.select_related("cluster")]
        return found or [(Status.NOT_USED, "No Slurm or Kubernetes source is turned on.", "")]

    def _machines(self, sign: Heartbeat) -> list[str]:
        assert settings.REDIS_URL
        machines = heartbeats.machines(settings.REDIS_URL, sign)
        return [name for name in machines if not self.here or name == socket.gethostname()]

    @property
    def _where(self) -> str:
        return " on this machine" if self.here else ""


def _needs(other: str) -> Found:
    return Status.UNKNOWN, f"It cannot be checked without the {other}.", f"Mend the {other} first."


def _disk() -> Found:
    folder = settings.DATA_DIR
    if not folder.is_dir():
        return Status.FAILED, f"There is no folder {folder}.", "Check --data-dir."
    free = f"{folder} has {disk.free_mib():,} MiB free"
    if disk.write_failed_lately():
        minutes = disk.FULL_AFTER_FAILURE.seconds // 60
        detail = f"In the last {minutes} minutes, the database had no room for a write. {free}."
        return Status.FAILED, detail, f"Free some space where {connection.display_name} writes."
    if shortage := disk.shortage():
        cure = (
            f"No new work starts with under {disk.LOW_MIB} MiB or {disk.LOW_FILES:,} inodes free. "
            "Move old files out of backups/, or enlarge the disk."
        )
        return Status.FAILED, f"{shortage.capitalize()}: {free}.", cure
    return Status.OK, f"{free}.", ""


def _is_read_only() -> bool:
    with connection.cursor() as cursor:
        cursor.execute("SHOW transaction_read_only")
        return bool(cursor.fetchone()[0] == "on")


def _why_no_login(node: Asset) -> str:
    """Tries an SSH login, and returns why it failed, or "".

    It does not use the probe, which would be left on the node, or reuse an open connection.
    """
    try:
        site = site_config.load(settings.DATA_DIR, node.cluster.name)
        command = ssh.command(node.reached_as, site, settings.DATA_DIR, shared=False)
        outcome = exchange(command, _LOGIN_TEST_SCRIPT, seconds=LOGIN_S)
    except (Refused, HostError) as error:
        return str(error)
    except TimeoutError:
        return f"{node} did not answer in {LOGIN_S} s."
    if "seatrial-ok" in outcome.stdout:
        return ""
    return ssh.explain(node.reached_as, site, outcome) or _answered(node, outcome)


def _why_no_pod(node: Asset) -> str:
    """The same, through Seatrial's pod on the node."""
    try:
        outcome = hosts.pod_on(node).exchange(node_pod.PYTHON, _LOGIN_TEST_SCRIPT, seconds=LOGIN_S)
    except (Refused, HostError) as error:
        return f"{node}: {error}"
    except TimeoutError:
        return f"{node} did not answer in {LOGIN_S} s."
    return "" if "seatrial-ok" in outcome.stdout else _answered(node, outcome)


def _answered(node: Asset, outcome: ProcessResult) -> str:
    return f"{node} answered with exit status {outcome.status}. {outcome.stderr[-300:]}"


def _check_scheduler(source: Source) -> Found:
    name = f"{source.get_kind_display()} of {source.cluster}"
    try:
        if source.kind == Source.Kind.SLURM:
            slurm = SlurmSettings.from_data(source.settings).connect(source.cluster)
            listed = len(slurm.nodes().nodes)
        else:
            given = KubernetesSettings.from_data(source.settings)
            with given.connect(source.cluster) as api:
                listed = len(api.nodes(given.selector).nodes)
    except (Refused, HostError) as error:
        cure = f"Run this where the workers run. If it fails there too, edit the source {source}."
        return Status.FAILED, f"{name}: {error}", cure
    if not listed:
        return Status.FAILED, f"{name} lists no node.", f"Check the selector of {source}."
    return Status.OK, f"{name} lists {count(listed, 'node')}.", ""
