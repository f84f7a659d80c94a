"""Spreadsheets, in and out."""

from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.core.api.base import Endpoint, InCluster, Shape
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.inventory import downloads
from seatrial.inventory.services import allocations, spreadsheets
from seatrial.inventory.sheets import sheet_reader
from seatrial.inventory.sheets.grid import MAX_BYTES
from seatrial.inventory.sheets.kinds import SHEETS


class NewSpreadsheet(InCluster):
    file = serializers.FileField(help_text="CSV or xlsx.")
    dry_run = serializers.BooleanField(default=False)


class WantedSheet(InCluster):
    sheet = serializers.ChoiceField([*SHEETS, spreadsheets.ALL])
    extension = serializers.ChoiceField(list(spreadsheets.FORMATS), default="xlsx")


class StoredSheet(Shape):
    sheet = serializers.CharField()
    rows = serializers.IntegerField()
    changes = serializers.ListField(child=serializers.CharField())
    notes = serializers.ListField(child=serializers.CharField())
    import_id = serializers.IntegerField(allow_null=True, help_text="By which it is withdrawn.")


class StoredSpreadsheet(Shape):
    dry_run = serializers.BooleanField()
    sheets = StoredSheet(many=True)


class Sheets(Endpoint):
    @extend_schema(request=NewSpreadsheet, responses=StoredSpreadsheet)
    def create(self, request: Request) -> Response:
        """Import a file, whole or not at all."""
        self.actor.require_somewhere(need := allocations.need(self.actor))
        given = self.given(NewSpreadsheet)
        cluster = clusters.choose(self.actor, given["cluster"], need)
        book = sheet_reader.read(given["file"].read(MAX_BYTES + 1))
        name = given["file"].name
        sheets = spreadsheets.store(self.actor, cluster, book, name=name, dry_run=given["dry_run"])
        return Response(StoredSpreadsheet({"dry_run": given["dry_run"], "sheets": sheets}).data)

    @extend_schema(
        parameters=[WantedSheet],
        responses={(200, media): OpenApiTypes.BINARY for media in spreadsheets.FORMATS.values()},
    )
    @action(["get"], detail=False)
    def export(self, request: Request) -> HttpResponse:
        self.actor.require_somewhere(Permission.READ)
        wanted = WantedSheet(data=request.query_params.dict())
        wanted.is_valid(raise_exception=True)
        given = wanted.validated_data
        return downloads.sheet(self.actor, given["cluster"], given["sheet"], given["extension"])
