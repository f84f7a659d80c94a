"""Compares the versions that each pool's nodes run with the pool's standard."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from django.db.models import Q, QuerySet

from seatrial.core import time_zones
from seatrial.core.actors import Actor
from seatrial.core.permissions import Permission
from seatrial.inventory import releases
from seatrial.inventory.formats.releases import Releases
from seatrial.inventory.formats.settings import NONE
from seatrial.inventory.formats.snapshot import COMPONENTS
from seatrial.inventory.models import Asset, Link, Pool, Standard, Version

OF_SWITCHES = "switch_firmware"
UNDATED = "unknown"  # the month in which an unlisted branch ended


@dataclass
class Build:
    """The assets that run one version, and have the same version installed."""

    running: str
    waiting: str  # installed, and not running
    off_standard: bool
    end_of_life: str  # the month, if its driver branch has ended
    assets: list[Asset]


@dataclass
class Cell:
    component: str
    standard: str
    builds: list[Build] = field(default_factory=list)  # commonest first
    unreported: list[Asset] = field(default_factory=list)

    @property
    def label(self) -> str:
        return COMPONENTS[self.component]

    @cached_property
    def drifted(self) -> list[Asset]:
        """An asset whose devices differ is in several builds, and here once."""
        behind = (asset for build in self.builds if build.off_standard for asset in build.assets)
        return list(dict.fromkeys(behind))


@dataclass
class Column:
    pool: Pool | None
    nodes: list[Asset]
    cells: dict[str, Cell]

    @property
    def stale(self) -> int:
        return sum(node.is_stale for node in self.nodes)

    @property
    def has_drift(self) -> bool:
        return any(cell.drifted for cell in self.cells.values())

    @property
    def simulated(self) -> bool:
        return any(node.simulated for node in self.nodes)


def is_off_standard(running: str, standard: str) -> bool:
    """A standard may list several versions, for the several models of adapter in one node."""

    def versions(text: str) -> set[str]:
        return {each.strip() for each in text.split(",")}

    return bool(running and standard) and not versions(running) <= versions(standard)


def by_pool(actor: Actor, among: QuerySet[Asset] | None = None) -> list[Column]:
    """Of the nodes that the viewer may see. Those in no pool come last, together."""
    visible = Asset.objects.nodes().visible_to(actor)
    if among is not None:
        visible = visible.filter(pk__in=among.values("pk"))
    members: dict[Pool | None, list[Asset]] = defaultdict(list)
    for node in visible.select_related("pool__cluster"):
        members[node.pool].append(node)
    switches = _switches(actor, visible)
    assets = Q(asset__in=visible.values("pk")) | Q(
        asset__in={each.pk for cabled in switches.values() for each in cabled}
    )
    rows = Version.objects.fitted().filter(assets).order_by()
    found: dict[tuple[int, str], set[tuple[str, str]]] = defaultdict(set)
    for pk, component, running, installed in rows.values_list(
        "asset", "component", "running", "installed"
    ).distinct():
        found[pk, component].add((running, "" if installed == running else installed))
    standards = Standard.objects.filter(pool__in=[pool for pool in members if pool])
    desired = {(each.pool_id, each.component): each.desired for each in standards}
    known, columns = releases.load(), []
    for pool in sorted(members, key=lambda pool: (pool is None, str(pool))):
        pool_id, cells = pool.pk if pool else 0, {}
        for component in COMPONENTS:
            cell = Cell(component, desired.get((pool_id, component), ""))
            _fill(
                cell, switches[pool_id] if component == OF_SWITCHES else members[pool], found, known
            )
            if cell.builds or cell.standard:
                cells[component] = cell
        columns.append(Column(pool, members[pool], cells))
    return columns


def of_pool(actor: Actor, pool: Pool) -> Column:
    columns = by_pool(actor, Asset.objects.filter(pool=pool))
    return columns[0] if columns else Column(pool, [], {})


def _fill(
    cell: Cell,
    assets: list[Asset],
    found: dict[tuple[int, str], set[tuple[str, str]]],
    known: Releases,
) -> None:
    having: dict[tuple[str, str], list[Asset]] = defaultdict(list)
    for asset in assets:
        versions = found.get((asset.pk, cell.component), set())
        if not cell.standard:
            versions = versions - {(NONE, "")}
        for pair in versions:
            having[pair].append(asset)
        if not versions:
            cell.unreported.append(asset)
    today = time_zones.site_date()
    for running, waiting in sorted(having, key=lambda pair: (-len(having[pair]), pair)):
        ended = ""
        if cell.component == "driver" and known.has_ended(running, today):
            branch = known.branch_of(running)
            ended = (branch and branch.end_of_life) or UNDATED
        off_standard = is_off_standard(running, cell.standard)
        cell.builds.append(Build(running, waiting, off_standard, ended, having[running, waiting]))


def _switches(actor: Actor, nodes: QuerySet[Asset]) -> dict[int, list[Asset]]:
    """By pool: the switches that its nodes are cabled to, and any that were put in it."""
    readable = Asset.objects.filter(actor.clusters_where(Permission.READ), kind=Asset.Kind.SWITCH)
    cables = Link.objects.current().filter(a__asset__in=nodes.values("pk"), b__isnull=False)
    pools: dict[int, set[int]] = defaultdict(set)
    for switch, pool in cables.order_by().values_list("b__asset", "a__asset__pool").distinct():
        pools[switch].add(pool or 0)
    found = defaultdict(list)
    for asset in readable:
        for pool in [asset.pool_id] if asset.pool_id else pools[asset.pk]:
            found[pool].append(asset)
    return found
