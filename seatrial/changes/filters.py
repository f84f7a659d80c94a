from typing import Any

import django_filters as filters
from django.db.models import Q, QuerySet
from django.http import QueryDict

from seatrial.changes.models import Change, Participant, Target
from seatrial.changes.models.runs import Outcome
from seatrial.core.actors import Actor
from seatrial.core.filters.base import Searchable
from seatrial.core.text import is_number, printable
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Asset

Rows = QuerySet[Any]


def _numbered(word: str, prefix: str) -> Q:
    number = word.upper().removeprefix(prefix)
    return Q(pk=int(number)) if is_number(number, max_digits=9) else Q()


# Filters by node use only what the viewer may see, or they would reveal other teams' nodes.
class ChangeFilter(Searchable):
    search_fields = ["title"]

    state = filters.ChoiceFilter(choices=Change.State.choices, label="State")
    node = filters.CharFilter(method="on_node", label="Node")
    cluster = filters.CharFilter("cluster__name", label="Cluster")
    open = filters.BooleanFilter(method="is_open", label="Open")

    def matching(self, word: str) -> Q:
        return super().matching(word) | _numbered(word, "CHG-")

    def is_open(self, rows: Rows, name: str, wanted: bool) -> Rows:
        ended = Q(state__in=Change.ENDED)
        return rows.filter(~ended if wanted else ended)

    def on_node(self, rows: Rows, name: str, node: str) -> Rows:
        targets = Target.objects.visible_to(self.request.actor).filter(asset__name=node)
        return rows.filter(pk__in=targets.values("change"))


class RunFilter(Searchable):
    search_fields = ["suite_name"]

    node = filters.CharFilter(method="with_participant", field_name="asset__name", label="Node")
    outcome = filters.ChoiceFilter(
        method="with_participant", choices=Outcome.choices, label="Verdict"
    )
    change = filters.NumberFilter(min_value=1, max_value=2**62, label="Change")

    def matching(self, word: str) -> Q:
        on_node = self.participants.filter(asset__name__icontains=word)
        return super().matching(word) | _numbered(word, "RUN-") | Q(pk__in=on_node.values("run"))

    def with_participant(self, rows: Rows, field: str, value: str) -> Rows:
        return rows.filter(pk__in=self.participants.filter(**{field: value}).values("run"))

    @property
    def participants(self) -> Rows:
        return Participant.objects.visible_to(self.request.actor)


def trend_nodes(actor: Actor, query: QueryDict) -> QuerySet[Asset]:
    nodes = Asset.objects.nodes().visible_to(actor)
    if hosts := query.get("node", "").strip():
        nodes = nodes.filter(name__in=hostlist.expand(hosts))
    if pool := printable(query.get("pool", "")):
        nodes = nodes.filter(pool__name=pool)
    return nodes
