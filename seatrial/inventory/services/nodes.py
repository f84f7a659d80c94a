"""Services for nodes and pools: finding, grouping, configuring pools and retiring devices."""

from typing import TypeVar

from django.db import transaction
from django.utils import timezone

from seatrial.core import audit
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Invalid, Problem, about
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.core.text import required
from seatrial.core.validation import save_checked
from seatrial.inventory import acceptance, nvlink_domains, standard_checks
from seatrial.inventory.faults import recording
from seatrial.inventory.formats import hostlist
from seatrial.inventory.formats.snapshot import COMPONENTS
from seatrial.inventory.identity import NodeFinder
from seatrial.inventory.ingest import summarise_gpus
from seatrial.inventory.ingest.version_summary import summarise_versions
from seatrial.inventory.models import (
    Asset,
    Device,
    Event,
    NvLinkDomain,
    Placement,
    Pool,
    Rack,
    Standard,
)

AnyGroup = TypeVar("AnyGroup", Rack, Pool, NvLinkDomain)
_MEMBERSHIPS = {Rack: "rack", Pool: "pool", NvLinkDomain: "nvlink_domain"}


def named(cluster: Cluster, host_list: str) -> list[Asset]:
    """The nodes of a host list, all of which must be in use. The caller has authorised."""
    found = named_or_retired(cluster, host_list)
    if retired := [node.name for node in found if node.retired_at]:
        raise Invalid(f"Retired, and so not in use: {hostlist.fold(retired)}.", field="hosts")
    return found


def named_or_retired(cluster: Cluster, host_list: str) -> list[Asset]:
    """Each name may be in any case, with or without its domain, or one that the node had before."""
    names = hostlist.expand(host_list)
    finder = NodeFinder(cluster, names)
    found = {name: it for name in names if (it := finder.find(name)) and it.kind == Asset.Kind.NODE}
    if unknown := set(names) - found.keys():
        raise Invalid(
            f"Not in the inventory of {cluster}: {hostlist.fold(unknown)}.", field="hosts"
        )
    return sorted(set(found.values()), key=lambda node: node.name)


def one_named(cluster: Cluster, name: str) -> Asset:
    return named(cluster, hostlist.check_name(name))[0]


def require_real(node: Asset) -> None:
    """Refuse to store a real report on a simulated node, or on an asset that is not a node."""
    if node.kind != Asset.Kind.NODE:
        raise Conflict(f"{node} is a {node.get_kind_display().lower()}, not a node.")
    if node.simulated:
        raise Conflict(f"{node} is simulated, and a real report does not belong on it.")


def group_named(model: type[AnyGroup], cluster: Cluster, name: str) -> AnyGroup | None:
    """The rack, pool or domain of that name, made if it is new. None for no name."""
    if not (name := name.strip()):
        return None
    group = model.objects.filter(cluster=cluster, name=name).first()
    if group is None:
        with about(_MEMBERSHIPS[model]):
            save_checked(group := model(cluster=cluster, name=name))
    return group


@transaction.atomic
def organise(
    actor: Actor,
    cluster: Cluster,
    host_list: str,
    *,
    rack: str | None = None,
    pool: str | None = None,
    nvlink_domain: str | None = None,
) -> list[Asset]:
    """Set memberships. `None` leaves one as it is, and an empty name clears it."""
    actor.require(Permission.OPERATE, cluster.pk)
    clusters.lock(cluster.pk)
    nodes = named(cluster, host_list)
    memberships: dict[str, Rack | Pool | NvLinkDomain | None] = {}
    if rack is not None:
        memberships["rack"] = group_named(Rack, cluster, rack)
    if pool is not None:
        memberships["pool"] = group_named(Pool, cluster, pool)
    if nvlink_domain is not None:
        memberships["nvlink_domain"] = domain = group_named(NvLinkDomain, cluster, nvlink_domain)
        with about("nvlink_domain"):
            nvlink_domains.require_whole(nodes, domain)
    if not memberships:
        raise Invalid("Give a rack, a pool or an NVLink domain.", field="rack")
    Asset.objects.filter(pk__in=[node.pk for node in nodes]).update(**memberships)
    words = ", ".join(f"{kind} {group or 'none'}" for kind, group in memberships.items())
    for node in nodes:
        audit.record(actor, "node.organise", node, f"Set {words}", cluster_id=cluster.pk)
        if pool is not None:
            pool_before = node.pool_id
            node.refresh_from_db(fields=["pool"])
            acceptance.join(node, pool_before)
    return nodes


