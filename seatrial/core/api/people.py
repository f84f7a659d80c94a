"""People, roles, teams and clusters."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.core.api.base import Collection, Input, command, name_of
from seatrial.core.api.sign_in import SigningIn
from seatrial.core.models import Cluster, Grant, Role, Team, User
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters, people


class GrantSerializer(serializers.ModelSerializer[Grant]):
    user = serializers.StringRelatedField[Grant]()
    cluster, team = name_of("cluster"), name_of("team")
    in_words = serializers.CharField(source="__str__")

    class Meta:
        model = Grant
        fields = ["id", "user", "role", "cluster", "team", "from_sso", "in_words"]


class UserSerializer(serializers.ModelSerializer[User]):
    grants = GrantSerializer(many=True)
    has_totp = serializers.BooleanField()
    has_sso = serializers.BooleanField()

    class Meta:
        model = User
        fields = [
            "id",
            "username",
            "email",
            "is_active",
            "last_login",
            "grants",
            "has_totp",
            "has_sso",
        ]


class NewUser(Input):
    username = serializers.CharField()
    password = serializers.CharField(default=None, allow_blank=True, trim_whitespace=False)
    email = serializers.CharField(default="", allow_blank=True)
    roles = serializers.ListField(child=serializers.ChoiceField(Role.choices), default=list)
    cluster = serializers.CharField(default="", help_text="Of the roles. Left out, every cluster.")
    team = serializers.CharField(default="", help_text="That of a team_owner. Made if it is new.")


class UserSettings(Input):
    email = serializers.CharField(required=False, allow_blank=True)
    is_active = serializers.BooleanField(required=False, allow_null=True)


class NewPassword(Input):
    password = serializers.CharField(trim_whitespace=False)
    current = serializers.CharField(default="", trim_whitespace=False)


class Users(SigningIn, Collection):
    serializer_class = UserSerializer

    def visible(self) -> QuerySet[User]:
        return people.with_details(people.visible_to(self.actor))

    @action(detail=False)
    def me(self, request: Request) -> Response:
        assert self.actor.user is not None
        return self.show(self.actor.user)

    @extend_schema(request=NewUser)
    def create(self, request: Request) -> Response:
        return self.show(people.create_with_roles(self.actor, **self.given(NewUser)), 201)

    @extend_schema(request=UserSettings)
    def partial_update(self, request: Request, pk: str) -> Response:
        user = self.get_object()
        return self.show(people.update_user(self.actor, user, **self.given(UserSettings)))

    @command(NewPassword, responses={204: None})
    def password(self, request: Request, pk: str) -> Response:
        """Needs a signed-in person, not a token."""
        people.set_password(self.actor, self.get_object(), **self.given(NewPassword))
        return Response(status=204)


class NewGrant(Input):
    user = serializers.CharField()
    role = serializers.ChoiceField(Role.choices)
    cluster = serializers.CharField(default="", help_text="Left out, every cluster.")
    team = serializers.CharField(default="")


class Grants(Collection):
    serializer_class = GrantSerializer

    def visible(self) -> QuerySet[Grant]:
        visible = Grant.objects.filter(user__in=people.visible_to(self.actor))
        return visible.select_related("user", "cluster", "team")

    @extend_schema(request=NewGrant)
    def create(self, request: Request) -> Response:
        self.actor.require_somewhere(Permission.ADMINISTER)
        given = self.given(NewGrant)
        named = given["cluster"]
        grant = people.grant_role(
            self.actor,
            people.person(given["user"]),
            given["role"],
            cluster=clusters.choose(self.actor, named, Permission.ADMINISTER) if named else None,
            team=people.team(given["team"]) if given["team"] else None,
        )
        return self.show(grant, 201)

    def destroy(self, request: Request, pk: str) -> Response:
        people.revoke_role(self.actor, self.get_object())
        return Response(status=204)


class TeamSerializer(serializers.ModelSerializer[Team]):
    class Meta:
        model = Team
        fields = ["id", "name", "description", "cuda"]


class TeamSettings(Input):
    name = serializers.CharField()
    description = serializers.CharField(default="", allow_blank=True)
    cuda = serializers.CharField(required=False, allow_blank=True)


class Teams(Collection):
    serializer_class = TeamSerializer

    def visible(self) -> QuerySet[Team]:
        return people.teams_visible_to(self.actor)

    @extend_schema(request=TeamSettings)
    def create(self, request: Request) -> Response:
        return self.show(people.save_team(self.actor, **self.given(TeamSettings)), 201)

    @extend_schema(request=TeamSettings)
    def update(self, request: Request, pk: str) -> Response:
        team = self.get_object()
        return self.show(people.save_team(self.actor, team, **self.given(TeamSettings)))

    def destroy(self, request: Request, pk: str) -> Response:
        people.delete_team(self.actor, self.get_object())
        return Response(status=204)


class ClusterSerializer(serializers.ModelSerializer[Cluster]):
    class Meta:
        model = Cluster
        fields = ["id", "name"]


class NewCluster(Input):
    name = serializers.CharField()


class Clusters(Collection):
    serializer_class = ClusterSerializer

    def visible(self) -> QuerySet[Cluster]:
        return clusters.where(self.actor, Permission.READ)

    @extend_schema(request=NewCluster)
    def create(self, request: Request) -> Response:
        return self.show(clusters.create(self.actor, **self.given(NewCluster)), 201)
