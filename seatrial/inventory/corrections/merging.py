"""Merging two records of one machine. One of them takes all that the other had."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import pairwise, product
from typing import Any

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from seatrial.core import audit
from seatrial.core.actors import Actor
from seatrial.core.errors import Invalid
from seatrial.core.permissions import Permission
from seatrial.core.text import count
from seatrial.inventory import reconciler_control
from seatrial.inventory.corrections import features, renaming
from seatrial.inventory.corrections.features import Rule
from seatrial.inventory.corrections.preview import Preview, lock, refuse
from seatrial.inventory.formats.host_names import same_host
from seatrial.inventory.identity import Hardware
from seatrial.inventory.ingest import summarise_gpus
from seatrial.inventory.ingest.version_summary import summarise_versions
from seatrial.inventory.ingest.versions import carry_timestamps_forward
from seatrial.inventory.models import Allocation, Asset, Device, Event, Report, Transport
from seatrial.inventory.services import allocations

_NEVER = datetime.min.replace(tzinfo=UTC)
_GROUPS = {"rack": "rack", "pool": "pool", "nvlink_domain": "NVLink domain"}
# Taken from the record that was read last or, where that has none, from the other.
_OBSERVED = (
    *("observed_at", "report_changed_at", "host_identity", "architecture", "hostname"),
    *("time_zone", "nvlink_fabric", "gpu_model", "gpu_count", "system_uuid", "system_serial"),
)


def preview(kept: Asset, twin: Asset) -> Preview:
    _require_pair(kept, twin)
    records = ", ".join(count(number, noun) for number, noun in features.inventory_of(twin))
    found = Preview(obstacles=list(_obstacles(kept, twin)))
    found.effects += [
        f"{kept} takes over from {twin}: {records or 'it has no records'}.",
        f"{twin} leaves the inventory, and that name then finds {kept}. This cannot be undone.",
        "Where both have a version or a setting, the one that was read last stays.",
    ]
    for key, noun in _GROUPS.items():
        ours, theirs = getattr(kept, key), getattr(twin, key)
        if ours and theirs and ours != theirs:
            found.warnings.append(f"It stays in the {noun} {ours}, and not in {theirs}.")
        elif theirs and not ours:
            found.effects.append(f"{kept} joins the {noun} {theirs}.")
    if _have_other_hardware(kept, twin):
        found.warnings.append(
            "Their GPUs or adapters all differ. Merge them only if those were replaced."
        )
    return found


@transaction.atomic
def merge(actor: Actor, kept: Asset, twin: Asset) -> Asset:
    actor.require(Permission.OPERATE, kept.cluster_id)
    _require_pair(kept, twin)
    kept, twin = lock([kept, twin])
    refuse(list(_obstacles(kept, twin)))

    older, newer = sorted((twin, kept), key=lambda node: node.observed_at or _NEVER)
    for node in (kept, twin):
        carry_timestamps_forward(node)
    _remove_replaced_devices(older, newer)
    _join_allocations(actor, kept, twin)
    for rule, key, rows in features.rows_of([kept, twin]):
        losers = rows.filter(pk__in=_duplicates(rule, rows))
        if rows.model is Report:
            Event.objects.filter(cause_kind="report", cause_id__in=losers.values("pk")).delete()
        losers.delete()
        rows.filter(**{key: twin}).update(**{key: kept})
    _join_placements(kept)
    audit.record(actor, "node.merge", twin, f"Merged into {kept}", cluster_id=kept.cluster_id)
    Asset.all_objects.filter(pk=twin.pk).delete()
    _take_fields(kept, twin, older, newer)
    renaming.take_over_name(kept, twin.name)
    summary = f"Merged with {twin}, another record of this machine"
    data = {"by": actor.name, "merged": twin.name}
    Event.objects.create(asset=kept, kind=Event.Kind.CORRECTION, summary=summary, data=data)
    audit.record(actor, "node.merge", kept, summary, cluster_id=kept.cluster_id, twin=twin.pk)
    reconciler_control.wake(kept.cluster_id)
    return kept


def _require_pair(kept: Asset, twin: Asset) -> None:
    if kept == twin:
        raise Invalid(f"Both are {kept}. Name another node.")
    if kept.cluster_id != twin.cluster_id:
        raise Invalid(f"{kept} and {twin} are in different clusters.")


def _obstacles(kept: Asset, twin: Asset) -> Iterator[str]:
    both = [kept, twin]
    yield from (f"{node} is retired. Bring it back first." for node in both if node.retired_at)
    yield from features.sentences(features.busy(both))
    real = [node for node in both if not node.simulated]
    if len(real) == 1 and (real[0].observed_at or real[0].scheduler_states.exists()):
        yield f"{real[0]} is real, and the other is simulated."
    elif _have_other_hardware(kept, twin) and not same_host(kept.name, twin.name):
        yield f"{kept} and {twin} have other hardware and other names, so they are two machines."
    for one, other in product(kept.scheduler_states.all(), twin.scheduler_states.all()):
        if (one.scheduler, one.observed_at) == (other.scheduler, other.observed_at):
            yield f"{one.get_scheduler_display()} lists both, so they are two machines to it."
    for ours, theirs in _overlapping_allocations(kept, twin):
        if ours.team_id != theirs.team_id and not (ours.shared and theirs.shared):
            yield f"{ours.team} has {ours.what}, and {theirs.team} has {theirs.what}. End one."
    for rule, _, rows in features.rows_of(both):
        if not rule.prefer and _duplicates(rule, rows):
            yield f"Both have the same {rule.noun}, whose record would then be false."


def _have_other_hardware(kept: Asset, twin: Asset) -> bool:
    hardware = Hardware.of_nodes([kept, twin])
    return hardware[kept].differs_from(hardware[twin])


def _duplicates(rule: Rule, rows: QuerySet[Any]) -> list[int]:
    """The IDs of the rows that have to go, for the rest to fit on one node."""
    if rule.once_per is None:
        return []
    field = F(rule.prefer.removeprefix("-") or "pk")
    order = field.desc if rule.prefer.startswith("-") else field.asc
    seen, duplicates = set(), []
    best_first = rows.order_by(order(nulls_last=True), "pk")
    for pk, *values in best_first.values_list("pk", *rule.once_per):
        if tuple(values) in seen:
            duplicates.append(pk)
        seen.add(tuple(values))
    return duplicates


def _overlapping_allocations(kept: Asset, twin: Asset) -> Iterator[tuple[Allocation, Allocation]]:
    unended = Allocation.objects.unended().select_related("team", "asset", "device")
    for theirs in unended.filter(asset=twin):
        for ours in unended.filter(asset=kept).during(theirs.starts_at, theirs.ends_at):
            if None in (ours.device_id, theirs.device_id) or ours.device_id == theirs.device_id:
                yield ours, theirs


def _join_allocations(actor: Actor, kept: Asset, twin: Asset) -> None:
    """A team that had both records has the machine once, for as long as it had either."""
    for ours, theirs in list(_overlapping_allocations(kept, twin)):
        if (ours.team_id, ours.device_id) == (theirs.team_id, theirs.device_id):
            ours.starts_at = min(ours.starts_at, max(theirs.starts_at, timezone.now()))
            ours.ends_at = ours.ends_at and theirs.ends_at and max(ours.ends_at, theirs.ends_at)
            ours.save(update_fields=["starts_at", "ends_at"])
            if Allocation.objects.unended().filter(pk=theirs.pk).exists():
                allocations.end(actor, theirs)


def _remove_replaced_devices(older: Asset, newer: Asset) -> None:
    """One slot holds one device: the one that was seen in it last."""
    taken = newer.devices.fitted().exclude(slot="").values("slot")
    replaced = older.devices.fitted().filter(slot__in=taken)
    older.placements.filter(device__in=replaced, until=None).update(until=timezone.now())
    replaced.update(state=Device.State.REMOVED)


def _join_placements(node: Asset) -> None:
    """A device that seemed to go from one record to the other never left its slot."""
    latest_first = list(node.placements.order_by("device", "-since", "-pk"))
    for later, earlier in pairwise(latest_first):
        same_slot = (later.device_id, later.slot) == (earlier.device_id, earlier.slot)
        if same_slot and earlier.until == later.since:
            earlier.until = later.until
            later.delete()
            earlier.save(update_fields=["until"])


def _take_fields(kept: Asset, twin: Asset, older: Asset, newer: Asset) -> None:
    for key in _GROUPS:
        setattr(kept, key, getattr(kept, key) or getattr(twin, key))
    for name in _OBSERVED:
        setattr(kept, name, getattr(newer, name) or getattr(older, name))
    if twin.transport != Transport.NONE and (kept.transport == Transport.NONE or kept.unreachable):
        kept.transport, kept.unreachable = twin.transport, twin.unreachable
        kept.address = "" if twin.reached_as == kept.name else twin.reached_as
    kept.proven_at = max(filter(None, (kept.proven_at, twin.proven_at)), default=None)
    kept.problems, kept.report_digest = newer.problems, ""
    kept.emptied_slots = [*kept.emptied_slots, *twin.emptied_slots]
    if kept.devices.gpus().exists():
        summarise_gpus(kept)
    else:
        kept.impairment = newer.impairment
    kept.save()
    summarise_versions([kept])
