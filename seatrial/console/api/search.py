"""The search across all features."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.console import search
from seatrial.core.api.base import Shape
from seatrial.inventory.api.base import Query


class SearchQuery(Shape):
    q = serializers.CharField(default="", allow_blank=True)


class SearchHit(Shape):
    kind = serializers.CharField()
    id = serializers.IntegerField(allow_null=True)
    title = serializers.CharField()
    detail = serializers.CharField()
    url = serializers.CharField(help_text="Of its page.")
    exact = serializers.BooleanField()
    simulated = serializers.BooleanField()


class Search(Query):
    @extend_schema(parameters=[SearchQuery], responses=SearchHit(many=True))
    def list(self, request: Request) -> Response:
        """The first 20 of each kind: nodes, racks, devices, changes, jobs and so on."""
        groups = search.find(self.actor, self.asked(SearchQuery)["q"])
        return self.paged([hit for group in groups for hit in group.hits], SearchHit)
