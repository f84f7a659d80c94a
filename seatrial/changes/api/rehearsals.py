"""A change's pre-flight, and its rehearsal."""

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.changes import preflight
from seatrial.changes.api.parts import PartOverview
from seatrial.changes.formats.stack import Part
from seatrial.changes.models import Rehearsal, RehearsedNode
from seatrial.changes.selectors import part_overview
from seatrial.changes.services import rehearsals
from seatrial.core.api.base import Endpoint, Shape, command, name_of
from seatrial.core.permissions import Permission


class Loss(Shape):
    team = name_of("team")
    most_at_once = serializers.IntegerField(help_text="GPUs.")
    gpu_hours = serializers.FloatField()


class Forecast(Shape):
    basis = serializers.CharField()
    times = serializers.ListField(help_text="Each wave's start and end, or null if it has no time.")
    losses = Loss(many=True)


class Sensitivity(Shape):
    hardware = serializers.CharField()
    asked_pct = serializers.FloatField(help_text="The drop that a pass rules out.")
    device_pct = serializers.FloatField(help_text="The smallest detectable drop on one device.")
    wave_pct = serializers.FloatField(allow_null=True, help_text="The same, across `wave_nodes`.")
    wave_nodes = serializers.IntegerField()
    earlier_runs = serializers.IntegerField(help_text="From which the drift was learned.")
    sentence = serializers.CharField(source="__str__")


class Rehearsed(Shape):
    nodes = serializers.ListField(child=serializers.CharField())
    procedure = serializers.CharField(help_text="How its checks went, in words.")
    suite = serializers.CharField(help_text="Whether it can run, in words.")
    found = serializers.ListField(child=serializers.CharField())


class Checked(Shape):
    blockers = serializers.ListField(child=serializers.CharField())
    warnings = serializers.ListField(child=serializers.CharField())
    waves = serializers.SerializerMethodField()
    forecast = Forecast(source="outlook", allow_null=True)
    detects = Sensitivity(many=True)
    parts = serializers.SerializerMethodField(help_text="Empty for a plan of one procedure.")
    procedure = serializers.SerializerMethodField(help_text="Empty for a stack.")
    parameters = serializers.SerializerMethodField(help_text="That procedure's, with its defaults.")
    risk = serializers.CharField(source="frozen.risk", allow_null=True)
    periods = serializers.SerializerMethodField(help_text="When it may run, in words.")
    rehearsed = serializers.SerializerMethodField(help_text="Nodes that found the same, together.")

    def get_waves(self, found: preflight.Preflight) -> list[list[str]]:
        return [[node.name for unit in wave for node in unit] for wave in found.layout]

    @extend_schema_field(PartOverview(many=True))
    def get_parts(self, found: preflight.Preflight) -> object:
        parts = part_overview.of(found.frozen, found.nodes, self.context.get("rehearsal"))
        return PartOverview(parts, many=True).data

    def get_procedure(self, found: preflight.Preflight) -> str:
        return str(_only_part(found) or "")

    def get_parameters(self, found: preflight.Preflight) -> dict[str, str]:
        return part.parameters if (part := _only_part(found)) else {}

    def get_periods(self, found: preflight.Preflight) -> list[str]:
        window = found.window
        return [span.in_words(window.timezone) for span in found.spans] if window else []

    @extend_schema_field(Rehearsed(many=True))
    def get_rehearsed(self, found: preflight.Preflight) -> object:
        rehearsal = self.context.get("rehearsal")
        return [
            {
                "nodes": [node.name for node in nodes],
                "procedure": like.procedure_state.label,
                "suite": like.get_suite_state_display(),
                "found": [*like.procedure_problems, *like.suite_findings],
            }
            for like, nodes in (rehearsal.groups if rehearsal else ())
        ]


def _only_part(found: preflight.Preflight) -> Part | None:
    return found.frozen.parts[0] if found.frozen and len(found.frozen.parts) == 1 else None


class RehearsedNodeSerializer(serializers.ModelSerializer[RehearsedNode]):
    node = name_of("asset")
    procedure_state = serializers.CharField(
        help_text="Whether the procedure's checks passed, such as that its packages can be had."
    )
    suite_state = serializers.CharField(help_text="Whether the suite can run. As `state`.")

    class Meta:
        model = RehearsedNode
        fields = [
            "node",
            "state",
            "versions",
            "passed",
            "problems",
            "procedure_state",
            "suite_state",
            "suite_findings",
        ]


class RehearsalSerializer(serializers.ModelSerializer[Rehearsal]):
    stream = serializers.CharField()

    class Meta:
        model = Rehearsal
        fields = ["id", "requested_by", "created_at", "stream"]


class Rehearsing(Endpoint):
    @extend_schema(responses=Checked, filters=False)
    @action(detail=True)
    def preflight(self, request: Request, pk: str) -> Response:
        """Its blockers, warnings, waves, forecast and the drops it can detect, as of now."""
        change = self.get_object()
        self.actor.require(Permission.READ, change.cluster_id)
        found = preflight.of_change(change)
        context = {"rehearsal": rehearsals.latest(change, found.frozen)}
        return Response(Checked(found, context=context).data)

    @command(responses={201: RehearsalSerializer})
    def rehearse(self, request: Request, pk: str) -> Response:
        """Rehearse a draft. For a submitted plan, again: on nodes that have not passed, or all."""
        made = rehearsals.start(self.actor, self.get_object())
        return Response(RehearsalSerializer(made).data, 201)

    @extend_schema(responses=RehearsedNodeSerializer(many=True), filters=False)
    @action(detail=True)
    def rehearsal(self, request: Request, pk: str) -> Response:
        """What each node found. Empty if the plan as it stands has not been rehearsed."""
        change = self.get_object()
        self.actor.require(Permission.READ, change.cluster_id)
        last = rehearsals.latest(change, preflight.of_change(change).frozen)
        return self.paged(
            last.nodes.select_related("asset") if last else [], RehearsedNodeSerializer
        )
