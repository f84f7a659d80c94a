"""What changes and runs mean for a node that is renamed, retired, deleted or merged."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from django.db.models import Q, QuerySet

from seatrial.changes.models import (
    Baseline,
    Change,
    Participant,
    RehearsedNode,
    RestoreCheck,
    Run,
    Target,
    Unit,
)
from seatrial.core.actors import Actor
from seatrial.inventory.corrections.features import Feature, Remark, Rule
from seatrial.inventory.formats import hostlist
from seatrial.inventory.identity import NodeFinder
from seatrial.inventory.models import Asset


class Changes(Feature):
    rules = {
        Baseline: Rule("baseline", once_per=("key",), prefer="pinned_at"),
        Participant: Rule("run", once_per=("run", "part")),
        RehearsedNode: Rule(),
        RestoreCheck: Rule(once_per=(), prefer="since"),
        Target: Rule("planned change", once_per=("change",)),
    }

    def at_work(self, nodes: Collection[Asset]) -> Iterator[Remark]:
        """A frozen revision names its nodes, and its approvers have agreed to just those."""
        targets = Target.objects.filter(asset__in=nodes).exclude(change__state__in=Change.ENDED)
        for pk, name, number in targets.values_list("asset", "asset__name", "change"):
            yield pk, f"{name} is in CHG-{number}, which is open. Cancel that, or let it end."
        unended = Change.objects.filter(cluster__in={node.cluster_id for node in nodes})
        unended = unended.exclude(state__in=Change.ENDED).exclude(revision=None)
        for change in unended.select_related("cluster", "revision"):
            if controls := change.submitted.frozen.plan.controls:
                found, _ = NodeFinder(change.cluster, hostlist.expand(controls)).match(once=False)
                for node in set(found.values()).intersection(nodes):
                    yield node.pk, f"{node} is a control of {change.reference}, which is open."
        measured = Participant.objects.filter(asset__in=nodes, target=None)
        measured = measured.exclude(state=Participant.State.DONE)
        for pk, name, run in measured.values_list("asset", "asset__name", "run"):
            yield pk, f"{name} is in RUN-{run}. Cancel that, or let it end."

    def evidence(self, nodes: Collection[Asset]) -> Iterator[Remark]:
        """A change that ended before it came to a node has not touched it."""
        participants = Participant.objects.filter(asset__in=nodes)
        reached = Target.objects.filter(asset__in=nodes).filter(
            Q(touched_at__isnull=False) | Q(attempts__isnull=False)
        )
        for rows, field, words in (
            (reached, "change", "was worked on by CHG-"),
            (participants.exclude(run__change=None), "run__change", "was measured for CHG-"),
            (participants.exclude(entries=None), "run", "was measured with other nodes in RUN-"),
        ):
            for pk, name, number in rows.values_list("asset", "asset__name", field):
                yield pk, f"{name} {words}{number}, whose record needs it."

    def retire(self, actor: Actor, node: Asset) -> None:
        """A node that is gone would never answer, and a restore would wait for it."""
        RestoreCheck.objects.filter(asset=node).delete()

    def left_empty(self, nodes: Collection[Asset]) -> Iterable[QuerySet[Any]]:
        others = Participant.objects.exclude(asset__in=nodes)
        other_targets = Target.objects.exclude(asset__in=nodes)
        return [
            Run.objects.filter(participants__asset__in=nodes).exclude(participants__in=others),
            Unit.objects.filter(targets__asset__in=nodes).exclude(targets__in=other_targets),
        ]
