"""Splits a long write into batches, so that it does not hog SQLite's single write lock.

Short work is one transaction. Longer work is rolled back and tried on a private copy of the
database, where any refusal shows. If there is none, it is accepted: it is done again on the real
database, in short transactions, to its end. Edits that others make meanwhile count as later, and so
win. PostgreSQL locks rows, so there all work is one transaction.
"""

import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import (
    AbstractContextManager,
    ExitStack,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from contextvars import ContextVar
from typing import TypeVar

from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction

from seatrial.core.errors import Invalid

Result = TypeVar("Result")

HOLD_SECONDS = 1.0
# SQLite has no queue: a writer that waits tries again every 0.1 s, and must find the lock free.
_PAUSE_FRACTION = 0.2


class _TooLong(Exception):
    pass


class _Batch(ExitStack):
    """The transaction that holds the lock now."""

    def __init__(self, *, may_commit: bool) -> None:
        super().__init__()
        self.may_commit = may_commit
        self._begin()

    def _begin(self) -> None:
        self.enter_context(transaction.atomic())
        self.since = time.monotonic()

    def commit(self) -> None:
        self.close()
        time.sleep(min(time.monotonic() - self.since, HOLD_SECONDS) * _PAUSE_FRACTION)

    def allow_commit(self) -> None:
        if time.monotonic() - self.since < HOLD_SECONDS:
            return
        if not self.may_commit:
            raise _TooLong
        # It cannot commit while inside a service's own transaction.
        if len(connection.atomic_blocks) == 1:
            with _around_commits.get()():
                self.commit()
                self._begin()


_current_batch: ContextVar[_Batch | None] = ContextVar("batch", default=None)
_resuming = ContextVar("resuming", default=False)
_around_commits: ContextVar[Callable[[], AbstractContextManager[object]]] = ContextVar(
    "around commits", default=nullcontext
)


def store(
    work: Callable[[], Result],
    *,
    meanwhile: Callable[[], AbstractContextManager[object]] = nullcontext,
    dry_run: bool = False,
) -> Result:
    """Runs `work`, which may be called three times and must change nothing but the database.

    Once `is_accepted` is true, it may no longer refuse. `meanwhile` is a context manager around the
    batches, and must make sure that they are finished after a crash.
    """
    if connection.vendor != "sqlite" or connection.in_atomic_block:
        return _in_one_transaction(work, dry_run=dry_run)
    if not _resuming.get():
        with suppress(_TooLong), _in_batches(may_commit=False):
            return _in_one_transaction(work, dry_run=dry_run)
        with _private_copy():
            rehearsed = _in_one_transaction(work, dry_run=True)
        if dry_run:
            return rehearsed
    with meanwhile(), _in_batches(may_commit=True):
        return work()


def is_accepted() -> bool:
    """Whether the work has passed its dry run, so that any refusal is due to a later edit.

    Some of it may be committed by now, so it must skip only what is refused, report that, and go
    on.
    """
    batch = _current_batch.get()
    return bool(batch and batch.may_commit)


@contextmanager
def resuming() -> Iterator[None]:
    """For work that was accepted and then interrupted. Skips the dry run."""
    token = _resuming.set(True)
    try:
        yield
    finally:
        _resuming.reset(token)


@contextmanager
def around_commits(pause: Callable[[], AbstractContextManager[object]]) -> Iterator[None]:
    """Enters `pause` at the end of each batch, and leaves it at the start of the next."""
    token = _around_commits.set(pause)
    try:
        yield
    finally:
        _around_commits.reset(token)


def allow_commit() -> None:
    """Marks a place where the work of `store` may be committed. Elsewhere it does nothing."""
    if batch := _current_batch.get():
        batch.allow_commit()


def pieces(items: Sequence[Result], size: int) -> Iterator[Sequence[Result]]:
    """Yields slices of `items`, and calls `allow_commit` before each."""
    for first in range(0, len(items), size):
        allow_commit()
        yield items[first : first + size]


@transaction.atomic
def _in_one_transaction(work: Callable[[], Result], *, dry_run: bool) -> Result:
    result = work()
    if dry_run:
        transaction.set_rollback(True)
    return result


@contextmanager
def _in_batches(*, may_commit: bool) -> Iterator[None]:
    with _Batch(may_commit=may_commit) as batch:
        token = _current_batch.set(batch)
        try:
            yield
        finally:
            _current_batch.reset(token)
        batch.commit()


@contextmanager
def _private_copy() -> Iterator[None]:
    """Points this thread at a temporary copy of the database. Copying takes no write lock."""
    real = connections[DEFAULT_DB_ALIAS]
    with closing(real.copy()) as copy:
        # With no path it is a temporary file, which not even a crash leaves behind.
        copy.settings_dict["NAME"] = "file:"
        copy.ensure_connection()
        try:
            real.connection.backup(copy.connection)
        except sqlite3.OperationalError as error:
            raise Invalid(
                f"A large import needs a temporary copy of the database, which failed: {error}."
            ) from None
        connections[DEFAULT_DB_ALIAS] = copy
        try:
            yield
        finally:
            connections[DEFAULT_DB_ALIAS] = real
