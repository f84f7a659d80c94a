"""API for telemetry charts, the heat map and rack budgets."""

import math

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.core.api.base import Input, Shape, name_of
from seatrial.core.permissions import Permission
from seatrial.inventory.api.base import OnNodes, Query
from seatrial.inventory.api.groups import Groups
from seatrial.inventory.filters.node_selection import listed_nodes
from seatrial.inventory.models import Rack
from seatrial.monitoring.selectors import chart_data, heat_map_data
from seatrial.monitoring.services import rack_budgets
from seatrial.monitoring.telemetry import metrics


class TelemetryQuery(Shape):
    nodes = serializers.CharField(
        default="", allow_blank=True, help_text=f"A host list of up to {chart_data.MAX_NODES}."
    )
    cluster = serializers.CharField(default="", allow_blank=True)
    start = serializers.DateTimeField(default=None, help_text="By default, 3 hours before the end.")
    end = serializers.DateTimeField(default=None, help_text="By default, now.")


class TelemetryLine(Shape):
    node = serializers.CharField()
    simulated = serializers.BooleanField()
    gpu = serializers.IntegerField(allow_null=True, help_text="Null for the host.")
    label = serializers.CharField()  # type: ignore[assignment]
    values = serializers.JSONField(help_text="By metric, a number or null for each of `times`.")


class TelemetryMark(Shape):
    kind = serializers.ChoiceField(["change", "run", "fault"])
    node = serializers.CharField()
    at = serializers.DateTimeField()
    until = serializers.DateTimeField(allow_null=True)
    summary = serializers.CharField()
    cause_kind = serializers.CharField()
    cause_id = serializers.IntegerField(allow_null=True)


@extend_schema_serializer(many=False)
class TelemetryCharts(Shape):
    times = serializers.ListField(child=serializers.IntegerField(), help_text="Unix times.")
    step_s = serializers.IntegerField(help_text="A value is the mean of the step that it begins.")
    lines = TelemetryLine(many=True)
    marks = TelemetryMark(many=True)
    marks_cut = serializers.BooleanField(help_text="There may be earlier ones than these.")


class Telemetry(Query):
    pagination_class = None

    @extend_schema(
        operation_id="telemetry_retrieve", parameters=[TelemetryQuery], responses=TelemetryCharts
    )
    def list(self, request: Request) -> Response:
        """Each GPU's and host's values, with the changes and faults of the period."""
        asked = self.asked(TelemetryQuery)
        nodes = listed_nodes(self.actor, asked["nodes"], asked["cluster"])
        found = chart_data.of(self.actor, nodes, *chart_data.period(asked["start"], asked["end"]))
        return Response(TelemetryCharts(found).data)


class HeatQuery(OnNodes):
    metric = serializers.ChoiceField(list(metrics.ALL), default="utilisation")


class HeatNode(Shape):
    name = serializers.CharField()
    simulated = serializers.BooleanField()
    sampled_at = serializers.DateTimeField(allow_null=True)
    gpus = serializers.ListField(source="devices", child=serializers.IntegerField())
    values = serializers.SerializerMethodField(help_text="One for each of `gpus`, or the host's.")

    def get_values(self, node: heat_map_data.NodeHeat) -> list[float | None]:
        return [None if math.isnan(value) else round(value, 2) for value in node.values]


class RackGauge(Shape):
    value = serializers.FloatField(allow_null=True)
    limit = serializers.FloatField(allow_null=True)
    complete = serializers.BooleanField(help_text="If false, the true value may be higher.")
    state = serializers.ChoiceField(["within", "near", "over", "no_budget", "unknown"])


class HeatRack(Shape):
    rack = name_of("rack")
    cluster = name_of("rack.cluster")
    power_kw = RackGauge(allow_null=True)
    inlet_c = RackGauge(allow_null=True)
    nodes = HeatNode(many=True)


class HeatMap(Query):
    @extend_schema(parameters=[HeatQuery], responses=HeatRack(many=True))
    def list(self, request: Request) -> Response:
        """The current value of one metric for every GPU or host, by rack."""
        metric = metrics.ALL[self.asked(HeatQuery)["metric"]]
        return self.paged(heat_map_data.by_rack(self.actor, self.nodes, metric), HeatRack)


class RackSerializer(serializers.ModelSerializer[Rack]):
    cluster = name_of("cluster")
    power_kw = serializers.FloatField(source="budget.power_kw", allow_null=True)
    inlet_c = serializers.FloatField(source="budget.inlet_c", allow_null=True)

    class Meta:
        model = Rack
        fields = ["id", "name", "cluster", "power_kw", "inlet_c"]


class RackLimits(Input):
    power_kw = serializers.FloatField(allow_null=True)
    inlet_c = serializers.FloatField(allow_null=True)


class Racks(Groups):
    serializer_class = RackSerializer

    def visible(self) -> QuerySet[Rack]:
        readable = Rack.objects.filter(self.actor.clusters_where(Permission.READ))
        return readable.select_related("cluster", "budget")

    @extend_schema(request=RackLimits)
    def update(self, request: Request, pk: str) -> Response:
        """Set its budget."""
        rack = self.get_object()
        rack_budgets.set_budget(self.actor, [rack], **self.given(RackLimits))
        return self.show(rack)
