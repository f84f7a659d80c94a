"""A change's comments and revisions."""

from itertools import pairwise

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.changes.models import Comment, Revision
from seatrial.changes.services import comments
from seatrial.core.api.base import Endpoint, Input, command
from seatrial.core.permissions import Permission


class CommentSerializer(serializers.ModelSerializer[Comment]):
    user = serializers.StringRelatedField[Comment]()
    revision = serializers.IntegerField(source="revision.number", allow_null=True)

    class Meta:
        model = Comment
        fields = ["id", "user", "revision", "text", "answer", "at"]


class NewComment(Input):
    text = serializers.CharField()


class RevisionSerializer(serializers.ModelSerializer[Revision]):
    submitted_by = serializers.StringRelatedField[Revision]()
    diff = serializers.ListField(
        child=serializers.CharField(), allow_null=True, help_text="From the one before it."
    )

    class Meta:
        model = Revision
        fields = ["number", "submitted_by", "submitted_at", "times", "layout", "content", "diff"]


class Discussion(Endpoint):
    @extend_schema(responses=CommentSerializer(many=True), filters=False)
    @action(detail=True)
    def comments(self, request: Request, pk: str) -> Response:
        return self.paged(comments.comments(self.actor, self.get_object()), CommentSerializer)

    @command(NewComment, responses={201: CommentSerializer})
    def comment(self, request: Request, pk: str) -> Response:
        made = comments.comment(self.actor, self.get_object(), **self.given(NewComment))
        return Response(CommentSerializer(made).data, 201)

    @extend_schema(responses=RevisionSerializer(many=True), filters=False)
    @action(detail=True)
    def revisions(self, request: Request, pk: str) -> Response:
        change = self.get_object()
        self.actor.require(Permission.READ, change.cluster_id)
        found = list(change.revisions.select_related("submitted_by", "window"))
        for old, new in pairwise(found):
            new.diff = comments.difference(old, new)
        return self.paged(found, RevisionSerializer)
