"""Nodes, their GPUs and NICs, and the versions that they run."""

from typing import Any

from django.db.models import Q, QuerySet, Value
from django.db.models.functions import NullIf
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.core.api.base import Collection, Endpoint, InCluster, Reason, Shape, command, name_of
from seatrial.core.services import clusters
from seatrial.inventory.api.corrections import Corrections
from seatrial.inventory.api.sources import SchedulerStateSerializer
from seatrial.inventory.filters.nodes import GpuFilter, NicFilter, NodeFilter
from seatrial.inventory.history.devices import stays
from seatrial.inventory.models import Asset, Device, Port, Transport, Version
from seatrial.inventory.models.assets import Status
from seatrial.inventory.selectors import hardware
from seatrial.inventory.selectors.fleet_totals import FleetTotals
from seatrial.inventory.services import nodes


class VersionSerializer(serializers.ModelSerializer[Version]):
    installed_seen_at = serializers.DateTimeField(allow_null=True)
    running_seen_at = serializers.DateTimeField(allow_null=True)

    class Meta:
        model = Version
        fields = ["component", "installed", "installed_seen_at", "running", "running_seen_at"]


class NodeSerializer(serializers.ModelSerializer[Asset]):
    cluster, rack, pool = name_of("cluster"), name_of("rack"), name_of("pool")
    nvlink_domain = name_of("nvlink_domain")
    status = serializers.ChoiceField(Status.choices)
    simulated = serializers.BooleanField()
    driver_version = serializers.CharField(source="driver", allow_null=True)
    teams = serializers.SerializerMethodField()
    aliases = serializers.StringRelatedField[Any](many=True)

    class Meta:
        model = Asset
        fields = [
            *("id", "name", "cluster", "rack", "pool", "nvlink_domain", "teams", "status"),
            *("simulated", "transport", "architecture", "gpu_model", "gpu_count"),
            *("driver_version", "observed_at", "unreachable", "impairment", "problems"),
            *("proven_at", "address", "retired_at", "retired_reason"),
            *("reported_again_at", "reported_again_by", "aliases"),
        ]

    def get_teams(self, node: Asset) -> list[str]:
        return hardware.team_names(node)


class NodeDetailSerializer(NodeSerializer):
    scheduler_states = SchedulerStateSerializer(many=True)
    versions = serializers.SerializerMethodField()

    class Meta(NodeSerializer.Meta):
        fields = [*NodeSerializer.Meta.fields, "emptied_slots", "scheduler_states", "versions"]

    @extend_schema_field(VersionSerializer(many=True))
    def get_versions(self, node: Asset) -> object:
        return VersionSerializer(node.versions.filter(device=None), many=True).data


class Memberships(InCluster):
    hosts = serializers.CharField(help_text="Such as gpu[001-016].")
    rack = serializers.CharField(required=False, allow_blank=True)
    pool = serializers.CharField(required=False, allow_blank=True)
    nvlink_domain = serializers.CharField(required=False, allow_blank=True)


class Nodes(Corrections):
    filterset_class = NodeFilter
    serializer_class = NodeSerializer
    ordering_fields = ["id", "name", "gpu_model", "gpu_count", "observed_at", "proven_at"]

    def visible(self) -> QuerySet[Asset]:
        return hardware.nodes(self.actor).prefetch_related("aliases")

    def get_serializer_class(self) -> type[NodeSerializer]:
        return NodeSerializer if self.action == "list" else NodeDetailSerializer

    @command(Memberships, detail=False, responses={204: None})
    def organise(self, request: Request) -> Response:
        """Set racks, pools or NVLink domains. An empty name clears one."""
        given = self.given(Memberships)
        cluster = clusters.choose(self.actor, given.pop("cluster"))
        nodes.organise(self.actor, cluster, given.pop("hosts"), **given)
        return Response(status=204)

    @command(Reason)
    def accept_empty(self, request: Request, pk: str) -> Response:
        """Say that the GPUs which went to other nodes are not to be replaced."""
        node = self.get_object()
        nodes.accept_empty_slots(self.actor, node, **self.given(Reason))
        return self.show(node)


class DeviceSerializer(serializers.ModelSerializer[Device]):
    node = serializers.CharField(source="asset.name")
    node_id = serializers.IntegerField(source="asset_id")
    simulated = serializers.BooleanField(source="asset.simulated")
    pci_bus_id = serializers.CharField(source="slot")

    class Meta:
        model = Device
        fields = ["id", "node", "node_id", "simulated", "state", "pci_bus_id", "model"]


