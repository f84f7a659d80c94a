"""The service that turns a pool's drift into a draft change."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from django.db import transaction

from seatrial.changes import library, procedure_fit
from seatrial.changes.formats.plan import Plan, parts_as_data
from seatrial.changes.formats.procedure import Procedure
from seatrial.changes.formats.stack import MAX_PARTS
from seatrial.changes.models import Change
from seatrial.changes.preflight import stacks
from seatrial.changes.services import planning
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Invalid
from seatrial.core.permissions import Permission
from seatrial.core.text import count, some
from seatrial.inventory.formats import hostlist
from seatrial.inventory.formats.snapshot import COMPONENTS
from seatrial.inventory.models import Asset, Pool, Setting
from seatrial.inventory.selectors import version_drift

# A procedure that serves for any one of several components is told which in this parameter.
_COMPONENT_PARAMETER = "component"


class Draft(NamedTuple):
    change: Change
    # A sentence for each drift that it leaves.
    not_covered: list[str]


@dataclass
class _Fix:
    """A procedure that takes some builds of one component to a version."""

    cell: version_drift.Cell
    procedure: Procedure
    version: str
    builds: list[version_drift.Build]

    def __str__(self) -> str:
        return f"{self.cell.label} {self.version}"

    @property
    def nodes(self) -> set[Asset]:
        assets = (node for build in self.builds for node in build.assets)
        return {node for node in assets if node.simulated == self.procedure.simulated}

    def is_made_by(self, other: "_Fix") -> bool:
        """As the fabric manager's is by the driver's."""
        return self.cell.component in other.procedure.changes


@transaction.atomic
def draft(actor: Actor, pool: Pool, component: str = "", procedure: str = "") -> Draft:
    """Drafts a change for one component's drift, or for all. Its author fills in the rest."""
    actor.require(Permission.OPERATE, pool.cluster_id)
    column = version_drift.of_pool(actor, pool)
    if component:
        fixes, left = [_fix_one(column, component, procedure)], list[str]()
    elif procedure:
        raise Invalid("Say which component the procedure is for.")
    else:
        fixes, left = _fix_all(column)
    targets, parts = _targets(fixes), _parts(fixes)
    description = [
        f"{fix.cell.label} is off the pool's standard on {count(len(fix.nodes), 'node')}, "
        f"running {some(sorted({each.running for each in fix.builds}))}."
        for fix in fixes
    ]
    listed = [(fix.procedure.name, _parameters(fix, column, targets)) for fix in parts]
    plan = {
        "title": f"Bring {pool} to {parts[0] if len(parts) == 1 else 'its standard'}"[:200],
        "description": "\n".join([*description, *(f"Not covered: {x}" for x in left)])[:10_000],
        "cluster": pool.cluster.name,
        "targets": {"hosts": hostlist.fold(node.name for node in targets)},
        **parts_as_data(listed),
        "rollback": {"scope": "failed"},
    }
    return Draft(planning.create(actor, Plan.from_data(plan)), left)


def fitting(catalog: library.Catalog[Procedure], cell: version_drift.Cell) -> list[Procedure]:
    """The procedures that could fix the cell's drift."""
    nodes = [each for each in cell.drifted if each.kind == Asset.Kind.NODE]
    return procedures_for(catalog, cell.component, nodes)


def procedures_for(
    catalog: library.Catalog[Procedure], component: str, nodes: Iterable[Asset]
) -> list[Procedure]:
    """Those that change the component on such nodes, those with the fewest parameters first."""
    kinds = {node.simulated for node in nodes}
    able = [
        each
        for each in catalog.items.values()
        if each.simulated in kinds and _parameter_for(each, component)
    ]
    return sorted(able, key=lambda each: (len(each.parameters), each.name))


def missing_parameters(change: Change) -> list[str]:
    """The parameters that the author of a new draft has yet to give."""
    catalog, parts = library.procedures(), change.plan.parts
    return [
        f"{name} for part {number}" if len(parts) > 1 else name
        for number, part in enumerate(parts, 1)
        for name, wanted in catalog.get(part.name).parameters.items()
        if name not in part.parameters and not wanted.default
    ]


