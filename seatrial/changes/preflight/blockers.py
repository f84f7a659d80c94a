"""What makes a plan unfit to run, whatever versions it installs."""

from collections import defaultdict
from collections.abc import Iterator

from django.utils import timezone

from seatrial.changes.formats.plan import Frozen, Plan
from seatrial.changes.formats.procedure import Procedure
from seatrial.changes.preflight.targets import Layout
from seatrial.changes.recurrence import Span
from seatrial.changes.services import windows
from seatrial.changes.verification import runs
from seatrial.core import demo
from seatrial.core.errors import Invalid, Problem
from seatrial.core.models import Cluster
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Asset, Pool


def of_demo(targets: list[Asset]) -> Iterator[str]:
    if (real := [node.name for node in targets if not node.simulated]) and demo.record():
        yield (
            f"A demo can benchmark a real node, but never changes one: {hostlist.fold(real)}. "
            "For real changes, run `seatrial serve` on another data directory."
        )


def of_domains(targets: list[Asset]) -> Iterator[str]:
    members = Asset.objects.nodes().filter(nvlink_domain__in={n.nvlink_domain_id for n in targets})
    chosen, left_out = {node.pk for node in targets}, defaultdict(list)
    for node in members.select_related("nvlink_domain"):
        if node.pk not in chosen:
            left_out[node.nvlink_domain].append(node.name)
    for domain, names in left_out.items():
        yield f"The NVLink domain {domain} must change as a whole: add {hostlist.fold(names)}."


def of_controls(
    plan: Plan, controls: list[Asset], targets: list[Asset], layout: Layout
) -> Iterator[str]:
    yield from runs.why_unfit([*controls, targets[0]])
    kinds = {(node.pool_id, node.gpu_model) for node in targets}
    for words, unfit in {
        "A control must stay untouched, so it cannot be a target": [
            node for node in controls if node in targets
        ],
        "A control must have the pool and the GPU model of a target": [
            node for node in controls if (node.pool_id, node.gpu_model) not in kinds
        ],
    }.items():
        if unfit:
            yield f"{words}: {hostlist.fold(node.name for node in unfit)}."
    largest = max((len(unit) for wave in layout for unit in wave), default=1)
    limits = [(plan.limits.max_out, len(controls))] + [
        (pool.max_out, sum(node.pool == pool for node in controls))
        for pool in {node.pool for node in controls}
        if pool and pool.max_out is not None
    ]
    if tight := [limit for limit, taken in limits if taken + largest > limit]:
        yield f"Controls count as out of service, so a limit of {min(tight)} leaves no room."


def of_procedure(plan: Plan, procedure: Procedure, targets: list[Asset]) -> Iterator[str]:
    yield from of_kind(procedure, targets)
    if procedure.irreversible and plan.rollback:
        if not plan.rollback.recovery:
            yield Problem(
                "A step is irreversible: write how a node that fails after it will be recovered.",
                "rollback.recovery",
            )
        if plan.rollback.scope == "all":
            yield Problem(
                "A step is irreversible, so earlier waves cannot be rolled back.", "rollback.scope"
            )


def check_time(cluster: Cluster, spans: list[Span], frozen: Frozen) -> None:
    if windows.usable(cluster.pk, spans, frozen):
        return
    longest = max(span.end - max(span.start, timezone.now()) for span in spans)
    if longest < frozen.time_to_finish:
        raise Invalid(
            f"The window has {windows.in_minutes(longest)}, and one node may need "
            f"{windows.in_minutes(frozen.time_to_finish)} to finish and roll back. "
            "Choose a longer one."
        )
    freeze, span = windows.freezes(cluster.pk, spans)[0]
    raise Invalid(
        f"The freeze “{freeze}” ({span.in_words(freeze.timezone)}) leaves it no time. "
        "Choose another window or, if it cannot wait, make it an emergency."
    )


def of_staging(cluster: Cluster, name: str, targets: list[Asset]) -> Iterator[str]:
    if (pool := Pool.objects.filter(cluster=cluster, name=name).first()) is None:
        yield Problem(
            f"staging_pool: {cluster} has no pool “{name}”.",
            "staging_pool",
            "There is no such pool.",
        )
    elif any(node.pool_id == pool.pk for node in targets):
        problem = f"The staging pool {pool} goes first, in a change of its own: exclude its nodes."
        yield Problem(problem, "staging_pool")


def of_kind(procedure: Procedure, targets: list[Asset]) -> Iterator[str]:
    if any(node.simulated != procedure.simulated for node in targets):
        kind = "simulated" if procedure.simulated else "real"
        yield f"The procedure {procedure.name} is only for {kind} nodes."
