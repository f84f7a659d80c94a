"""Builds a usage report from the clusters and teams that the viewer may see."""

from collections import defaultdict
from dataclasses import dataclass, fields
from datetime import date, datetime, timedelta

from django.utils import timezone

from seatrial.capacity.usage import energy, periods
from seatrial.capacity.usage.cluster_usage import Survey
from seatrial.capacity.usage.tally import Figures, Sum, Tally
from seatrial.core import time_zones
from seatrial.core.actors import Actor
from seatrial.core.errors import Forbidden, Invalid
from seatrial.core.models import Cluster, Team
from seatrial.core.permissions import Permission
from seatrial.core.services import people
from seatrial.inventory.sheets import grid

DEFAULT_DAYS = 28


@dataclass(frozen=True)
class Line:
    team: Team | None
    whole: Figures
    periods: list[Figures]


@dataclass(frozen=True)
class TeamUsageReport:
    first_day: date
    last_day: date
    step: str
    team: Team | None  # if it is of one team only
    teams: list[Line]  # the last line is for usage that belongs to no team
    total: Line
    simulated: bool
    clusters_without_jobs: list[str]  # no job data, so the totals leave their jobs out

    def as_csv(self) -> bytes:
        """A row for each team and period, and no totals, so that its columns can be summed."""
        names = [each.name for each in fields(Figures)]
        rows = (
            [
                line.team.name if line.team else "",
                *(_cell(getattr(figures, name)) for name in names),
                "yes" if self.simulated else "no",
            ]
            for line in self.teams
            for figures in line.periods
        )
        return grid.to_csv([["team", *names, "simulated"], *rows])


def clusters_of(actor: Actor, team: Team | None) -> list[Cluster]:
    """Returns the clusters in which the actor may see `team`, or every team if it is None."""
    return [
        cluster
        for cluster in Cluster.objects.all()
        if actor.can(Permission.READ, cluster.pk)
        or (team and team.pk in actor.teams_in(cluster.pk))
    ]


def make(
    actor: Actor,
    *,
    team: str = "",
    cluster: str = "",
    first_day: date | None = None,
    last_day: date | None = None,
    step: str = "",
    with_telemetry: bool = True,
) -> TeamUsageReport:
    chosen, places = _scope(actor, team, cluster)
    last_day = last_day or time_zones.site_date()
    first_day = first_day or max(last_day, date(1900, 1, 1)) - timedelta(DEFAULT_DAYS - 1)
    step = step or periods.step_for(first_day, last_day)
    zone, now = timezone.get_default_timezone(), timezone.now()
    edges = periods.edges(first_day, last_day, step, zone, now)
    tallies: dict[int | None, Tally] = defaultdict(lambda: Tally(edges))
    accounted, simulated, unaccounted = Tally(edges), False, []
    for place in places:
        survey = Survey(place.pk, edges, chosen)
        if with_telemetry:
            energy.measure(survey)
        for key in [chosen.pk] if chosen else {None, *survey.tallies}:
            tallies[key].absorb(survey.tallies[key])
        if survey.accounted:
            accounted.spread(Sum.ACCOUNTED_HOURS, survey.accounted)
        else:
            unaccounted.append(place.name)
        simulated |= survey.simulated
    total = Tally(edges)
    for tally in tallies.values():
        tally.absorb(accounted)
        total.absorb(tally)
    teams: list[Team | None] = [*Team.objects.filter(pk__in=list(filter(None, tallies)))]
    lines = [
        _line(each, tallies[each.pk if each else None]) for each in teams + [None] * (not chosen)
    ]
    overall = lines[0] if chosen else _line(None, total)
    return TeamUsageReport(
        first_day, last_day, step, chosen, lines, overall, simulated, unaccounted
    )


def _scope(actor: Actor, team_name: str, cluster: str) -> tuple[Team | None, list[Cluster]]:
    """Someone who only owns teams gets the first of them, unless they name another."""
    team = people.team_visible_to(actor, team_name) if team_name else None
    if not (team or actor.can_somewhere(Permission.READ)):
        team = people.teams_visible_to(actor).first()
        if team is None:
            raise Forbidden(f"{actor.name} may not {Permission.READ}, and owns no team.")
    places = [each for each in clusters_of(actor, team) if cluster in ("", each.name)]
    if not places:
        raise Invalid("You see no cluster of that name." if cluster else "There is no cluster yet.")
    return team, places


def _line(team: Team | None, tally: Tally) -> Line:
    return Line(team, tally.whole(), tally.periods())


def _cell(value: datetime | float | None) -> str:
    if isinstance(value, datetime):
        return value.astimezone(timezone.get_default_timezone()).isoformat(timespec="seconds")
    return "" if value is None else f"{value:z.3f}".rstrip("0").removesuffix(".")
