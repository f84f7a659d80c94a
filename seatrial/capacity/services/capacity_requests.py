"""Creates, grants, declines and withdraws capacity requests."""

from datetime import datetime
from typing import Any

from django.db import transaction
from django.utils import timezone

from seatrial.capacity.models import CapacityRequest
from seatrial.core import audit, time_zones
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Forbidden, Invalid
from seatrial.core.models import Cluster, Team
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.core.text import printable, required, some
from seatrial.core.validation import save_checked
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
def grant(actor: Actor, asked: CapacityRequest, *, answer: str = "", **terms: Any) -> None:
    """`terms` go to `allocations.grant`. Sharing and dates default to the request's."""
    allocations.authorise(actor, asked.cluster_id)
    _close(actor, asked, State.GRANTED, answer)
    requested: dict[str, Any] = {
        "shared": asked.kind == CapacityRequest.Kind.SHARED,
        "starts_at": asked.starts_at and max(asked.starts_at, timezone.now()),
        "ends_at": asked.ends_at,
    }
    made = allocations.grant(actor, asked.cluster, asked.team, **requested | terms)
    asked.allocations.set(made)
    what, term = some([each.what for each in made], 20), _term(made[0].starts_at, made[0].ends_at)
    words = f"Your team has {what}, {term}.\n{asked.answer}"
    _notify(asked, Notice.Event.CAPACITY_GRANTED, words, asked.team)


@transaction.atomic
def decline(actor: Actor, asked: CapacityRequest, reason: str) -> None:
    allocations.authorise(actor, asked.cluster_id)
    _close(actor, asked, State.DECLINED, required(reason, "a reason, which the team will read"))
    _notify(asked, Notice.Event.CAPACITY_DECLINED, asked.answer, asked.team)


@transaction.atomic
def withdraw(actor: Actor, asked: CapacityRequest) -> None:
    if not may_ask(actor, asked.cluster_id, asked.team):
        raise Forbidden(f"{actor.name} may not withdraw a request of {asked.team}.")
    _close(actor, asked, State.WITHDRAWN, "")


def _close(actor: Actor, asked: CapacityRequest, state: State, answer: str) -> None:
    clusters.lock(asked.cluster_id)
    asked.refresh_from_db()
    if asked.state != State.OPEN:
        raise Conflict(f"This request has been {asked.state} already.")
    asked.state, asked.answer = state, printable(answer).strip()
    asked.closed_by, asked.closed_at = actor.user, timezone.now()
    asked.save()
    summary = f"The request for {asked} was {state}"
    audit.record(actor, f"capacity.{state}", asked, summary, cluster_id=asked.cluster_id)


def _notify(asked: CapacityRequest, event: Notice.Event, body: str, team: Team | None) -> None:
    path = f"/capacity-requests/{asked.pk}/"
    services.write(asked.cluster_id, event, f"{event.label}: {asked}", body, path, team=team)


def _term(start: datetime | None, end: datetime | None) -> str:
    first, last = (at and time_zones.site_time(at) for at in (start, end))
    return f"from {first or 'now'}" + (f" until {last}" if last else ", with no end")
