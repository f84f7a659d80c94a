"""Says what a security bulletin changes. Its report is all that is stored of it."""

from seatrial.core.text import count, some
from seatrial.inventory.bulletins.in_force import Bulletins, Revision
from seatrial.inventory.formats.csaf import Bulletin
from seatrial.inventory.imports.base import Effect, Incoming
from seatrial.inventory.selectors.exposures import FleetExposure


def store(incoming: Incoming[Bulletin]) -> Effect:
    new, cluster = incoming.output, incoming.cluster
    name = f"Bulletin {new.bulletin_id}"
    old = Bulletins.stored().newest(cluster.pk, new.simulated).get(new.bulletin_id)
    if old and old.recency > new.recency:
        return Effect(notes=[f"Revision {old.revision} is newer, and stays."], outdated=True)
    added = f"~ {name}: revision {old.revision} → {new.revision}" if old else f"+ {name}"
    if not new.of_driver:
        return Effect([added], ["No node is compared with it."])
    alone = Bulletins([Revision(new, None)])
    states = FleetExposure(cluster.assets.nodes(), bulletins=alone).total.states
    notes = [
        f"In {cluster}: {count(states['exposed'], 'node')} exposed, {states['unknown']:,} "
        f"unknown and {states['fixed']:,} fixed."
    ]
    if new.other_linux_cves:
        notes.append(
            "Listed for other Linux drivers than the data centre's, and so not counted: "
            f"{some(new.other_linux_cves)}."
        )
    return Effect([added], notes)
