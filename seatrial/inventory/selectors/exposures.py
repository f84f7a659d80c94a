"""Which nodes the security bulletins expose. The number of queries does not grow with either."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from django.db.models import FilteredRelation, Q, QuerySet

from seatrial.core.actors import Actor
from seatrial.inventory.bulletins import exposure
from seatrial.inventory.bulletins.exposure import Exposure, ExposureState
from seatrial.inventory.bulletins.in_force import Bulletins
from seatrial.inventory.formats.csaf import Bulletin, Flaw, driver_key
from seatrial.inventory.formats.settings import NONE
from seatrial.inventory.models import Allocation, Asset, Transport, Version


class Node(NamedTuple):
    pk: int
    name: str
    pool: str | None
    first_read_at: datetime | None  # its driver
    observed_at: datetime | None

    def __str__(self) -> str:
        return self.name


@dataclass
class Cohort:
    """The nodes of one cluster that run one driver, and so have the same exposures."""

    cluster_id: int
    cluster: str
    simulated: bool
    driver: str
    exposures: list[Exposure]
    nodes: list[Node]

    @cached_property
    def state(self) -> ExposureState:
        return exposure.worst_state(self.exposures)

    @cached_property
    def exposed_to(self) -> list[Exposure]:
        return [each for each in self.exposures if each.open_flaws]


class DriverUse(NamedTuple):
    """Nodes of one cluster that run one driver, or that have had one and now run none."""

    cluster_id: int
    simulated: bool
    driver: str
    exposed_to: list[Exposure]
    node_ids: list[int]


class Row(NamedTuple):
    node: Node
    cohort: Cohort
    exposure: Exposure


@dataclass
class Tally:
    """How many nodes of a pool, of a team or under a bulletin are in each state."""

    name: str | None
    cluster: str | None = None
    simulated: bool = False
    states: Counter[str] = field(default_factory=Counter)

    def add(self, cohort: Cohort, state: ExposureState, nodes: int = 1) -> None:
        self.states[state.value] += nodes
        self.simulated |= cohort.simulated


@dataclass
class BulletinTally:
    bulletin: Bulletin
    tally: Tally

    @property
    def cves(self) -> list[str]:
        return exposure.cves_of(self.bulletin.flaws)

    @property
    def score(self) -> float | None:
        return exposure.worst_score(self.bulletin.flaws)

    @property
    def fixed_in(self) -> list[str]:
        """A version for each branch that has all the fixes."""
        branches = sorted({flaw.branch for flaw in self.bulletin.flaws})
        fixes = (Exposure(self.bulletin, f"{branch}.0").fixed_in for branch in branches)
        return [version for version in fixes if version]


@dataclass
class Fix:
    """The exposed nodes that one plan can serve: of one cluster and one branch."""

    cluster_id: int
    cluster: str
    simulated: bool
    branch: int
    # The lowest on the branch that has every known fix. None if it would close nothing.
    version: str | None
    cohorts: list[Cohort] = field(default_factory=list)
    # By every bulletin, though the nodes may have been chosen by one.
    exposures: list[Exposure] = field(default_factory=list)

    @property
    def key(self) -> str:
        return f"{self.cluster_id}/{self.version}{'/simulated' * self.simulated}"

    @property
    def nodes(self) -> list[Node]:
        return [node for cohort in self.cohorts for node in cohort.nodes]

    @property
    def drivers(self) -> list[str]:
        return sorted((cohort.driver for cohort in self.cohorts), key=driver_key)

    @property
    def closes(self) -> list[Flaw]:
        return [flaw for flaw in exposure.open_flaws(self.exposures) if flaw.fixed_in]

    @property
    def cves(self) -> list[str]:
        return exposure.cves_of(self.closes)

    @property
    def cves_without_fix(self) -> list[str]:
        return exposure.cves_of(x for x in exposure.open_flaws(self.exposures) if not x.fixed_in)

    @property
    def score(self) -> float | None:
        return exposure.worst_score(exposure.open_flaws(self.exposures))


class FleetExposure:
    """Some nodes against every bulletin, or against the one whose ID is given."""

    def __init__(
        self, nodes: QuerySet[Asset], bulletin: str = "", bulletins: Bulletins | None = None
    ) -> None:
        self.nodes, self._only = nodes, bulletin
        self.bulletins = Bulletins.stored() if bulletins is None else bulletins

    def against(self, cluster_id: int, simulated: bool, driver: str) -> list[Exposure]:
        found = self.bulletins.against(cluster_id, simulated, driver)
        return [each for each in found if self._only in ("", each.bulletin.bulletin_id)]

    @cached_property
    def cohorts(self) -> list[Cohort]:
        if not self.bulletins:
            return []
        own = Q(versions__component="driver", versions__device=None)
        rows = self.nodes.annotate(driver=FilteredRelation("versions", condition=own)).values_list(
            *("cluster", "cluster__name", "transport", "gpu_count", "impairment"),
            *("driver__running", "driver__installed"),
            *("pk", "name", "pool__name", "driver__first_read_at", "observed_at"),
        )
        alike: dict[tuple[int, str, bool, str], list[Node]] = defaultdict(list)
        for cluster_id, cluster, transport, gpus, impaired, running, installed, *rest in rows:
            node, driver = Node(*rest), _known(running)
            if driver or _may_need_driver(installed, gpus, impaired, node.observed_at):
                alike[cluster_id, cluster, transport == Transport.SIMULATED, driver].append(node)
        return [
            Cohort(pk, cluster, simulated, driver, self.against(pk, simulated, driver), nodes)
            for (pk, cluster, simulated, driver), nodes in alike.items()
        ]

    def rows(self, state: str = "") -> list[Row]:
        """One for each node and bulletin, in the order of the nodes' names."""
        wanted = [
            (node, cohort, exposures)
            for cohort in self.cohorts
            if (exposures := [each for each in cohort.exposures if state in ("", each.state)])
            for node in cohort.nodes
        ]
        wanted.sort(key=lambda each: (each[0].name, each[0].pk))
        return [Row(node, cohort, each) for node, cohort, exposures in wanted for each in exposures]

    @cached_property
    def total(self) -> Tally:
        """Here, and by pool and team, a node counts once, in its worst state."""
        total = Tally(None)
        for cohort in self.cohorts:
            total.add(cohort, cohort.state, len(cohort.nodes))
        return total

    def by_bulletin(self) -> list[BulletinTally]:
        found: dict[tuple[str, str], BulletinTally] = {}
        for cohort in self.cohorts:
            for each in cohort.exposures:
                name, blank = each.bulletin.bulletin_id, BulletinTally(each.bulletin, Tally(None))
                line = found.setdefault((name, each.bulletin.revision), blank)
                line.tally.add(cohort, each.state, len(cohort.nodes))
        return sorted(found.values(), key=lambda x: x.bulletin.first_released, reverse=True)

    def by_pool(self) -> list[Tally]:
        found: dict[tuple[str | None, str], Tally] = {}
        for cohort in self.cohorts:
            for pool, nodes in Counter(node.pool for node in cohort.nodes).items():
                key = pool, cohort.cluster
                found.setdefault(key, Tally(*key)).add(cohort, cohort.state, nodes)
        return _most_exposed_first(found.values())

    def by_team(self, actor: Actor) -> list[Tally]:
        """A node that teams share counts for each of them."""
        teams, found = self.teams(actor), dict[str | None, Tally]()
        for cohort in self.cohorts:
            names = (name for node in cohort.nodes for name in teams.get(node.pk, (None,)))
            for name, nodes in Counter(names).items():
                found.setdefault(name, Tally(name)).add(cohort, cohort.state, nodes)
        return _most_exposed_first(found.values())

    def teams(self, actor: Actor) -> dict[int, list[str]]:
        """By node, those that have some of it now, as far as the actor may know."""
        known = Allocation.objects.visible_to(actor).current().filter(asset__in=self.nodes)
        teams = defaultdict(list)
        for pk, name in known.order_by("team__name").values_list("asset", "team__name").distinct():
            teams[pk].append(name)
        return teams

    def fixes(self) -> list[Fix]:
        found: dict[tuple[int, str, bool, int, str | None], Fix] = {}
        for cohort in filter(lambda cohort: cohort.exposed_to, self.cohorts):
            every = self.bulletins.against(cohort.cluster_id, cohort.simulated, cohort.driver)
            # The highest fix on the branch is above every exposed driver that it can help.
            version = exposure.first_fix(exposure.open_flaws(every))
            branch = driver_key(cohort.driver)[0]
            key = cohort.cluster_id, cohort.cluster, cohort.simulated, branch, version
            fix = found.setdefault(key, Fix(*key))
            fix.cohorts.append(cohort)
            fix.exposures += [each for each in every if each.open_flaws]
        return sorted(found.values(), key=lambda x: (x.cluster, x.simulated, x.branch))


