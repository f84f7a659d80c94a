"""How a change ended, in more words than its state has."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import Count

from seatrial.changes.models import Change, Target, Unit
from seatrial.changes.unit_transitions import CHANGED, Result
from seatrial.core.actors import Actor
from seatrial.core.text import count

State = Change.State


@dataclass(frozen=True)
class Outcome:
    state: str
    label: str
    nodes_kept: int  # those that the viewer may see, of a change that did not complete

    @property
    def kept(self) -> str:
        return f"{count(self.nodes_kept, 'node')} kept it" if self.nodes_kept else ""

    def __str__(self) -> str:
        return "; ".join(filter(None, [self.label, self.kept]))


def of(actor: Actor, change: Change) -> Outcome:
    return of_each(actor, [change])[change]


def of_each(actor: Actor, changes: Iterable[Change]) -> dict[Change, Outcome]:
    changes = list(changes)
    cut_short = [each for each in changes if each.has_ended and each.state != State.COMPLETED]
    kept: dict[int, int] = {}
    put_back: dict[int, list[tuple[int, bool]]] = defaultdict(list)
    if cut_short:
        keeping = Target.objects.visible_to(actor).filter(
            change__in=cut_short, unit__result__in=[*CHANGED, Result.KEPT]
        )
        kept = dict(keeping.order_by().values_list("change").annotate(Count("pk")))
        units = Unit.objects.filter(change__in=cut_short, result=Result.ROLLED_BACK).order_by()
        ways = units.values_list("change", "wave__number", "rollback_ordered").distinct()
        for pk, wave, ordered in ways:
            put_back[pk].append((wave, ordered))
    return {
        each: Outcome(each.state, _label(each, put_back[each.pk]), kept.get(each.pk, 0))
        for each in changes
    }


def _label(change: Change, put_back: list[tuple[int, bool]]) -> str:
    """`put_back` has the wave of each unit that was rolled back, and whether by order."""
    if change.state != State.ROLLED_BACK or not put_back:
        return change.get_state_display()
    if change.rollback_ordered_at or any(ordered for _, ordered in put_back):
        return "Rolled back by order"
    last = max(wave for wave, _ in put_back)
    return f"Rolled back at wave {last}" if last else "Rolled back at the canary"
