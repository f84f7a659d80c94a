"""The service that adopts one node's running versions as its pool's standard."""

from collections import defaultdict

from django.db import transaction

from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Invalid, about
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.inventory.formats.settings import NONE
from seatrial.inventory.formats.snapshot import STOPPED
from seatrial.inventory.models import Pool
from seatrial.inventory.services import nodes


@transaction.atomic
def adopt(actor: Actor, pool: Pool, name: str) -> dict[str, str]:
    """Returns what was adopted: all that the node runs. Any other standard stays as it is."""
    actor.require(Permission.ADMINISTER, pool.cluster_id)
    clusters.lock(pool.cluster_id)
    pool.refresh_from_db()
    with about("node"):
        node = nodes.one_named(pool.cluster, name.strip())
    if node.pool_id != pool.pk:
        raise Invalid(f"{node} is not in the pool {pool}.", field="node")
    running = defaultdict(set)
    for component, version in node.versions.fitted().values_list("component", "running"):
        running[component].add(version)
    adopted = {
        component: ",".join(sorted(versions))
        for component, versions in running.items()
        if versions.isdisjoint({"", NONE, STOPPED})
    }
    if not adopted:
        raise Conflict(f"No version of {node} is known. Read it first.", field="node")
    standards = dict(pool.standards.values_list("component", "desired")) | adopted
    nodes.configure_pool(actor, pool, max_out=pool.max_out, standards=standards)
    return adopted
