"""Periodic work that belongs to no one row. Each is safe to repeat, and to miss once."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from seatrial.capacity import hold_notices
from seatrial.console import retention, telemetry_retention
from seatrial.core.models import PeriodicTask
from seatrial.inventory.bulletins import notices as exposure_notices
from seatrial.inventory.fabric import link_roles
from seatrial.inventory.faults import automatic_holds
from seatrial.inventory.imports import crash_recovery
from seatrial.inventory.sources import from_config
from seatrial.monitoring.alerts import evaluation
from seatrial.notifications import token_lapses
from seatrial.repairs import idle_checks, opening
from seatrial.repairs import notices as repair_notices


class Schedule(NamedTuple):
    seconds: int
    work: Callable[[], object]  # returns True if it stopped with more to do


def _hold_and_open_repairs() -> None:
    automatic_holds.sweep()
    opening.sweep()


SCHEDULES = {
    # The sources page shows what is wrong in the file.
    "sync_sources": Schedule(10, from_config.sync),
    # Periodic, not immediate, so that the breaker sees simultaneous faults as one batch.
    "hold_for_faults": Schedule(3, _hold_and_open_repairs),
    "tell_of_holds": Schedule(5, hold_notices.sweep),
    "tell_of_repairs": Schedule(10, repair_notices.sweep),
    "tell_of_exposures": Schedule(10, exposure_notices.sweep),
    # Periodic, not immediate: while a fleet is being discovered there is always more to review.
    "review_fabric": Schedule(20, link_roles.sweep),
    "evaluate_alerts": Schedule(20, evaluation.evaluate_due),
    "start_idle_checks": Schedule(30, idle_checks.sweep),
    "finish_imports": Schedule(60, crash_recovery.sweep),
    "tidy_telemetry": Schedule(300, telemetry_retention.roll_up_and_delete),
    "warn_of_token_lapses": Schedule(3600, token_lapses.warn),
    "apply_retention": Schedule(3600, retention.delete_expired_batch),
}


def claim_due() -> Iterator[str]:
    """Yields the names of the due tasks, each once per period however many workers ask."""
    started = dict(PeriodicTask.objects.values_list("name", "period"))
    if new := SCHEDULES.keys() - started.keys():
        PeriodicTask.objects.bulk_create(
            [PeriodicTask(name, 0) for name in new], ignore_conflicts=True
        )
    for name, schedule in SCHEDULES.items():
        last, period = started.get(name, 0), int(time.time() // schedule.seconds)
        if period != last and PeriodicTask.objects.filter(name=name, period=last).update(
            period=period
        ):
            yield name
