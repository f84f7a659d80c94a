"""Warns of a new driver that a security bulletin exposes, or does not vouch for."""

from collections.abc import Iterator

from seatrial.changes.formats.plan import Frozen
from seatrial.inventory.bulletins import exposure
from seatrial.inventory.bulletins.exposure import ExposureState
from seatrial.inventory.bulletins.in_force import Bulletins
from seatrial.inventory.models import Asset


def warnings(frozen: Frozen, nodes: list[Asset]) -> Iterator[str]:
    wanted = [
        part.parameters[component.expect]
        for part in frozen.parts
        if (component := part.procedure.components.get("driver")) and component.expect
    ]
    if not wanted:
        return
    driver = wanted[-1]
    found = Bulletins.stored().against(nodes[0].cluster_id, nodes[0].simulated, driver)
    if exposed := [each for each in found if each.open_flaws]:
        flaws = exposure.open_flaws(exposed)
        fix = exposure.first_fix(flaws)
        yield (
            f"Driver {driver} is itself exposed to security {exposure.name_bulletins(exposed)}: "
            f"{exposure.describe_flaws(flaws)}. "
            + (f"Choose {fix} or newer." if fix else "Its branch has no fix yet.")
        )
    if unknown := [each for each in found if each.state == ExposureState.UNKNOWN]:
        yield (
            f"It is not known whether driver {driver} is exposed to security "
            f"{exposure.name_bulletins(unknown)}. {unknown[0].why_unknown}"
        )
