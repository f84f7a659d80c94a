"""What Slurm and Kubernetes say of their nodes, from a saved file or from a poll."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from seatrial.core import batched_writes
from seatrial.core.models import Cluster
from seatrial.core.text import count, some
from seatrial.inventory import reports_again
from seatrial.inventory.formats import k8s_nodes, slurm_nodes
from seatrial.inventory.formats.base import integer
from seatrial.inventory.formats.k8s_nodes import KubernetesNodes
from seatrial.inventory.formats.slurm_nodes import SlurmNodes
from seatrial.inventory.imports import name_matching
from seatrial.inventory.imports.base import Effect, Incoming
from seatrial.inventory.ingest import record_versions
from seatrial.inventory.ingest.version_summary import summarise_versions
from seatrial.inventory.journal import recording as journal
from seatrial.inventory.journal import tables
from seatrial.inventory.models import Asset, Event, Scheduler, SchedulerState, Transport, Version

_SLURM_DOWN = {"down", "error", "future", "fail", "not_responding", "invalid_reg"}
_FIELDS = (
    *("name", "state", "flags", "down", "drained", "reason"),
    *("gpu_count", "gpus_used", "gpus_allocatable", "partitions"),
)
_HARDWARE = ("gpu_count", "gpu_model")
_MAX_GPUS = 128
_AT_ONCE = 250


@dataclass
class Listed:
    """A node in a scheduler's list: its state, and what the scheduler knows of its hardware."""

    state: SchedulerState
    gpu_count: int
    gpu_model: str = ""
    versions: dict[str, str | None] = field(default_factory=dict)


def store_slurm(incoming: Incoming[SlurmNodes]) -> Effect:
    return _store(incoming, Scheduler.SLURM, list(map(_of_slurm, incoming.output.nodes)))


def store_kubernetes(incoming: Incoming[KubernetesNodes]) -> Effect:
    return _store(incoming, Scheduler.KUBERNETES, list(map(_of_kubernetes, incoming.output.nodes)))


def forget(cluster: Cluster, scheduler: Scheduler, not_seen_since: datetime | None = None) -> None:
    gone = SchedulerState.objects.filter(asset__cluster=cluster, scheduler=scheduler)
    if not_seen_since:
        gone = gone.filter(observed_at__lt=not_seen_since)
        summary = f"{scheduler.label} no longer lists it"
        Event.objects.bulk_create(
            Event(asset_id=pk, kind=Event.Kind.SCHEDULER, summary=summary)
            for pk in gone.values_list("asset", flat=True)
        )
    gone.delete()


def _of_slurm(node: slurm_nodes.Node) -> Listed:
    state = SchedulerState(
        name=node.name,
        state=node.state[:60],
        flags=node.flags,
        down=bool(_SLURM_DOWN & {node.state, *node.flags}),
        drained=node.drained,
        reason=node.reason or "",
        gpu_count=node.gpu_count,
        gpus_used=node.gpus_used,
        partitions=node.partitions,
    )
    return Listed(state, node.gpu_count, versions={"kernel": node.kernel_version})


def _of_kubernetes(node: k8s_nodes.Node) -> Listed:
    state = SchedulerState(
        name=node.name,
        state=node.state,
        flags=node.taints,
        down=node.state != "ready",
        drained=node.drained,
        reason=node.reason or "",
        gpu_count=node.gpu_count,
        gpus_allocatable=node.gpus_allocatable,
        gpus_used=node.gpus_used,
    )
    # Time slicing and MIG add to the product's name.
    model = re.sub(r"-(SHARED|MIG-.*)$", "", node.gpu_model or "")
    # The label stays while the device plugin is down. Under such a name it counts MIG instances.
    labelled = (
        None if "-MIG-" in (node.gpu_model or "") else node.labels.get("nvidia.com/gpu.count")
    )
    gpus = integer(labelled) or node.gpu_count
    versions = {
        "driver": node.driver_version,
        "cuda": node.cuda_version,
        "kernel": node.kernel_version,
        "os": node.os,
    }
    return Listed(state, gpus, model, versions)


