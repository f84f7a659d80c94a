"""The inventory's exposures, with the drafting of their fixes."""

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.changes.api.pools import DraftedChangeSerializer
from seatrial.changes.services import security_fixes
from seatrial.core.api.base import Input, Shape, command
from seatrial.inventory.api.exposures import BaseExposures, ExposureChoice
from seatrial.inventory.filters.exposures import chosen_exposure


class FixWanted(Input):
    procedure = serializers.CharField(default="", help_text="Needed only to choose among several.")


class DraftedFixes(Shape):
    changes = DraftedChangeSerializer(many=True)


class Exposures(BaseExposures):
    @command(FixWanted, detail=False, parameters=[ExposureChoice], responses={201: DraftedFixes})
    def draft(self, request: Request) -> Response:
        """Write a draft change for each cluster and branch that has exposed nodes."""
        drafts = security_fixes.draft(self.actor, chosen_exposure(request), **self.given(FixWanted))
        context = self.get_serializer_context()
        changes = [
            DraftedChangeSerializer(change, context={**context, "not_covered": left}).data
            for change, left in drafts
        ]
        return Response({"changes": changes}, 201)
