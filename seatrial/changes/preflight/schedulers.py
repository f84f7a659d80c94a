"""Blocks a disruptive plan wherever a scheduler could start a job that Seatrial cannot keep off."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from seatrial.changes.formats.stack import Stack
from seatrial.changes.preflight.fixes import WithFix
from seatrial.core.site_config import FILE_NAME
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Asset, Scheduler, SchedulerState, Setting, Source

_DAEMONS = {"slurmd": Scheduler.SLURM, "kubelet": Scheduler.KUBERNETES}
# What a new source needs besides `drain`, and what its placeholder stands for.
_SETTINGS = {
    Scheduler.SLURM: (
        "host=HOST",
        "HOST is a login node; omit it if the console has scontrol",
    ),
    Scheduler.KUBERNETES: ("credential=NAME", f"NAME is one in {FILE_NAME} with a kubeconfig"),
}


def is_disruptive(stack: Stack) -> bool:
    return any(step.disruptive for step in stack.steps)


def blockers(stack: Stack, targets: Sequence[Asset]) -> Iterator[str]:
    if is_disruptive(stack):
        yield from undrainable(targets)


def undrainable(targets: Sequence[Asset]) -> Iterator[str]:
    return (why for why, _ in _obstacles(targets))


def drainable(nodes: Sequence[Asset]) -> list[Asset]:
    """Those on which no scheduler can start a job while Seatrial holds them."""
    exposed = {name for _, names in _obstacles(nodes) for name in names}
    return [node for node in nodes if node.name not in exposed]


def _obstacles(targets: Sequence[Asset]) -> Iterator[tuple[str, set[str]]]:
    """Each with the names of the nodes that it concerns."""
    if not (real := {node.pk: node for node in targets if not node.simulated}):
        return
    cluster = next(iter(real.values())).cluster
    listed, running = defaultdict(set), defaultdict(set)
    for pk, kind in SchedulerState.objects.filter(asset__in=real).values_list("asset", "scheduler"):
        listed[kind].add(real[pk].name)
    daemons = Setting.objects.filter(asset__in=real, name="scheduler_daemons")
    for pk, daemon in daemons.values_list("asset", "subject"):
        running[daemon].add(real[pk].name)
    sources = {each.kind: each for each in cluster.sources.filter(kind__in=Scheduler.values)}
    for daemon, kind in _DAEMONS.items():
        source, names = sources.get(kind), running[daemon] | listed[kind]
        if source is None:
            if names := running[daemon]:
                yield _no_source(cluster.pk, cluster.name, kind, daemon, names), names
        elif not source.may_write:
            if names:
                yield _cannot_drain(source, cluster.name, names), names
        elif unlisted := running[daemon] - listed[kind]:
            yield _not_listed(source, cluster.name, daemon, unlisted), unlisted


def _no_source(cluster_id: int, cluster: str, kind: Scheduler, daemon: str, names: set[str]) -> str:
    setting, meaning = _SETTINGS[kind]
    return WithFix(
        f"These run {daemon}, and Seatrial has no {kind.label} source to keep jobs off them: "
        f"{hostlist.fold(names)}. An administrator adds one with `seatrial source add {kind} "
        f"drain=true {setting} --cluster {cluster}` ({meaning}).",
        button=f"Add {kind.label}",
        path=f"/sources/new/{kind}/?drain=on&cluster={cluster}",
        cluster_id=cluster_id,
    )


def _cannot_drain(source: Source, cluster: str, names: set[str]) -> str:
    label = source.get_kind_display()
    state = f"Seatrial may only read {label}" if source.enabled else f"The source {source} is off"
    problem = f"{state}, so a job could start just before the change: {hostlist.fold(names)}."
    keys = ["drain"] if source.enabled else ["enabled", "drain"]
    if source.from_file:
        lines = " and ".join(f"`{key} = true`" for key in keys)
        return f"{problem} An administrator sets {lines} under [sources.{source}] in {FILE_NAME}."
    values = " ".join(f"{key}=true" for key in keys)
    return WithFix(
        f"{problem} An administrator allows draining with "
        f"`seatrial source edit {source} {values} --cluster {cluster}`.",
        button=f"Allow draining in {label}",
        path=f"/sources/{source.pk}/edit/?drain=on",
        cluster_id=source.cluster_id,
    )


def _not_listed(source: Source, cluster: str, daemon: str, names: set[str]) -> str:
    return WithFix(
        f"These run {daemon}, but the source {source} has not listed them, so they cannot be "
        f"drained: {hostlist.fold(names)}. Poll it with `seatrial source poll {source} --cluster "
        f"{cluster}`, which says what it leaves out, or stop {daemon} if they take no jobs.",
        button=f"Open the source {source}",
        path=f"/sources/{source.pk}/",
        cluster_id=source.cluster_id,
    )