def _store(incoming: Incoming[Any], scheduler: Scheduler, listed: list[Listed]) -> Effect:
    effect, by_name = Effect(), {each.state.name: each for each in listed}
    with_gpus = {name for name, each in by_name.items() if each.gpu_count}

    def on_retired(name: str, node: Asset) -> None:
        if not by_name[name].state.out:
            reports_again.note(node, f"{scheduler.label} has it in service", incoming.at)

    nodes = name_matching.match_or_add_nodes(
        incoming.cluster, by_name, may_add=with_gpus, effect=effect, on_retired=on_retired
    )
    if others := [name for name in by_name if name not in nodes and name not in with_gpus]:
        effect.notes.append(
            f"Left out {count(len(others), 'node')} with no GPUs: {some(others)}. "
            "Discover any that you want."
        )
    for piece in batched_writes.pieces(list(nodes), _AT_ONCE):
        found = {nodes[name]: by_name[name] for name in piece}
        if batched_writes.is_accepted():  # others may have edited the nodes between batches
            fresh = Asset.objects.in_bulk([node.pk for node in found])
            found = {fresh[node.pk]: each for node, each in found.items() if node.pk in fresh}
        journal.watch_nodes([node.pk for node in found], [tables.STATES, tables.VERSIONS])
        _store_states(found, scheduler, incoming.at, effect)
        for node in found:
            journal.saw(tables.ASSETS, node.pk, [] if node.observed_at else _HARDWARE)
        journal.end_step()
    if effect.outdated:
        effect.notes.append("Some nodes have a newer state already, which was left as it is.")
    return effect


def _store_states(
    listed: dict[Asset, Listed], scheduler: Scheduler, at: datetime, effect: Effect
) -> None:
    rows = SchedulerState.objects.filter(scheduler=scheduler)
    known = {row.asset_id: row for row in rows.filter(asset__in=listed)}
    changed, same, events, unprobed = [], [], [], {}
    for node, entry in listed.items():
        old, new = known.get(node.pk), entry.state
        if old and old.observed_at > at:
            effect.outdated = True
            continue
        if old:
            journal.saw(tables.STATES, old.pk)
        new.asset, new.scheduler, new.observed_at = node, scheduler, at
        if old and all(getattr(old, each) == getattr(new, each) for each in _FIELDS):
            same.append(old.pk)
        else:
            changed.append(new)
            if words := _service_change(old, new):
                events.append(Event(asset=node, at=at, kind=Event.Kind.SCHEDULER, summary=words))
            if not old or words or old.word != new.word:
                effect.changes.append(f"~ {node}: {words or new}")
        if node.transport == Transport.NONE:
            unprobed[node] = entry
    rows.filter(pk__in=same).update(observed_at=at)
    SchedulerState.objects.bulk_create(
        changed,
        update_conflicts=True,
        unique_fields=["asset", "scheduler"],
        update_fields=[*_FIELDS, "observed_at"],
    )
    differences = _store_hardware(unprobed, at)
    effect.changes += [f"~ {event.asset}: {event}" for event in differences]
    Event.objects.bulk_create(events)


def _service_change(old: SchedulerState | None, new: SchedulerState) -> str:
    """The timeline's text if the node left or returned to service. Busy and idle are not events."""
    if new.out and (not old or (old.word, old.reason) != (new.word, new.reason)):
        words = f"{new.get_scheduler_display()} has it {new.word.replace('_', ' ')}"
        return f"{words}: {new.reason}" if new.reason else words
    if old and old.out and not new.out:
        return f"{new.get_scheduler_display()} has it back in service"
    return ""


def _store_hardware(listed: dict[Asset, Listed], at: datetime) -> list[Event]:
    """Stores GPUs and versions, only for unprobed nodes, because a scheduler's labels lag."""
    rows = Version.objects.filter(asset__in=listed, device=None)
    known = {(row.asset_id, row.component): row for row in rows}
    events, confirmed, first, resized = [], [], [], defaultdict(list)
    for node, each in listed.items():
        gpus = max(0, min(each.gpu_count, _MAX_GPUS)) or node.gpu_count
        seen = (gpus, each.gpu_model[:120] or node.gpu_model)
        if not node.observed_at and seen != (node.gpu_count, node.gpu_model):
            resized[seen].append(node.pk)
        changed_versions = {}
        for component, value in each.versions.items():
            row = known.get((node.pk, component))
            if value and not row:
                first.append(_first_version(node, component, value, at))
            elif value and row and row.running != value:
                changed_versions[component] = value
            elif value and row and row.running_at != node.report_changed_at:
                confirmed.append(row.pk)
                journal.saw(tables.VERSIONS, row.pk)
        if changed_versions:
            events += record_versions(node, changed_versions, at=at)
    # Bulk writes: a first poll adds thousands of rows, and most later polls find nothing new.
    for (gpus, model), pks in resized.items():
        Asset.objects.filter(pk__in=pks, observed_at=None).update(gpu_count=gpus, gpu_model=model)
    Version.objects.bulk_create(first, ignore_conflicts=True)
    summarise_versions({row.asset for row in first})
    Version.objects.filter(pk__in=confirmed, running_at__lt=at).update(running_at=at)
    return events


def _first_version(node: Asset, component: str, value: str, at: datetime) -> Version:
    return Version(
        asset=node, component=component, running=value[:120], running_at=at, first_read_at=at
    )
