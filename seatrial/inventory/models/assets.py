"""Assets (nodes, switches and BMCs), their status, and the racks, pools and domains they are in."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Self

from django.core.validators import MinValueValidator
from django.db import models
from django.db.models import Case, Exists, OuterRef, Q, Value, When
from django.utils import timezone

from seatrial.core.actors import Actor
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.inventory.models.records import Hold
from seatrial.inventory.models.scheduling import STATE_STALE_AFTER, SchedulerState
from seatrial.inventory.models.scoping import on_visible_asset

STALE_AFTER = timedelta(hours=24)


class Group(models.Model):
    """A named set of a cluster's assets."""

    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="+")
    name = models.CharField(max_length=63)

    class Meta:
        abstract = True
        ordering = ["name"]
        constraints = [models.UniqueConstraint("cluster", "name", name="%(class)s_name_once")]

    def __str__(self) -> str:
        return self.name


class Rack(Group):
    pass


class Pool(Group):
    max_out = models.PositiveIntegerField(
        null=True,
        blank=True,
        help_text="No work starts that would leave more of its nodes than this out of service.",
    )
    acceptance_suite = models.SlugField(
        max_length=63,
        blank=True,
        db_index=False,
        help_text="A node that joins it, or gets another GPU, is held until it passes this suite.",
    )
    idle_check_hours = models.PositiveSmallIntegerField(
        null=True,
        blank=True,
        validators=[MinValueValidator(1)],
        help_text="An idle node is measured once its last verdict is this old. If empty, never.",
    )
    idle_check_nodes = models.PositiveSmallIntegerField(
        default=2,
        validators=[MinValueValidator(1)],
        help_text="How many nodes may be out for idle checks at once.",
    )

    @property
    def idle_checks_in_words(self) -> str:
        if self.idle_check_hours is None:
            return "Off"
        return f"Every {self.idle_check_hours:,} h, {self.idle_check_nodes:,} at once"


class NvLinkDomain(Group):
    """Nodes that share one NVLink fabric, and so change together."""


class Transport(models.TextChoices):
    SSH = "ssh", "SSH"
    KUBERNETES = "kubernetes"
    LOCAL = "local"
    SIMULATED = "simulated"
    NONE = "none", "Imported only"

    @classmethod
    def remote(cls) -> tuple["Transport", ...]:
        """Those that lead to a real node other than the console's own machine."""
        return (cls.SSH, cls.KUBERNETES)


class Status(models.TextChoices):
    """One word for a node, most pressing first."""

    RETIRED = "retired"
    QUARANTINED = "quarantined"
    CHANGING = "changing"
    VERIFYING = "verifying"
    HELD = "held"
    UNREACHABLE = "unreachable"
    DOWN = "down"
    DRAINED = "drained"
    DEGRADED = "degraded"
    STALE = "stale"
    IN_SERVICE = "in_service", "In service"


def _held(**kind: str) -> Exists:
    return Exists(Hold.objects.active().filter(asset=OuterRef("pk"), **kind))


def _scheduler_has(state: Q) -> Exists:
    return Exists(SchedulerState.objects.filter(state, asset=OuterRef("pk")))


class AssetQuerySet(models.QuerySet["Asset"]):
    def nodes(self) -> Self:
        return self.filter(kind=Asset.Kind.NODE)

    def visible_to(self, actor: Actor) -> Self:
        return self.filter(on_visible_asset(actor, ""))

    def operable_by(self, actor: Actor) -> Self:
        return self.filter(actor.clusters_where(Permission.OPERATE))

    def out(self) -> Self:
        """Out of service for any reason. This is what limits count."""
        withdrawn = _scheduler_has(Q(down=True) | Q(drained=True))
        return self.filter(Q(_held()) | Q(withdrawn) | ~Q(unreachable="") | ~Q(impairment=""))

    def unavailable(self) -> Self:
        """Out of service with no end in sight: not just for a change or a run."""
        holds = Hold.objects.active().filter(asset=OuterRef("pk"))
        worked_on = Exists(holds.filter(kind__in=Hold.WORK))
        return self.out().filter(~worked_on | Exists(holds.exclude(kind__in=Hold.WORK)))

    def with_status(self, now: datetime | None = None) -> Self:
        """Adds `status`, a value of `Status`. `Asset.status_given` has the same rules."""
        now = now or timezone.now()
        fresh = Q(observed_at__gte=now - STALE_AFTER)
        # A node that the probe has never read is as fresh as its scheduler's state.
        listed = _scheduler_has(Q(observed_at__gte=now - STATE_STALE_AFTER))
        fresh |= Q(listed, observed_at=None)
        status = Case(
            When(retired_at__isnull=False, then=Value(Status.RETIRED.value)),
            When(_held(kind=Hold.Kind.QUARANTINE), then=Value(Status.QUARANTINED.value)),
            When(_held(kind=Hold.Kind.CHANGE), then=Value(Status.CHANGING.value)),
            When(_held(kind=Hold.Kind.RUN), then=Value(Status.VERIFYING.value)),
            When(_held(), then=Value(Status.HELD.value)),
            When(~Q(unreachable=""), then=Value(Status.UNREACHABLE.value)),
            When(_scheduler_has(Q(down=True)), then=Value(Status.DOWN.value)),
            When(_scheduler_has(Q(drained=True)), then=Value(Status.DRAINED.value)),
            When(~Q(impairment=""), then=Value(Status.DEGRADED.value)),
            When(fresh, then=Value(Status.IN_SERVICE.value)),
            default=Value(Status.STALE.value),
        )
        return self.annotate(status=status)

    def in_doubt(self) -> Self:
        """A cheap prefilter that drops only the nodes that are certain to be "in service"."""
        withdrawn = SchedulerState.objects.filter(Q(down=True) | Q(drained=True))
        return self.exclude(
            ~Q(pk__in=Hold.objects.active().values("asset")),
            ~Q(pk__in=withdrawn.values("asset")),
            unreachable="",
            impairment="",
            observed_at__gte=timezone.now() - STALE_AFTER,
        )