class GpuSerializer(DeviceSerializer):
    uuid = serializers.CharField(source="uid")
    name = serializers.CharField(source="model")
    serial = serializers.SerializerMethodField()
    vbios = serializers.SerializerMethodField()
    memory_total_mib = serializers.IntegerField(source="memory_mib", allow_null=True)

    class Meta(DeviceSerializer.Meta):
        fields = [
            *DeviceSerializer.Meta.fields,
            *("index", "uuid", "name", "serial", "vbios", "memory_total_mib", "mig_enabled"),
            *("ecc_enabled", "ecc_uncorrected", "vgpu", "power_limit_w", "nvlinks"),
            *("nvlinks_expected", "recovery_action", "sram_threshold_exceeded"),
            *("fabric_state", "fabric_health", "fabric_cluster", "fabric_clique"),
        ]

    def get_serial(self, gpu: Device) -> str | None:
        """Null where the GPU reports none, as in a snapshot."""
        return gpu.serial or None

    def get_vbios(self, gpu: Device) -> str | None:
        return gpu.vbios or None


class MigSerializer(serializers.ModelSerializer[Device]):
    class Meta:
        model = Device
        fields = ["uid", "label", "memory_mib"]


class PlacementSerializer(Shape):
    node = name_of("placement.asset")
    slot = serializers.CharField(source="placement.slot")
    since = serializers.DateTimeField(source="placement.since")
    until = serializers.DateTimeField(source="placement.until", allow_null=True)
    replaced = serializers.CharField(source="replaced.identity", allow_null=True)
    replaced_by = serializers.CharField(source="replaced_by.identity", allow_null=True)


class GpuDetailSerializer(GpuSerializer):
    mig_instances = serializers.SerializerMethodField()
    placements = serializers.SerializerMethodField()

    class Meta(GpuSerializer.Meta):
        fields = [*GpuSerializer.Meta.fields, "mig_instances", "placements"]

    @extend_schema_field(MigSerializer(many=True))
    def get_mig_instances(self, gpu: Device) -> object:
        return MigSerializer(gpu.children.fitted(), many=True).data

    @extend_schema_field(PlacementSerializer(many=True))
    def get_placements(self, gpu: Device) -> object:
        rows = stays(self.context["request"].actor, gpu)
        return PlacementSerializer(rows, many=True).data


class PortSerializer(serializers.ModelSerializer[Port]):
    class Meta:
        model = Port
        fields = ["number", "link_layer", "state", "physical_state", "rate_gbit_s", "guid"]


class NicSerializer(DeviceSerializer):
    name = serializers.CharField(source="label")
    firmware_version = serializers.CharField(source="firmware", allow_null=True)
    ports = PortSerializer(many=True)

    class Meta(DeviceSerializer.Meta):
        fields = [*DeviceSerializer.Meta.fields, "uid", "name", "firmware_version", "ports"]


class _Devices(Collection):
    @command(Reason)
    def retire(self, request: Request, pk: str) -> Response:
        """Say that a missing device was taken out on purpose."""
        device = self.get_object()
        nodes.retire_device(self.actor, device, **self.given(Reason))
        return self.show(device)


class Gpus(_Devices):
    filterset_class = GpuFilter
    serializer_class = GpuSerializer
    ordering_fields = ["id", "model", "serial"]

    def visible(self) -> QuerySet[Device]:
        return hardware.gpus(self.actor)

    def get_serializer_class(self) -> type[GpuSerializer]:
        return GpuSerializer if self.action == "list" else GpuDetailSerializer

    def list(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        return self.list_columns(
            simulated=Q(asset__transport=Transport.SIMULATED),
            serial=NullIf("serial", Value("")),
            vbios=NullIf("vbios", Value("")),
        )


class Nics(_Devices):
    filterset_class = NicFilter
    serializer_class = NicSerializer

    def visible(self) -> QuerySet[Device]:
        return hardware.nics(self.actor)


class VersionInUse(Shape):
    component = serializers.CharField()
    version = serializers.CharField()
    nodes = serializers.IntegerField()


class Versions(Endpoint):
    @extend_schema(responses=VersionInUse(many=True), filters=False)
    def list(self, request: Request) -> Response:
        """The running versions, and how many nodes have each."""
        rows = [
            {"component": component, **each._asdict()}
            for component, versions in FleetTotals.of(self.actor).versions_in_use().items()
            for each in versions
        ]
        return self.paged(rows, VersionInUse)
