"""Publishes state changes to the live streams of changes and runs.

Each team has a stream of its own, since even a gap in the sequence would tell of others' nodes.
"""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime

from django.db.models import QuerySet
from django.utils import timezone

from seatrial.changes.models import Change
from seatrial.core import prepared, streams
from seatrial.inventory.models import Allocation, Asset


def team_stream(stream: str, team_id: int) -> str:
    return f"{stream}.team.{team_id}"


def announce_nodes(stream: str, nodes: Collection[Asset], status: str) -> None:
    streams.publish(stream, "state", {"nodes": [node.name for node in nodes], "status": status})
    owned: dict[int, set[str]] = defaultdict(set)
    for node in nodes:
        for team_id in _teams_of(node.pk, timezone.now()):
            owned[team_id].add(node.name)
    for team_id, names in sorted(owned.items()):
        entry = {"nodes": sorted(names), "status": status}
        streams.publish(team_stream(stream, team_id), "state", entry)


@prepared.rows
def _teams_of(node_id: int, now: datetime) -> QuerySet[Allocation, int]:
    return Allocation.objects.during(now).filter(asset=node_id).values_list("team", flat=True)


def announce_change(change: Change) -> None:
    streams.publish(change.stream, "state", {"change": change.state})
    affected = Allocation.objects.unended().filter(asset__targets__change=change)
    for team_id in affected.order_by("team_id").values_list("team", flat=True).distinct():
        streams.publish(team_stream(change.stream, team_id), "state", {"change": change.state})


def announce_history(change: Change) -> None:
    """Not for teams, who may not read a change's history."""
    streams.publish(change.stream, "history", {})


def announce_activity(stream: str, node: Asset | None, activity: str) -> None:
    """Not for teams: a reason to wait can name someone else's job."""
    streams.publish(stream, "activity", {"node": node and node.name, "activity": activity})