@transaction.atomic
def configure_pool(
    actor: Actor,
    pool: Pool,
    *,
    max_out: int | None,
    standards: dict[str, str],
    acceptance_suite: str | None = None,
    **idle_checks: int | None,
) -> Pool:
    """Set the limit and the desired versions. They constrain operators, so only an admin may.

    Of `idle_check_hours` and `idle_check_nodes`, one that is left out stays as it is.
    """
    actor.require(Permission.ADMINISTER, pool.cluster_id)
    clusters.lock(pool.cluster_id)
    if unknown := set(standards) - set(COMPONENTS):
        raise Invalid(f"No component is named {min(unknown)}. Choose from {', '.join(COMPONENTS)}.")
    pool.max_out = max_out
    if acceptance_suite is not None:
        pool.acceptance_suite = acceptance_suite
    pool.idle_check_hours = idle_checks.get("idle_check_hours", pool.idle_check_hours)
    pool.idle_check_nodes = idle_checks.get("idle_check_nodes") or pool.idle_check_nodes
    save_checked(pool)
    wanted = {name: version.strip() for name, version in standards.items() if version.strip()}
    for standard in pool.standards.all():
        if wanted.get(standard.component) == standard.desired:
            del wanted[standard.component]
        else:
            standard.delete()
    # Only what is new, so that an older standard does not stop other edits.
    whys = {name: standard_checks.why_not(pool, name, wanted[name]) for name in wanted}
    if problems := [Problem.keyed(name, why) for name, why in whys.items() if why]:
        raise Invalid(*problems)
    for component, desired in wanted.items():
        with about(component):
            save_checked(Standard(pool=pool, component=component, desired=desired))
    summary = (
        f"Set the standard of {pool}, and its limit to {'none' if max_out is None else max_out}"
    )
    if acceptance_suite is not None:
        summary += f". Acceptance suite: {acceptance_suite or 'none'}"
    if idle_checks:
        summary += f". Idle checks: {pool.idle_checks_in_words.lower()}"
    audit.record(actor, "pool.update", pool, summary, cluster_id=pool.cluster_id, **standards)
    return pool


@transaction.atomic
def retire_device(actor: Actor, device: Device, reason: str) -> None:
    """Say that a missing device was taken out on purpose, so that its node is whole without it."""
    node = Asset.all_objects.select_for_update(no_key=True).get(pk=device.asset_id)
    actor.require(Permission.OPERATE, node.cluster_id)
    reason = required(reason, "a reason")
    missing = Device.objects.filter(pk=device.pk, asset=node, state=Device.State.MISSING)
    if not missing.update(state=Device.State.REMOVED):
        raise Conflict(f"{device} is not missing, so it cannot be marked as removed.")
    Placement.objects.filter(device=device, until=None).update(until=timezone.now())
    summarise_versions([node])
    recording.auto_resolve(device.faults.all(), timezone.now(), "The GPU is no longer in the node.")
    summarise_gpus(node)
    node.report_digest = ""
    node.save()
    summary = f"{device} ({device.serial or device.uid}) marked as removed: {reason}"
    Event.objects.create(
        asset=node,
        device=device,
        kind=Event.Kind.DEVICE,
        summary=summary,
        data={"field": "state", "before": Device.State.MISSING},
        cause_kind="person",
    )
    audit.record(actor, "device.retire", node, summary, cluster_id=node.cluster_id)


@transaction.atomic
def accept_empty_slots(actor: Actor, node: Asset, reason: str) -> None:
    """Say that the GPUs which went to other nodes are not to be replaced."""
    actor.require(Permission.OPERATE, node.cluster_id)
    node.refresh_from_db(from_queryset=Asset.all_objects.select_for_update(no_key=True))
    reason = required(reason, "a reason")
    if not node.emptied_slots:
        raise Conflict(f"No GPU of {node} has gone to another node.")
    summary = f"Left empty on purpose ({', '.join(node.emptied_slots)}): {reason}"
    node.emptied_slots, node.report_digest = [], ""
    summarise_gpus(node)
    node.save()
    Event.objects.create(asset=node, kind=Event.Kind.DEVICE, summary=summary, cause_kind="person")
    audit.record(actor, "node.accept_empty", node, summary, cluster_id=node.cluster_id)
