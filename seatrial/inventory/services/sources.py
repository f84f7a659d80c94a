"""Setting sources up, and asking for a poll."""

from collections.abc import Mapping

from django.db import transaction

from seatrial.core import audit, leases
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Invalid
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.core.site_config import FILE_NAME
from seatrial.core.validation import save_checked
from seatrial.inventory import reconciler_control
from seatrial.inventory.faults import automatic_holds
from seatrial.inventory.imports import schedulers
from seatrial.inventory.models import Scheduler, Source
from seatrial.inventory.sources.kinds import SINGLE, kind_named


@transaction.atomic
def add(
    actor: Actor,
    cluster: Cluster,
    kind: str,
    *,
    name: str = "",
    settings: Mapping[str, object] | None = None,
    interval_minutes: int | None = None,
    enabled: bool = True,
    from_file: bool = False,
) -> Source:
    actor.require(Permission.ADMINISTER, cluster.pk)
    clusters.lock(cluster.pk)
    source = Source(cluster=cluster, kind=kind, name=name or kind, enabled=enabled)
    if kind in SINGLE and (other := cluster.sources.filter(kind=kind).first()):
        raise Conflict(f"{cluster} already has a source of this kind: {other}. Edit that one.")
    source.from_file, source.interval_minutes = from_file, kind_named(kind).interval_minutes
    _save(actor, source, "add", settings or {}, interval_minutes)
    return source


@transaction.atomic
def edit(
    actor: Actor,
    source: Source,
    *,
    name: str = "",
    settings: Mapping[str, object] | None = None,
    interval_minutes: int | None = None,
    enabled: bool | None = None,
    from_file: bool = False,
) -> None:
    """What is not given stays as it is."""
    _lock(actor, source, from_file)
    source.enabled = source.enabled if enabled is None else enabled
    source.name, source.from_file = name or source.name, from_file
    _save(
        actor, source, "edit", source.settings if settings is None else settings, interval_minutes
    )


@transaction.atomic
def remove(actor: Actor, source: Source, *, from_file: bool = False) -> None:
    """Its data is kept, except a scheduler's node states, which nothing would ever clear."""
    _lock(actor, source, from_file)
    if source.kind == Source.Kind.NODES and not from_file:
        raise Conflict("Every cluster has this source. Turn it off instead.")
    if source.kind in Scheduler.values:
        schedulers.forget(source.cluster, Scheduler(source.kind))
    summary = f"Removed the source {source}"
    audit.record(actor, "source.remove", source, summary, cluster_id=source.cluster_id)
    source.delete()


@transaction.atomic
def poll_now(actor: Actor, source: Source) -> None:
    if not actor.can(Permission.ADMINISTER, source.cluster_id):
        actor.require(Permission.OPERATE, source.cluster_id)
    source.refresh_from_db(from_queryset=Source.objects.select_for_update(no_key=True))
    if not source.enabled:
        raise Conflict(f"{source} is turned off.")
    row = Source.objects.filter(pk=source.pk)
    row.update(backoff={})  # whoever asks may have just mended a host
    leases.wake(row)
    summary = f"Asked to poll {source}"
    audit.record(actor, "source.poll", source, summary, cluster_id=source.cluster_id)
    source.refresh_from_db()


def _lock(actor: Actor, source: Source, from_file: bool) -> None:
    actor.require(Permission.ADMINISTER, source.cluster_id)
    source.refresh_from_db(from_queryset=Source.objects.select_for_update(no_key=True))
    if source.from_file and not from_file:
        raise Conflict(f"{source} is set in {FILE_NAME} on the server. Change it there.")


def _save(
    actor: Actor, source: Source, verb: str, given: Mapping[str, object], interval: int | None
) -> None:
    settings = kind_named(source.kind).from_data(given)
    if source.enabled or settings.to_data() != source.settings:
        settings.check(actor, source.cluster)
    source.settings = settings.to_data()
    source.interval_minutes = source.interval_minutes if interval is None else interval
    if source.name == Source.Kind.NODES != source.kind:
        raise Invalid(
            f"The name {source} is kept for the source that reads known nodes.", field="name"
        )
    if source.cluster.sources.filter(name=source.name).exclude(pk=source.pk).exists():
        raise Conflict(f"{source.cluster} already has a source called {source}.", field="name")
    save_checked(source)
    row = Source.objects.filter(pk=source.pk)
    # Abandon any poll that is under way, since it has the old settings.
    row.update(round={}, backoff={}, **leases.idle())
    if source.enabled:
        leases.wake(row)
    reconciler_control.restart(source)
    if source.may_write:
        automatic_holds.turn_on_by_default(source.cluster)
    source.refresh_from_db()
    audit.record(
        actor,
        f"source.{verb}",
        source,
        f"{verb.capitalize()}ed the source {source}",
        cluster_id=source.cluster_id,
        settings=source.settings,
        interval_minutes=source.interval_minutes,
        enabled=source.enabled,
    )
