"""Totals one cluster's jobs, reservations and holds by team, for a usage report."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from statistics import fmean
from typing import Any, NamedTuple

from django.db.models import Count, Exists, Max, Min, OuterRef, Q, QuerySet

from seatrial.capacity.jobs import pending_reasons
from seatrial.capacity.models import Job, JobNode
from seatrial.capacity.usage.tally import Sum, Tally, levels, within
from seatrial.changes.recurrence import Span, joined, without
from seatrial.core.models import Team
from seatrial.inventory.corrections import retiring
from seatrial.inventory.models import Allocation, Asset, Device, Fault, Hold, Source, Transport

# A run that fails within this time counts as a failed start.
FAILED_START_WITHIN = timedelta(minutes=5)
# Jobs' shares of a node are fractions, whose sums are not exact.
_EPSILON = 1e-6


class Claim(NamedTuple):
    """GPUs of one node that a team reserved, or that its job used, over a span of time."""

    team: int | None
    span: Span
    gpus: float
    device: int | None = None


@dataclass
class Node:
    gpus: int
    simulated: bool
    reserved: list[Claim] = field(default_factory=list)
    used: list[Claim] = field(default_factory=list)  # by jobs
    borrowed: list[Claim] = field(default_factory=list)  # by jobs, outside what is reserved
    held: list[Span] = field(default_factory=list)
    faulty: list[Span] = field(default_factory=list)  # the holds that a fault caused
    retired: list[Span] = field(default_factory=list)


class Survey:
    """Builds a tally for each team. Usage that belongs to no team goes under None.

    With a `team`, only that team's tally is complete.
    """

    def __init__(self, cluster_id: int, edges: Sequence[datetime], team: Team | None) -> None:
        self.cluster_id, self.team, self.span = cluster_id, team, Span(edges[0], edges[-1])
        self.tallies: dict[int | None, Tally] = defaultdict(lambda: Tally(edges))
        self.simulated = False
        self.accounted = self._accounted()
        self.nodes = self._read_nodes()
        self._read_reservations()
        self._read_holds()
        self._read_jobs()
        for node in self.nodes.values():
            node.borrowed = _borrowed(node)
        if team:
            self.nodes = {pk: node for pk, node in self.nodes.items() if self._is_teams(node)}
        for node in self.nodes.values():
            self._count_node(node)
        self._count_unused()
        if not team and self.accounted:
            self.tallies[None].spread(Sum.SURVEYED_HOURS, self.accounted)

    @property
    def dedicated(self) -> QuerySet[Allocation]:
        return Allocation.objects.dedicated().filter(cluster=self.cluster_id).during(*self.span)

    @property
    def _jobs(self) -> QuerySet[Any]:
        return Job.objects.filter(cluster=self.cluster_id).order_by().with_until()

    @property
    def _runs(self) -> QuerySet[Any]:
        return self._jobs.filter(started_at__lt=self.span.end, last__gte=self.span.start)

    def _is_teams(self, node: Node) -> bool:
        claims = node.reserved + node.borrowed
        return self.team is not None and any(claim.team == self.team.pk for claim in claims)

    def _accounted(self) -> Span | None:
        """The span for which jobs are known: from the first start to the latest report."""
        jobs = Job.objects.filter(cluster=self.cluster_id).with_until()
        known = jobs.aggregate(start=Min("started_at"), end=Max("last"))
        sources = Source.objects.filter(cluster=self.cluster_id, kind__in=Job.SOURCES)
        ends = [known["end"], *sources.values_list("succeeded_at", flat=True)]
        return Span(known["start"], max(filter(None, ends))) if known["start"] else None

    def _read_nodes(self) -> dict[int, Node]:
        """A node counts for all the time in which it was not retired."""
        assets = Asset.all_objects.nodes().filter(cluster=self.cluster_id).order_by()
        assets, nodes = assets.exclude(retired_at__lte=self.span.start), {}
        fields = ("pk", "gpu_count", "transport", "retired_at")
        for pk, gpus, transport, retired_at in assets.values_list(*fields):
            nodes[pk] = Node(gpus, transport == Transport.SIMULATED)
            if retired_at and retired_at < self.span.end:
                nodes[pk].retired.append(Span(retired_at, self.span.end))
        for pk, start, end in retiring.absences(self.cluster_id, self.span.start):
            if node := nodes.get(pk):
                node.retired.append(Span(start, end))
        return nodes

    def _read_reservations(self) -> None:
        instances = Device.objects.fitted().filter(asset__cluster=self.cluster_id, kind="mig")
        per_gpu = dict(instances.order_by().values_list("parent").annotate(Count("pk")))
        fields = ("asset", "team", "starts_at", "ends_at", "device", "device__parent")
        for pk, team, start, end, device, parent in self.dedicated.values_list(*fields):
            if node := self.nodes.get(pk):
                gpus = 1 / per_gpu.get(parent, 1) if device else node.gpus
                node.reserved.append(Claim(team, Span(start, end or self.span.end), gpus, device))

    def _read_holds(self) -> None:
        unended = Q(released_at=None) | Q(released_at__gt=self.span.start)
        holds = Hold.objects.filter(unended, asset__cluster=self.cluster_id)
        faults = Fault.objects.filter(
            Q(resolved_at=None) | Q(resolved_at__gt=OuterRef("placed_at")),
            asset=OuterRef("asset"),
            severity=Fault.Severity.CRITICAL,
            at__lte=OuterRef("placed_at"),
        )
        rows = holds.filter(placed_at__lt=self.span.end).annotate(on_fault=Exists(faults))
        fields = ("asset", "kind", "placed_at", "released_at", "on_fault")
        for pk, kind, start, end, on_fault in rows.values_list(*fields):
            if node := self.nodes.get(pk):
                node.held.append(Span(start, end or self.span.end))
                if kind in Hold.FOR_REPAIR or (on_fault and kind == Hold.Kind.PERSON):
                    node.faulty.append(node.held[-1])

    def _read_jobs(self) -> None:
        jobs = self._jobs.filter(team=self.team) if self.team else self._jobs
        begun = Q(started_at__lt=self.span.end) | Q(started_at=None, ended_at__lt=self.span.end)
        jobs = jobs.filter(begun, last__gte=self.span.start)
        runs = {job.pk: self._count_job(job) for job in jobs.iterator(5000)}
        places = JobNode.objects.filter(job__in=jobs.values("pk"), gpus__gt=0)
        for job, pk, gpus in places.values_list("job", "asset", "gpus").iterator(5000):
            if gpus and (run := runs.get(job)) and (node := self.nodes.get(pk)):
                node.used.append(Claim(run.team, run.span, gpus))
        if self.team:
            self._read_other_teams_jobs(self.team)

    def _read_other_teams_jobs(self, team: Team) -> None:
        """Adds other teams' jobs on the team's nodes, so that those GPUs do not count as unused."""
        own = self.dedicated.filter(team=team, device=None).values("asset")
        others = self._runs.exclude(team=team).filter(places__asset__in=own, places__gpus__gt=0)
        fields = ("places__asset", "team", "started_at", "last", "places__gpus")
        for pk, whose, start, end, gpus in others.values_list(*fields):
            if node := self.nodes.get(pk):
                node.used.append(Claim(whose, Span(start, end), gpus))

    def _count_job(self, job: Job) -> Claim | None:
        tally = self.tallies[job.team_id]
        self.simulated |= job.simulated
        if job.ended_at and _failed_to_start(job):
            tally.add(Sum.FAILED_STARTS, job.ended_at)
        if job.started_at is None:
            return None
        span = Span(job.started_at, job.until)
        tally.add(Sum.STARTS, span.start)
        tally.runs.append((span, job.gpus or 0))
        if job.waited is not None:
            tally.waited(span.start, job.waited)
        if job.gpus is None:
            tally.spread(Sum.UNSIZED_HOURS, span)
        elif job.elapsed:
            # Accounting says for how long a job was suspended, but not when.
            tally.spread(Sum.USED, span, job.gpus * (job.elapsed / span.length))
        if not job.node_list:
            tally.spread(Sum.UNPLACED_HOURS, span)
        return Claim(job.team_id, span, job.gpus or 0)

    def _count_node(self, node: Node) -> None:
        self.simulated |= node.simulated
        rest, faulty = self.tallies[None], joined(node.faulty)
        lost = {Sum.FAULTS: faulty, Sum.MAINTENANCE: without(joined(node.held), faulty)}
        for claim in node.reserved:
            tally = self.tallies[claim.team]
            tally.spread(Sum.RESERVED, claim.span, claim.gpus)
            for cause, spans in lost.items():
                for span in within(spans, claim.span):
                    tally.spread(cause, span, claim.gpus)
        if self.team:
            return
        reserved = [(claim.span, claim.gpus) for claim in node.reserved]
        for span, level in levels([(self.span, 0), *reserved]):
            for cause, spans in lost.items():
                for piece in within(spans, span):
                    rest.spread(cause, piece, max(node.gpus - level, 0))
        if known := self.accounted:
            taken = [(claim.span, claim.gpus) for claim in node.borrowed]
            taken += [(span, node.gpus) for span in node.held + node.retired]
            for span, level in levels([(known, 0), *reserved, *taken]):
                if level < node.gpus:
                    for piece in within([span], known):
                        rest.spread(Sum.SPARE, piece, node.gpus - level)

    def _count_unused(self) -> None:
        if not self.accounted:
            return
        for node in self.nodes.values():
            held = joined(node.held)
            for claim in node.reserved:
                for span in within([claim.span], self.accounted):
                    self.tallies[claim.team].spread(Sum.COMPARED, span, claim.gpus)
            for team, span, gpus, _ in _unused(node):
                for piece in within(without([span], held), self.accounted):
                    self.tallies[team].spread(Sum.UNUSED, piece, gpus)
        # A job with unknown nodes or GPUs may have run on any team's nodes.
        untraced = self._runs.filter(Q(node_list="") | Q(gpus=None))
        spans = joined(Span(*times) for times in untraced.values_list("started_at", "last"))
        for team in {claim.team for node in self.nodes.values() for claim in node.reserved}:
            for span in spans:
                self.tallies[team].spread(Sum.UNTRACED_HOURS, span)


def _borrowed(node: Node) -> list[Claim]:
    """Returns the use of a node by jobs beyond what is reserved.

    A team's jobs fill its own GPUs and MIG instances first, each of which counts as one GPU.
    """
    whole = [claim.span for claim in node.reserved if not claim.device]
    owners = {claim.team for claim in node.reserved if claim.device}
    beyond = [claim for claim in node.used if claim.team not in owners]
    for team in owners:
        own = [(it.span, -1.0) for it in node.reserved if it.device and it.team == team]
        used = [(it.span, it.gpus) for it in node.used if it.team == team]
        beyond += [Claim(team, span, gpus) for span, gpus in levels(own + used) if gpus > _EPSILON]
    return [Claim(it.team, span, it.gpus) for it in beyond for span in without([it.span], whole)]


def _unused(node: Node) -> Iterator[Claim]:
    """Yields reserved GPUs that had no job.

    On a node allocated by device, only a team's own jobs count as using its devices.
    """
    for team, divided in {(claim.team, bool(claim.device)) for claim in node.reserved}:
        own = [it for it in node.reserved if (it.team, bool(it.device)) == (team, divided)]
        room = [(it.span, 1.0 if divided else it.gpus) for it in own]
        used = [(it.span, -it.gpus) for it in node.used if not divided or it.team == team]
        for span, free in levels(room + used):
            if free > _EPSILON:
                size = fmean(it.gpus for it in own if it.span.overlaps(span)) if divided else 1
                yield Claim(team, span, free * size)


def _failed_to_start(job: Job) -> bool:
    if pending_reasons.had_no_container(job.reason):
        return True
    return job.state in Job.FAILURES and (job.elapsed or timedelta()) < FAILED_START_WITHIN
