"""What repairs mean for a node that is renamed, retired, deleted or merged."""

from collections.abc import Collection, Iterator

from seatrial.core.actors import Actor
from seatrial.inventory.corrections.features import Feature, Remark, Rule
from seatrial.inventory.models import Asset
from seatrial.repairs import states
from seatrial.repairs.models import Repair


class Repairs(Feature):
    rules = {Repair: Rule("repair")}

    def at_work(self, nodes: Collection[Asset]) -> Iterator[Remark]:
        return _remarks(nodes, Repair.WORKING, "is working on {}. Let it stop first")

    def waiting(self, nodes: Collection[Asset]) -> Iterator[Remark]:
        return _remarks(nodes, Repair.NEEDS_A_PERSON, "is open for {}")

    def evidence(self, nodes: Collection[Asset]) -> Iterator[Remark]:
        acted = Repair.objects.filter(asset__in=nodes).exclude(attempts=None)
        for repair in acted.select_related("asset"):
            yield repair.asset_id, f"{repair.reference} has worked on {repair.asset}."

    def retire(self, actor: Actor, node: Asset) -> None:
        for repair in node.repairs.open():
            states.take(actor, repair, Repair.NEEDS_A_PERSON, "closed")
            states.end(actor, repair, Repair.State.CLOSED, "The node was retired.")


def _remarks(nodes: Collection[Asset], among: Collection[str], words: str) -> Iterator[Remark]:
    for repair in Repair.objects.filter(asset__in=nodes, state__in=among).select_related("asset"):
        yield repair.asset_id, f"The repair {repair.reference} {words.format(repair.asset)}."
