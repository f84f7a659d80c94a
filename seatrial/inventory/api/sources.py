"""Polled sources."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.core.api.base import Collection, InCluster, Input, command, name_of
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.inventory.models import SchedulerState, Source
from seatrial.inventory.selectors import hardware
from seatrial.inventory.services import sources
from seatrial.inventory.sources.kinds import KINDS

_SETTINGS = "By kind. " + " ".join(
    f"{kind}: {', '.join(settings.model_fields) or 'none'}." for kind, settings in KINDS.items()
)


class SchedulerStateSerializer(serializers.ModelSerializer[SchedulerState]):
    stale = serializers.BooleanField(source="is_stale")
    reason = serializers.SerializerMethodField(
        help_text="Empty for a team owner, if it was given before their team had the node."
    )

    class Meta:
        model = SchedulerState
        fields = [
            *("scheduler", "name", "state", "flags", "down", "drained", "reason", "partitions"),
            *("gpu_count", "gpus_used", "gpus_allocatable", "observed_at", "stale"),
        ]

    def get_reason(self, state: SchedulerState) -> str:
        actor = self.context["request"].actor
        return state.reason if hardware.may_read_scheduler_reason(actor, state.asset) else ""


class SourceSerializer(serializers.ModelSerializer[Source]):
    cluster = name_of("cluster")
    status = serializers.ChoiceField(Source.Status.choices)
    status_label = serializers.CharField(source="status.label")
    kind_label = serializers.CharField(source="get_kind_display")
    polling = serializers.BooleanField()

    class Meta:
        model = Source
        fields = [
            *("id", "name", "cluster", "kind", "settings", "interval_minutes", "enabled"),
            *("from_file", "status", "polling", "activity", "due_at", "succeeded_at", "summary"),
            *("notes", "problems", "error", "failing_since", "kind_label", "status_label"),
        ]


class SourceChanges(Input):
    name = serializers.CharField(required=False)
    settings = serializers.DictField(required=False, help_text=_SETTINGS)
    interval_minutes = serializers.IntegerField(required=False)
    enabled = serializers.BooleanField(required=False)


class NewSource(SourceChanges, InCluster):
    kind = serializers.ChoiceField(Source.Kind.choices)


class Sources(Collection):
    serializer_class = SourceSerializer

    def visible(self) -> QuerySet[Source]:
        return Source.objects.visible_to(self.actor).select_related("cluster")

    @extend_schema(request=NewSource)
    def create(self, request: Request) -> Response:
        self.actor.require_somewhere(Permission.ADMINISTER)
        given = self.given(NewSource)
        cluster = clusters.choose(self.actor, given.pop("cluster"), Permission.ADMINISTER)
        return self.show(sources.add(self.actor, cluster, **given), 201)

    @extend_schema(request=SourceChanges)
    def partial_update(self, request: Request, pk: str) -> Response:
        """`settings`, if given, replaces them all."""
        source = self.get_object()
        sources.edit(self.actor, source, **self.given(SourceChanges))
        return self.show(source)

    def destroy(self, request: Request, pk: str) -> Response:
        sources.remove(self.actor, self.get_object())
        return Response(status=204)

    @command(responses={202: SourceSerializer})
    def poll(self, request: Request, pk: str) -> Response:
        """Ask for a poll now. It is over when `polling` is false."""
        source = self.get_object()
        sources.poll_now(self.actor, source)
        return self.show(source, 202)
