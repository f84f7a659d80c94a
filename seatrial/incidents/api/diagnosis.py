"""Diagnosing a job or some nodes."""

from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, extend_schema_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.capacity.models import Job
from seatrial.core.api.base import Shape, name_of
from seatrial.core.errors import Invalid
from seatrial.incidents.diagnosis import diagnosis_reports
from seatrial.incidents.diagnosis.causes import Cause
from seatrial.incidents.diagnosis.findings import Fit
from seatrial.inventory.api.base import Query
from seatrial.inventory.filters.node_selection import listed_nodes


def _sentences(**options: Any) -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField(), **options)


class DiagnosisQuery(Shape):
    job = serializers.IntegerField(default=None, min_value=1, max_value=10**18, help_text="Its ID.")
    nodes = serializers.CharField(default="", help_text="Instead of a job: gpu[001-016].")
    cluster = serializers.CharField(default="", help_text="If several have nodes of those names.")
    start = serializers.DateTimeField(default=None, help_text="Two hours before the end.")
    end = serializers.DateTimeField(default=None, help_text="Now, or the job's end.")


class DiagnosisFinding(Shape):
    cause = serializers.CharField(help_text=", ".join(Cause))
    title = serializers.CharField()
    fit = serializers.CharField(help_text=", ".join(Fit))
    trouble = serializers.BooleanField(source="is_trouble")
    where = serializers.CharField()
    evidence = _sentences()
    against = _sentences()
    next_test = serializers.CharField()
    runbook = serializers.CharField()


@extend_schema_serializer(many=False)
class DiagnosisSerializer(Shape):
    job = serializers.IntegerField(source="job.pk", allow_null=True)
    cluster = name_of("cluster")
    nodes = serializers.CharField(source="hosts")
    simulated = serializers.BooleanField()
    start = serializers.DateTimeField()
    end = serializers.DateTimeField()
    summary = serializers.CharField(source="diagnosis.summary")
    enough_data = serializers.BooleanField(source="diagnosis.enough_data")
    caveats = _sentences(source="diagnosis.caveats")
    faults = serializers.SerializerMethodField(help_text="The IDs of the nodes' newest then.")
    findings = DiagnosisFinding(source="diagnosis.findings", many=True)

    def get_faults(self, report: diagnosis_reports.DiagnosisReport) -> list[int]:
        return [fault.pk for fault in report.faults[: diagnosis_reports.FAULTS_LISTED]]


class Diagnosis(Query):
    pagination_class = None

    @extend_schema(parameters=[DiagnosisQuery], responses=DiagnosisSerializer)
    def list(self, request: Request) -> Response:
        """What fits a job, or some nodes, over a period. The best finding comes first."""
        asked = self.asked(DiagnosisQuery)
        if bool(asked["job"]) == bool(asked["nodes"]):
            raise Invalid("Give either a job or nodes.")
        period = asked["start"], asked["end"]
        if asked["job"]:
            job = get_object_or_404(Job.objects.visible_to(self.actor), pk=asked["job"])
            report = diagnosis_reports.of_job(self.actor, job, *period)
        else:
            nodes = listed_nodes(self.actor, asked["nodes"], asked["cluster"])
            report = diagnosis_reports.of_nodes(self.actor, nodes, *period)
        return Response(DiagnosisSerializer(report).data)
