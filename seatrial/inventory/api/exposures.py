"""Each node against each security bulletin."""

from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.core.api.base import Shape
from seatrial.inventory import downloads
from seatrial.inventory.api.base import OnNodes, Query
from seatrial.inventory.bulletins.exposure import ExposureState
from seatrial.inventory.filters.exposures import chosen_exposure, chosen_state
from seatrial.inventory.selectors import exposure_history


class ExposureChoice(OnNodes):
    team = serializers.CharField(default="", allow_blank=True)
    bulletin = serializers.CharField(default="", allow_blank=True, help_text="Its ID.")


class ExposureRowChoice(ExposureChoice):
    state = serializers.ChoiceField(ExposureState.choices, required=False)


class NodeExposure(Shape):
    node = serializers.CharField(source="node.name")
    node_id = serializers.IntegerField(source="node.pk")
    cluster = serializers.CharField(source="cohort.cluster")
    pool = serializers.CharField(source="node.pool", allow_null=True)
    simulated = serializers.BooleanField(source="cohort.simulated")
    driver = serializers.CharField(
        source="cohort.driver", help_text="The running one. Empty if it is not known."
    )
    observed_at = serializers.DateTimeField(source="node.observed_at", allow_null=True)
    bulletin = serializers.CharField(source="exposure.bulletin.bulletin_id")
    revision = serializers.CharField(source="exposure.bulletin.revision")
    title = serializers.CharField(source="exposure.bulletin.title")
    state = serializers.ChoiceField(ExposureState.choices, source="exposure.state")
    why_unknown = serializers.CharField(source="exposure.why_unknown")
    cves = serializers.ListField(
        source="exposure.cves",
        child=serializers.CharField(),
        help_text="The bulletin's for the node's branch. If that is not listed, for any branch.",
    )
    open_cves = serializers.ListField(
        source="exposure.open_cves",
        child=serializers.CharField(),
        help_text="Those that the node is known to have.",
    )
    score = serializers.FloatField(
        source="exposure.score",
        allow_null=True,
        help_text="The worst CVSS base score of the open CVEs, or with none open, of `cves`.",
    )
    fixed_in = serializers.CharField(
        source="exposure.fixed_in",
        allow_null=True,
        help_text="The first version on the node's branch that has all the bulletin's fixes.",
    )


class NodesByExposure(Shape):
    exposed = serializers.IntegerField()
    unknown = serializers.IntegerField()
    fixed = serializers.IntegerField()


class ExposedGroup(Shape):
    name = serializers.CharField(allow_null=True, help_text="Null for the nodes that are in none.")
    cluster = serializers.CharField(allow_null=True, help_text="Null for a team.")
    simulated = serializers.BooleanField()
    nodes = NodesByExposure(source="states")


class BulletinExposure(Shape):
    bulletin = serializers.CharField(source="bulletin.bulletin_id")
    revision = serializers.CharField(source="bulletin.revision")
    title = serializers.CharField(source="bulletin.title")
    released_at = serializers.DateTimeField(source="bulletin.first_released")
    simulated = serializers.BooleanField(source="bulletin.simulated", help_text="It is made up.")
    cves = serializers.ListField(child=serializers.CharField())
    score = serializers.FloatField(allow_null=True)
    fixed_in = serializers.ListField(child=serializers.CharField())
    nodes = NodesByExposure(source="tally.states")


class ExposurePeriod(Shape):
    start = serializers.DateTimeField()
    end = serializers.DateTimeField()
    most_exposed = serializers.IntegerField(help_text="The most nodes exposed at any one moment.")


class ExposureSummary(Shape):
    nodes = NodesByExposure(help_text="Each counts once, in its worst state.")
    by_bulletin = BulletinExposure(many=True)
    by_pool = ExposedGroup(many=True)
    by_team = ExposedGroup(many=True)
    history = ExposurePeriod(many=True)


class BaseExposures(Query):
    @extend_schema(parameters=[ExposureRowChoice], responses=NodeExposure(many=True))
    def list(self, request: Request) -> Response:
        """One row for each GPU node and security bulletin."""
        return self.paged(chosen_exposure(request).rows(chosen_state(request)), NodeExposure)

    @extend_schema(parameters=[ExposureChoice], responses=ExposureSummary)
    @action(detail=False)
    def summary(self, request: Request) -> Response:
        """The nodes in each state by bulletin, pool and team, and those exposed over time."""
        fleet = chosen_exposure(request)
        summary = {
            "nodes": fleet.total.states,
            "by_bulletin": fleet.by_bulletin(),
            "by_pool": fleet.by_pool(),
            "by_team": fleet.by_team(self.actor),
            "history": exposure_history.periods(self.actor, fleet),
        }
        return Response(ExposureSummary(summary).data)

    @extend_schema(
        parameters=[ExposureRowChoice], responses={(200, "text/csv"): OpenApiTypes.BINARY}
    )
    @action(detail=False)
    def export(self, request: Request) -> HttpResponse:
        """All of the rows, as CSV."""
        return downloads.exposures(self.actor, chosen_exposure(request), chosen_state(request))
