from django.db import models

from seatrial.core.models import Cluster


class ExposureRecord(models.Model):
    """The exposures that a cluster's staff have been told of, so that each makes one notice."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, related_name="+")
    nodes = models.JSONField(default=dict, help_text="Their IDs, by the CVEs that they have open.")
    cves = models.JSONField(default=list, help_text="All that any notice has named.")
    told_at = models.DateTimeField(null=True, help_text="When the last notice was written.")

    def __str__(self) -> str:
        return f"Exposures in {self.cluster}"
