"""Services with which a team says what it needs of changes."""

from datetime import date, timedelta

from django.db import transaction

from seatrial.changes.models import AvoidedDates, ServiceClass, ServiceLevel
from seatrial.core import audit, time_zones
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Forbidden, Invalid
from seatrial.core.models import Team
from seatrial.core.permissions import Permission
from seatrial.core.text import required
from seatrial.core.validation import save_checked

MAX_DATES, MAX_AHEAD = 50, timedelta(days=730)


def may_speak_for(actor: Actor, team: Team) -> bool:
    """Teams belong to no one cluster, so staff need their role in all of them."""
    staff = actor.can(Permission.OPERATE, None) or actor.can(Permission.ADMINISTER, None)
    return staff or any(grant.team_id == team.pk for grant in actor.ownerships)


def authorise(actor: Actor, team: Team) -> None:
    if not may_speak_for(actor, team):
        raise Forbidden(f"{actor.name} may not speak for {team}.")


def service_level(team: Team) -> ServiceLevel | None:
    return getattr(team, "service_level", None)


@transaction.atomic
def state(
    actor: Actor, team: Team, *, service_class: str | None = None, cuda: str | None = None
) -> None:
    """Sets a team's needs. An omitted value stays as it is, and an empty one is cleared."""
    _lock(actor, team)
    if service_class not in (None, "", *ServiceClass.values):
        raise Invalid(
            f"The service class is one of {', '.join(ServiceClass.values)}.", field="service_class"
        )
    if cuda is not None:
        team.cuda = cuda.strip()
        save_checked(team)
    if service_class:
        ServiceLevel.objects.update_or_create(team=team, defaults={"service_class": service_class})
    elif service_class is not None:
        ServiceLevel.objects.filter(team=team).delete()
    team.refresh_from_db()
    stated = f"service class {service_level(team) or 'unstated'}, CUDA {team.cuda or 'unstated'}"
    audit.record(actor, "team.needs", team, f"Stated the needs of {team}: {stated}")


@transaction.atomic
def avoid(
    actor: Actor, team: Team, *, first_day: date, last_day: date | None = None, reason: str
) -> AvoidedDates:
    _lock(actor, team)
    last_day, today = last_day or first_day, time_zones.site_date()
    if last_day < first_day:
        raise Invalid("The last day is before the first.", field="last_day")
    if not today <= last_day <= today + MAX_AHEAD or first_day < today - MAX_AHEAD:
        raise Invalid("The dates must end between today and two years from now.", field="last_day")
    if team.avoided_dates.coming().count() >= MAX_DATES:
        raise Conflict(f"A team may have {MAX_DATES} sets of dates to avoid. Remove one first.")
    reason = " ".join(required(reason, "a reason, which approvers will read").split())
    dates = AvoidedDates(team=team, first_day=first_day, last_day=last_day, reason=reason)
    save_checked(dates)
    audit.record(actor, "team.avoid", team, f"Asked to spare {team} on {dates}: {reason}")
    return dates


@transaction.atomic
def stop_avoiding(actor: Actor, dates: AvoidedDates) -> None:
    _lock(actor, dates.team)
    summary = f"Took back the wish to spare {dates.team} on {dates}"
    audit.record(actor, "team.unavoid", dates.team, summary)
    dates.delete()


def _lock(actor: Actor, team: Team) -> None:
    authorise(actor, team)
    team.refresh_from_db(from_queryset=Team.objects.select_for_update(no_key=True))
