"""API tokens."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.core.api.base import Collection, Input, command
from seatrial.core.models import Token
from seatrial.core.permissions import Permission
from seatrial.core.services import people, token_suspension, tokens


class TokenSerializer(serializers.ModelSerializer[Token]):
    user = serializers.StringRelatedField[Token]()
    state = serializers.CharField(help_text="active, suspended, lapsed, expired or revoked.")
    lapses_at = serializers.DateTimeField(
        source="user.tokens_lapse_at",
        allow_null=True,
        help_text="If its owner uses single sign-on. Each of their sign-ins moves it.",
    )

    class Meta:
        model = Token
        fields = [
            *("id", "user", "name", "prefix", "state"),
            *("created_at", "expires_at", "lapses_at", "suspended_at", "revoked_at"),
        ]


class IssuedTokenSerializer(TokenSerializer):
    secret = serializers.SerializerMethodField(help_text="Shown this once.")

    class Meta(TokenSerializer.Meta):
        fields = [*TokenSerializer.Meta.fields, "secret"]

    def get_secret(self, token: Token) -> str:
        return str(self.context["secret"])


class NewToken(Input):
    name = serializers.CharField()
    user = serializers.CharField(default="", help_text="Left out, yourself.")
    days = serializers.IntegerField(default=None)


class Tokens(Collection):
    serializer_class = TokenSerializer

    def visible(self) -> QuerySet[Token]:
        return tokens.visible_to(self.actor)

    @extend_schema(request=NewToken, responses={201: IssuedTokenSerializer})
    def create(self, request: Request) -> Response:
        given = self.given(NewToken)
        if (username := given.pop("user") or self.actor.name) != self.actor.name:
            self.actor.require(Permission.ADMINISTER, None)
        token, secret = tokens.issue(self.actor, people.person(username), **given)
        return Response(IssuedTokenSerializer(token, context={"secret": secret}).data, 201)

    @command()
    def revoke(self, request: Request, pk: str) -> Response:
        token = self.get_object()
        tokens.revoke(self.actor, token)
        return self.show(token)

    @command()
    def confirm(self, request: Request, pk: str) -> Response:
        """Let a token work again that a restore has suspended."""
        token = self.get_object()
        token_suspension.confirm(self.actor, [token])
        return self.show(token)
