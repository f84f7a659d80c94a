"""Makes a scheduler agree with the holds: a node is out for as long as any hold remains.

Nothing else drains or resumes. A turn records what it means to do, reads each node again just
before it writes, and believes only what it reads back. It may die at any point and be repeated.
"""

from collections.abc import Collection
from datetime import datetime, timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from seatrial.core import audit, leases
from seatrial.core.actors import Actor
from seatrial.core.leases import Lease, Wait
from seatrial.core.models import PeriodicTask
from seatrial.core.services import clusters
from seatrial.inventory import restore_differences
from seatrial.inventory.connectors.protocol import HostError
from seatrial.inventory.imports.base import Incoming
from seatrial.inventory.models import Asset, Drain, Event, Hold, Reconciler, SchedulerState
from seatrial.inventory.scheduling import (
    drain_reasons,
    driver_for_source,
    reservations,
    resume_notice,
)
from seatrial.inventory.scheduling.base import Driver, NodeView, Reading
from seatrial.inventory.services import holds

State = Drain.State

# Also the longest that a resume from outside goes unnoticed.
INTERVAL_S = 10
WRITES_IN_A_TURN = 50
# Slurm calls a resumed node “not responding” until it has pinged it, and limits would count that.
ANSWERS_WITHIN = timedelta(minutes=2)
# After a longer gap between two looks, someone may well have drained the node unseen.
WATCHED_WITHIN = timedelta(minutes=2)
SURVEY_EVERY = timedelta(minutes=10)


def reconcile(pk: int) -> None:
    leases.work(Reconciler.objects.select_related("source__cluster"), pk, _turn)


def _turn(lease: Lease[Reconciler]) -> None:
    row = lease.row
    if not row.source.may_write:
        lease.finish()
        return
    turn = _Turn(lease)
    try:
        more = turn.take()
    except HostError as error:
        raise Wait(str(error), INTERVAL_S) from None
    woken = not Reconciler.objects.filter(pk=row.pk, enqueued_at=row.enqueued_at).exists()
    raise Wait("", 0 if more or woken else INTERVAL_S)


