"""Pools, their limits and their standards."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.core.api.base import Input, command, name_of
from seatrial.core.permissions import Permission
from seatrial.inventory.api.groups import Groups
from seatrial.inventory.models import Pool
from seatrial.inventory.services import nodes, standards


class PoolSerializer(serializers.ModelSerializer[Pool]):
    cluster = name_of("cluster")
    standards = serializers.SerializerMethodField()

    class Meta:
        model = Pool
        fields = [
            *("id", "name", "cluster", "max_out", "standards", "acceptance_suite"),
            *("idle_check_hours", "idle_check_nodes"),
        ]

    def get_standards(self, pool: Pool) -> dict[str, str]:
        return {each.component: each.desired for each in pool.standards.all()}


class PoolSettings(Input):
    max_out = serializers.IntegerField(allow_null=True)
    standards = serializers.DictField(child=serializers.CharField())
    acceptance_suite = serializers.CharField(required=False, allow_blank=True)
    idle_check_hours = serializers.IntegerField(
        required=False, allow_null=True, min_value=1, max_value=8760
    )
    idle_check_nodes = serializers.IntegerField(required=False, min_value=1, max_value=1000)


class Exemplar(Input):
    node = serializers.CharField()


class BasePools(Groups):
    # `changes.api.pools` subclasses this, and the subclass is what the API serves.
    serializer_class = PoolSerializer

    def visible(self) -> QuerySet[Pool]:
        readable = Pool.objects.filter(self.actor.clusters_where(Permission.READ))
        return readable.select_related("cluster").prefetch_related("standards")

    @extend_schema(request=PoolSettings)
    def update(self, request: Request, pk: str) -> Response:
        pool, given = self.get_object(), self.given(PoolSettings)
        if suite := given.get("acceptance_suite"):
            self.actor.require(Permission.ADMINISTER, pool.cluster_id)
            self.require_suite(suite)
        return self.show(nodes.configure_pool(self.actor, pool, **given))

    @command(Exemplar)
    def adopt(self, request: Request, pk: str) -> Response:
        """Make the versions that one of its nodes runs the standard."""
        pool = self.get_object()
        standards.adopt(self.actor, pool, self.given(Exemplar)["node"])
        return self.show(pool)

    def require_suite(self, name: str) -> None:
        raise NotImplementedError
