"""Which nodes a plan means, and in which waves."""

from collections import Counter, defaultdict

from django.db.models import Q, QuerySet

from seatrial.changes.formats.plan import Frozen, Plan, Targets
from seatrial.changes.wave_planner import Candidate, Unplannable, plan_waves
from seatrial.core.errors import Invalid, about
from seatrial.core.models import Cluster
from seatrial.inventory import version_filters
from seatrial.inventory.capacity import Capacity, Group, groups_by_node
from seatrial.inventory.formats.snapshot import COMPONENTS
from seatrial.inventory.formats.versions import VersionRange
from seatrial.inventory.models import Allocation, Asset, Version
from seatrial.inventory.scheduling import scheduler_state
from seatrial.inventory.services import nodes

Layout = list[list[list[Asset]]]
EVERYWHERE = Group("the", "plan")


def resolve(cluster: Cluster, targets: Targets) -> list[Asset]:
    if found := list(matching(cluster, targets).select_related("pool", "rack", "nvlink_domain")):
        return found
    raise Invalid("No node matches the targets.", field="targets.hosts")


def matching(cluster: Cluster, targets: Targets) -> QuerySet[Asset]:
    rows = Asset.objects.nodes().filter(cluster=cluster)
    if targets.hosts:
        # A range such as gpu[001-128] stays good when one of its nodes is retired.
        with about("targets.hosts"):
            listed = nodes.named_or_retired(cluster, targets.hosts)
        rows = rows.filter(pk__in=[node.pk for node in listed])
    if targets.exclude:
        # A misspelt exclusion would leave the node in, so unknown names are refused here too.
        with about("targets.exclude"):
            excluded = nodes.named_or_retired(cluster, targets.exclude)
        rows = rows.exclude(pk__in=[node.pk for node in excluded])
    allocated = Allocation.objects.current().filter(team__name__iexact=targets.team or "")
    if targets.driver:
        with about("targets.driver"):
            driven = version_filters.running(VersionRange.parse(targets.driver, "driver"))
        rows = rows.filter(pk__in=driven.values("asset"))
    for value, condition in (
        (targets.pool, Q(pool__name=targets.pool)),
        (targets.rack, Q(rack__name=targets.rack)),
        (targets.team, Q(pk__in=allocated.values("asset"))),
        (targets.gpu_model, Q(gpu_model__icontains=targets.gpu_model or "")),
    ):
        if value:
            rows = rows.filter(condition)
    return rows


def up_to_date(targets: list[Asset], frozen: Frozen) -> set[int]:
    """The nodes that were last seen running every version that the plan would give them."""
    expected = {name: value for name, value in frozen.stack.expected.items() if name in COMPONENTS}
    if any(part.new_values.keys().isdisjoint(expected) for part in frozen.parts):
        return set()  # only the node can say whether it has that part
    versions = Version.objects.fitted().filter(asset__in=targets, component__in=expected)
    running: dict[int, set[tuple[str, str]]] = defaultdict(set)
    for node_id, component, version in versions.values_list("asset", "component", "running"):
        running[node_id].add((component, version))
    return {node_id for node_id, found in running.items() if found == set(expected.items())}


def _versions_in_place(targets: list[Asset], frozen: Frozen) -> Counter[int]:
    """By node, how many of a stack's new versions it was last seen running."""
    if len(frozen.parts) == 1:
        return Counter()
    expected = frozen.stack.expected
    versions = Version.objects.fitted().filter(asset__in=targets, component__in=expected)
    rows = set(versions.values_list("asset", "component", "running"))
    return Counter(node_id for node_id, name, version in rows if version == expected[name])


def lay_out(cluster: Cluster, plan: Plan, targets: list[Asset], frozen: Frozen | None) -> Layout:
    """Controls are out of service beside every wave, so they take their share of each limit."""
    out, busy = Capacity.read(cluster.pk).out, scheduler_state.busy(cluster.pk)
    current, groups = up_to_date(targets, frozen) if frozen else set(), groups_by_node(cluster.pk)
    in_place = _versions_in_place(targets, frozen) if frozen else Counter()
    candidates = [
        Candidate(
            name=node.name,
            hardware=node.gpu_model,
            domain=node.nvlink_domain.name if node.nvlink_domain else None,
            proves_nothing=node.pk in out or node.pk in current,
            in_place=in_place[node.pk],
            busy=node.pk in busy,
            groups=frozenset({EVERYWHERE, *groups[node.pk]}),
        )
        for node in targets
    ]
    limits = {EVERYWHERE: plan.limits.max_out}
    for node in targets:
        for group in groups[node.pk]:
            of_pool = node.pool.max_out if node.pool and group.kind == "pool" else None
            given = [each for each in (plan.limits.per(group.kind), of_pool) if each is not None]
            # A pool that allows none out is closed for now, which is no fault of the plan.
            limits |= {group: max(min(given), 1)} if given else {}
    with about("controls"):
        controls = nodes.named(cluster, plan.controls) if plan.controls else []
    for control in controls:
        for group in limits.keys() & {EVERYWHERE, *groups[control.pk]}:
            limits[group] = max(limits[group] - 1, 1)
    try:
        waves = plan_waves(
            candidates, canary=plan.waves.canary, size=plan.waves.size, limits=limits
        )
    except Unplannable as error:
        raise Invalid(str(error)) from None
    by_name = {node.name: node for node in targets}
    return [[[by_name[node.name] for node in unit] for unit in wave] for wave in waves]
