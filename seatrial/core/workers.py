"""Housekeeping in a worker process: renewing leases, and timing out idle transactions."""

import logging
import threading

from celery.worker import state
from django.db import DatabaseError, InterfaceError, connection
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created

from seatrial.core import leases, thread_pool

logger = logging.getLogger(__name__)

# The fraction of the pool below which a turn may wait for a host. The rest stays free for new
# tasks.
_MAX_LOAD_TO_WAIT = 0.8

_stopped = threading.Event()


def begin() -> None:
    _stopped.clear()
    connection_created.connect(_limit_silence)
    threading.Thread(target=_renew_leases_until_stopped, name="leases", daemon=True).start()


def end() -> None:
    _stopped.set()
    connection_created.disconnect(_limit_silence)


def may_go_on() -> bool:
    """Whether a turn may take on its row's next piece of work, and so save queueing it."""
    return _pool() is not None


def may_pause() -> bool:
    """Whether a turn may wait a moment for a host. Never while other work waits for a thread."""
    return (pool := _pool()) is not None and pool.load <= pool.threads


def has_room() -> bool:
    """Whether a turn may stay and wait for a host for as long as it likes."""
    return (pool := _pool()) is not None and pool.load < pool.threads * _MAX_LOAD_TO_WAIT


def _pool() -> thread_pool.ThreadPool | None:
    """None outside a worker, and in one that is stopping."""
    return thread_pool.current() if state.should_stop is None else None


def _renew_leases_until_stopped() -> None:
    while not _stopped.wait(leases.LEASE.total_seconds() / 4):
        try:
            leases.keep_alive()
        except (DatabaseError, InterfaceError) as error:
            logger.warning("Could not renew this worker's leases: %s", error)
            connection.close()
    connection.close()


def _limit_silence(connection: BaseDatabaseWrapper, **_: object) -> None:
    """A worker that freezes in a transaction must lose its locks, as it loses its leases."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            limit = f"{leases.LEASE.total_seconds():.0f}s"
            cursor.execute(
                "SELECT set_config('idle_in_transaction_session_timeout', %s, false)", [limit]
            )