def of_node(node: Asset, versions: Iterable[Version]) -> Sequence[Exposure]:
    """What `FleetExposure` says of one node, whose rows are at hand."""
    own = next((x for x in versions if x.component == "driver" and not x.device_id), None)
    driver, installed = (_known(own.running), own.installed) if own else ("", "")
    counts = driver or _may_need_driver(
        installed, node.gpu_count, node.impairment, node.observed_at
    )
    if node.retired_at or not counts:
        return ()
    return Bulletins.stored().against(node.cluster_id, node.simulated, driver)


def by_driver(nodes: QuerySet[Asset]) -> list[DriverUse]:
    """For what is asked often. It reads only IDs, and so takes far less than `cohorts`."""
    if not (bulletins := Bulletins.stored()):
        return []
    own = nodes.filter(versions__component="driver", versions__device=None).order_by()
    alike = defaultdict(list)
    for row in own.values_list("cluster", "transport", "versions__running", "pk"):
        alike[row[:3]].append(row[3])
    found = []
    for (cluster_id, transport, running), pks in alike.items():
        key = cluster_id, transport == Transport.SIMULATED, _known(running)
        found.append(DriverUse(*key, [x for x in bulletins.against(*key) if x.open_flaws], pks))
    return found


def _known(version: str | None) -> str:
    return version if version and version != NONE else ""


def _may_need_driver(
    installed: str | None, gpus: int, impairment: str, observed_at: datetime | None
) -> bool:
    """Only a node that was read, and had no sign of a GPU, is known to need none."""
    return bool(_known(installed) or gpus or impairment or not observed_at)


def _most_exposed_first(tallies: Iterable[Tally]) -> list[Tally]:
    return sorted(tallies, key=lambda x: (-x.states["exposed"], x.name is None, x.name or ""))
