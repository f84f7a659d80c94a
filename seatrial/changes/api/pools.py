"""The inventory's pools, with what they need of suites and changes."""

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.changes import library
from seatrial.changes.api.changes import ChangeSerializer
from seatrial.changes.models import Change
from seatrial.changes.services import remediation
from seatrial.core.api.base import Input, command
from seatrial.inventory.api import pools


class Remedy(Input):
    component = serializers.CharField(default="", help_text="By default, all that are off.")
    procedure = serializers.CharField(default="", help_text="Needed only to choose among several.")


class DraftedChangeSerializer(ChangeSerializer):
    not_covered = serializers.SerializerMethodField(help_text="What it leaves undone, and why.")

    class Meta(ChangeSerializer.Meta):
        fields = [*ChangeSerializer.Meta.fields, "not_covered"]

    def get_not_covered(self, change: Change) -> list[str]:
        return list(self.context["not_covered"])


class Pools(pools.BasePools):
    def require_suite(self, name: str) -> None:
        library.suites().get(name)

    @command(Remedy, responses={201: DraftedChangeSerializer})
    def draft(self, request: Request, pk: str) -> Response:
        """Write a draft change for the nodes that are off the standard, or off one component's."""
        change, left = remediation.draft(self.actor, self.get_object(), **self.given(Remedy))
        context = {**self.get_serializer_context(), "not_covered": left}
        return Response(DraftedChangeSerializer(change, context=context).data, 201)
