"""The endpoint that receives probe snapshots from many nodes."""

import io
from typing import IO, Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from pydantic import ValidationError
from rest_framework import exceptions, parsers, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.core.api.base import Endpoint, InCluster, Input, Shape
from seatrial.core.api.conventions import JsonParser
from seatrial.core.documents import describe
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.inventory.formats.snapshot import Snapshot
from seatrial.inventory.ingest import IngestResult
from seatrial.inventory.ingest.pushed import Pushed
from seatrial.inventory.services import snapshots

MAX_MIB = 32


class TooLarge(exceptions.APIException):
    status_code = 413
    default_detail = f"The request is over the limit of {MAX_MIB} MiB. Send fewer nodes at a time."


class SnapshotsParser(parsers.BaseParser):
    """Not a JSONParser, which is held to Django's limit for forms: too low for a full batch."""

    media_type = "application/json"

    def parse(self, stream: IO[Any], *args: Any, **kwargs: Any) -> Any:
        content = stream.read(MAX_MIB * 2**20 + 1)
        if len(content) > MAX_MIB * 2**20:
            raise TooLarge
        return JsonParser().parse(io.BytesIO(content), *args, **kwargs)


@extend_schema_field({"type": "object", "additionalProperties": True})
class SnapshotField(serializers.Field[Pushed, Any, Any, Any]):
    def to_internal_value(self, data: Any) -> Pushed:
        try:
            pushed = Pushed.parse(data)
        except ValidationError as error:
            raise serializers.ValidationError(describe(error)[:5]) from None
        # Unknown fields from a newer probe are allowed, but a document with no known field is not.
        if data.keys().isdisjoint(Snapshot.model_fields):
            raise serializers.ValidationError("This is not what `seatrial snapshot --json` prints.")
        return pushed


class SentNode(Input):
    name = serializers.CharField(help_text="It is created if it is new.")
    snapshot = SnapshotField(help_text="What the probe, or `seatrial snapshot --json`, prints.")
    rack = serializers.CharField(default="", allow_blank=True)
    pool = serializers.CharField(default="", allow_blank=True)


class SentNodes(InCluster):
    nodes = serializers.ListField(child=SentNode(), min_length=1, max_length=snapshots.MAX_NODES)
    taken_at = serializers.DateTimeField(default=None, help_text="Now, if it is left out.")


class ReceivedNode(Shape):
    id = serializers.IntegerField()
    name = serializers.CharField()
    outcome = serializers.ChoiceField([each.value for each in IngestResult])


class Received(Shape):
    results = ReceivedNode(many=True)


class Snapshots(Endpoint):
    parser_classes = [SnapshotsParser]

    @extend_schema(request={"application/json": SentNodes}, responses=Received)
    def create(self, request: Request) -> Response:
        """Take in nodes with their GPUs, adapters, links and versions: all of them, or none."""
        self.actor.require_somewhere(Permission.OPERATE)
        given = self.given(SentNodes)
        cluster = clusters.choose(self.actor, given["cluster"])
        sent = [snapshots.Sent(**each) for each in given["nodes"]]
        stored = snapshots.receive(self.actor, cluster, sent, taken_at=given["taken_at"])
        results = [{"id": node.pk, "name": node.name, "outcome": word} for node, word in stored]
        return Response({"results": results})
