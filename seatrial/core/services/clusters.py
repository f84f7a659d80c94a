"""Services for clusters."""

from django.db import transaction
from django.db.models import QuerySet

from seatrial.core import audit
from seatrial.core.actors import Actor
from seatrial.core.errors import Invalid
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.core.text import some
from seatrial.core.validation import save_checked


def where(actor: Actor, permission: Permission) -> QuerySet[Cluster]:
    return Cluster.objects.filter(actor.clusters_where(permission, "pk"))


def default() -> Cluster:
    """The first cluster. A site with one never has to name it."""
    return Cluster.objects.order_by("pk").first() or Cluster.objects.get_or_create(name="main")[0]


def choose(actor: Actor, name: str | None, permission: Permission = Permission.OPERATE) -> Cluster:
    """The named cluster, or the only one in which the actor has the permission."""
    actor.require_somewhere(permission)
    default()
    choices = {cluster.name: cluster for cluster in where(actor, permission)}
    if not name and len(choices) == 1:
        return choices.popitem()[1]
    if name not in choices:
        problem = f"There is no cluster “{name}”." if name else "Name the cluster."
        raise Invalid(f"{problem} Choose from {some(list(choices))}.", field="cluster")
    return choices[name]


def lock(cluster_id: int) -> None:
    """Locks the cluster until commit, to serialise work that counts across a whole cluster."""
    Cluster.objects.select_for_update(no_key=True).get(pk=cluster_id)


@transaction.atomic
def create(actor: Actor, name: str) -> Cluster:
    actor.require(Permission.ADMINISTER, None)
    cluster = Cluster(name=name)
    save_checked(cluster)
    audit.record(actor, "cluster.create", cluster, f"Added the cluster {cluster}")
    return cluster
