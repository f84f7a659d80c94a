"""Data for a team's home page: its GPUs, their health and their use, scoped to the viewer."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np
from django.db.models import QuerySet, Sum

from seatrial.capacity import granted
from seatrial.capacity.jobs import sources
from seatrial.capacity.models import CapacityRequest, Job, JobNode
from seatrial.capacity.selectors import downtime, outages
from seatrial.capacity.selectors.outages import Outage
from seatrial.capacity.usage.report import clusters_of
from seatrial.changes.models import AvoidedDates
from seatrial.changes.services import team_needs
from seatrial.core.actors import Actor
from seatrial.core.models import Team
from seatrial.inventory.models import Allocation, Asset, Device, Fault
from seatrial.inventory.models.allocations import AllocationQuerySet
from seatrial.inventory.models.assets import Status
from seatrial.monitoring.models import AlertNode
from seatrial.monitoring.selectors import telemetry_samples
from seatrial.monitoring.telemetry.frames import Frame, Values

MAX_WAITING = 100


@dataclass(frozen=True)
class NodeHealth:
    node: Asset
    status: Status
    gpus: int  # the team's. A MIG instance counts as one, as it does for schedulers
    faults: int
    alerts: int
    sampled_at: datetime | None
    utilisation: float | None  # the mean of the team's GPUs
    temperature: float | None  # of the hottest
    power: float | None

    @property
    def troubled(self) -> bool:
        return bool(self.status != Status.IN_SERVICE or self.faults or self.alerts)


@dataclass(frozen=True)
class Use:
    what: str
    has: int | None
    used: int | None  # by the team's running jobs


class Home:
    def __init__(self, actor: Actor, team: Team) -> None:
        self.actor, self.team = actor, team
        self.allocations: AllocationQuerySet = Allocation.objects.visible_to(actor).filter(
            team=team
        )
        self._jobs = Job.objects.visible_to(actor).filter(team=team)
        self._assets = Asset.objects.filter(pk__in=self.allocations.current().values("asset"))

    @cached_property
    def nodes(self) -> list[NodeHealth]:
        """The team's nodes. Those that are out of service or have faults or alerts come first."""
        parts: dict[int | None, list[int | None]] = defaultdict(list)
        for each in self._current:
            if device := each.device:
                parts[each.asset_id].append(device.parent_id or device.pk)
        whole = {each.asset_id for each in self._current if not each.device_id}
        faults = Counter(self.faults.values_list("asset", flat=True))
        alerts = Counter(self.alerts.values_list("asset", flat=True))
        samples, found = telemetry_samples.latest(self._assets), []
        for node in self._assets.with_status():
            at, frame = samples.get(node.pk, (None, None))
            own = None if node.pk in whole else parts[node.pk]
            found.append(
                NodeHealth(
                    node=node,
                    status=Status(node.status),  # type: ignore[attr-defined]
                    gpus=node.gpu_count if own is None else len(own),
                    faults=faults[node.pk],
                    alerts=alerts[node.pk],
                    sampled_at=at,
                    utilisation=_aggregate(np.mean, frame, "utilisation", own),
                    temperature=_aggregate(np.max, frame, "temperature", own),
                    power=_aggregate(np.sum, frame, "power", own),
                )
            )
        return sorted(found, key=lambda each: not each.troubled)

    @cached_property
    def outages(self) -> dict[Outage, list[Asset]]:
        return outages.of(self.actor, {each.node: each.status for each in self.nodes})

    @property
    def gpus(self) -> int:
        return sum(each.gpus for each in self.nodes)

    @property
    def simulated(self) -> bool:
        return any(each.node.simulated for each in self.nodes)

    @property
    def nodes_in_service(self) -> int:
        return sum(each.status == Status.IN_SERVICE for each in self.nodes)

    @property
    def faults(self) -> QuerySet[Fault]:
        return Fault.objects.open().hardware().filter(asset__in=self._assets)

    @property
    def alerts(self) -> QuerySet[AlertNode]:
        return (
            AlertNode.objects.visible_to(self.actor)
            .needing_attention()
            .filter(asset__in=self._assets)
        )

    @property
    def all_waiting(self) -> QuerySet[Job]:
        """The team's pending jobs, longest wait first."""
        waiting = self._jobs.waiting().select_related("cluster", "team")
        return waiting.order_by("submitted_at", "pk")

    @property
    def waiting(self) -> QuerySet[Job]:
        return self.all_waiting[:MAX_WAITING]

    @cached_property
    def knows_jobs(self) -> bool:
        polled = sources.are_current(clusters_of(self.actor, self.team))
        return polled or self._jobs.current().exists()

    @cached_property
    def jobs_waiting(self) -> int | None:
        return self._jobs.waiting().count() if self.knows_jobs else None

    @cached_property
    def gpus_in_use(self) -> int | None:
        gpus = self._jobs.running().aggregate(all=Sum("gpus", default=0))["all"]
        return gpus if self.knows_jobs else None

    @cached_property
    def uses(self) -> list[Use]:
        """Allocated and used GPUs, by kind of allocation.

        A job counts against the team's share of its node, or else against the quota in its pool.
        """
        has, on_node, in_pool = Counter[str](), {}, {}
        for each in sorted(self._current, key=lambda each: each.asset is None):
            if each.asset is None:
                what = in_pool[each.pool_id] = f"Quota in {each.pool}"
                has[what] += each.gpu_quota or 0
            else:
                what = on_node[each.asset.pk] = _kind_of(each)
                has[what] += 1 if each.device else each.asset.gpu_count
        used: dict[str | None, float] = defaultdict(float)
        places = JobNode.objects.filter(job__in=self._jobs.running(), gpus__gt=0)
        for node, pool, gpus in places.values_list("asset", "asset__pool", "gpus"):
            used[on_node.get(node) or in_pool.get(pool)] += gpus or 0
        found = [Use(it, has[it], round(used[it]) if self.knows_jobs else None) for it in has]
        elsewhere = (self.gpus_in_use or 0) - sum(each.used or 0 for each in found)
        return found + ([Use("Outside its allocations", None, elsewhere)] if elsewhere > 0 else [])

    @cached_property
    def coming(self) -> list[downtime.Coming]:
        return downtime.coming(self.allocations)

    @cached_property
    def last(self) -> downtime.Past | None:
        return downtime.last(self.allocations)

    @property
    def service_class(self) -> str:
        level = team_needs.service_level(self.team)
        return level.service_class if level else ""

    @property
    def avoided_dates(self) -> QuerySet[AvoidedDates]:
        return AvoidedDates.objects.coming().filter(team=self.team)

    @property
    def requests(self) -> QuerySet[CapacityRequest]:
        own = CapacityRequest.objects.visible_to(self.actor).filter(team=self.team)
        return own.prefetch_related(*granted.RELATED)

    @cached_property
    def _current(self) -> list[Allocation]:
        return list(self.allocations.current().select_related("asset", "device", "pool"))


def _kind_of(allocation: Allocation) -> str:
    if allocation.kind == Device.Kind.MIG:
        return "MIG instances"
    return "Shared GPUs" if allocation.shared else "Dedicated GPUs"


def _aggregate(
    combine: Callable[[Values], np.floating],
    frame: Frame | None,
    metric: str,
    devices: list[int | None] | None,
) -> float | None:
    if frame is None:
        return None
    values = frame.gpu(metric)[[devices is None or pk in devices for pk in frame.devices]]
    known = values[~np.isnan(values)]
    return float(combine(known)) if known.size else None
