"""Services that rename and remove racks and pools."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from django.db import transaction

from seatrial.core import audit
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Invalid
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.core.text import count, required, some
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Asset, Discovery, DiscoveryHost, Pool, Rack, Source

RackOrPool = Rack | Pool
MAX_NAME = 63


class Naming(NamedTuple):
    """A change that has not ended, and whose plan names a rack or a pool."""

    reference: str
    frozen: bool  # it will look the name up as it was submitted


# Plans belong to the `changes` app, which sets these at startup.
plans_naming: Callable[[RackOrPool], Sequence[Naming]] = lambda group: ()  # noqa: E731
rename_in_plans: Callable[[RackOrPool, str], None] = lambda group, name: None  # noqa: E731


def kind_of(group: RackOrPool) -> str:
    return "rack" if isinstance(group, Rack) else "pool"


@transaction.atomic
def rename(actor: Actor, group: RackOrPool, name: str) -> None:
    """Its nodes and settings stay with it, and the plans that name it follow."""
    kind = _take(actor, group)
    name = " ".join(required(name, "a name", field="name").split())
    if len(name) > MAX_NAME or name == "-":  # which clears a cell of a sheet
        raise Invalid(f"Give a name of up to {MAX_NAME} characters, other than “-”.", field="name")
    if name == group.name:
        return
    others = type(group).objects.filter(cluster=group.cluster_id).exclude(pk=group.pk)
    if twin := others.filter(name__iexact=name).first():
        raise Conflict(
            f"There is already a {kind} named {twin}. To join the two, move the nodes of {group} "
            f"there, and remove {group}.",
            field="name",
        )
    if obstacles := why_not_renamed(group):
        raise Conflict(*obstacles)
    rename_in_plans(group, name)
    summary = f"Renamed the {kind} {group} to {name}"
    group.name = name
    group.save(update_fields=["name"])
    audit.record(actor, f"{kind}.rename", group, summary, cluster_id=group.cluster_id)


@transaction.atomic
def remove(actor: Actor, group: RackOrPool) -> None:
    kind = _take(actor, group)
    if obstacles := why_not_removed(group):
        raise Conflict(*obstacles)
    summary = f"Removed the {kind} {group}"
    audit.record(actor, f"{kind}.remove", group, summary, cluster_id=group.cluster_id)
    Asset.all_objects.filter(**{kind: group}).update(**{kind: None})
    Discovery.objects.filter(**{kind: group}).update(**{kind: None})
    group.delete()


def why_not_renamed(group: RackOrPool) -> list[str]:
    return [
        f"{plan.reference} was submitted with {group} as its staging pool. Let it end, or edit it."
        for plan in plans_naming(group)
        if plan.frozen
    ]


def why_not_removed(group: RackOrPool) -> list[str]:
    kind, found = kind_of(group), []
    if names := list(group.assets.values_list("name", flat=True)):
        nodes = f"{count(len(names), 'node')}: {hostlist.fold(names)}"
        found.append(f"{group} has {nodes}. Only an empty {kind} can be removed.")
    if plans := [plan.reference for plan in plans_naming(group)]:
        found.append(f"{group} is named in the plan of {some(plans)}. Edit or cancel that first.")
    waiting = DiscoveryHost.objects.filter(state=DiscoveryHost.State.WAITING)
    if waiting.filter(**{f"discovery__{kind}": group}).exists():
        found.append(f"Hosts are being discovered into {group}.")
    if isinstance(group, Pool) and (names := group.allocations.all().team_names()):
        found.append(f"{group} has the quotas of {some(names)}, which stay on record.")
    return found


def effects_of_renaming(group: RackOrPool) -> Iterator[str]:
    yield f"It keeps its {count(group.assets.count(), 'node')} and its settings."
    if plans := [plan.reference for plan in plans_naming(group)]:
        yield f"The new name goes into the plan of {some(plans)}. Approvals still count."
    yield "Plan files, sheets and scripts that have the old name need the new one."
    netbox = Source.objects.filter(cluster=group.cluster_id, kind=Source.Kind.NETBOX, enabled=True)
    if isinstance(group, Rack) and netbox.exists():
        yield "NetBox is a source, and moves nodes to the racks that it names. Rename it there too."


def effects_of_removing(group: RackOrPool) -> Iterator[str]:
    settings = "standard, limit and acceptance suite" if isinstance(group, Pool) else "budget"
    yield f"Nothing uses it. Its {settings} will be lost."
    retired = Asset.all_objects.filter(**{kind_of(group): group}).values_list("name", flat=True)
    if names := list(retired):
        yield f"These retired nodes will be in no {kind_of(group)}: {hostlist.fold(names)}."


def _take(actor: Actor, group: RackOrPool) -> str:
    actor.require(Permission.OPERATE, group.cluster_id)
    clusters.lock(group.cluster_id)
    if not type(group).objects.filter(pk=group.pk).exists():
        raise Conflict(f"Someone has removed {group}.")
    group.refresh_from_db()
    return kind_of(group)
