"""The service that turns nodes' exposure to security bulletins into draft changes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from django.db import transaction

from seatrial.changes import library, procedure_fit
from seatrial.changes.formats.plan import Plan, parts_as_data
from seatrial.changes.formats.procedure import Procedure
from seatrial.changes.procedure_fit import DriverOrigin
from seatrial.changes.services import planning, remediation
from seatrial.changes.services.remediation import Draft
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Invalid
from seatrial.core.permissions import Permission
from seatrial.core.text import count, some
from seatrial.inventory.bulletins import exposure
from seatrial.inventory.bulletins.exposure import Exposure, ExposureState
from seatrial.inventory.bulletins.in_force import Bulletins
from seatrial.inventory.formats import hostlist
from seatrial.inventory.formats.csaf import driver_key
from seatrial.inventory.models import Asset, Standard, Version
from seatrial.inventory.selectors import version_drift
from seatrial.inventory.selectors.exposures import Cohort, FleetExposure


@dataclass
class _Batch:
    """The nodes that one plan takes to one version, with one procedure."""

    version: str
    procedure: Procedure
    targets: set[Asset]


@transaction.atomic
def draft(
    actor: Actor, fleet: FleetExposure, *, only: str = "", procedure: str = ""
) -> list[Draft]:
    """Drafts for all the exposed nodes, or for those of the fix whose key is `only`."""
    exposed = _exposed(actor, fleet, only)
    targets = remediation.with_their_domains(set(Asset.objects.filter(pk__in=exposed)))
    batches, left_out = _batches(targets, fleet.bulletins, _offered(targets, procedure))
    if not batches:
        raise Conflict(*left_out)
    drafts = [_draft(actor, each, exposed, fleet.bulletins) for each in batches]
    drafts[0].not_covered.extend(left_out)
    return drafts


def _exposed(actor: Actor, fleet: FleetExposure, only: str) -> dict[int, Cohort]:
    """By ID, the nodes that the actor may change and that a newer driver would help."""
    actor.require_somewhere(Permission.OPERATE)
    fixes = [each for each in fleet.fixes() if only in ("", each.key)]
    if not fixes:
        raise Conflict(
            "The exposure has changed since the page was shown. Look again."
            if only
            else "None of these nodes is known to be exposed."
        )
    if not (own := [each for each in fixes if actor.can(Permission.OPERATE, each.cluster_id)]):
        actor.require(Permission.OPERATE, fixes[0].cluster_id)
    if not (cohorts := [cohort for each in own if each.version for cohort in each.cohorts]):
        unfixed = sorted({cve for each in own for cve in each.cves_without_fix})
        raise Conflict(f"No driver on their branch fixes {some(unfixed)}. Choose another branch.")
    return {node.pk: cohort for cohort in cohorts for node in cohort.nodes}


def _offered(nodes: set[Asset], name: str) -> list[Procedure]:
    offered = remediation.procedures_for(library.procedures(), "driver", nodes)
    if not offered:
        raise Conflict(
            "No procedure changes the driver on these nodes. An administrator can add one."
        )
    if not (named := [each for each in offered if name in ("", each.name)]):
        raise Invalid(f"Choose a procedure from {', '.join(each.name for each in offered)}.")
    return named


def _batches(
    targets: set[Asset], bulletins: Bulletins, offered: list[Procedure]
) -> tuple[list[_Batch], list[str]]:
    """Also gives a sentence for the nodes that no procedure fits."""
    origins, drivers = procedure_fit.driver_origins(targets), _drivers(targets)
    batches: dict[tuple[int, str, str], _Batch] = {}
    unfit: dict[tuple[str, frozenset[DriverOrigin]], list[str]] = defaultdict(list)
    for unit in _units(targets):
        first, kinds = unit[0], frozenset(origins[node.pk] for node in unit)
        # Starting from the newest driver that any of them has, so that none goes back.
        newest = max((each for node in unit for each in drivers[node.pk]), key=driver_key)
        flaws = exposure.open_flaws(bulletins.against(first.cluster_id, first.simulated, newest))
        version = exposure.first_fix(flaws) or newest
        usable = [x for x in offered if all(x.simulated == node.simulated for node in unit)]
        if fitting := procedure_fit.fitting(usable, kinds):
            key = first.cluster_id, version, fitting[0].name
            batches.setdefault(key, _Batch(version, fitting[0], set())).targets.update(unit)
        else:
            unfit[version, kinds] += [node.name for node in unit]
    left_out = [_why_unfit(names, *key, offered) for key, names in unfit.items()]
    return [batches[key] for key in sorted(batches)], left_out


def _drivers(nodes: set[Asset]) -> dict[int, list[str]]:
    """By node: the one that runs, and the one that is installed and may wait for a reboot."""
    rows = Version.objects.filter(asset__in=nodes, component="driver", device=None)
    found: dict[int, list[str]] = defaultdict(list)
    for pk, *versions in rows.values_list("asset", "running", "installed"):
        found[pk] += filter(driver_key, versions)
    return found


def _units(nodes: set[Asset]) -> list[list[Asset]]:
    """Each NVLink domain, and each node that is in none."""
    units = defaultdict(list)
    for node in sorted(nodes, key=lambda node: node.name):
        units[node.nvlink_domain_id or node].append(node)
    return list(units.values())


def _why_unfit(
    names: list[str], version: str, origins: frozenset[DriverOrigin], offered: list[Procedure]
) -> str:
    where = " or ".join(each.value for each in DriverOrigin if each in origins)
    if len(origins) > 1:
        remedy = "An NVLink domain changes as a whole, and no one procedure fits it all."
    elif DriverOrigin.IMAGE in origins:
        remedy = f"Build {version} into an image, and change to that with the procedure node-image."
    else:
        remedy = f"No procedure among {some([each.name for each in offered])} fits."
    return f"The driver of {hostlist.fold(names)} {where}. {remedy}"


def _draft(actor: Actor, batch: _Batch, cohorts: dict[int, Cohort], bulletins: Bulletins) -> Draft:
    version, targets = batch.version, batch.targets
    exposed = {node: cohorts[node.pk] for node in targets if node.pk in cohorts}
    drivers = sorted({cohort.driver for cohort in exposed.values()}, key=driver_key)
    cohort = next(iter(exposed.values()))
    scope = cohort.cluster_id, cohort.simulated
    before = [each for x in drivers for each in bulletins.against(*scope, x) if each.open_flaws]
    after = bulletins.against(*scope, version)
    closed = exposure.cves_of(
        flaw
        for new in after
        for flaw in exposure.open_flaws(x for x in before if x.bulletin is new.bulletin)
        if new.is_free_of(flaw.cve)
    )
    named = exposure.name_bulletins(before)
    description = [f"{count(len(exposed), 'node')} on driver {some(drivers)}, exposed to {named}."]
    description.append(f"{version} is the lowest with every known fix that takes no node back.")
    if closed:
        description.append(f"It closes {some(closed, 200)}.")
    if others := targets - exposed.keys():
        names = hostlist.fold(node.name for node in others)
        description.append(f"An NVLink domain changes as a whole, so {names} get it too.")
    left = list(_left(version, after, targets))
    parameters = remediation.parameters_for(batch.procedure, "driver", version, {}, targets)
    plan = {
        "title": f"Security fix: driver {version}, for {named}"[:200],
        "description": "\n".join([*description, *(f"Not covered: {x}" for x in left)])[:10_000],
        "cluster": cohort.cluster,
        "targets": {"hosts": hostlist.fold(node.name for node in targets)},
        **parts_as_data([(batch.procedure.name, parameters)]),
        "rollback": {"scope": "failed"},
    }
    return Draft(planning.create(actor, Plan.from_data(plan)), left)


def _left(version: str, after: Sequence[Exposure], targets: set[Asset]) -> Iterator[str]:
    if unfixed := exposure.cves_of(exposure.open_flaws(after)):
        yield f"{some(unfixed)}. R{after[0].branch} has no fix yet."
    if unknown := [each for each in after if each.state == ExposureState.UNKNOWN]:
        yield f"Security {exposure.name_bulletins(unknown)}. {unknown[0].why_unknown}"
    standards = Standard.objects.filter(pool__in={x.pool_id for x in targets}, component="driver")
    for each in standards.select_related("pool").order_by("pool__name"):
        if version_drift.is_off_standard(version, each.desired):
            yield f"The standard of {each.pool} stays {each.desired}, so this will show as drift."
