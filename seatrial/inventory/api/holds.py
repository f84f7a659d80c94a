"""Holds."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.core.api.base import Collection, InCluster, Input, Reason, command, name_of
from seatrial.core.services import clusters
from seatrial.inventory.filters.nodes import HoldFilter
from seatrial.inventory.models import Hold
from seatrial.inventory.services import holds, nodes


class HoldSerializer(serializers.ModelSerializer[Hold]):
    node = name_of("asset")
    placed_by = serializers.StringRelatedField[Hold]()

    class Meta:
        model = Hold
        fields = [
            *("id", "node", "kind", "reason", "cause_kind", "cause_id"),
            *("placed_by", "placed_at", "expected_end", "released_at"),
        ]


class NewHold(InCluster):
    node = serializers.CharField()
    reason = serializers.CharField(max_length=2000)
    expected_end = serializers.DateTimeField(default=None, allow_null=True)


class ExpectedEnd(Input):
    expected_end = serializers.DateTimeField(allow_null=True)


class Holds(Collection):
    """Lists those in force. `?active=false` gives the released ones, and `?active=` both."""

    filterset_class = HoldFilter
    serializer_class = HoldSerializer

    def visible(self) -> QuerySet[Hold]:
        rows = Hold.objects.visible_to(self.actor).select_related("asset", "placed_by")
        in_force = self.action == "list" and "active" not in self.request.query_params
        return rows.active() if in_force else rows

    @extend_schema(request=NewHold)
    def create(self, request: Request) -> Response:
        given = self.given(NewHold)
        node = nodes.one_named(clusters.choose(self.actor, given["cluster"]), given["node"])
        return self.show(holds.place(self.actor, node, given["reason"], given["expected_end"]), 201)

    @command(ExpectedEnd)
    def set_expected_end(self, request: Request, pk: str) -> Response:
        """The node's teams are told. Nothing is released at that time."""
        hold = self.get_object()
        holds.set_expected_end(self.actor, hold, **self.given(ExpectedEnd))
        return self.show(hold)

    @command(Reason)
    def release(self, request: Request, pk: str) -> Response:
        """Another's hold, or a quarantine, needs a reason."""
        hold = self.get_object()
        holds.release(self.actor, hold, **self.given(Reason))
        return self.show(hold)
