"""Discovering hosts."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.core.api.base import Collection, InCluster, name_of
from seatrial.core.services import clusters
from seatrial.inventory.models import Discovery, DiscoveryHost, Transport
from seatrial.inventory.services import discovery


class DiscoveryHostSerializer(serializers.ModelSerializer[DiscoveryHost]):
    class Meta:
        model = DiscoveryHost
        fields = ["name", "state", "message"]


class DiscoverySerializer(serializers.ModelSerializer[Discovery]):
    cluster = name_of("cluster")
    stream = serializers.CharField()
    hosts = DiscoveryHostSerializer(many=True)

    class Meta:
        model = Discovery
        fields = ["id", "cluster", "host_list", "requested_by", "created_at", "stream", "hosts"]


class NewDiscovery(InCluster):
    hosts = serializers.CharField(default="")
    selector = serializers.CharField(
        default="",
        max_length=2000,
        help_text="Read the Kubernetes source's nodes that have these labels.",
    )
    local = serializers.BooleanField(default=False, help_text="Read the console's own machine.")
    transport = serializers.ChoiceField(
        [each.value for each in Transport.remote()],
        required=False,
        help_text="How to reach the hosts. By default a known node keeps its way, and a new one "
        "gets SSH, or Kubernetes with a selector.",
    )
    rack = serializers.CharField(default="", allow_blank=True)
    pool = serializers.CharField(default="", allow_blank=True)


class Discoveries(Collection):
    serializer_class = DiscoverySerializer

    def visible(self) -> QuerySet[Discovery]:
        visible = Discovery.objects.visible_to(self.actor)
        return visible.select_related("cluster").prefetch_related("hosts")

    @extend_schema(request=NewDiscovery)
    def create(self, request: Request) -> Response:
        given = self.given(NewDiscovery)
        cluster = clusters.choose(self.actor, given.pop("cluster"))
        found = discovery.start(self.actor, cluster, **given)
        return self.show(found, 201)
