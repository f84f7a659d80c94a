"""Services for the cabling that a cluster is expected to have."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from django.db import transaction
from django.utils import timezone

from seatrial.core import audit
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Invalid
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.core.text import count, printable, some_lines
from seatrial.inventory.fabric import link_roles, port_names
from seatrial.inventory.fabric.graph import UP, Graph, lock
from seatrial.inventory.models import PlannedLink
from seatrial.inventory.models.fabric import LinkRole

MAX_CABLES = 200_000
_LONGEST = {"a_name": 253, "a_port": 140, "b_name": 253, "b_port": 140}


class Cable(NamedTuple):
    a_name: str
    a_port: str
    b_name: str
    b_port: str
    role: str = ""
    rate_gbit_s: float | None = None


class CablingError(NamedTuple):
    position: int  # in the list of cables, from 0
    field: str
    message: str


def cables(cluster: Cluster) -> list[Cable]:
    """The plan. The caller has authorised."""
    rows = PlannedLink.objects.filter(cluster=cluster).values_list(*Cable._fields)
    return [Cable(*row) for row in rows]


def faults(plan: Sequence[Cable]) -> Iterator[CablingError]:
    taken: dict[port_names.End, Cable] = {}
    for position, cable in enumerate(plan):
        for field, longest in _LONGEST.items():
            text = getattr(cable, field)
            if not text.strip() or len(text) > longest or printable(text) != text:
                yield CablingError(position, field, f"Give a name of 1 to {longest} characters.")
        if cable.role and cable.role not in LinkRole.values:
            yield CablingError(position, "role", f"Choose from {', '.join(LinkRole.values)}.")
        if cable.rate_gbit_s is not None and not 0 < cable.rate_gbit_s < math.inf:
            yield CablingError(position, "rate_gbit_s", "Give a rate above 0, in Gbit/s.")
        for field, name, port in (("a_port", *cable[:2]), ("b_port", *cable[2:4])):
            if other := taken.get(port_names.end(name, port)):
                words = "{} {} to {} {}".format(*other)
                yield CablingError(position, field, f"{name} {port} is already taken by {words}.")
            taken[port_names.end(name, port)] = cable


@transaction.atomic
def replace(actor: Actor, cluster: Cluster, plan: Sequence[Cable]) -> None:
    """Make this the whole plan. No cables means no plan."""
    actor.require(Permission.OPERATE, cluster.pk)
    if len(plan) > MAX_CABLES:
        raise Invalid(f"The plan has more than {MAX_CABLES:,} cables, which is the limit.")
    if found := [f"Cable {at + 1:,}, {field}: {words}" for at, field, words in faults(plan)]:
        raise Invalid(*some_lines(found, 50))
    lock(cluster.pk)
    PlannedLink.objects.filter(cluster=cluster).delete()
    PlannedLink.objects.bulk_create(PlannedLink(cluster=cluster, **each._asdict()) for each in plan)
    link_roles.review(cluster.pk)
    summary = f"Set the cabling plan to {count(len(plan), 'cable')}"
    audit.record(actor, "cabling.replace", cluster, summary, cluster_id=cluster.pk)


@transaction.atomic
def adopt(actor: Actor, cluster: Cluster) -> int:
    """Make the plan what is cabled now: each link that is up and has both ends known."""
    actor.require(Permission.OPERATE, cluster.pk)
    plan: list[Cable] = []
    taken: set[port_names.End] = set()
    for link in Graph.of_cluster(cluster.pk, timezone.now()).links:
        ends = [(port.owner_name, port.name) for port in link.ends]
        keys = {port_names.end(*end) for end in ends}
        # Rates are left out, or a link that is slow today would be planned to be slow.
        if link.state == UP and len(keys) == 2 and not keys & taken:
            plan.append(Cable(*ends[0], *ends[1], role=link.chosen_role))
            taken |= keys
    if not plan:
        raise Conflict("No link is known from both ends yet. Import ibnetdiscover's output first.")
    replace(actor, cluster, plan)
    return len(plan)
