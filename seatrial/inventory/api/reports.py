"""Importing what the field's tools printed, and the reports that are kept of it."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.core.api.base import Collection, InCluster, Shape, name_of
from seatrial.core.errors import Invalid
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.inventory.filters.reports import ReportFilter
from seatrial.inventory.imports import uploads
from seatrial.inventory.imports.results import ImportResult
from seatrial.inventory.models import Report
from seatrial.inventory.services.file_imports import import_files


class ReportSerializer(serializers.ModelSerializer[Report]):
    cluster, node = name_of("cluster"), name_of("asset")
    file_name = serializers.CharField(allow_null=True, help_text="Null for a team owner.")
    imported_by = serializers.CharField(allow_null=True, help_text="Null for a team owner.")

    class Meta:
        model = Report
        fields = [
            *("id", "cluster", "node", "kind", "summary", "result", "taken_at", "dated"),
            *("file_name", "imported_by", "imported_at"),
        ]

    def to_representation(self, report: Report) -> dict[str, Any]:
        shown = super().to_representation(report)
        if not report.shows_origin_to(self.context["request"].actor):
            shown.update(file_name=None, imported_by=None)
        return shown


class ReportDetailSerializer(ReportSerializer):
    class Meta(ReportSerializer.Meta):
        fields = [*ReportSerializer.Meta.fields, "content"]


class Upload(InCluster):
    file = serializers.ListField(
        child=serializers.FileField(allow_empty_file=True), help_text="Repeat it for several."
    )
    path = serializers.ListField(
        child=serializers.CharField(trim_whitespace=False),
        default=list,
        help_text="For each file, its name with its folders, which an upload does not carry.",
    )
    node = serializers.CharField(default="", help_text="It is created if it is new.")
    name_by = serializers.ChoiceField(
        ["file", "folder"], default="", help_text="Name nodes after files, or their folders."
    )
    taken_at = serializers.DateTimeField(default=None)
    time_zone = serializers.CharField(
        default="", help_text="That of the files' local times. By default, each node's own."
    )
    dry_run = serializers.BooleanField(default=False)
    itemise = serializers.BooleanField(
        default=False, help_text="Answer 207, and not 400, even if every file is refused."
    )


class ImportedPart(Shape):
    node = serializers.CharField(allow_null=True)
    outcome = serializers.ChoiceField(ImportResult.choices)
    outcome_label = serializers.CharField(source="outcome.label")
    summary = serializers.CharField()
    changes = serializers.ListField(child=serializers.CharField())
    notes = serializers.ListField(child=serializers.CharField())
    report_id = serializers.IntegerField(allow_null=True)
    import_id = serializers.IntegerField(allow_null=True, help_text="By which it is withdrawn.")


class ImportedFile(Shape):
    name = serializers.CharField()
    kind = serializers.CharField(source="kind.name", allow_null=True)
    kind_label = serializers.CharField(source="kind.title", allow_null=True)
    parts = ImportedPart(many=True)
    skipped = serializers.DictField(child=serializers.CharField())
    problems = serializers.ListField(child=serializers.CharField())


class Imported(Shape):
    dry_run = serializers.BooleanField()
    files = ImportedFile(many=True)


class Reports(Collection):
    filterset_class = ReportFilter
    serializer_class = ReportSerializer
    ordering_fields = ["id", "taken_at", "kind"]

    def visible(self) -> QuerySet[Report]:
        return Report.objects.visible_to(self.actor).listed()

    def get_serializer_class(self) -> type[ReportSerializer]:
        return ReportSerializer if self.action == "list" else ReportDetailSerializer

    @extend_schema(
        request={"multipart/form-data": Upload}, responses={200: Imported, 207: Imported}
    )
    def create(self, request: Request) -> Response:
        """Import files, each whole or not at all: 207 if some were refused, 400 if all were."""
        self.actor.require_somewhere(Permission.OPERATE)
        given = self.given(Upload)
        cluster = clusters.choose(self.actor, given.pop("cluster"))
        sent = uploads.to_import(given.pop("file"), given.pop("path"))
        itemise = given.pop("itemise")
        files = import_files(self.actor, cluster, sent, **given)
        if not itemise and all(file.problems for file in files):
            raise Invalid(*(f"{file.name}: {each}" for file in files for each in file.problems))
        answer = Imported({"dry_run": given["dry_run"], "files": files}).data
        return Response(answer, 207 if any(file.problems for file in files) else 200)
