"""The teams sheet: each team's name and description."""

from collections.abc import Iterator

from seatrial.core.models import Cluster, Team
from seatrial.core.services import people
from seatrial.inventory.journal import recording as journal
from seatrial.inventory.journal import tables
from seatrial.inventory.sheets.base import Column, KnownNames, Sheet, SheetImport
from seatrial.inventory.sheets.grid import tidy

HEADINGS = "teams, team name, tenant"


def _export(cluster: Cluster) -> Iterator[tuple[str, ...]]:
    yield from Team.objects.values_list("name", "description")


def _store(work: SheetImport) -> None:
    teams = {tidy(team.name): team for team in Team.objects.all()}
    known = KnownNames(teams)
    for row in work.rows:
        with work.at(row, "team"):
            name, after = row.name("team", needed=True, known=known), row.text("description")
            team = teams.get(name)
            if team:
                journal.saw(tables.TEAMS, team.pk, ["description"] if after else [])
            before = tidy(team.description) if team else ""
            after = "" if row.clears("description") and after != before else after or before
            if not work.is_first(row, "description", name, after) or (team and after == before):
                continue
            # Someone may have edited it between two batches.
            if team and not (team := Team.objects.filter(pk=team.pk, name=team.name).first()):
                raise row.error("team", "has been renamed or deleted.")
            teams[name] = people.save_team(work.actor, team, name=name, description=after)
            known.add(name)
            if team:
                work.changed(f"{name}, description", before, after)
            else:
                work.changes.append(f"+ Team {name}" + (f": {after}" if after else ""))


SHEET = Sheet(
    "teams",
    "Teams, which all clusters share.",
    (Column("team", "Team", f"{HEADINGS}, name"), Column("description", "Description")),
    ({"team", "description"}, {"team"}),
    _export,
    _store,
)
