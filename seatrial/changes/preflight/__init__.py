"""Resolves a plan against the inventory and the library, and finds every problem at once."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from seatrial.changes import library, procedure_lint
from seatrial.changes.formats.plan import Frozen, Plan
from seatrial.changes.formats.procedure import Hook, Procedure
from seatrial.changes.formats.stack import Part, Stack
from seatrial.changes.models import Change, Window
from seatrial.changes.preflight import (
    blockers,
    bulletins,
    cause_search,
    forecast,
    gpu_operator,
    kernels,
    plan_warnings,
    provisioning,
    rehearsal_results,
    schedulers,
    sensitivity,
    stacks,
    suites,
    targets,
    teams,
    versions,
)
from seatrial.changes.preflight.targets import Layout
from seatrial.changes.recurrence import Span
from seatrial.changes.services import policy, windows
from seatrial.changes.unit_transitions import Phase
from seatrial.changes.verification import runs
from seatrial.core.errors import Invalid, Problem, about
from seatrial.core.models import Cluster, User
from seatrial.inventory.models import Asset
from seatrial.inventory.services import nodes

__all__ = ["Layout", "Preflight", "check", "node_blockers", "nodes_to_change", "of_change"]


@dataclass
class Preflight:
    """`frozen` and `window` are set whenever there are no blockers."""

    nodes: list[Asset] = field(default_factory=list)
    layout: Layout = field(default_factory=list)
    frozen: Frozen | None = None
    window: Window | None = None
    spans: list[Span] = field(default_factory=list)
    outlook: forecast.Forecast | None = None
    blockers: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def detects(self) -> list[sensitivity.Sensitivity]:
        return sensitivity.of(self.frozen.suite, self.layout) if self.frozen else []

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except Invalid as error:
            self.blockers += error.problems


def check(cluster: Cluster, plan: Plan, authors: Iterable[User] = ()) -> Preflight:
    """`authors` have a hand in the plan, so none of them could approve it."""
    result = Preflight()
    with result.collecting():
        result.nodes = targets.resolve(cluster, plan.targets)
        result.blockers += runs.why_unfit(result.nodes)
        result.blockers += blockers.of_demo(result.nodes)
        result.blockers += blockers.of_domains(result.nodes)
    _freeze(cluster, plan, result)
    with result.collecting():
        result.layout = targets.lay_out(cluster, plan, result.nodes, result.frozen)
        if plan.controls and result.nodes:
            controls = nodes.named(cluster, plan.controls)
            unfit = blockers.of_controls(plan, controls, result.nodes, result.layout)
            result.blockers += [Problem(each, "controls") for each in unfit]
    if plan.staging_pool:
        result.blockers += blockers.of_staging(cluster, plan.staging_pool, result.nodes)
    with result.collecting():
        if plan.window is None:
            raise Invalid("There is no window: say when the change may run.", field="window.name")
        result.window, result.spans = windows.resolve(cluster, plan.window, result.frozen)
        if result.frozen:
            with about("window.name" if plan.window.name else "window.end"):
                blockers.check_time(cluster, result.spans, result.frozen)
    if frozen := result.frozen:
        result.blockers += policy.why_unmeetable(
            cluster, frozen, result.nodes, result.spans, authors
        )
    _assess(cluster, result, None)
    if result.frozen:
        result.blockers += node_blockers(result.frozen, _unheld(plan, result.nodes))
    return result


def of_change(change: Change) -> Preflight:
    if change.revision:
        return _check_again(change)
    return check(change.cluster, change.plan, change.contributors.all())


def node_blockers(frozen: Frozen, nodes: Sequence[Asset]) -> list[str]:
    """Blockers that can arise at any time, and can be fixed without editing the plan."""
    return [
        *schedulers.blockers(frozen.stack, nodes),
        *provisioning.blockers(frozen.stack.procedures, nodes),
        *kernels.blockers(frozen, nodes),
        *gpu_operator.blockers(frozen.stack, nodes),
    ]


def nodes_to_change(change: Change) -> list[Asset]:
    """The targets whose state can block the change: not those that it is going to skip."""
    left = change.targets.exclude(unit__phase=Phase.DONE).select_related("asset__pool")
    return _unheld(change.submitted.frozen.plan, [target.asset for target in left])


def _unheld(plan: Plan, nodes: list[Asset]) -> list[Asset]:
    """Drops held nodes, unless the plan includes them. One freed in time is checked at its turn."""
    if plan.limits.held_nodes == "include" or not nodes:
        return nodes
    held = plan_warnings.held_by_others(nodes[0].cluster_id)
    return [node for node in nodes if node.pk not in held]


def _check_again(change: Change) -> Preflight:
    """The submitted revision, against the inventory and the calendar as they are now."""
    revision = change.submitted
    members = change.targets.select_related("asset__pool")
    assets = [target.asset for target in members.prefetch_related("asset__aliases")]
    # A node may have been renamed or deleted between the change's end and its rollback.
    by_name = {alias.name: node for node in assets for alias in node.aliases.all()}
    by_name |= {node.name: node for node in assets}
    layout = [
        [left for unit in wave if (left := [by_name[name] for name in unit if name in by_name])]
        for wave in revision.layout
    ]
    result = Preflight(
        nodes=assets,
        layout=[wave for wave in layout if wave],
        frozen=revision.frozen,
        window=revision.window,
        spans=revision.spans,
    )
    # No blocker: the other units can still go, and a split one is skipped.
    result.warnings += blockers.of_domains(result.nodes)
    _assess(change.cluster, result, change)
    left = nodes_to_change(change)
    unpassed = rehearsal_results.Unpassed(change, left)
    result.blockers += [*node_blockers(revision.frozen, left), *unpassed.blockers()]
    result.warnings += unpassed.warnings()
    return result


def _freeze(cluster: Cluster, plan: Plan, result: Preflight) -> None:
    parts, suite = _freeze_parts(cluster, plan, result), None
    if plan.rollback is None:
        problem = "There is no rollback plan: say what rolls back when a node fails."
        result.blockers.append(Problem(problem, "rollback.scope"))
    with result.collecting(), about("suite"):
        suite = library.suites().get(plan.suite)
    with result.collecting():
        references = library.references()
        if parts and suite:
            result.frozen = Frozen(plan=plan, parts=parts, suite=suite, references=references)


def _freeze_parts(cluster: Cluster, plan: Plan, result: Preflight) -> list[Part]:
    """All of them, or none. The first carries the site's hooks, which so run once for the stack."""
    parts, catalog = [], library.procedures()
    for index, wanted in enumerate(plan.parts):
        with result.collecting():
            procedure = catalog.get(wanted.name)
            hooks = [] if index else library.hooks_for(cluster.name, simulated=procedure.simulated)
            problems = [
                *_lint_problems(procedure, hooks),
                *blockers.of_procedure(plan, procedure, result.nodes),
            ]
            result.blockers += [each for each in problems if each not in result.blockers]
            at = f"procedures.{index}.parameters" if plan.procedures else "parameters"
            parts.append(library.freeze(procedure.with_hooks(hooks), wanted.parameters, at))
    if len(parts) < len(plan.parts):
        return []
    result.blockers += stacks.blockers(Stack(parts))
    return parts


