"""Loads the telemetry and facts that the viewer may see of a job or nodes, and runs the rules."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.db.models import Count, Q, Sum
from django.utils import timezone

from seatrial.capacity.jobs import pending_reasons
from seatrial.capacity.models.jobs import Job, JobQuerySet
from seatrial.core.actors import Actor
from seatrial.core.errors import Invalid
from seatrial.core.excerpts import Rows
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.core.text import count
from seatrial.incidents.diagnosis import rules
from seatrial.incidents.diagnosis.findings import Diagnosis, Facts, JobFacts, Queue
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Asset, Device, Fault, Hold, Transport
from seatrial.monitoring.models import Hour
from seatrial.monitoring.selectors import telemetry_samples
from seatrial.monitoring.selectors.visibility import Visibility
from seatrial.monitoring.telemetry.frames import History

USUAL_PERIOD = timedelta(hours=2)
# Nodes times samples. More would take longer than a page should.
MAX_SAMPLES = 40_000
JOBS_LISTED, FAULTS_LISTED = 20, 20
# Two hourly means are too few, so the default period is longer if few minute samples remain.
_USUAL_HOURLY_PERIOD, _ENOUGH_MINUTES = timedelta(hours=24), timedelta(minutes=10)
_ENDINGS: dict[str, str] = {
    Job.State.FAILED: "the job failed",
    Job.State.NODE_FAIL: "the job ended when a node failed",
    Job.State.TIMEOUT: "the job ran out of time",
}


@dataclass(frozen=True)
class DiagnosisReport:
    diagnosis: Diagnosis
    nodes: Sequence[Asset]
    start: datetime
    end: datetime
    job: Job | None = None
    jobs: Rows[Job] = ()  # that ran on the nodes then
    faults: Rows[Fault] = ()  # that the nodes had then, newest first

    @property
    def cluster(self) -> Cluster:
        return (self.job or self.nodes[0]).cluster

    @property
    def hosts(self) -> str:
        return hostlist.fold(node.name for node in self.nodes)

    @property
    def simulated(self) -> bool:
        return bool(self.job and self.job.simulated) or any(node.simulated for node in self.nodes)


def of_job(
    actor: Actor, job: Job, start: datetime | None = None, end: datetime | None = None
) -> DiagnosisReport:
    """Diagnoses a job, by default over its last two hours. The caller checks its visibility."""
    if end and job.submitted_at and job.started_at and job.submitted_at < end <= job.started_at:
        start, end = _period(0, start, end, earliest=job.submitted_at)
        waiting = replace(_job_facts(actor, job, end), waiting=True, started_later=True)
        return DiagnosisReport(
            rules.diagnose(telemetry_samples.history([], end, end), Facts(waiting)),
            [],
            start,
            end,
            job,
        )
    nodes = list(Asset.all_objects.visible_to(actor).filter(jobs=job)) if job.started_at else []
    last = job.until if job.ended_at or job.is_stale else timezone.now()
    start, end = _period(len(nodes), start, min(end or last, last), earliest=job.started_at)
    caveats = []
    if job.started_at and not nodes:
        caveats.append("None of its nodes is in the part of the inventory that you may see.")
    elif job.started_at and job.places.count() > len(nodes):
        caveats.append("Some of its nodes are not yours to see, and were left out.")
    shared = _ran_on(nodes, start, end).exclude(pk=job.pk).exists()
    if shared:
        caveats.append("Other jobs ran on these nodes too. Their GPUs cannot be told from its own.")
    ending = [_ENDINGS[job.state]] if end == job.ended_at and job.state in _ENDINGS else []
    facts = Facts(_job_facts(actor, job, end), shared, caveats=caveats, mishaps=ending)
    history = _own_history(job, nodes, start, end)
    return replace(_report(actor, nodes, start, end, history, facts), job=job)


def of_nodes(
    actor: Actor, nodes: Sequence[Asset], start: datetime | None = None, end: datetime | None = None
) -> DiagnosisReport:
    """Diagnoses nodes. The caller checks that the viewer may see them."""
    if len({node.cluster_id for node in nodes}) > 1:
        raise Invalid("These nodes are in several clusters. Choose those of one.", field="nodes")
    if len({node.simulated for node in nodes}) > 1:
        raise Invalid("Simulated and real nodes cannot be diagnosed together.", field="nodes")
    now = timezone.now()
    start, end = _period(len(nodes), start, min(end or now, now))
    jobs, caveats = _ran_on(nodes, start, end), []
    if shared := len(jobs[:2]) > 1:
        caveats.append("Several jobs ran here, and are judged as one. A single job says more.")
    holds = Hold.objects.visible_to(actor).filter(
        asset__in=nodes, kind__in=Hold.WORK, placed_at__lt=end
    )
    during = holds.filter(Q(released_at=None) | Q(released_at__gt=start))
    if changed := set(during.values_list("asset__name", flat=True)):
        caveats.append(
            f"A change or a run had {hostlist.fold(changed)}, and benchmarks count as work."
        )
    facts = Facts(None, shared, caveats=caveats)
    report = _report(actor, nodes, start, end, telemetry_samples.history(nodes, start, end), facts)
    return replace(report, jobs=jobs.visible_to(actor))


def _report(
    actor: Actor,
    nodes: Sequence[Asset],
    start: datetime,
    end: datetime,
    history: History,
    facts: Facts,
) -> DiagnosisReport:
    """Hides other teams' GPUs, adds the nodes' faults and power limits, and runs the rules."""
    shown = Visibility(actor, nodes, start - Hour.LENGTH).of_history(history)
    hidden = sum(len(node.gpus) for node in history.nodes)
    hidden -= sum(len(node.gpus) for node in shown.nodes)
    caveats, mishaps = list(facts.caveats), list(facts.mishaps)
    if hidden:
        caveats.append(f"Left out {count(hidden, 'GPU')} that another team had then.")
    faults = Fault.objects.visible_to(actor).filter(
        asset__in=nodes, at__lte=end, last_at__gte=start
    )
    if total := faults.count():
        mishaps.append(f"the nodes had {count(total, 'fault')}")
    facts = replace(
        facts,
        usual_limits=_usual_limits(nodes),
        fitted_gpus=sum(node.gpu_count for node in nodes) - hidden,
        caveats=caveats,
        mishaps=mishaps,
    )
    listed = faults.select_related("asset") if total else faults.none()
    return DiagnosisReport(rules.diagnose(shown, facts), nodes, start, end, faults=listed)


def _own_history(job: Job, nodes: Sequence[Asset], start: datetime, end: datetime) -> History:
    """Loads the job's samples, without the partial minutes or hours that other jobs may share."""
    hourly = telemetry_samples.is_hourly(start)
    step = Hour.LENGTH if hourly else timedelta(minutes=1)
    first = max(start, job.started_at + step - timedelta.resolution) if job.started_at else start
    final = min(end, job.ended_at - step) if job.ended_at else end
    return telemetry_samples.history(nodes, min(first, final), final, hourly=hourly)