def _fix_one(column: version_drift.Column, component: str, procedure: str) -> _Fix:
    cell = column.cells.get(component)
    if cell is None or not cell.standard:
        raise Invalid(f"The pool {column.pool} has no standard for “{component[:60]}”.")
    if not cell.drifted:
        raise Conflict(f"Nothing in {column.pool} is known to be off {cell.label} {cell.standard}.")
    offered = fitting(library.procedures(), cell)
    named = [each for each in offered if procedure in ("", each.name)]
    if offered and not named:
        raise Invalid(f"Choose a procedure from {', '.join(each.name for each in offered)}.")
    return _fix(column, cell, named)


def _fix_all(column: version_drift.Column) -> tuple[list[_Fix], list[str]]:
    """The fixes that can share a plan, and why the rest of the drift is left."""
    cells = [cell for cell in column.cells.values() if cell.drifted]
    if not cells:
        raise Conflict(f"Nothing in {column.pool} is known to be off its standard.")
    # A plan is for real nodes or for simulated ones.
    simulated = all(node.simulated for cell in cells for node in cell.drifted)
    catalog, fixes, left = library.procedures(), list[_Fix](), []
    for cell in cells:
        try:
            offered = [each for each in fitting(catalog, cell) if each.simulated == simulated]
            fix = _fix(column, cell, offered)
            _require_room(fix, fixes)
            fixes.append(fix)
        except Conflict as why:
            left.append(f"{cell.label}. {why}")
    if any(fix.cell.component == "image" for fix in fixes):
        left += [
            f"{fix.cell.label}. It comes with the node image, so build {fix.version} into that."
            for fix in fixes
            if fix.procedure.installs
        ]
        fixes = [fix for fix in fixes if not fix.procedure.installs]
    targets = _targets(fixes)
    for fix in list(fixes):
        if others := _other_models(fix, targets):
            fixes.remove(fix)
            left.append(
                f"{fix.cell.label}. {fix.version} is not for {_folded(others)}, which the plan "
                "changes too. Draft it as a change of its own."
            )
        elif rest := _left_by(fix):
            left.append(f"{fix.cell.label} on {_folded(rest)}. Draft another change afterwards.")
    if not fixes:
        raise Conflict(*left)
    return fixes, left


def _fix(column: version_drift.Column, cell: version_drift.Cell, offered: list[Procedure]) -> _Fix:
    if not offered:
        raise Conflict(
            f"No procedure changes {cell.component} on these nodes. An administrator can add one."
        )
    if cell.component == "driver":
        origins = set(procedure_fit.driver_origins(cell.drifted).values())
        # If none fits them all, it is for the author to narrow the targets.
        offered = procedure_fit.fitting(offered, origins) or offered
    procedure = offered[0]
    version, builds = _target_version(cell, procedure)
    own = _parameter_for(procedure, cell.component)
    for name, each in procedure.components.items():
        standard = column.cells[name].standard if name in column.cells else ""
        goes_along = each.expect == own and name != cell.component and not each.conditional
        if goes_along and version_drift.is_off_standard(version, standard):
            raise Conflict(_disagreement(procedure, name, version, standard))
    return _Fix(cell, procedure, version, builds)


def _require_room(fix: _Fix, earlier: list[_Fix]) -> None:
    """Refuses a fix that would undo an earlier one, or be one part too many."""
    component = fix.cell.component
    for other in filter(fix.is_made_by, earlier):
        own, its = (_parameter_for(other.procedure, x.cell.component) for x in (fix, other))
        if own == its and other.version != fix.version:
            raise Conflict(_disagreement(other.procedure, component, other.version, fix.version))
    if len(_parts([*earlier, fix])) > MAX_PARTS:
        raise Conflict(f"A plan has at most {MAX_PARTS} parts.")


def _disagreement(procedure: Procedure, component: str, version: str, standard: str) -> str:
    return (
        f"{procedure.name} would take {COMPONENTS[component]} to {version} too, and its "
        f"standard is {standard}. Make the two standards agree."
    )