def _lint_problems(procedure: Procedure, hooks: Sequence[Hook]) -> Iterator[str]:
    """All that `seatrial procedure check` finds, in the procedure and in the hooks that it gets."""
    for problem in procedure_lint.of_procedure(procedure).problems:
        yield f"The procedure {procedure.name} cannot be used. {problem}"
    for hook in hooks:
        for problem in procedure_lint.of_hook(hook).problems:
            yield f"The hook {hook.name} cannot be used. {problem}"


def _assess(cluster: Cluster, result: Preflight, own: Change | None) -> None:
    """Adds the blockers and warnings that can change between submission and the start."""
    if not ((frozen := result.frozen) and result.nodes):
        return
    with result.collecting():
        for problem in versions.problems(frozen, result.nodes):
            (result.blockers if problem.blocks else result.warnings).append(str(problem))
    result.warnings += bulletins.warnings(frozen, result.nodes)
    result.blockers += suites.blockers(frozen, result.nodes)
    result.blockers += cause_search.blockers(frozen, result.layout)
    with result.collecting():
        result.warnings += cause_search.warnings(frozen, result.nodes)
    result.warnings += plan_warnings.of_nodes(cluster, frozen, result.nodes)
    if result.spans and result.layout:
        result.warnings += plan_warnings.of_calendar(
            cluster, frozen, result.nodes, result.spans, own
        )
        result.outlook = forecast.of(cluster, frozen, result.layout, result.spans)
        result.warnings += filter(None, [result.outlook.warning])
        result.warnings += teams.warnings(cluster, result.layout, result.spans, result.outlook)
