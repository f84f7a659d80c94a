"""What the endpoints of racks and of pools share."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.core.api.base import Collection, Input
from seatrial.inventory.services import groups


class GroupName(Input):
    name = serializers.CharField()


class Groups(Collection):
    @extend_schema(request={"application/json": GroupName})
    def partial_update(self, request: Request, pk: str) -> Response:
        """Rename it. The plans that name it follow."""
        groups.rename(self.actor, group := self.get_object(), self.given(GroupName)["name"])
        return self.show(group)

    def destroy(self, request: Request, pk: str) -> Response:
        """Remove it, if nothing uses it."""
        groups.remove(self.actor, self.get_object())
        return Response(status=204)
