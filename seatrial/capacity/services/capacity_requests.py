"""Creates, grants, declines and withdraws capacity requests."""

from collections import defaultdict
from datetime import datetime
from typing import Any

from django.db import transaction
from django.utils import timezone

from seatrial.capacity.granted import Given
from seatrial.capacity.models import CapacityRequest
from seatrial.core import audit, time_zones
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Forbidden, Invalid
from seatrial.core.models import Cluster, Team
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.core.text import printable, required, some
from seatrial.core.validation import save_checked
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Asset, Hold
from seatrial.inventory.services import allocations
from seatrial.notifications import services
from seatrial.notifications.models import Notice

State = CapacityRequest.State

MAX_OPEN = 20  # for each team


def may_ask(actor: Actor, cluster_id: int, team: Team) -> bool:
    return team.pk in actor.teams_in(cluster_id) or actor.can(Permission.OPERATE, cluster_id)


def may_answer(actor: Actor, cluster_id: int) -> bool:
    return any(actor.can(each, cluster_id) for each in (Permission.OPERATE, Permission.ADMINISTER))


def clusters_for(actor: Actor, team: Team) -> list[Cluster]:
    """Returns the clusters in which the actor may ask for the team. Raises if there is none."""
    if found := [each for each in Cluster.objects.all() if may_ask(actor, each.pk, team)]:
        return found
    raise Forbidden(f"{actor.name} may not ask for capacity for {team}.")


@transaction.atomic
def ask(
    actor: Actor,
    team: Team,
    *,
    cluster: str = "",
    gpus: int,
    reason: str,
    kind: str = CapacityRequest.Kind.DEDICATED,
    gpu_model: str = "",
    starts_at: datetime | None = None,
    ends_at: datetime | None = None,
) -> CapacityRequest:
    choices = {each.name: each for each in clusters_for(actor, team)}
    name = min(choices) if len(choices) == 1 and not cluster else cluster
    if name not in choices:
        raise Invalid(f"Name the cluster. Choose from {some(list(choices))}.", field="cluster")
    asked = CapacityRequest(cluster=choices[name], team=team, kind=kind, gpus=gpus)
    clusters.lock(asked.cluster_id)
    if ends_at and ends_at <= max(filter(None, [starts_at, timezone.now()])):
        raise Invalid("It must end after it starts, and in the future.", field="ends_at")
    if team.capacity_requests.open().count() >= MAX_OPEN:
        raise Conflict(f"{team} has {MAX_OPEN} open requests. Withdraw one first.")
    asked.starts_at, asked.ends_at, asked.asked_by = starts_at, ends_at, actor.user
    asked.gpu_model = " ".join(printable(gpu_model).split())
    asked.reason = required(reason, "a reason: what the GPUs are for")
    save_checked(asked)
    audit.record(actor, "capacity.ask", asked, f"Asked for {asked}", cluster_id=asked.cluster_id)
    words = f"{actor.name} asks for {asked}, {_term(starts_at, ends_at)}.\n{asked.reason}"
    _notify(asked, Notice.Event.CAPACITY_WANTED, words, None)
    return asked


@transaction.atomic
def grant(
    actor: Actor, asked: CapacityRequest, *, answer: str = "", dry_run: bool = False, **terms: Any
) -> list[str]:
    """Returns what the actor should be warned of. A dry run is for doing that first.

    `terms` go to `allocations.grant`. Sharing and dates default to the request's.
    """
    allocations.authorise(actor, asked.cluster_id)
    with transaction.atomic():
        _close(actor, asked, State.GRANTED, answer)
        given = _allocate(actor, asked, terms)
        warnings = [*given.differences, *_out_of_service(given)]
        transaction.set_rollback(dry_run)
    if dry_run:
        asked.refresh_from_db()
        return warnings
    _record(actor, asked, f", with {given.what}")
    term = _term(given.first.starts_at, given.first.ends_at)
    lines = [f"Asked for: {asked.what}, {_term(asked.starts_at, asked.ends_at)}."]
    lines += [f"Given: {given.what}, {term}.", asked.answer]
    label = "Capacity granted in part" if given.is_short else Notice.Event.CAPACITY_GRANTED.label
    subject = f"{label}: {given.what} for {asked.team}, which asked for {asked.what}"
    _notify(asked, Notice.Event.CAPACITY_GRANTED, "\n".join(lines), asked.team, subject)
    return warnings


def _allocate(actor: Actor, asked: CapacityRequest, terms: dict[str, Any]) -> Given:
    now = timezone.now()
    terms = {
        "shared": asked.kind == CapacityRequest.Kind.SHARED,
        "starts_at": asked.starts_at and max(asked.starts_at, now),
        "ends_at": asked.ends_at,
    } | terms
    if terms["ends_at"] and terms["ends_at"] <= now:
        ended = time_zones.in_words(terms["ends_at"])
        raise Invalid(f"The grant would have ended already, on {ended}.", field="ends_at")
    asked.allocations.set(made := allocations.grant(actor, asked.cluster, asked.team, **terms))
    return Given(asked, made)


def _out_of_service(given: Given) -> list[str]:
    """The nodes that the team could not use now, by cause."""
    nodes = Asset.objects.filter(pk__in=[each.asset_id for each in given.allocations]).out()
    reasons = dict(Hold.objects.active().filter(asset__in=nodes).values_list("asset", "reason"))
    names = defaultdict(list)
    for node in nodes.with_status():
        reason = reasons.get(node.pk, "").rstrip(".")
        names[f"held: {reason}" if reason else node.status].append(node.name)  # type: ignore[attr-defined]
    return [
        f"{hostlist.fold(own)} {'is' if len(own) == 1 else 'are'} {why}."
        for why, own in names.items()
    ]


@transaction.atomic
def decline(actor: Actor, asked: CapacityRequest, reason: str) -> None:
    allocations.authorise(actor, asked.cluster_id)
    _close(actor, asked, State.DECLINED, required(reason, "a reason, which the team will read"))
    _record(actor, asked)
    _notify(asked, Notice.Event.CAPACITY_DECLINED, asked.answer, asked.team)


@transaction.atomic
def withdraw(actor: Actor, asked: CapacityRequest) -> None:
    if not may_ask(actor, asked.cluster_id, asked.team):
        raise Forbidden(f"{actor.name} may not withdraw a request of {asked.team}.")
    _close(actor, asked, State.WITHDRAWN, "")
    _record(actor, asked)


def _close(actor: Actor, asked: CapacityRequest, state: State, answer: str) -> None:
    clusters.lock(asked.cluster_id)
    asked.refresh_from_db()
    if asked.state != State.OPEN:
        raise Conflict(f"This request has been {asked.state} already.")
    asked.state, asked.answer = state, printable(answer).strip()
    asked.closed_by, asked.closed_at = actor.user, timezone.now()
    asked.save()


def _record(actor: Actor, asked: CapacityRequest, more: str = "") -> None:
    summary = f"The request for {asked} was {asked.state}{more}"
    audit.record(actor, f"capacity.{asked.state}", asked, summary, cluster_id=asked.cluster_id)


def _notify(
    asked: CapacityRequest, event: Notice.Event, body: str, team: Team | None, subject: str = ""
) -> None:
    path = f"/capacity-requests/{asked.pk}/"
    subject = subject or f"{event.label}: {asked}"
    services.write(asked.cluster_id, event, subject, body, path, team=team)


def _term(start: datetime | None, end: datetime | None) -> str:
    first, last = (at and time_zones.site_time(at) for at in (start, end))
    return f"from {first or 'now'}" + (f" until {last}" if last else ", with no end")