def _parts(fixes: list[_Fix]) -> list[_Fix]:
    """The fixes that need a part of their own, in the order of the stack.

    An irreversible part comes first, since a rollback undoes only what follows it. Parts that can
    share the stack's reboot come straight after the stack.
    """

    def place(fix: _Fix) -> tuple[int, bool]:
        procedure, rank = fix.procedure, stacks.rank(fix.procedure)
        if rank is None:
            rank = -1 if procedure.irreversible else len(stacks.ORDER)
        return rank, not procedure.shares_reboot

    parts: list[_Fix] = []
    for fix in fixes:
        if not any(map(fix.is_made_by, parts)):
            parts.append(fix)
    return sorted(parts, key=place)


def _targets(fixes: list[_Fix]) -> set[Asset]:
    return with_their_domains({node for fix in fixes for node in fix.nodes})


def with_their_domains(behind: set[Asset]) -> set[Asset]:
    """An NVLink domain changes as a whole."""
    domains = {node.nvlink_domain_id for node in behind if node.nvlink_domain_id}
    return {*behind, *Asset.objects.nodes().filter(nvlink_domain__in=domains)}


def _other_models(fix: _Fix, targets: set[Asset]) -> set[Asset]:
    """Where the standard lists several versions: the targets with no device that takes this one."""
    if fix.version == fix.cell.standard.strip():
        return set()
    alike = (each for each in fix.cell.builds if _series(each.running) == _series(fix.version))
    return targets - {node for build in alike for node in build.assets}


def _left_by(fix: _Fix) -> set[Asset]:
    """Those with a device of another model that is off the standard, or of the other kind."""
    others = (each for each in fix.cell.builds if each.off_standard and each not in fix.builds)
    return {node for build in others for node in build.assets} | {*fix.cell.drifted} - fix.nodes


def _folded(nodes: set[Asset]) -> str:
    return hostlist.fold(node.name for node in nodes)


def _parameter_for(procedure: Procedure, component: str) -> str | None:
    """The parameter for the component's new version. None if the procedure does not change it."""
    which = procedure.parameters.get(_COMPONENT_PARAMETER)
    if which and component in which.choices and len(procedure.changes) == 1:
        (component,) = procedure.changes
    return procedure.components[component].expect if component in procedure.changes else None


def _target_version(
    cell: version_drift.Cell, procedure: Procedure
) -> tuple[str, list[version_drift.Build]]:
    """The version to go to, and the builds that it is for."""
    builds = [each for each in cell.builds if each.off_standard]
    versions = [each.strip() for each in cell.standard.split(",")]
    if len(versions) == 1:
        return versions[0], builds
    # The standard lists a version for each device model, told apart by its first number.
    for build in builds:
        alike = [each for each in versions if _series(each) == _series(build.running)]
        if len(alike) == 1:
            return alike[0], [each for each in builds if _series(each.running) == _series(alike[0])]
    raise Conflict(
        f"The standard allows {', '.join(versions)}, and nothing says which of them is meant. "
        f"Write a change with the procedure {procedure.name}."
    )


def _series(version: str) -> str:
    return version.partition(".")[0]


def _parameters(fix: _Fix, column: version_drift.Column, targets: set[Asset]) -> dict[str, str]:
    standards = {name: cell.standard for name, cell in column.cells.items() if cell.standard}
    return parameters_for(fix.procedure, fix.cell.component, fix.version, standards, targets)


def parameters_for(
    procedure: Procedure,
    component: str,
    version: str,
    standards: Mapping[str, str],
    targets: set[Asset],
) -> dict[str, str]:
    """Whatever else the procedure sets goes to its standard, or stays as the targets have it."""
    own = _parameter_for(procedure, component)
    assert own
    values = {own: version}
    if component not in procedure.components:
        values[_COMPONENT_PARAMETER] = component
    for name, each in procedure.components.items():
        if each.expect and each.expect != own:
            value = standards.get(name) or _shared_setting(targets, name)
            if value and not procedure.parameters[each.expect].why_not(value):
                values.setdefault(each.expect, value)
    return values


def _shared_setting(nodes: set[Asset], name: str) -> str | None:
    rows = Setting.objects.filter(asset__in=nodes, name=name, subject="")
    values = list(rows.values_list("value", flat=True))
    return values[0] if len(values) == len(nodes) and len(set(values)) == 1 else None
