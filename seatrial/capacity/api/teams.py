"""API for team home pages, teams' maintenance requirements, and capacity requests."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.capacity.api.jobs import JobSerializer
from seatrial.capacity.filters import CapacityRequestFilter
from seatrial.capacity.granted import RELATED, Given
from seatrial.capacity.models import CapacityRequest
from seatrial.capacity.selectors.team_home import Home
from seatrial.capacity.services import capacity_requests
from seatrial.changes.models import AvoidedDates, ServiceClass
from seatrial.changes.services import team_needs
from seatrial.core.api.base import (
    Collection,
    Endpoint,
    InCluster,
    Input,
    Reason,
    Shape,
    command,
    name_of,
)
from seatrial.core.models import Team
from seatrial.core.services import people


class AvoidedDatesSerializer(serializers.ModelSerializer[AvoidedDates]):
    team = name_of("team")

    class Meta:
        model = AvoidedDates
        fields = ["id", "team", "first_day", "last_day", "reason"]


class NewDates(Input):
    team = serializers.CharField()
    first_day = serializers.DateField()
    last_day = serializers.DateField(default=None)
    reason = serializers.CharField()


class DatesToAvoid(Collection):
    serializer_class = AvoidedDatesSerializer

    def visible(self) -> QuerySet[AvoidedDates]:
        teams = people.teams_visible_to(self.actor)
        return AvoidedDates.objects.coming().filter(team__in=teams).select_related("team")

    @extend_schema(request=NewDates, responses={201: AvoidedDatesSerializer})
    def create(self, request: Request) -> Response:
        given = self.given(NewDates)
        team = people.team_visible_to(self.actor, given.pop("team"))
        return self.show(team_needs.avoid(self.actor, team, **given), 201)

    def destroy(self, request: Request, pk: str) -> Response:
        team_needs.stop_avoiding(self.actor, self.get_object())
        return Response(status=204)


class TeamNode(Shape):
    id, name = serializers.IntegerField(source="node.pk"), name_of("node")
    simulated = serializers.BooleanField(source="node.simulated")
    status = serializers.CharField()
    gpus = serializers.IntegerField()
    faults, alerts = serializers.IntegerField(), serializers.IntegerField()
    sampled_at = serializers.DateTimeField(allow_null=True)
    utilisation = serializers.FloatField(allow_null=True, help_text="The mean, in per cent.")
    temperature = serializers.FloatField(allow_null=True, help_text="The hottest, in °C.")
    power = serializers.FloatField(allow_null=True, help_text="The sum, in watts.")


class TeamUse(Shape):
    what = serializers.CharField()
    has = serializers.IntegerField(allow_null=True)
    used = serializers.IntegerField(allow_null=True)


class TimeSpan(Shape):
    start, end = serializers.DateTimeField(), serializers.DateTimeField()


class DowntimePart(Shape):
    nodes, gpus = serializers.CharField(), serializers.IntegerField()
    under_way = serializers.BooleanField()
    estimate = TimeSpan(allow_null=True)


class Downtime(Shape):
    change = serializers.IntegerField(source="change.pk")
    title = serializers.CharField(source="change.title")
    state = serializers.CharField(source="change.state")
    simulated = serializers.BooleanField(source="change.simulated")


class ComingDowntime(Downtime):
    window = TimeSpan(allow_null=True)
    parts = DowntimePart(many=True)
    from_experience = serializers.BooleanField(help_text="If not, waves may come much sooner.")


class PastDowntime(Downtime):
    results = serializers.DictField(child=serializers.CharField())
    time_out_s = serializers.FloatField(allow_null=True, help_text="The median of its nodes.")


class TeamHome(Shape):
    id, team = serializers.IntegerField(source="team.pk"), name_of("team")
    service_class, cuda = serializers.CharField(), serializers.CharField(source="team.cuda")
    avoided_dates = AvoidedDatesSerializer(many=True)
    gpus = serializers.IntegerField()
    gpus_in_use = serializers.IntegerField(allow_null=True)
    uses = TeamUse(many=True)
    nodes = TeamNode(many=True)
    jobs_waiting = serializers.IntegerField(allow_null=True)
    waiting = JobSerializer(many=True, help_text="Those that have waited longest.")
    coming = ComingDowntime(many=True)
    last = PastDowntime(allow_null=True)


class TeamNeeds(Input):
    service_class = serializers.ChoiceField(ServiceClass.choices, required=False, allow_blank=True)
    cuda = serializers.CharField(required=False, allow_blank=True)


class TeamHomes(Endpoint):
    """By the team's ID."""

    serializer_class = TeamHome
    queryset = Team.objects.none()

    def get_queryset(self) -> QuerySet[Team]:
        return people.teams_visible_to(self.actor)

    def retrieve(self, request: Request, pk: str) -> Response:
        return Response(TeamHome(Home(self.actor, self.get_object())).data)

    @command(TeamNeeds)
    def state_needs(self, request: Request, pk: str) -> Response:
        """What is left out stays as it is."""
        team_needs.state(self.actor, self.get_object(), **self.given(TeamNeeds))
        return self.retrieve(request, pk)


