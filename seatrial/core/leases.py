"""Leases on database rows, so that one worker at a time works on each, in short turns.

The row is the source of truth. A Celery message only names a row, so losing or repeating one
changes nothing: `sweep` finds what is due, and `work` lets one worker at a time act on it.
"""

import logging
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial, reduce
from itertools import compress
from typing import Any, Generic, TypeVar

from celery import current_app
from django.apps import apps
from django.conf import settings
from django.db import connection, transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from seatrial.core import prepared
from seatrial.core.models import Leased

logger = logging.getLogger(__name__)

# How long a dead worker's rows wait. Every commit renews it, and so does `keep_alive`.
LEASE = timedelta(seconds=settings.LEASE_SECONDS)
# Longer than any one call to a host. A turn that commits nothing for this long has hung.
LONGEST_SILENCE = timedelta(seconds=120)
MESSAGE_PRESUMED_LOST = min(LEASE, timedelta(seconds=20))
CLOCK_SLACK = timedelta(milliseconds=50)

# In SQL, so that it is one statement and needs no transaction. The conditions are those of `due`.
_CLAIM = """
    UPDATE {table} SET leased_until = %(until)s,
        generation = CASE WHEN generation < %(clock)s THEN %(clock)s ELSE generation + 1 END
    WHERE id = %(id)s AND due_at <= %(soon)s AND (leased_until IS NULL OR leased_until < %(now)s)
    RETURNING generation
"""

_IDLE = {"due_at": None, "leased_until": None, "activity": "", "activity_since": None}

Row = TypeVar("Row", bound=Leased)


class Wait(Exception):
    """Ends the turn: there is nothing to do for now, for this reason."""

    def __init__(self, reason: str, seconds: float = 5) -> None:
        super().__init__(reason)
        self.reason = reason
        self.seconds = seconds


class LeaseLost(Exception):
    """Another worker has the row now, so this one's results no longer count."""


@dataclass(eq=False)
class Lease(Generic[Row]):
    row: Row
    # Called inside the commit that changes the row's activity.
    on_activity: Callable[[Row], None] = lambda row: None
    renewed_at: datetime = field(default_factory=timezone.now, init=False)
    _committing: bool = field(default=False, init=False)

    @contextmanager
    def commit(self) -> Iterator[None]:
        """A transaction that happens only if the lease is still ours. Do no I/O inside it.

        One inside another is part of the outer one.
        """
        if self._committing:
            yield
            return
        with transaction.atomic():
            self.renew()
            self._committing = True
            try:
                yield
            finally:
                self._committing = False

    def finish(self, **values: object) -> None:
        """Save these values. The row needs no more turns until it is woken again."""
        with self.commit():
            reset(self.row, **values)

    def show(self, activity: str) -> None:
        """Says what the turn is doing or waiting for."""
        if activity != self.row.activity:
            with self.commit():
                self.row.activity = activity
                self.row.activity_since = timezone.now() if activity else None
                prepared.update(self.row, ["activity", "activity_since"])
                self.on_activity(self.row)

    def renew(self) -> None:
        """Raises `LeaseLost` if it is too late. In a transaction, locks the row until the end."""
        # Raw SQL, since every commit begins here and the ORM takes ten times as long.
        table = connection.ops.quote_name(self.row._meta.db_table)
        self.renewed_at = timezone.now()
        until = connection.ops.adapt_datetimefield_value(self.renewed_at + LEASE)
        with prepared.cursor() as cursor:
            cursor.execute(
                f"UPDATE {table} SET leased_until = %s WHERE id = %s AND generation = %s",
                [until, self.row.pk, self.row.generation],
            )
            if not cursor.rowcount:
                raise LeaseLost


# The leases that this process holds.
_held: set[Lease[Any]] = set()


def idle() -> dict[str, object]:
    """The field values that make a row idle. Saving them also revokes any lease on it."""
    return _IDLE | {"generation": F("generation") + 1}


def reset(row: Leased, **values: object) -> None:
    """Makes the row idle but for these values, in the database. The instance stays as it was."""
    prepared.update_by_id(type(row), row.pk, _IDLE | values, increment="generation")


def work(
    rows: QuerySet[Row],
    pk: int,
    turn: Callable[[Lease[Row]], None],
    on_activity: Callable[[Row], None] = lambda row: None,
) -> None:
    """Take one turn on a row, if it is due and free. A turn calls `finish` or raises `Wait`."""
    if (lease := _claim(rows, pk)) is None:
        return
    lease.on_activity = on_activity
    _held.add(lease)
    try:
        try:
            turn(lease)
        except Wait as wait:
            _reschedule(lease, wait)
    except LeaseLost:
        logger.info("Lost the lease on %r", lease.row)
    except Exception as error:
        try:
            reason = f"Trying again after an internal error ({type(error).__name__}); see the log"
            _reschedule(lease, Wait(reason))
        except LeaseLost:
            pass
        raise
    finally:
        _held.discard(lease)


