"""Finds recurring faults and incidents, by device, by node and by symptom."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db.models import Count, Max, Q, QuerySet
from django.db.models.functions import TruncHour
from django.utils import timezone

from seatrial.core.actors import Actor
from seatrial.incidents.models import Incident
from seatrial.inventory.models import Asset, Device, Fault, Transport

DAYS = 90
_SYMPTOM = ("kind", "xid", "sxid")


@dataclass(frozen=True)
class OnDevice:
    device: Device
    symptom: str
    times: int
    last_at: datetime


@dataclass(frozen=True)
class OnNode:
    node: Asset
    # One failure raises several faults at once, so it is the hours that had any that count.
    bad_hours: int
    incidents: int
    last_at: datetime


@dataclass(frozen=True)
class Symptom:
    counted_in: str  # "faults" or "incidents"
    symptom: str
    filters: dict[str, Any]  # query parameters for the page that lists them
    simulated: bool
    times: int
    nodes: int
    last_at: datetime


@dataclass(frozen=True)
class Recurring:
    days: int
    devices: list[OnDevice]
    nodes: list[OnNode]
    symptoms: list[Symptom]


def find(actor: Actor, days: int = DAYS) -> Recurring:
    """Whatever happened at least twice, commonest first. Applications' Xids do not count."""
    since = timezone.now() - timedelta(days=days)
    faults = Fault.objects.visible_to(actor).hardware().filter(at__gte=since).order_by()
    incidents = Incident.objects.visible_to(actor).filter(began_at__gte=since).order_by()
    return Recurring(
        days, _devices(actor, faults), _nodes(faults, incidents), _symptoms(faults, incidents)
    )


def _devices(actor: Actor, faults: QuerySet[Fault]) -> list[OnDevice]:
    rows = faults.filter(device__in=Device.objects.visible_to(actor)).values("device", *_SYMPTOM)
    found = _repeated(rows.annotate(times=Count("pk"), last=Max("at")))
    devices = Device.objects.select_related("asset").in_bulk([row["device"] for row in found])
    return [
        OnDevice(devices[row["device"]], _named(row), row["times"], row["last"]) for row in found
    ]


def _nodes(faults: QuerySet[Fault], incidents: QuerySet[Incident]) -> list[OnNode]:
    hours = Count(TruncHour("at", tzinfo=UTC), distinct=True)
    faulty = {
        pk: (times, last)
        for pk, times, last in faults.values_list("asset").annotate(times=hours, last=Max("at"))
    }
    counted = incidents.values_list("nodes").annotate(times=Count("pk"), last=Max("began_at"))
    opened = {pk: (times, last) for pk, times, last in counted if pk}
    tallies = [
        (faulty.get(pk, (0,))[0], opened.get(pk, (0,))[0], pk) for pk in faulty.keys() | opened
    ]
    worst = sorted((each for each in tallies if max(each[:2]) > 1), reverse=True)
    assets = Asset.all_objects.in_bulk([pk for *_, pk in worst])
    return [
        OnNode(assets[pk], bad, many, max(each[pk][1] for each in (faulty, opened) if pk in each))
        for bad, many, pk in worst
    ]


def _symptoms(faults: QuerySet[Fault], incidents: QuerySet[Incident]) -> list[Symptom]:
    marked = faults.annotate(simulated=Q(asset__transport=Transport.SIMULATED))
    of_faults = marked.values(*_SYMPTOM, "simulated").annotate(
        times=Count("pk"), spread=Count("asset", distinct=True), last=Max("at")
    )
    named = incidents.exclude(symptom="").values("symptom", "simulated")
    of_incidents = named.annotate(
        times=Count("pk", distinct=True), spread=Count("nodes", distinct=True), last=Max("began_at")
    )
    found = [
        Symptom(
            source,
            row.get("symptom") or _named(row),
            {name: row[name] for name in (*_SYMPTOM, "symptom") if row.get(name) is not None},
            row["simulated"],
            row["times"],
            row["spread"],
            row["last"],
        )
        for source, rows in (("faults", of_faults), ("incidents", of_incidents))
        for row in _repeated(rows)
    ]
    return sorted(found, key=lambda each: -each.times)


def _repeated(rows: Any) -> list[dict[str, Any]]:
    return list(rows.filter(times__gt=1).order_by("-times", "-last"))


def _named(row: dict[str, Any]) -> str:
    return Fault(**{name: row[name] for name in _SYMPTOM}).symptom
