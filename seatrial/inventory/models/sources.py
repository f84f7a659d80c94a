from datetime import timedelta
from typing import Self

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from seatrial.core.actors import Actor
from seatrial.core.models import Cluster, Leased
from seatrial.core.permissions import Permission

# Time for a slow poll, or a busy worker, before a source is called stale.
_GRACE = timedelta(minutes=5)


class SourceQuerySet(models.QuerySet["Source"]):
    def visible_to(self, actor: Actor) -> Self:
        return self.filter(actor.clusters_where(Permission.READ))

    def troubled(self) -> list["Source"]:
        return [
            each for each in self if each.status in (Source.Status.FAILING, Source.Status.STALE)
        ]


class Source(Leased):
    """A system that is polled for a cluster's state, such as Slurm, NetBox or the nodes."""

    class Kind(models.TextChoices):
        NODES = "nodes", "Known nodes"
        SLURM = "slurm"
        KUBERNETES = "kubernetes"
        REDFISH = "redfish"
        INFINIBAND = "infiniband", "InfiniBand"
        NETBOX = "netbox", "NetBox"
        SLURM_JOBS = "slurm-jobs", "Slurm jobs"
        PODS = "pods", "Kubernetes pods"
        TELEMETRY = "telemetry", "Telemetry from the probe"
        DCGM = "dcgm", "dcgm-exporter"
        PROMETHEUS = "prometheus"
        BULLETINS = "bulletins", "Security bulletins"

    class Status(models.TextChoices):
        OFF = "off"
        FAILING = "failing"
        WAITING = "waiting", "Not polled yet"
        STALE = "stale"
        PARTIAL = "partial"
        CURRENT = "current"

    task = "seatrial.poll_source"

    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="sources")
    name = models.SlugField(max_length=63)
    kind = models.CharField(max_length=12, choices=Kind)
    settings = models.JSONField(default=dict, blank=True, help_text="Never a secret or a command.")
    interval_minutes = models.PositiveIntegerField(
        validators=[MinValueValidator(1), MaxValueValidator(7 * 24 * 60)]
    )
    enabled = models.BooleanField(default=True)
    from_file = models.BooleanField(default=False, help_text="It is set in seatrial.toml.")

    round = models.JSONField(default=dict, blank=True, help_text="How far a long poll has got.")
    backoff = models.JSONField(default=dict, blank=True, help_text="The hosts that hung, by name.")
    succeeded_at = models.DateTimeField(null=True, blank=True)
    summary = models.TextField(blank=True, help_text="What the last success found.")
    notes = models.JSONField(default=list, blank=True, help_text="What it left out, and why.")
    problems = models.JSONField(default=list, blank=True, help_text="What it could not read.")
    error = models.TextField(blank=True, help_text="Why the last poll failed, if it did.")
    failing_since = models.DateTimeField(null=True, blank=True)

    objects = SourceQuerySet.as_manager()

    class Meta:
        ordering = ["cluster_id", "name"]
        constraints = [models.UniqueConstraint("cluster", "name", name="source_name_once")]

    def __str__(self) -> str:
        return self.name

    @property
    def interval(self) -> timedelta:
        return timedelta(minutes=self.interval_minutes)

    @property
    def may_write(self) -> bool:
        """Whether an administrator lets Seatrial drain nodes in this scheduler."""
        return self.enabled and self.settings.get("drain") is True

    @property
    def polling(self) -> bool:
        return self.due_at is not None and self.due_at <= timezone.now()

    @property
    def status(self) -> "Source.Status":
        if not self.enabled:
            return self.Status.OFF
        if self.error:
            return self.Status.FAILING
        since = self.succeeded_at or self.due_at
        if since and since < timezone.now() - 2 * self.interval - _GRACE:
            return self.Status.STALE
        if not self.succeeded_at:
            return self.Status.WAITING
        return self.Status.PARTIAL if self.problems else self.Status.CURRENT
