import time
from functools import lru_cache

from celery import shared_task

from seatrial.changes.engine import rollout
from seatrial.console import pulse, retention
from seatrial.core import leases
from seatrial.health.alerts import evaluation
from seatrial.health.incidents import bundles
from seatrial.health.models import Bundle
from seatrial.inventory.faults import holding
from seatrial.inventory.sources import configured
from seatrial.inventory.tasks import review_fabric

_SYNC_SECONDS = 10
_REVIEW_SECONDS = 20
_RETENTION_SECONDS = 3600


@lru_cache(maxsize=1)
def _sync_sources(period: int) -> None:
    """Once a period in each process. The sources page shows what is wrong in the file."""
    configured.sync()


@lru_cache(maxsize=1)
def _review_fabric(period: int) -> None:
    """Not at every sweep: while a fleet is being discovered there is always something to review."""
    review_fabric.apply_async(expires=_REVIEW_SECONDS)


@lru_cache(maxsize=1)
def _hold_for_faults(period: int) -> None:
    """Not at every sweep, so that the breaker sees faults that come together, together."""
    holding.sweep()


@lru_cache(maxsize=1)
def _start_retention(period: int) -> None:
    apply_retention.apply_async(expires=_RETENTION_SECONDS)


@shared_task(name="seatrial.apply_retention")
def apply_retention() -> None:
    if retention.remove_a_piece():
        apply_retention.apply_async(countdown=0.2, expires=_RETENTION_SECONDS)


@lru_cache(maxsize=1)
def _start_alerts(period: int) -> None:
    evaluate_alerts.apply_async(expires=_REVIEW_SECONDS)


@shared_task(name="seatrial.evaluate_alerts")
def evaluate_alerts() -> None:
    evaluation.evaluate_due()


@shared_task(name=Bundle.task)
def save_bundle(pk: int) -> None:
    bundles.work_on_bundle(pk)


@shared_task(name="seatrial.sweep")
def sweep() -> None:
    leases.sweep()
    rollout.sweep()
    pulse.give(pulse.Pulse.SWEEP)
    _start_retention(int(time.monotonic() / _RETENTION_SECONDS))
    _hold_for_faults(int(time.monotonic() / _SYNC_SECONDS))
    _sync_sources(int(time.monotonic() / _SYNC_SECONDS))
    _review_fabric(int(time.monotonic() / _REVIEW_SECONDS))
    _start_alerts(int(time.monotonic() / _REVIEW_SECONDS))