class GivenCapacity(Shape):
    what = serializers.CharField()
    gpus = serializers.IntegerField()
    kind = serializers.CharField(help_text="A quota is shared.")
    starts_at = serializers.DateTimeField(source="first.starts_at")
    ends_at = serializers.DateTimeField(source="first.ends_at", allow_null=True)
    is_short = serializers.BooleanField(help_text="Fewer GPUs, or less time, than were asked for.")
    differences = serializers.ListField(child=serializers.CharField())


class CapacityRequestSerializer(serializers.ModelSerializer[CapacityRequest]):
    cluster, team = name_of("cluster"), name_of("team")
    asked_by = serializers.CharField(source="asked_by.username", allow_null=True)
    closed_by = serializers.CharField(source="closed_by.username", allow_null=True)
    given = serializers.SerializerMethodField(help_text="The other fields are what was asked for.")

    class Meta:
        model = CapacityRequest
        fields = [
            *("id", "cluster", "team", "kind", "gpus", "gpu_model", "starts_at", "ends_at"),
            *("reason", "asked_by", "asked_at", "state", "answer", "closed_by", "closed_at"),
            *("allocations", "given"),
        ]

    @extend_schema_field(GivenCapacity(allow_null=True))
    def get_given(self, asked: CapacityRequest) -> dict[str, object] | None:
        return GivenCapacity(given).data if (given := Given.of(asked)) else None


class GrantedRequestSerializer(CapacityRequestSerializer):
    warnings = serializers.SerializerMethodField(help_text="Differences, and nodes that are out.")

    class Meta(CapacityRequestSerializer.Meta):
        fields = [*CapacityRequestSerializer.Meta.fields, "warnings"]

    def get_warnings(self, asked: CapacityRequest) -> list[str]:
        return list(self.context["warnings"])


class WantedCapacity(InCluster):
    team = serializers.CharField()
    kind = serializers.ChoiceField(CapacityRequest.Kind.choices, default="dedicated")
    gpus = serializers.IntegerField()
    gpu_model = serializers.CharField(default="", allow_blank=True)
    starts_at = serializers.DateTimeField(default=None)
    ends_at = serializers.DateTimeField(default=None)
    reason = serializers.CharField(max_length=2000)


class GrantedCapacity(Input):
    """As for an allocation. Dates and sharing that are left out are the request's."""

    hosts = serializers.CharField(required=False)
    device = serializers.CharField(required=False, source="device_uid")
    pool = serializers.CharField(required=False)
    gpu_quota = serializers.IntegerField(required=False)
    shared = serializers.BooleanField(required=False)
    starts_at = serializers.DateTimeField(required=False, allow_null=True)
    ends_at = serializers.DateTimeField(required=False, allow_null=True)
    answer = serializers.CharField(required=False, allow_blank=True, max_length=2000)
    dry_run = serializers.BooleanField(default=False, help_text="Only answers with the warnings.")


class CapacityRequests(Collection):
    filterset_class = CapacityRequestFilter
    serializer_class = CapacityRequestSerializer

    def visible(self) -> QuerySet[CapacityRequest]:
        rows = CapacityRequest.objects.visible_to(self.actor).prefetch_related(*RELATED)
        return rows.select_related("cluster", "team", "asked_by", "closed_by")

    @extend_schema(request=WantedCapacity, responses={201: CapacityRequestSerializer})
    def create(self, request: Request) -> Response:
        given = self.given(WantedCapacity)
        team = people.team_visible_to(self.actor, given.pop("team"))
        return self.show(capacity_requests.ask(self.actor, team, **given), 201)

    @command(GrantedCapacity, responses=GrantedRequestSerializer)
    def grant(self, request: Request, pk: str) -> Response:
        given = self.given(GrantedCapacity)
        context = {"warnings": capacity_requests.grant(self.actor, self.get_object(), **given)}
        return Response(GrantedRequestSerializer(self.get_object(), context=context).data)

    @command(Reason)
    def decline(self, request: Request, pk: str) -> Response:
        capacity_requests.decline(self.actor, asked := self.get_object(), **self.given(Reason))
        return self.show(asked)

    @command()
    def withdraw(self, request: Request, pk: str) -> Response:
        capacity_requests.withdraw(self.actor, asked := self.get_object())
        return self.show(asked)
