"""Links and their findings, switches, the cabling plan, and the inside of a node."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.core.api.base import Collection, InCluster, Input, Reason, Shape, command, name_of
from seatrial.core.services import clusters
from seatrial.inventory.fabric import findings
from seatrial.inventory.filters.fabric import LinkFilter, PlannedLinkFilter, SwitchFilter
from seatrial.inventory.models import Link, NodeLayout, PlannedLink, Switch
from seatrial.inventory.models.fabric import LinkRole
from seatrial.inventory.models.scoping import on_visible_asset
from seatrial.inventory.selectors import fabric_links
from seatrial.inventory.services import cabling_plan, links


class LinkEnd(Shape):
    name = serializers.CharField()
    port = serializers.CharField()
    guid = serializers.CharField()
    id = serializers.IntegerField(source="asset.pk", allow_null=True)
    kind = serializers.CharField(source="asset.kind", allow_null=True)


class LinkFinding(Shape):
    kind = serializers.CharField(help_text=", ".join(findings.Kind.values))
    detail = serializers.CharField()


class LinkSerializer(serializers.ModelSerializer[Link]):
    cluster = name_of("cluster")
    simulated = serializers.BooleanField()
    state, role = serializers.CharField(), serializers.CharField()
    ends = serializers.SerializerMethodField()
    findings = serializers.SerializerMethodField()
    counters = serializers.SerializerMethodField()

    class Meta:
        model = Link
        fields = [
            *("id", "cluster", "simulated", "ends", "medium", "role", "state", "changed_at"),
            *("rate_gbit_s", "width", "expected_gbit_s", "expected_width", "findings", "counters"),
        ]

    @extend_schema_field(LinkEnd(many=True))
    def get_ends(self, link: Link) -> object:
        return LinkEnd(list(filter(None, fabric_links.ends(link))), many=True).data

    @extend_schema_field(LinkFinding(many=True))
    def get_findings(self, link: Link) -> object:
        return LinkFinding(fabric_links.findings_of(link), many=True).data

    def get_counters(self, link: Link) -> dict[str, int]:
        return fabric_links.counters(link)


def _role() -> serializers.CharField:
    words = f"One of {', '.join(LinkRole.values)}, or empty for the default."
    return serializers.CharField(default="", allow_blank=True, help_text=words)


class LinkRoles(Input):
    links = serializers.ListField(
        child=serializers.IntegerField(min_value=1, max_value=2**62), max_length=20_000
    )
    role = _role()


class Links(Collection):
    filterset_class = LinkFilter
    serializer_class = LinkSerializer
    ordering_fields = ["id", "changed_at"]

    def visible(self) -> QuerySet[Link]:
        return fabric_links.links(self.actor)

    @extend_schema(responses={200: {"type": "object", "additionalProperties": {"type": "integer"}}})
    @action(["get"], detail=False)
    def totals(self, request: Request) -> Response:
        """How many links have each finding."""
        matching = self.filter_queryset(self.visible()).values("pk")
        return Response(findings.totals(Link.objects.filter(pk__in=matching)))

    @command(LinkRoles, detail=False, responses={204: None})
    def set_role(self, request: Request) -> Response:
        given = self.given(LinkRoles)
        links.set_role(self.actor, self.visible().filter(pk__in=given["links"]), given["role"])
        return Response(status=204)

    @command(Reason, responses={204: None})
    def accept(self, request: Request, pk: str) -> Response:
        """Mark a link that is down as removed, or give one that is up a clean record."""
        links.accept(self.actor, self.get_object(), **self.given(Reason))
        return Response(status=204)


class SwitchSerializer(serializers.ModelSerializer[Switch]):
    id = serializers.IntegerField(source="pk")
    name, cluster = name_of("asset"), name_of("asset.cluster")
    simulated = serializers.BooleanField(source="asset.simulated")
    observed_at = serializers.DateTimeField(source="asset.observed_at")
    unreachable = serializers.CharField(source="asset.unreachable")
    role = serializers.CharField()

    class Meta:
        model = Switch
        fields = [
            *("id", "name", "cluster", "simulated", "uid", "description", "medium", "port_count"),
            *("network", "tier", "rail", "role", "observed_at", "unreachable"),
        ]


class Switches(Collection):
    filterset_class = SwitchFilter
    serializer_class = SwitchSerializer
    lookup_field, lookup_url_kwarg = "asset_id", "pk"

    def visible(self) -> QuerySet[Switch]:
        return fabric_links.switches(self.actor)


class PlannedLinkSerializer(serializers.ModelSerializer[PlannedLink]):
    cluster = name_of("cluster")
    role, status = serializers.CharField(), serializers.CharField()
    simulated = serializers.BooleanField()

    class Meta:
        model = PlannedLink
        fields = ["id", "cluster", "simulated", *cabling_plan.Cable._fields, "status", "remark"]


class PlannedCable(Input):
    a_name, a_port = serializers.CharField(), serializers.CharField()
    b_name, b_port = serializers.CharField(), serializers.CharField()
    role = _role()
    rate_gbit_s = serializers.FloatField(default=None, allow_null=True)


class CablingPlan(InCluster):
    cables = PlannedCable(many=True)


class PlannedLinks(Collection):
    filterset_class = PlannedLinkFilter
    serializer_class = PlannedLinkSerializer

    def visible(self) -> QuerySet[PlannedLink]:
        return PlannedLink.objects.visible_to(self.actor).with_simulated().select_related("cluster")

    @command(CablingPlan, detail=False, responses={204: None})
    def replace(self, request: Request) -> Response:
        """Make this the cluster's whole plan. No cables means no plan."""
        given = self.given(CablingPlan)
        cables = [cabling_plan.Cable(**each) for each in given["cables"]]
        cabling_plan.replace(self.actor, clusters.choose(self.actor, given["cluster"]), cables)
        return Response(status=204)

    @command(InCluster, detail=False, responses={204: None})
    def adopt(self, request: Request) -> Response:
        """Make the plan what is cabled now."""
        cabling_plan.adopt(
            self.actor, clusters.choose(self.actor, self.given(InCluster)["cluster"])
        )
        return Response(status=204)


class LayoutSerializer(serializers.ModelSerializer[NodeLayout]):
    node = name_of("asset")
    node_id = serializers.IntegerField(source="pk")

    class Meta:
        model = NodeLayout
        fields = ["node", "node_id", "seats", "changed_at"]


class Layouts(Collection):
    """The NUMA node and the PCIe switch of each GPU and adapter, by the node's ID."""

    serializer_class = LayoutSerializer
    lookup_field, lookup_url_kwarg = "asset_id", "pk"

    def visible(self) -> QuerySet[Any]:
        rows = NodeLayout.objects.filter(on_visible_asset(self.actor), asset__retired_at=None)
        return rows.select_related("asset").order_by("pk")
