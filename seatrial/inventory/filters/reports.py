import django_filters as filters
from django.db.models import Q, QuerySet

from seatrial.core.filters.base import MomentFilter, Searchable
from seatrial.core.permissions import Permission
from seatrial.inventory.formats.kinds import KINDS
from seatrial.inventory.models import Import, Report


class ReportFilter(Searchable):
    search_fields = ["asset__name", "summary", "kind"]

    node = filters.CharFilter("asset__name", label="Node")
    cluster = filters.CharFilter("cluster__name", label="Cluster")
    kind = filters.ChoiceFilter(
        choices=[(name, kind.title) for name, kind in KINDS.items()], label="Kind"
    )
    result = filters.ChoiceFilter(choices=Report.Result.choices, label="Result")
    since = MomentFilter("taken_at", lookup_expr="gte", label="Since")
    until = MomentFilter("taken_at", lookup_expr="lt", label="Until")

    def matching(self, word: str) -> Q:
        readable = self.request.actor.clusters_where(Permission.READ)
        return super().matching(word) | Q(readable, file_name__icontains=word)


class ImportFilter(Searchable):
    STATES = [("stored", "Stored"), ("withdrawn", "Withdrawn")]
    search_fields = ["file_name", "summary", "kind", "imported_by"]

    cluster = filters.CharFilter("cluster__name", label="Cluster")
    report = filters.NumberFilter(
        "steps__report", distinct=True, label="Report", min_value=1, max_value=2**62
    )
    state = filters.ChoiceFilter(choices=STATES, method="in_state", label="State")

    def in_state(self, rows: QuerySet[Import], name: str, state: str) -> QuerySet[Import]:
        return rows.filter(withdrawn_at__isnull=state == "stored")

    def matching(self, word: str) -> Q:
        of_node = Import.objects.filter(steps__report__asset__name__iexact=word)
        return super().matching(word) | Q(pk__in=of_node.values("pk"))