def keep_alive() -> None:
    """Renew the leases of this process's turns, so that a lease may be shorter than a host call.

    Else two workers could take a slow host from each other for ever.
    """
    now, ours = timezone.now(), defaultdict(list)
    for lease in _held.copy():
        if LEASE / 4 < now - lease.renewed_at < LONGEST_SILENCE:
            ours[type(lease.row)].append(Q(pk=lease.row.pk, generation=lease.row.generation))
    for model, each in ours.items():
        leased = model._default_manager.filter(
            reduce(operator.or_, each), leased_until__isnull=False
        )
        with transaction.atomic():
            # A row that is locked is in a commit, and waiting for it would let the others lapse.
            free = leased.select_for_update(no_key=True, skip_locked=True)
            leased.filter(pk__in=free.values("pk")).update(leased_until=now + LEASE)


def wake(rows: QuerySet[Row]) -> None:
    now = timezone.now()
    pks = list(rows.values_list("pk", flat=True))
    if pks:
        rows.update(due_at=now, enqueued_at=now)
    for pk in pks:
        enqueue(rows.model.task, pk)


def due(model: type[Row]) -> QuerySet[Row]:
    now = timezone.now()
    free = Q(leased_until=None) | Q(leased_until__lt=now)
    return model._default_manager.filter(free, due_at__lte=now + CLOCK_SLACK)


def leased_models() -> list[type[Leased]]:
    return [model for model in apps.get_models() if issubclass(model, Leased)]


def with_due_rows() -> list[type[Leased]]:
    """One query for all the tables, since this is asked every second and most are idle."""
    models, quote = leased_models(), connection.ops.quote_name
    now = connection.ops.adapt_datetimefield_value(timezone.now() + CLOCK_SLACK)
    tests = (
        f"EXISTS(SELECT 1 FROM {quote(each._meta.db_table)} WHERE due_at <= %s)" for each in models
    )
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {', '.join(tests)}", [now] * len(models))
        return list(compress(models, cursor.fetchone()))


def sweep() -> None:
    """Enqueues again each due row whose message seems to have been lost."""
    forgotten = Q(enqueued_at=None) | Q(enqueued_at__lt=timezone.now() - MESSAGE_PRESUMED_LOST)
    for model in with_due_rows():
        for pk in due(model).filter(forgotten).values_list("pk", flat=True):
            model._default_manager.filter(pk=pk).update(enqueued_at=timezone.now())
            enqueue(model.task, pk)


def expire_all() -> None:
    """Expires every lease, after a restart. Safe even if a holder is alive: it is fenced off."""
    for model in leased_models():
        model._default_manager.exclude(due_at=None).update(leased_until=None, enqueued_at=None)


def enqueue(task: str, pk: int, at: datetime | None = None) -> None:
    transaction.on_commit(partial(_send, task, pk, at))


def _send(task: str, pk: int, at: datetime | None) -> None:
    try:
        current_app.send_task(task, args=(pk,), eta=at, retry=False, ignore_result=True)
    except Exception as error:
        logger.warning("Could not queue %s(%s); the sweep will: %s", task, pk, error)


def _claim(rows: QuerySet[Row], pk: int) -> Lease[Row] | None:
    now = timezone.now()
    # Hosts refuse generations older than one they have seen, from any row or database, so
    # generations start from the clock and not from zero.
    times = {"now": now, "soon": now + CLOCK_SLACK, "until": now + LEASE}
    values = {name: connection.ops.adapt_datetimefield_value(at) for name, at in times.items()}
    with prepared.cursor() as cursor:
        cursor.execute(
            _CLAIM.format(table=connection.ops.quote_name(rows.model._meta.db_table)),
            values | {"id": pk, "clock": int(now.timestamp() * 1000)},
        )
        claimed = cursor.fetchall()
    if not claimed:
        return None
    # If the generation has changed already, the lease is lost.
    row = rows.filter(pk=pk, generation=claimed[0][0]).order_by()[:1]
    return Lease(row[0]) if row else None


def _reschedule(lease: Lease[Row], wait: Wait) -> None:
    row, now = lease.row, timezone.now()
    with lease.commit():
        if wait.reason != row.activity:
            row.activity, row.activity_since = wait.reason, now
            lease.on_activity(row)
        row.due_at = row.enqueued_at = now + timedelta(seconds=wait.seconds)
        row.leased_until = None
        prepared.update(
            row, ["activity", "activity_since", "due_at", "enqueued_at", "leased_until"]
        )
        enqueue(row.task, row.pk, row.due_at if wait.seconds else None)
