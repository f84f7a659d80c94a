"""Draining, jobs and reservations in Slurm."""

import re
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime

from django.utils import timezone

from seatrial.inventory.connectors.protocol import HostError
from seatrial.inventory.connectors.slurm import Slurm
from seatrial.inventory.formats import hostlist, slurm_jobs, slurm_nodes
from seatrial.inventory.imports.schedulers import store_slurm
from seatrial.inventory.scheduling.base import NodeView, Occupant, Reading, Waiting

INTERRUPTIBLE = "interruptible"
# Past this many, asking for every node is cheaper than naming them.
_MAX_NAMED = 200
# Why Slurm refused a node's registration. The words stay after a valid one has cleared the flag,
# and a person may write others while it is set, so they must match in full.
_REGISTRATION_ERROR = (
    r"Low socket\*core\*thread count|Low CPUs|Low TmpDisk|CoreSpec differ"
    r"|Low RealMemory(?: \(reported:\d+ < [\d.]+% of configured:\d+\))?"
    r"|gres/\S+ count (?:reported lower than configured|too low|changed and jobs are using them)"
    r" \(\d+ (?:<|!=) \d+\)"
)
_COMPLAINT = re.compile(rf"(?:{_REGISTRATION_ERROR})(?:, (?:{_REGISTRATION_ERROR}))*")
# Why a job waits, where no free node would help it. With any other reason, one might.
_NOT_FOR_A_NODE = re.compile(
    r"Dependency|BeginTime|JobHeld|JobHold|launch.failed|job.requeued.in.held|JobArrayTaskLimit"
    r"|Licenses|Partition(Down|Inactive|TimeLimit)|Invalid(Account|QOS)|QOS|Assoc|Max\w+PerAccount"
)


@dataclass(frozen=True)
class SlurmDriver:
    slurm: Slurm

    store = staticmethod(store_slurm)

    def look(self, names: Collection[str]) -> Reading:
        try:
            listed = self.slurm.nodes(names if len(names) <= _MAX_NAMED else ())
        except HostError as error:
            # One name that Slurm no longer has fails the whole command, after the others print.
            if len(names) == 1 and "not found" not in str(error):
                raise
            listed = self.slurm.nodes()
        nodes = [node for node in listed.nodes if node.name in names]
        return Reading({n.name: _view(n) for n in nodes}, slurm_nodes.SlurmNodes(nodes=nodes))

    def close(self, node: NodeView, reason: str) -> None:
        self._update(node, "State=DRAIN", f"Reason={reason}")

    def open(self, node: NodeView) -> None:
        if node.invalid:
            raise HostError(
                "Slurm resumes no node whose registration is invalid. Repair it and restart its "
                "slurmd, and Seatrial will resume it."
            )
        # A long reboot leaves it DOWN unless ReturnToService is 2, and only RESUME clears that.
        self._update(node, "State=RESUME" if node.down else "State=UNDRAIN")

    def occupants(self, name: str) -> list[Occupant]:
        separator = f"|{secrets.token_hex(6)}|"
        printed = self.slurm.run(
            *("squeue", "--all", "--noheader", "--states=all", f"--nodelist={name}"),
            f"--Format={slurm_jobs.format_with(separator)}",
        )
        return [_occupant(job) for job in slurm_jobs.parse(printed, separator)]

    def waiting(self) -> list[Waiting]:
        options = ("--all", "--noheader", "--states=pending", "--format=%A|%P|%r")
        rows = re.findall(r"(?m)^(\d+)\|([^|\n]*)\|(.*)$", self.slurm.run("squeue", *options))
        return [
            Waiting(f"job {number}", partitions.split(","))
            for number, partitions, reason in rows
            if not _NOT_FOR_A_NODE.match(reason)
        ]

    def signal(self, job: Occupant, signal: str) -> None:
        """`signal` is as sbatch has it: USR1 for the job's steps, B:USR1 for its batch shell."""
        batch, _, name = signal.rpartition(":")
        self.slurm.run("scancel", f"--signal={name}", *(["--batch"] if batch else []), job.id)

    def move(self, occupant: Occupant) -> None:
        self.slurm.run("scontrol", "requeue", occupant.id)

    def kill(self, occupant: Occupant) -> None:
        self.slurm.run("scancel", occupant.id)

    def reservations(self) -> set[str]:
        printed = self.slurm.run("scontrol", "--oneliner", "show", "reservation")
        return set(re.findall(r"(?m)^ReservationName=(\S+)", printed))

    def reserve(self, name: str, nodes: list[str], start: datetime, end: datetime) -> None:
        self.slurm.run(
            *("scontrol", "create", "reservation", f"ReservationName={name}"),
            f"StartTime={_time(start) if start > timezone.now() else 'now'}",
            *(f"EndTime={_time(end)}", f"Nodes={hostlist.fold_for_slurm(nodes)}"),
            *("Users=root", "Flags=MAINT,IGNORE_JOBS"),
        )

    def resize(self, name: str, nodes: list[str]) -> None:
        self.slurm.run(
            "scontrol",
            "update",
            f"ReservationName={name}",
            f"Nodes={hostlist.fold_for_slurm(nodes)}",
        )

    def unreserve(self, name: str) -> None:
        self.slurm.run("scontrol", "delete", f"ReservationName={name}")

    def _update(self, node: NodeView, *settings: str) -> None:
        self.slurm.run("scontrol", "update", f"NodeName={node.name}", *settings)


def _view(node: slurm_nodes.Node) -> NodeView:
    at_rest = node.state in ("idle", "down", "future")
    claim = slurm_nodes.out_of_service_reason(node.state, node.flags, node.reason or "")
    return NodeView(
        name=node.name,
        closed=node.drained,
        claim=claim,
        down=node.state == "down",
        silent="not_responding" in node.flags,
        busy="completing" if "completing" in node.flags else "" if at_rest else node.state,
        signature=f"{node.reason_by}@{node.reason_at}" if node.reason_at else "",
        invalid="invalid_reg" in node.flags,
        complaint=bool(_COMPLAINT.fullmatch(claim or "")),
    )


def _occupant(job: slurm_jobs.Job) -> Occupant:
    # A whole word between separators: "non-interruptible" and "not interruptible" are no marks.
    marked = INTERRUPTIBLE in (part.strip() for part in re.split("[,;]", job.comment.lower()))
    return Occupant(
        kind="job",
        id=job.id,
        instance=str(int(job.started_at.timestamp())) if job.started_at else "",
        name=" ".join(job.name.split())[:80],
        owner=job.user[:80],
        state=job.state[:40],
        started_at=job.started_at,
        ends_at=job.ends_at,
        leaving=job.state == "completing",
        restartable=job.requeueable,
        marks=list(filter(None, [job.qos, job.partition, INTERRUPTIBLE if marked else ""])),
    )


def _time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%S}"