class _InUse(models.Manager["Asset"]):
    def get_queryset(self) -> models.QuerySet["Asset"]:
        return super().get_queryset().filter(retired_at=None)


InUseManager = _InUse.from_queryset(AssetQuerySet)


class Asset(models.Model):
    class Kind(models.TextChoices):
        NODE = "node"
        SWITCH = "switch"
        BMC = "bmc", "BMC"

    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="assets")
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.NODE)
    name = models.CharField(max_length=253, db_index=True)
    rack = models.ForeignKey(Rack, models.PROTECT, null=True, blank=True, related_name="assets")
    pool = models.ForeignKey(Pool, models.PROTECT, null=True, blank=True, related_name="assets")
    nvlink_domain = models.ForeignKey(
        NvLinkDomain, models.PROTECT, null=True, blank=True, related_name="assets"
    )
    transport = models.CharField(max_length=10, choices=Transport, default=Transport.NONE)
    address = models.CharField(
        max_length=253, blank=True, help_text="The name by which it is reached, if not its own."
    )
    retired_at = models.DateTimeField(null=True, blank=True)
    retired_reason = models.TextField(blank=True)

    # The rest is observed, not entered. Mostly `seatrial.inventory.ingest` writes it.
    observed_at = models.DateTimeField(null=True, blank=True)
    reported_again_at = models.DateTimeField(
        null=True, blank=True, help_text="The last sign of life since it was retired."
    )
    reported_again_by = models.CharField(max_length=300, blank=True)
    proven_at = models.DateTimeField(
        null=True, blank=True, help_text="When it last passed a suite."
    )
    report_digest = models.CharField(max_length=64, blank=True)
    report_changed_at = models.DateTimeField(null=True, blank=True)
    host_identity = models.CharField(max_length=250, blank=True, db_index=True)
    unreachable = models.TextField(blank=True, help_text="Why the last contact failed.")
    impairment = models.TextField(blank=True, help_text="Why its GPUs are not all usable.")
    problems = models.JSONField(default=list, blank=True)
    architecture = models.CharField(max_length=120, blank=True)
    hostname = models.CharField(max_length=120, blank=True, help_text="What it calls itself.")
    time_zone = models.CharField(max_length=120, blank=True, help_text="That of its logs.")
    system_uuid = models.CharField(max_length=120, blank=True, help_text="To know its BMC by.")
    system_serial = models.CharField(max_length=120, blank=True, help_text="To know its BMC by.")
    gpu_model = models.CharField(max_length=120, blank=True)
    gpu_count = models.PositiveSmallIntegerField(default=0, help_text="Counts missing GPUs too.")
    nvlink_fabric = models.CharField(
        max_length=63, blank=True, db_index=True, help_text="Its GPUs' cluster UUID and clique."
    )
    emptied_slots = models.JSONField(
        default=list, blank=True, help_text="Those whose GPUs have turned up in other nodes."
    )
    # JSON, but kept as text, which is quicker to group by. See `selectors.fleet_totals`.
    running_versions = models.TextField(blank=True)

    # The default leaves retired nodes out, so `cluster.assets` and `pool.assets` do too.
    objects = InUseManager()
    # For history, for locks, and for whatever must not mistake a retired node for a new one.
    all_objects = AssetQuerySet.as_manager()

    class Meta:
        ordering = ["name", "id"]
        constraints = [models.UniqueConstraint("cluster", "name", name="asset_name_once")]

    def __str__(self) -> str:
        return self.name

    def last_confirmed(self, read_at: datetime | None) -> datetime | None:
        """When a row read at `read_at` was last confirmed.

        An unchanged report rewrites no row, but confirms every row of the report that it repeats.
        """
        return self.observed_at if read_at and read_at == self.report_changed_at else read_at

    def status_given(self, holds: Collection[str], states: Collection[SchedulerState]) -> Status:
        """What `with_status` says, from the kinds of its active holds and its schedulers' states.

        For one node whose rows are at hand, where that query would take far longer to build.
        """
        is_listed = self.observed_at is None and not all(each.is_stale for each in states)
        applies = {
            Status.RETIRED: self.retired_at,
            Status.QUARANTINED: Hold.Kind.QUARANTINE in holds,
            Status.CHANGING: Hold.Kind.CHANGE in holds,
            Status.VERIFYING: Hold.Kind.RUN in holds,
            Status.HELD: holds,
            Status.UNREACHABLE: self.unreachable,
            Status.DOWN: any(each.down for each in states),
            Status.DRAINED: any(each.drained for each in states),
            Status.DEGRADED: self.impairment,
            Status.IN_SERVICE: is_listed or not self.is_stale,
        }
        return next((status for status, is_so in applies.items() if is_so), Status.STALE)

    @property
    def reached_as(self) -> str:
        """The name to give SSH, exporters, BMC address patterns and the provisioner."""
        return self.address or self.name

    @property
    def simulated(self) -> bool:
        return self.transport == Transport.SIMULATED

    @property
    def is_stale(self) -> bool:
        return self.observed_at is None or self.observed_at < timezone.now() - STALE_AFTER


class Alias(models.Model):
    """Another name of a node: one that it had before, or under which its hardware has reported."""

    asset = models.ForeignKey(Asset, models.PROTECT, related_name="aliases")
    name = models.CharField(max_length=253)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint("asset", "name", name="alias_once")]
        verbose_name_plural = "aliases"

    def __str__(self) -> str:
        return self.name
