"""The allocations sheet: the nodes, GPUs and quotas that are allocated to teams."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from django.utils import timezone

from seatrial.core import batched_writes, time_zones
from seatrial.core.errors import Conflict, Refused
from seatrial.core.models import Cluster, Team
from seatrial.core.text import some
from seatrial.inventory.journal import recording as journal
from seatrial.inventory.journal import tables
from seatrial.inventory.models import Allocation, Pool
from seatrial.inventory.services import allocations
from seatrial.inventory.sheets import cell_parsers, hosts
from seatrial.inventory.sheets.base import (
    CLEAR,
    CellError,
    Column,
    KnownNames,
    Row,
    Sheet,
    SheetImport,
)
from seatrial.inventory.sheets.grid import tidy
from seatrial.inventory.sheets.hosts import Hosts
from seatrial.inventory.sheets.teams import HEADINGS as TEAM_HEADINGS

_RELATED = ("team", "asset", "device", "pool")
_ROUNDING = timedelta(seconds=60)  # spreadsheets drop the seconds
_AT_ONCE = 500
_SHARING = dict.fromkeys(["yes", "y", "true", "1", "x", "shared"], True)
_SHARING |= dict.fromkeys(["no", "n", "false", "0", "dedicated", "exclusive"], False)


def _export(cluster: Cluster) -> Iterator[tuple[str | int, ...]]:
    rows = Allocation.objects.filter(cluster=cluster).unended()
    for each in rows.select_related(*_RELATED).order_by("team__name", "pk"):
        yield (
            each.team.name,
            str(each.asset or ""),
            each.device.uid if each.device else "",
            str(each.pool or ""),
            each.gpu_quota or "",
            *(
                timezone.localtime(at).isoformat(timespec="seconds") if at else ""
                for at in (each.starts_at, each.ends_at)
            ),
            "yes" if each.shared else "",
        )


class _Term(NamedTuple):
    team: Team
    start: datetime | None
    end: datetime | None
    shared: bool | None


class _Subject(NamedTuple):
    """What is allocated, as arguments of `allocations.grant`."""

    hosts: str = ""
    device_uid: str = ""
    pool: str = ""
    gpu_quota: int | None = None

    @classmethod
    def of(cls, allocation: Allocation) -> "_Subject":
        if allocation.device:
            return cls(device_uid=allocation.device.uid)
        return cls(
            str(allocation.asset or ""), "", str(allocation.pool or ""), allocation.gpu_quota
        )

    @property
    def key(self) -> str:
        return "node" if self.hosts else "device" if self.device_uid else "pool"


def _store(work: SheetImport) -> None:
    existing = defaultdict(list)
    for each in Allocation.objects.filter(cluster=work.cluster).select_related(*_RELATED):
        existing[each.team, _Subject.of(each)].append(each)
    new: dict[_Term, dict[_Subject, Row]] = defaultdict(dict)
    # Ends move first, since a new allocation may begin where one of them now stops.
    for row, term, subject in _read(work):
        if known := _find_existing(existing[term.team, subject], term.start):
            journal.saw(tables.ALLOCATIONS, known.pk)
            with work.at(row, "ends_at"):
                _require_same_sharing(known, term)
                _move_end(work, row, known, term.end)
        else:
            new[term].setdefault(subject, row)
    for term, rows in new.items():
        for piece in batched_writes.pieces(
            [subject for subject in rows if subject.hosts], _AT_ONCE
        ):
            # Granting in bulk is far quicker. If it is refused, the loop below finds the bad rows.
            with suppress(Refused):
                _grant(work, term, _Subject(hosts=",".join(subject.hosts for subject in piece)))
                for subject in piece:
                    del rows[subject]
        for subject, row in rows.items():
            with work.at(row, subject.key):
                _grant(work, term, subject)


def _read(work: SheetImport) -> list[tuple[Row, _Term, _Subject]]:
    teams = {tidy(team.name): team for team in Team.objects.all()}
    pools = KnownNames(Pool.objects.filter(cluster=work.cluster).values_list("name", flat=True))
    known, inventory, found = KnownNames(teams), Hosts(work.cluster), []
    dates = (cell.text for row in work.rows for key, cell in row.cells.items() if "_at" in key)
    zone, day_first = timezone.get_default_timezone(), cell_parsers.day_comes_first(dates)
    moment = partial(cell_parsers.moment, zone=zone, day_first=day_first)
    for row in work.rows:
        with work.at(row, "team"):
            if not (team := teams.get(row.name("team", needed=True, known=known))):
                choices = f"There are {some(list(teams))}. " if teams else ""
                raise row.error(
                    "team", f"is not a team. {choices}Import a sheet of teams to add it."
                )
            start = row.read("starts_at", partial(moment, end_of_day=False))
            end = row.read("ends_at", partial(moment, end_of_day=True))
            if start and end and end <= start:
                raise row.error("ends_at", "is not after the start.")
            term = _Term(team, start, end, row.read("shared", _is_shared))
            found += [(row, term, subject) for subject in _subjects(row, inventory, pools)]
    return found


def _subjects(row: Row, inventory: Hosts, pools: KnownNames) -> Iterator[_Subject]:
    quota = row.read("gpu_quota", cell_parsers.whole_number)
    device, has_nodes = (row.name(key).removeprefix(CLEAR) for key in ("device", "node"))
    if quota is not None and (device or has_nodes):
        raise CellError("gpu_quota", "A quota goes with a pool alone, not with a node or a GPU.")
    if device:
        yield _Subject(device_uid=device)
    elif has_nodes:
        for name in inventory.names_in(row, "node"):
            if not (node := inventory.find(name, "node")):
                raise CellError("node", f"{name} is not in this cluster's inventory.")
            yield _Subject(hosts=node.name)
    else:
        yield _Subject(pool=row.name("pool", known=pools), gpu_quota=quota)


def _find_existing(theirs: list[Allocation], start: datetime | None) -> Allocation | None:
    if start:
        return next((each for each in reversed(theirs) if _same_time(each.starts_at, start)), None)
    return next((each for each in theirs if not each.has_ended), None)


def _is_shared(text: str) -> bool:
    if (shared := _SHARING.get(text.lower())) is None:
        raise ValueError("is neither yes nor no.")
    return shared


def _require_same_sharing(known: Allocation, term: _Term) -> None:
    if known.asset and not known.has_ended and term.shared not in (None, known.shared):
        how = "shared" if known.shared else "dedicated"
        raise CellError("shared", f"It is {how}. End it, and allocate it again from then.")


def _move_end(work: SheetImport, row: Row, known: Allocation, end: datetime | None) -> None:
    if not (end or row.clears("ends_at")) or _same_time(end, known.ends_at):
        return
    # Someone may have ended it between two batches.
    if not Allocation.objects.unended().filter(pk=known.pk).exists():
        # An older copy of the sheet must not give back what has since been taken away.
        work.notes.append(f"Row {row.number:,}: {known} has ended, and was left so.")
    else:
        before = known.ends_at
        allocations.move_end(work.actor, known, end)
        work.changed(f"{known}, until", _shown(before), _shown(end))


def _grant(work: SheetImport, term: _Term, subject: _Subject) -> None:
    if not Team.objects.filter(pk=term.team.pk).exists():
        raise Conflict(f"Someone has deleted the team {term.team}.")
    granted = allocations.grant(
        work.actor,
        work.cluster,
        term.team,
        starts_at=term.start,
        ends_at=term.end,
        shared=bool(term.shared),
        **subject._asdict(),
    )
    period = f"from {_shown(term.start) or 'now'}" + (
        f" until {_shown(term.end)}" if term.end else ""
    )
    work.changes += [f"+ {each}, {period}" for each in granted]


def _same_time(one: datetime | None, other: datetime | None) -> bool:
    return abs(one - other) < _ROUNDING if one and other else one == other


def _shown(moment: datetime | None) -> str:
    return time_zones.in_words(moment) if moment else ""


SHEET = Sheet(
    "allocations",
    "What each team has, now and to come: nodes, a GPU or MIG instance, or a quota in a pool.",
    (
        Column("team", "Team", TEAM_HEADINGS),
        Column("node", "Nodes", hosts.HEADINGS),
        Column("device", "GPU or MIG instance", "gpu uuid, uuid, mig uuid"),
        Column("pool", "Pool", "pool name"),
        Column("gpu_quota", "GPU quota", "quota"),
        Column("starts_at", "From", "start, starts, start date, start time, begin, since"),
        Column("ends_at", "Until", "end, ends, end date, end time, to, expires, expiry"),
        Column("shared", "Shared", "sharing"),
    ),
    ({"team", "node"}, {"team", "device"}, {"team", "pool", "gpu_quota"}),
    _export,
    _store,
)
