"""The stored contents of imported files."""

from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from seatrial.core.actors import Actor
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.inventory.formats.kinds import KINDS
from seatrial.inventory.models.assets import Asset
from seatrial.inventory.models.scoping import on_visible_asset, while_own_or_unallocated

# The kinds that a team owner may read. The rest name other nodes, or the pods and processes of
# whoever shares the node.
FOR_TEAM_OWNERS = (
    *("nvidia-smi-xml", "nvidia-smi-csv", "nvidia-smi-topo", "nvidia-smi-nvlink", "ibstat"),
    *("nvidia-smi-text", "nvidia-smi-table", "nvidia-smi-error"),
    *("redfish", "nvbandwidth", "dcgm-diag", "gpu-burn", "perftest", "fio"),
)


class ReportQuerySet(models.QuerySet["Report"]):
    def visible_to(self, actor: Actor) -> Self:
        of_own_node = Q(kind__in=FOR_TEAM_OWNERS) & on_visible_asset(actor)
        if actor.ownerships:
            of_own_node &= while_own_or_unallocated(actor, "taken_at")
        return self.filter(actor.clusters_where(Permission.READ) | of_own_node)

    def listed(self) -> Self:
        return self.select_related("cluster", "asset").defer("content")


class Report(models.Model):
    """What an imported file said of one node, or of the cluster."""

    class Result(models.TextChoices):
        PASSED = "passed"
        FAILED = "failed"

    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="+")
    asset = models.ForeignKey(Asset, models.PROTECT, null=True, related_name="reports")
    kind = models.CharField(max_length=30)
    summary = models.TextField()
    result = models.CharField(max_length=6, choices=Result, blank=True)
    content = models.JSONField()
    digest = models.CharField(max_length=64, help_text="Of the content, however it was saved.")
    taken_at = models.DateTimeField(db_index=True)
    dated = models.BooleanField(help_text="If false, taken_at is only when it was imported.")
    file_name = models.CharField(max_length=255)
    imported_by = models.CharField(max_length=150)
    imported_at = models.DateTimeField(default=timezone.now)
    site_wide = models.BooleanField(
        default=False,
        help_text="A bulletin that counts in every cluster, since its importer operates them all.",
    )

    objects = ReportQuerySet.as_manager()

    class Meta:
        ordering = ["-taken_at", "-id"]
        constraints = [
            models.UniqueConstraint("asset", "digest", name="report_once_for_a_node"),
            models.UniqueConstraint(
                "cluster", "digest", condition=Q(asset=None), name="report_once_for_a_cluster"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.title} of {self.asset}" if self.asset else self.title

    @property
    def title(self) -> str:
        return KINDS[self.kind].title

    def shows_origin_to(self, actor: Actor) -> bool:
        """A file's name may name nodes that a team owner must not learn of."""
        return actor.can(Permission.READ, self.cluster_id)
