"""Incidents, and their evidence bundles."""

from typing import Any

from django.db.models import QuerySet
from django.http import FileResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.core.api.base import Collection, InCluster, Input, Reason, Shape, command, name_of
from seatrial.core.services import clusters
from seatrial.incidents import downloads, services
from seatrial.incidents.filters import IncidentFilter
from seatrial.incidents.models import Bundle, Hypothesis, Incident, Observation
from seatrial.incidents.selectors import related_records
from seatrial.inventory.api.faults import FaultSerializer
from seatrial.inventory.api.timeline import EventSerializer
from seatrial.inventory.services import nodes

_ID: dict[str, Any] = {"min_value": 1, "max_value": 2**63 - 1}


class ObservationSerializer(serializers.ModelSerializer[Observation]):
    class Meta:
        model = Observation
        fields = ["id", "text", "author", "at"]


class HypothesisSerializer(serializers.ModelSerializer[Hypothesis]):
    class Meta:
        model = Hypothesis
        fields = ["id", "text", "author", "at", "standing", "grounds"]


class BundleSerializer(serializers.ModelSerializer[Bundle]):
    gaps = serializers.ListField(child=serializers.CharField())

    class Meta:
        model = Bundle
        fields = [
            *("id", "incident", "occasion", "requested_by", "requested_at"),
            *("activity", "saved_at", "gaps", "deleted_at", "deleted_by"),
        ]


class IncidentSerializer(serializers.ModelSerializer[Incident]):
    cluster = name_of("cluster")
    nodes = serializers.StringRelatedField[Any](many=True)
    state = serializers.CharField(help_text="open, verified or overridden.")

    class Meta:
        model = Incident
        fields = [
            *("id", "cluster", "title", "symptom", "nodes", "simulated", "state", "began_at"),
            *("origin_kind", "origin_id", "opened_by", "opened_at", "closed_by", "closed_at"),
            *("verified_by", "override", "remedy"),
        ]


class Gathered(Shape):
    """The latest 200 of each. A bundle has more."""

    faults = FaultSerializer(many=True)
    differences = EventSerializer(many=True)
    changes = serializers.ListField(child=serializers.IntegerField())
    jobs = serializers.ListField(child=serializers.IntegerField())
    earlier_incidents = serializers.ListField(child=serializers.IntegerField())


class IncidentDetailSerializer(IncidentSerializer):
    observations = ObservationSerializer(many=True)
    hypotheses = HypothesisSerializer(many=True)
    bundles = BundleSerializer(many=True)
    gathered = serializers.SerializerMethodField()

    class Meta(IncidentSerializer.Meta):
        fields = [
            *IncidentSerializer.Meta.fields,
            *("observations", "hypotheses", "gathered", "bundles"),
        ]

    @extend_schema_field(Gathered)
    def get_gathered(self, incident: Incident) -> Any:
        found = {
            "faults": related_records.faults(incident).select_related("device"),
            "differences": related_records.differences(incident),
            "changes": related_records.changes(incident).values_list("pk", flat=True),
            "jobs": related_records.jobs(incident).values_list("pk", flat=True),
            "earlier_incidents": related_records.earlier(incident).values_list("pk", flat=True),
        }
        latest = {name: rows[:200] for name, rows in found.items()}
        return Gathered(latest, context=self.context).data


class NewIncident(InCluster):
    title = serializers.CharField(max_length=200)
    nodes = serializers.CharField(default="", allow_blank=True, help_text="A host list.")
    symptom = serializers.CharField(default="", allow_blank=True, max_length=63)
    began_at = serializers.DateTimeField(default=None)
    evidence = serializers.CharField(default="", allow_blank=True)
    hypothesis = serializers.CharField(default="", allow_blank=True)
    origin_kind = serializers.ChoiceField(Incident.Origin.choices, default="")
    origin_id = serializers.IntegerField(default=None, **_ID)


class IncidentText(Input):
    text = serializers.CharField()


class IncidentNodes(Input):
    nodes = serializers.CharField(help_text="A host list.")


class Weighing(Input):
    hypothesis = serializers.IntegerField(**_ID)
    standing = serializers.ChoiceField(Hypothesis.Standing.choices)
    reason = serializers.CharField()


class Closing(Input):
    run = serializers.IntegerField(default=None, **_ID)
    override = serializers.CharField(default="", max_length=2000, help_text="In place of a run.")
    remedy = serializers.CharField(default="", allow_blank=True, max_length=2000)


class Incidents(Collection):
    filterset_class = IncidentFilter
    serializer_class = IncidentSerializer
    ordering_fields = ["id", "began_at"]

    def visible(self) -> QuerySet[Incident]:
        visible = Incident.objects.visible_to(self.actor)
        return visible.select_related("cluster").with_all_nodes()

    def get_serializer_class(self) -> type[IncidentSerializer]:
        return IncidentSerializer if self.action == "list" else IncidentDetailSerializer

    @extend_schema(request=NewIncident)
    def create(self, request: Request) -> Response:
        given = self.given(NewIncident)
        cluster, hosts = clusters.choose(self.actor, given.pop("cluster")), given.pop("nodes")
        named = nodes.named(cluster, hosts) if hosts else []
        return self.show(
            services.open_incident(self.actor, cluster=cluster, nodes=named, **given), 201
        )

    @command(IncidentNodes)
    def add_nodes(self, request: Request, pk: str) -> Response:
        incident = self.get_object()
        named = nodes.named(incident.cluster, self.given(IncidentNodes)["nodes"])
        services.add_nodes(self.actor, incident, named)
        return self.show(incident)

    @command(IncidentText)
    def add_observation(self, request: Request, pk: str) -> Response:
        """Write down evidence: what was seen."""
        incident = self.get_object()
        services.add_observation(self.actor, incident, **self.given(IncidentText))
        return self.show(incident)

    @command(IncidentText)
    def add_hypothesis(self, request: Request, pk: str) -> Response:
        incident = self.get_object()
        services.add_hypothesis(self.actor, incident, **self.given(IncidentText))
        return self.show(incident)

    @command(Weighing)
    def weigh(self, request: Request, pk: str) -> Response:
        """Confirm a hypothesis, or rule it out."""
        incident = self.get_object()
        services.weigh(self.actor, incident, **self.given(Weighing))
        return self.show(incident)

    @command(responses={202: BundleSerializer})
    def save_evidence(self, request: Request, pk: str) -> Response:
        """A worker reads the nodes. The bundle is ready when it has `saved_at`."""
        bundle = services.save_evidence(self.actor, self.get_object())
        return Response(BundleSerializer(bundle).data, 202)

    @command(Closing)
    def close(self, request: Request, pk: str) -> Response:
        """On a passed run that covers its nodes and began after it was opened, or an override."""
        incident = self.get_object()
        services.close(self.actor, incident, **self.given(Closing))
        return self.show(incident)


class Bundles(Collection):
    serializer_class = BundleSerializer

    def visible(self) -> QuerySet[Bundle]:
        return Bundle.objects.visible_to(self.actor)

    @extend_schema(responses={(200, "application/zip"): OpenApiTypes.BINARY})
    @action(["get"], detail=True)
    def download(self, request: Request, pk: str) -> FileResponse:
        return downloads.bundle(self.get_object())

    @command(Reason)
    def delete_files(self, request: Request, pk: str) -> Response:
        """For an administrator. The bundle stays in the list, to say who deleted it."""
        bundle = self.get_object()
        services.delete_bundle(self.actor, bundle, **self.given(Reason))
        return self.show(bundle)
