"""What the nodes' endpoint does besides reading: corrections, and actions on a host list."""

from collections.abc import Callable
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.core.api.base import Collection, InCluster, Input, Reason, Shape, command
from seatrial.core.errors import Invalid
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.inventory.api.holds import HoldSerializer
from seatrial.inventory.corrections import deleting, merging, renaming, retiring, twins
from seatrial.inventory.models import Hold
from seatrial.inventory.services import host_lists, nodes


class NodeNames(Input):
    name = serializers.CharField(required=False, max_length=253)
    address = serializers.CharField(
        required=False,
        allow_blank=True,
        max_length=253,
        help_text="What to reach it as. If empty, its name. If left out, as before.",
    )


class Twin(Input):
    twin = serializers.IntegerField(
        min_value=1, max_value=2**63 - 1, help_text="The ID of the record that is to go."
    )


class HostList(InCluster, Reason):
    hosts = serializers.CharField(help_text="Such as gpu[001-016].")


class HostListHold(HostList):
    expected_end = serializers.DateTimeField(default=None, allow_null=True)


class HostListRelease(HostList):
    force = serializers.BooleanField(
        default=False, help_text="Release holds for faults, quarantine and acceptance too."
    )


class TwinsSerializer(Shape):
    cluster = serializers.CharField(source="kept.cluster.name")
    kept = serializers.CharField(source="kept.name", help_text="The better record to keep.")
    kept_id = serializers.IntegerField(source="kept.pk")
    twin = serializers.CharField(source="twin.name")
    twin_id = serializers.IntegerField(source="twin.pk")
    why = serializers.CharField()


class NamedNode(Shape):
    id = serializers.IntegerField()
    name = serializers.CharField()


def _on_host_list(
    path: str, takes: type[Input], answer: type[serializers.Serializer[Any]], status: int = 200
) -> Callable[[Callable[..., Response]], Any]:
    """Like `command`, under the whole list, and with an answer that is not paged."""

    def decorate(method: Callable[..., Response]) -> Any:
        name = method.__name__
        routed = action(["post"], False, path, name, pagination_class=None)(method)
        responses = {status: answer(many=True)}
        schema = extend_schema(f"nodes_{name}", request=takes, responses=responses, filters=False)
        return schema(routed)

    return decorate


class Corrections(Collection):
    @extend_schema(request=NodeNames)
    def partial_update(self, request: Request, pk: str) -> Response:
        """Rename it. It keeps its history, and its old name still finds it."""
        given = self.given(NodeNames)
        return self.show(renaming.rename(self.actor, self.get_object(), **given))

    def destroy(self, request: Request, pk: str) -> Response:
        """For an administrator, of a node that no change has touched. Its records go too."""
        deleting.delete(self.actor, self.get_object())
        return Response(status=204)

    @command(Reason)
    def retire(self, request: Request, pk: str) -> Response:
        """It leaves the lists, counts, polls and plans, and keeps its history."""
        [node] = retiring.retire(self.actor, [self.get_object()], **self.given(Reason))
        return self.show(node)

    @command(Reason)
    def bring_back(self, request: Request, pk: str) -> Response:
        """Undo its retirement. Its holds and open faults return with it."""
        [node] = retiring.bring_back(self.actor, [self.get_object()], **self.given(Reason))
        return self.show(node)

    @command(Twin)
    def merge(self, request: Request, pk: str) -> Response:
        """This node takes all that another record of the same machine had."""
        node, number = self.get_object(), self.given(Twin)["twin"]
        self.actor.require(Permission.OPERATE, node.cluster_id)
        if (twin := self.visible().filter(pk=number).first()) is None:
            raise Invalid(f"There is no node with the ID {number}.")
        return self.show(merging.merge(self.actor, node, twin))

    @extend_schema(responses=TwinsSerializer(many=True), filters=False)
    @action(["get"], False)
    def twins(self, request: Request) -> Response:
        """The records that look like one machine."""
        return self.paged(twins.find(self.actor), TwinsSerializer)

    @_on_host_list("hold", HostListHold, HoldSerializer, 201)
    def hold_many(self, request: Request) -> Response:
        """Hold all the nodes of a host list, or none."""
        return _holds(self._act(host_lists.hold, HostListHold), 201)

    @_on_host_list("release", HostListRelease, HoldSerializer)
    def release_many(self, request: Request) -> Response:
        """Release people's holds on a host list. Other people's need a reason."""
        return _holds(self._act(host_lists.release, HostListRelease), 200)

    @_on_host_list("retire", HostList, NamedNode)
    def retire_many(self, request: Request) -> Response:
        """Retire all the nodes of a host list, or none."""
        return Response(NamedNode(self._act(retiring.retire, HostList), many=True).data)

    @_on_host_list("bring-back", HostList, NamedNode)
    def bring_back_many(self, request: Request) -> Response:
        """Bring back all the nodes of a host list, or none."""
        return Response(NamedNode(self._act(retiring.bring_back, HostList), many=True).data)

    def _act(self, service: Callable[..., list[Any]], shape: type[Input]) -> list[Any]:
        given = self.given(shape)
        cluster = clusters.choose(self.actor, given.pop("cluster"))
        return service(self.actor, nodes.named_or_retired(cluster, given.pop("hosts")), **given)


def _holds(rows: list[Hold], status: int) -> Response:
    return Response(HoldSerializer(rows, many=True).data, status)