def _period(
    nodes: int, start: datetime | None, end: datetime, earliest: datetime | None = None
) -> tuple[datetime, datetime]:
    allowed = MAX_SAMPLES // max(nodes, 1)
    if end.year < 2000 or (start and start.year < 2000):
        raise Invalid("That year is out of range.")
    if start and start >= end:
        raise Invalid(
            "The period must start before it ends, and before the last sample.", field="start"
        )
    if earliest and end < earliest:
        raise Invalid("The job had not started by then.", field="end")
    start = start or _usual_start(end, allowed)
    start = max(start, earliest or start)
    hourly = telemetry_samples.is_hourly(start)
    if (end - start) // timedelta(minutes=60 if hourly else 1) > allowed:
        most = count(allowed, "hour" if hourly else "minute")
        raise Invalid(
            f"For {count(nodes, 'node')}, choose at most {most}, or fewer nodes.", field="start"
        )
    return start, end


def _usual_start(end: datetime, samples: int) -> datetime:
    kept = telemetry_samples.minutes_since()
    if end - kept < _ENOUGH_MINUTES:
        return end - min(_USUAL_HOURLY_PERIOD, timedelta(hours=samples))
    return max(end - min(USUAL_PERIOD, timedelta(minutes=max(samples, 10))), kept)


def _ran_on(nodes: Sequence[Asset], start: datetime, end: datetime) -> JobQuerySet:
    # Trim the edges, or the previous and next jobs would count by merely touching the period.
    edge = min(timedelta(minutes=1), (end - start) / 4)
    return Job.objects.ran_during(start + edge, end - edge).filter(nodes__in=nodes).distinct()


def _job_facts(actor: Actor, job: Job, end: datetime) -> JobFacts:
    waiting, at_its_end = job.state == Job.State.PENDING, end == job.ended_at
    return JobFacts(
        waiting=waiting,
        stale=job.is_stale,
        failed=at_its_end and job.state == Job.State.FAILED,
        killed_for_memory=at_its_end and job.state == Job.State.OUT_OF_MEMORY,
        reason=job.reason,
        meaning=pending_reasons.meaning(job.reason) if waiting else "",
        waited_s=job.waited.total_seconds() if job.waited else None,
        gpus=job.gpus,
        queue=_queue(job) if waiting and actor.can(Permission.READ, job.cluster_id) else None,
    )


def _queue(job: Job) -> Queue | None:
    alike = Job.objects.current().filter(
        cluster=job.cluster_id,
        scheduler=job.scheduler,
        partition=job.partition,
        simulated=job.simulated,
    )
    waiting = Q(state=Job.State.PENDING)
    totals = alike.aggregate(
        waiting_jobs=Count("pk", filter=waiting),
        gpus_wanted=Sum("gpus", filter=waiting, default=0),
        gpus_running=Sum("gpus", filter=~waiting, default=0),
    )
    return Queue(**totals) if totals["waiting_jobs"] else None


def _usual_limits(nodes: Sequence[Asset]) -> dict[str, float]:
    """The commonest power limit of each model in the nodes' cluster."""
    if not nodes:
        return {}
    simulated = Q(asset__transport=Transport.SIMULATED)
    gpus = Device.objects.gpus().fitted().exclude(power_limit_w=None).order_by()
    alike = gpus.filter(
        simulated if nodes[0].simulated else ~simulated, asset__cluster=nodes[0].cluster_id
    )
    limits = alike.values_list("model", "power_limit_w").annotate(gpus=Count("pk"))
    return {model: watts for model, watts, _ in limits.order_by("gpus", "power_limit_w")}
