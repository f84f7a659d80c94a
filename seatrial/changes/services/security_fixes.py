"""The service that turns nodes' exposure to security bulletins into draft changes."""

from collections.abc import Iterator

from django.db import transaction

from seatrial.changes import library
from seatrial.changes.formats.plan import Plan, parts_as_data
from seatrial.changes.formats.procedure import Procedure
from seatrial.changes.services import planning, remediation
from seatrial.changes.services.remediation import Draft
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Invalid
from seatrial.core.permissions import Permission
from seatrial.core.text import count, some
from seatrial.inventory.bulletins import exposure
from seatrial.inventory.bulletins.exposure import ExposureState
from seatrial.inventory.bulletins.in_force import Bulletins
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Asset, Standard
from seatrial.inventory.selectors import version_drift
from seatrial.inventory.selectors.exposures import Fix, FleetExposure


@transaction.atomic
def draft(
    actor: Actor, fleet: FleetExposure, *, only: str = "", procedure: str = ""
) -> list[Draft]:
    """Drafts a change for each cluster and branch, or for the fix whose key is `only`."""
    actor.require_somewhere(Permission.OPERATE)
    fixes = [each for each in fleet.fixes() if only in ("", each.key)]
    if not fixes:
        raise Conflict(
            "The exposure has changed since the page was shown. Look again."
            if only
            else "None of these nodes is known to be exposed."
        )
    # If none is theirs, `_draft` refuses.
    fixes = [each for each in fixes if actor.can(Permission.OPERATE, each.cluster_id)] or fixes
    if not any(each.version for each in fixes):
        unfixed = sorted({cve for each in fixes for cve in each.cves_without_fix})
        raise Conflict(f"No driver on their branch fixes {some(unfixed)}. Choose another branch.")
    return [_draft(actor, fix, fleet.bulletins, procedure) for fix in fixes if fix.version]


def _draft(actor: Actor, fix: Fix, bulletins: Bulletins, procedure_name: str) -> Draft:
    actor.require(Permission.OPERATE, fix.cluster_id)
    assert fix.version
    exposed = set(Asset.objects.filter(pk__in=[node.pk for node in fix.nodes]))
    targets = remediation.with_their_domains(exposed)
    procedure = _procedure(exposed, procedure_name)
    parameters = remediation.parameters_for(procedure, "driver", fix.version, {}, targets)
    named, left = exposure.name_bulletins(fix.exposures), list(_left(fix, bulletins, targets))
    description = [
        f"{count(len(exposed), 'node')} on driver {some(fix.drivers)}, exposed to {named}.",
        f"{fix.version} is the lowest version on R{fix.branch} that closes {some(fix.cves, 200)}.",
    ]
    if others := targets - exposed:
        names = hostlist.fold(node.name for node in others)
        description.append(f"An NVLink domain changes as a whole, so {names} get it too.")
    plan = {
        "title": f"Security fix: driver {fix.version}, for {named}"[:200],
        "description": "\n".join([*description, *(f"Not covered: {x}" for x in left)])[:10_000],
        "cluster": fix.cluster,
        "targets": {"hosts": hostlist.fold(node.name for node in targets)},
        **parts_as_data([(procedure.name, parameters)]),
        "rollback": {"scope": "failed"},
    }
    return Draft(planning.create(actor, Plan.from_data(plan)), left)


def _procedure(nodes: set[Asset], name: str) -> Procedure:
    offered = remediation.procedures_for(library.procedures(), "driver", nodes)
    if not offered:
        raise Conflict(
            "No procedure changes the driver on these nodes. An administrator can add one."
        )
    if not (named := [each for each in offered if name in ("", each.name)]):
        raise Invalid(f"Choose a procedure from {', '.join(each.name for each in offered)}.")
    return named[0]


def _left(fix: Fix, bulletins: Bulletins, targets: set[Asset]) -> Iterator[str]:
    assert fix.version
    if unfixed := fix.cves_without_fix:
        yield f"{some(unfixed)}. R{fix.branch} has no fix yet."
    after = bulletins.against(fix.cluster_id, fix.simulated, fix.version)
    if unknown := [each for each in after if each.state == ExposureState.UNKNOWN]:
        yield f"Security {exposure.name_bulletins(unknown)}. {unknown[0].why_unknown}"
    standards = Standard.objects.filter(pool__in={x.pool_id for x in targets}, component="driver")
    for each in standards.select_related("pool").order_by("pool__name"):
        if version_drift.is_off_standard(fix.version, each.desired):
            yield f"The standard of {each.pool} stays {each.desired}, so this will show as drift."
