"""What each feature keeps and does about nodes, so that a correction leaves none of it behind.

The inventory cannot import the features above it, so each adds its `Feature` in its `apps.py`.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from django.db.models import ForeignObjectRel, Model, QuerySet

from seatrial.core.actors import Actor
from seatrial.inventory import models
from seatrial.inventory.models import Asset

# A node's ID, and a sentence about it.
Remark = tuple[int, str]


@dataclass(frozen=True)
class Rule:
    """What becomes of one model's rows when their node is merged or deleted."""

    # What the page that asks before either calls one. If empty, they are not worth a mention.
    noun: str = ""
    # The fields for which a node has at most one row. None if it may have any number.
    once_per: tuple[str, ...] | None = None
    # Of two such rows, a merge keeps the first in this order. Without one, it is refused.
    prefer: str = ""


class Feature:
    # For every model with a foreign key to `Asset`.
    rules: ClassVar[Mapping[type[Model], Rule]] = {}

    def at_work(self, nodes: Collection[Asset]) -> Iterable[Remark]:
        """Work that has begun, or may begin at any time. It stands in the way of any correction."""
        return ()

    def waiting(self, nodes: Collection[Asset]) -> Iterable[Remark]:
        """What is open, but ends in `retire`. It stands in the way of the other corrections."""
        return ()

    def evidence(self, nodes: Collection[Asset]) -> Iterable[Remark]:
        """Records that would be false without the node, which therefore cannot be deleted."""
        return ()

    def retire(self, actor: Actor, node: Asset) -> None:
        """End whatever is open about it."""

    def left_empty(self, nodes: Collection[Asset]) -> Iterable[QuerySet[Any]]:
        """Rows that are about these nodes alone, though they do not point at them."""
        return ()


class _Inventory(Feature):
    rules = {
        models.Alias: Rule(once_per=("name",), prefer="pk"),
        models.Allocation: Rule("allocation"),
        models.Device: Rule("device"),
        models.DiscoveryHost: Rule(),
        models.Drain: Rule("drain", once_per=("source",)),
        models.Event: Rule("event"),
        models.Fault: Rule("fault"),
        models.Hold: Rule("hold"),
        models.NodeLayout: Rule(once_per=(), prefer="-changed_at"),
        models.Placement: Rule(),
        models.Port: Rule(),
        models.Report: Rule("report", once_per=("digest",), prefer="pk"),
        models.SchedulerState: Rule(once_per=("scheduler",), prefer="-observed_at"),
        models.Setting: Rule(once_per=("name", "subject"), prefer="-read_at"),
        models.Switch: Rule(once_per=()),
        models.Version: Rule("version", once_per=("device", "component"), prefer="-running_at"),
    }


FEATURES: list[Feature] = [_Inventory()]


def busy(nodes: Collection[Asset]) -> list[Remark]:
    return [*at_work(nodes), *waiting(nodes)]


def at_work(nodes: Collection[Asset]) -> list[Remark]:
    return [remark for feature in FEATURES for remark in feature.at_work(nodes)]


def waiting(nodes: Collection[Asset]) -> list[Remark]:
    return [remark for feature in FEATURES for remark in feature.waiting(nodes)]


def sentences(remarks: Iterable[Remark]) -> list[str]:
    return list(dict.fromkeys(sentence for _, sentence in remarks))


def rules() -> dict[type[Model], Rule]:
    return {model: rule for feature in FEATURES for model, rule in feature.rules.items()}


def relations_to(model: type[Model]) -> list[ForeignObjectRel]:
    """Every foreign key that points at a model, those of many-to-many tables too."""
    related = model._meta.get_fields(include_hidden=True)
    return [it for it in related if isinstance(it, ForeignObjectRel) and not it.many_to_many]


def rows_of(nodes: Collection[Asset]) -> Iterator[tuple[Rule, str, QuerySet[Any]]]:
    """All that points at the nodes: each model's rule, the name of its key, and its rows."""
    known = rules()
    for relation in relations_to(Asset):
        model, key = relation.related_model, relation.field.name
        rows = model._base_manager.filter(**{f"{key}__in": nodes}).order_by()
        yield known.get(model, Rule()), key, rows


def inventory_of(node: Asset) -> list[tuple[int, str]]:
    """How many of each kind of row a node has, for a page."""
    counted = ((rows.count(), rule.noun) for rule, _, rows in rows_of([node]) if rule.noun)
    return [(number, noun) for number, noun in counted if number]
