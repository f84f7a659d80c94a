"""How many nodes were exposed over time, worked out from the changes of driver on their timelines.

A node is exposed from the day that a bulletin came out, whenever it was imported.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from django.utils import timezone

from seatrial.core.actors import Actor
from seatrial.inventory.models import Event
from seatrial.inventory.selectors.exposures import FleetExposure

LONGEST, MAX_PERIODS = timedelta(days=365), 60
_LENGTHS = [timedelta(minutes=each) for each in (1, 10, 60, 6 * 60, 24 * 60, 7 * 24 * 60)]


class Period(NamedTuple):
    start: datetime
    end: datetime
    most_exposed: int  # at any one moment of it


def periods(actor: Actor, fleet: FleetExposure) -> list[Period]:
    """From the first exposure of the last year until now. Empty if there was none."""
    now, steps = timezone.now(), Counter[datetime]()
    for start, end in _spells(actor, fleet, now - LONGEST, now):
        steps[start] += 1
        if end:
            steps[end] -= 1
    if not steps:
        return []
    start, moments = min(steps), sorted(steps, reverse=True)
    length = next(each for each in _LENGTHS if now - start < MAX_PERIODS * each)
    midnight = timezone.localtime(start).replace(hour=0, minute=0, second=0, microsecond=0)
    start, exposed, found = midnight + (start - midnight) // length * length, 0, []
    while start <= now:
        most = exposed
        while moments and moments[-1] < start + length:
            exposed += steps[at := moments.pop()]
            most = exposed if at == start else max(most, exposed)
        found.append(Period(start, start + length, most))
        start += length
    return found


def _spells(
    actor: Actor, fleet: FleetExposure, since: datetime, now: datetime
) -> Iterator[tuple[datetime, datetime | None]]:
    """Each stretch of time for which a node ran an exposed driver. One that goes on has no end."""
    changes = _changes_of_driver(actor, fleet, since) if fleet.cohorts else {}
    for cohort in fleet.cohorts:
        exposed_since: dict[str, datetime | None] = {}
        for node in cohort.nodes:
            driver, end = cohort.driver, None
            # From now backwards, to when its driver was first read.
            for start, earlier in [*changes.get(node.pk, []), (node.first_read_at or now, "")]:
                if driver not in exposed_since:
                    found = fleet.against(cohort.cluster_id, cohort.simulated, driver)
                    dates = (each.bulletin.first_released for each in found if each.open_flaws)
                    exposed_since[driver] = min(dates, default=None)
                if released := exposed_since[driver]:
                    begins = min(max(start, released, since), now)
                    if end is None or begins < end:
                        yield begins, end
                driver, end = earlier, start


def _changes_of_driver(
    actor: Actor, fleet: FleetExposure, since: datetime
) -> dict[int, list[tuple[datetime, str]]]:
    """By node and the latest first: when its running driver changed, and from what."""
    events = Event.objects.visible_to(actor).of_running_driver()
    recent = events.filter(asset__in=fleet.nodes, at__gt=since)
    changes = defaultdict(list)
    for pk, at, data in recent.values_list("asset", "at", "data"):
        changes[pk].append((at, data["before"]))
    return changes
