"""Applies the rules in `compatibility` to each node's versions in the inventory."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from django.utils import timezone

from seatrial.changes.formats.plan import Frozen
from seatrial.changes.preflight.compatibility import Concern, Subject, concerns
from seatrial.changes.preflight.node_traits import of_gpus
from seatrial.core import time_zones
from seatrial.inventory import releases
from seatrial.inventory.formats import hostlist
from seatrial.inventory.formats.settings import NONE
from seatrial.inventory.formats.snapshot import STOPPED
from seatrial.inventory.models import Asset, Setting, Version
from seatrial.inventory.services.allocations import teams_by_node

_CHECKED_COMPONENTS = ("driver", "kernel_module", "fabric_manager", "imex", "kernel")


@dataclass(frozen=True)
class Problem:
    concern: Concern
    nodes: list[str]

    @property
    def blocks(self) -> bool:
        return self.concern.blocks

    def __str__(self) -> str:
        return f"{self.concern.reason}: {hostlist.fold(self.nodes)}. {self.concern.fix}."


def problems(frozen: Frozen, nodes: list[Asset]) -> list[Problem]:
    if not frozen.stack.changes & set(_CHECKED_COMPONENTS):
        return []
    known, today, found = releases.load(), time_zones.site_date(), defaultdict(list)
    for node, subject in _subjects(frozen, nodes):
        for concern in concerns(subject, known, today):
            found[concern].append(node.name)
    return [Problem(concern, names) for concern, names in found.items()]


def _subjects(frozen: Frozen, nodes: list[Asset]) -> Iterator[tuple[Asset, Subject]]:
    now: dict[int, dict[str, str]] = defaultdict(dict)
    for row in Version.objects.filter(asset__in=nodes, component__in=_CHECKED_COMPONENTS):
        version = row.installed if row.running in ("", STOPPED) else row.running
        if version and version != NONE:
            now[row.asset_id][row.component] = version
    modules = Setting.objects.filter(asset__in=nodes, name="kernel_module").exclude(value=NONE)
    for node_id, kind in modules.values_list("asset", "value"):
        now[node_id]["kernel_module"] = kind
    teams, traits = teams_by_node(nodes, timezone.now()), of_gpus(nodes)
    for node in nodes:
        wanted = {
            name: part.parameters[component.expect]
            for part in frozen.parts
            for name, component in part.procedure.components.items()
            if component.expect
            and component.applies_to(traits[node.pk])
            and (name in now[node.pk] or not component.optional)
        }
        subject = Subject(
            gpu_model=node.gpu_model,
            has_gpus=bool(node.gpu_count),
            needs=frozenset({"fabric_manager"} if "nvswitch" in traits[node.pk] else ()),
            now=now[node.pk],
            wanted=wanted,
            cuda_needs={team.name: team.cuda for team in teams[node.pk]},
        )
        yield node, subject
