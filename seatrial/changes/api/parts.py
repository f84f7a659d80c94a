"""The parts of a stack, as expected and as they went."""

from rest_framework import serializers

from seatrial.changes.selectors.part_progress import PartState
from seatrial.core.api.base import Shape


def _nodes(help_text: str) -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField(), help_text=help_text)


class PartOverview(Shape):
    name = serializers.CharField(source="part.procedure.name")
    parameters = serializers.DictField(source="part.parameters", child=serializers.CharField())
    reboots = serializers.ListField(
        child=serializers.ListField(child=serializers.IntegerField()),
        help_text="For each of its reboots, the parts that share it. The first part is 1.",
    )
    reboots_in_words = serializers.CharField()
    goes_on = _nodes("The nodes that will get it.")
    already_on = _nodes("The nodes that have it, and will skip it.")
    not_for = _nodes("The nodes for whose platform it has no steps.")
    unknown_on = _nodes("The nodes that may have it. A rehearsal finds out.")


class PartProgress(Shape):
    name = serializers.CharField()
    state = serializers.CharField(help_text=f"One of {', '.join(PartState.values)}.")
