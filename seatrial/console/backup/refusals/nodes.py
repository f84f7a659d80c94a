"""Finds a replaced console's nodes in the backup, and carries over their retirements."""

from collections.abc import Iterator

from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict
from seatrial.core.models import Cluster
from seatrial.inventory.corrections import retiring
from seatrial.inventory.models import Asset, Hold
from seatrial.inventory.services import holds


def read_retired() -> list[Asset]:
    retired = Asset.all_objects.exclude(retired_at=None)
    return list(retired.select_related("cluster").prefetch_related("aliases"))


def carry_retirements(retired: list[Asset]) -> Iterator[str]:
    """Or plans would again take in a machine that has been sold."""
    for replaced in retired:
        if (node := _same(replaced)) is None or node.retired_at:
            continue
        try:
            retiring.retire(Actor.system(), [node], replaced.retired_reason)
        except Conflict as refusal:
            holds.place_own(node, Hold.Kind.PERSON, f"It was retired: {replaced.retired_reason}")
            yield f"{node} is held, and has to be retired again. {refusal}"
        else:
            yield f"{node} stays retired: {replaced.retired_reason}"


def restored(replaced: Asset) -> Asset:
    """One that was discovered after the backup is created, and read again later."""
    if same := _same(replaced):
        return same
    cluster, _ = Cluster.objects.get_or_create(name=replaced.cluster.name)
    defaults = {"kind": replaced.kind, "transport": replaced.transport, "address": replaced.address}
    node, _ = Asset.all_objects.get_or_create(defaults, cluster=cluster, name=replaced.name)
    return node


def _same(replaced: Asset) -> Asset | None:
    """By its ID too, since a node that was renamed may have taken another's name."""
    names = [replaced.name, *map(str, replaced.aliases.all())]
    in_cluster = Asset.all_objects.filter(cluster__name=replaced.cluster.name)
    return in_cluster.filter(pk=replaced.pk, name__in=names).first()