class _Turn:
    def __init__(self, lease: Lease[Reconciler]) -> None:
        self.lease, self.source = lease, lease.row.source
        self.drains: dict[str, Drain] = {}
        # The reason that each held node should have.
        self.wanted: dict[int, str] = {}

    def take(self) -> bool:
        """Returns whether there is more to do at once."""
        self._plan()
        unsurveyed = self._to_survey()
        if not (self.drains or unsurveyed or self.source.reservations.exists()):
            return False
        with driver_for_source.connect(self.source) as driver:
            if unsurveyed:
                self._survey(driver, unsurveyed)
            more = bool(self.drains) and self._drain_and_resume(driver)
            reservations.reconcile(self.lease, driver)
        return more

    def _plan(self) -> None:
        source = self.source
        with self.lease.commit():
            # Work is admitted under this lock, and waits while its node is not in `Drain.CLOSED`.
            # So no step can begin on the strength of a drain that is about to be lifted.
            clusters.lock(source.cluster_id)
            self.wanted = drain_reasons.of_held_nodes(source.cluster_id)
            self._forget_misnamed()
            unseen = SchedulerState.objects.filter(scheduler=source.kind, asset__in=self.wanted)
            Drain.objects.bulk_create(
                Drain(source=source, asset_id=node, name=name)
                for node, name in unseen.exclude(asset__drains__source=source).values_list(
                    "asset", "name"
                )
            )
            for drain in source.drains.select_related("asset"):
                self.drains[drain.name] = drain
                if (marker := self.wanted.get(drain.asset_id)) is None:
                    _save(drain, state=State.OPENING)
                else:
                    state = State.CLOSING if drain.state == State.OPENING else drain.state
                    _save(drain, state=state, markers=sorted({*drain.markers, marker}))

    def _forget_misnamed(self) -> None:
        """A drain goes by a name. The scheduler may have changed it, or given it to another."""
        drains = self.source.drains
        if not (rows := list(drains.values_list("pk", "name", "asset"))):
            return
        listed = SchedulerState.objects.filter(
            Q(asset__in=drains.values("asset")) | Q(name__in=drains.values("name")),
            scheduler=self.source.kind,
            asset__cluster=self.source.cluster_id,
        )
        name_of = dict(listed.values_list("asset", "name"))
        names = set(name_of.values())
        for pk, name, node in rows:
            if name_of.get(node) != name and (node in name_of or name in names):
                drains.filter(pk=pk).delete()

    def _to_survey(self) -> dict[str, int]:
        """The nodes to scan for unrecorded markers: all at first, then drained or down ones."""
        last = PeriodicTask.objects.filter(name=self._survey_task_name).first()
        if last and last.period == _survey_period():
            return {}
        listed = SchedulerState.objects.filter(
            scheduler=self.source.kind, asset__cluster=self.source.cluster_id
        )
        suspects = listed.filter(Q(drained=True) | Q(down=True)) if last else listed
        pairs = suspects.values_list("name", "asset")
        return {name: node for name, node in pairs if name not in self.drains}

    def _survey(self, driver: Driver, nodes: dict[str, int]) -> None:
        views = driver.look(nodes).views
        with self.lease.commit():
            for name, view in views.items():
                if view.closed and drain_reasons.holders_in(view.claim):
                    drain = Drain.objects.create(
                        source=self.source, asset_id=nodes[name], name=name
                    )
                    self.drains[name] = drain
                    self._adopt(drain, view)
            PeriodicTask(self._survey_task_name, _survey_period()).save()

    @property
    def _survey_task_name(self) -> str:
        return f"{restore_differences.SURVEY_TASK_PREFIX}{self.source.pk}"

    def _adopt(self, drain: Drain, view: NodeView) -> None:
        """Recreate the lost hold behind a marker of ours that has no record, as after a restore."""
        holders = drain_reasons.holders_in(view.claim)
        if not (view.closed and view.claim and holders) or view.claim in drain.markers:
            return
        node, cluster_id = drain.asset, self.source.cluster_id
        clusters.lock(cluster_id)
        known = drain_reasons.holders_in(drain_reasons.of_held_nodes(cluster_id, node).get(node.pk))
        if (lost := holders - known) and Hold.Kind.QUARANTINE not in known:
            scheduler = self.source.get_kind_display()
            why = f"{scheduler} kept it out as “{view.claim}”, and no such hold was on record"
            if all(map(drain_reasons.is_person, lost)):
                holds.place_own(node, Hold.Kind.PERSON, why)
            else:
                holds.place_quarantine(node, restore_differences.CAUSE, drain.pk, why)
        self.wanted |= drain_reasons.of_held_nodes(cluster_id, node)
        _save(drain, markers=sorted({*drain.markers, view.claim, self.wanted[node.pk]}))

    def _drain_and_resume(self, driver: Driver) -> bool:
        views = self._read(driver, self.drains)
        wrong = [d for name, d in self.drains.items() if self._needs_write(d, views.get(name))]
        faulty = set(self._held_for_faults().values_list("asset", flat=True))
        planned = faulty & self.wanted.keys()
        # Those that keep failing must not starve the rest, nor a wave hold up a broken node.
        wrong.sort(key=lambda drain: (bool(drain.error), drain.asset_id not in faulty))
        written = []
        for drain in wrong[:WRITES_IN_A_TURN]:
            self._write(driver, drain)
            written.append(drain.name)
            if self._held_for_faults().exclude(asset__in=planned).exists():
                break  # the next turn begins with it
        if written:
            self._read(driver, written)
        return any(not drain.error for drain in wrong[len(written) :])

    def _held_for_faults(self) -> QuerySet[Hold]:
        held = Hold.objects.active().filter(asset__cluster=self.source.cluster_id)
        return held.filter(kind=Hold.Kind.FAULT)

    def _needs_write(self, drain: Drain, view: NodeView | None) -> bool:
        if view is None:
            return False
        if (marker := self.wanted.get(drain.asset_id)) is None:
            return _is_ours(drain, view)
        # While a registration is invalid, Slurm's reason says what to repair, and is left there.
        outdated = _is_ours(drain, view) and view.claim != marker and not view.invalid
        return not view.closed or outdated

    def _write(self, driver: Driver, drain: Drain) -> None:
        marker = self.wanted.get(drain.asset_id)
        view = driver.look([drain.name]).views.get(drain.name)
        self.lease.renew()
        if view is None or not self._needs_write(drain, view):
            return
        try:
            if marker is None:
                driver.open(view)
                action, summary = "resume", "Put it back in service"
            else:
                # Slurm may bring a DOWN node back when it reboots, so drain it under its own
                # reason.
                reason = view.claim if view.claim and not _is_ours(drain, view) else marker
                driver.close(view, reason)
                action, summary = "drain", f"Took it out of service ({reason})"
        except HostError as error:
            with self.lease.commit():
                _save(drain, error=str(error))
            return
        with self.lease.commit():
            _save(drain, error="")
            summary += f" in {self.source.get_kind_display()}"
            self._audit(drain, action, summary)

    def _read(self, driver: Driver, names: Collection[str]) -> dict[str, NodeView]:
        at, reading = timezone.now(), driver.look(names)
        with self.lease.commit():
            # Holds before the cluster, in the order that a change's pass locks them.
            resumed: list[Asset] = []
            ours: list[int] = []
            for name in names:
                drain, view = self.drains[name], reading.views.get(name)
                if view:
                    self._adopt(drain, view)
                    _follow_overwrite(drain, view, at)
                if view and view.closed and _is_ours(drain, view):
                    drain.seen_at = at
                    ours.append(drain.pk)
                else:
                    _save(drain, seen_at=None)
                if self._was_resumed(drain, view):
                    self._report_resume(drain)
                    resumed.append(drain.asset)
                self._update_drain_state(drain, view)
            Drain.objects.filter(pk__in=ours).update(seen_at=at)
            self._store(driver, reading, at)
            if resumed:
                resume_notice.notify_of_outside_resume(self.source, resumed)
        return reading.views

    def _store(self, driver: Driver, reading: Reading, at: datetime) -> None:
        cluster = self.source.cluster
        clusters.lock(cluster.pk)
        driver.store(Incoming(Actor.system(), cluster, None, reading.output, at, dated=True))

    def _update_drain_state(self, drain: Drain, view: NodeView | None) -> None:
        marker = self.wanted.get(drain.asset_id)
        if marker is None:
            awaited = view and view.silent and timezone.now() < drain.since + ANSWERS_WITHIN
            if not (view and (_is_ours(drain, view) or (awaited and view.claim is None))):
                drain.delete()
        elif view is None:
            _save(drain, state=State.CLOSING, error="The scheduler no longer lists it.")
        elif view.closed and _is_ours(drain, view):
            _save(drain, state=State.OURS)
            if view.claim == marker:
                _save(drain, markers=[marker], error="")
        elif view.closed:
            _save(drain, state=State.FOREIGN, error="")
        elif view.claim is None:
            _save(drain, state=State.CLOSING)

    def _was_resumed(self, drain: Drain, view: NodeView | None) -> bool:
        in_service = view is not None and not view.closed and view.claim is None
        return in_service and drain.asset_id in self.wanted and drain.state in Drain.CLOSED

    def _report_resume(self, drain: Drain) -> None:
        scheduler = self.source.get_kind_display()
        summary = f"Put back in service in {scheduler} from outside Seatrial, while it was held"
        Event.objects.create(asset=drain.asset, kind=Event.Kind.SCHEDULER, summary=summary)
        self._audit(drain, "outside_resume", summary)
        work = Hold.objects.active().filter(asset=drain.asset_id, kind__in=Hold.WORK)
        work.update(breached=True)

    def _audit(self, drain: Drain, action: str, summary: str) -> None:
        cluster_id = self.source.cluster_id
        audit.record(
            Actor.system(), f"scheduler.{action}", drain.asset, summary, cluster_id=cluster_id
        )


def _survey_period() -> int:
    return int(timezone.now().timestamp() // SURVEY_EVERY.total_seconds())


def _is_ours(drain: Drain, view: NodeView) -> bool:
    """The reason must match exactly: one that someone has added to or rewritten is theirs."""
    adopted = view.complaint and (view.claim, view.signature) == (drain.complaint, drain.signature)
    return adopted or view.claim in drain.markers


def _follow_overwrite(drain: Drain, view: NodeView, at: datetime) -> None:
    """Since Slurm 23.02.7, an invalid registration replaces a drain's reason with a complaint.

    Nothing shows whose reason that was. So the drain stays ours only if we saw it so just before.
    """
    if not view.complaint:
        _save(drain, complaint="", signature="")
    # Slurm does not sign the same complaint anew, unless another reason has come in between.
    elif view.claim != drain.complaint and drain.seen_at and at - drain.seen_at <= WATCHED_WITHIN:
        _save(drain, complaint=view.claim, signature=view.signature)


def _save(drain: Drain, **values: object) -> None:
    if changed := {name: new for name, new in values.items() if getattr(drain, name) != new}:
        if "state" in changed:
            changed["since"] = timezone.now()
        for name, value in changed.items():
            setattr(drain, name, value)
        drain.save(update_fields=list(changed))
