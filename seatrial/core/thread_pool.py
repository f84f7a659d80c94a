"""A thread pool in which a thread that waits for a slow host does not use up a slot.

A thread that has waited too long is *stalled*: a new thread takes its slot, and it gives up its
database connection. It finishes its task when the host answers or the call times out, then ends.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, ParamSpec, TypeVar

from django.db import DEFAULT_DB_ALIAS, Error, connections
from django.db.backends.base.base import BaseDatabaseWrapper

STALLED_AFTER_S = 1.0
# For all the threads that keep no connection, which may be hundreds.
SHARED_CONNECTIONS = 4
# How long a connection that was given up stays open for the next thread. Opening one costs more
# than a host's queries.
SPARE_FOR_S = 5.0
_WATCH_EVERY_S = 0.1

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


@dataclass(eq=False)
class _Thread:
    pool: "ThreadPool"
    database: BaseDatabaseWrapper
    # When it will count as stalled, if it is waiting for a host.
    stalls_at: float | None = None
    stalled: bool = False
    # Whether it holds one of the shared connections.
    sharing: bool = False


def _new_database() -> BaseDatabaseWrapper:
    """It connects when it is first used, and may pass from thread to thread."""
    database = connections.create_connection(DEFAULT_DB_ALIAS)
    database.inc_thread_sharing()
    return database


def _disconnect(database: BaseDatabaseWrapper) -> None:
    with suppress(Error):
        database.close()


_local = threading.local()


class ThreadPool(Executor):
    def __init__(self, threads: int, max_stalled: int, *, keep_connections: bool = True) -> None:
        self.threads, self._max_stalled, self._keeps = threads, max_stalled, keep_connections
        self._queue: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._running: set[_Thread] = set()
        self._started = self._busy = self._stalled = 0  # the first two leave out the stalled
        self._stopping = False
        self._lock = threading.Lock()
        self._has_work, self._ended = (threading.Condition(self._lock) for _ in range(2))
        self._shared = threading.Semaphore(SHARED_CONNECTIONS)
        self._spare: deque[tuple[float, BaseDatabaseWrapper]] = deque()  # each with its expiry
        threading.Thread(target=self._watch, name="stalls", daemon=True).start()

    @property
    def load(self) -> int:
        """The number of tasks that are running or queued, not counting stalled ones."""
        return self._busy + len(self._queue)

    def submit(
        self,
        task: Callable[Parameters, Result],
        /,
        *args: Parameters.args,
        **kwargs: Parameters.kwargs,
    ) -> Future[Result]:
        future: Future[Result] = Future()
        with self._lock:
            self._queue.append((future, partial(task, *args, **kwargs)))
            self._has_work.notify()
            self._start_thread_if_needed()
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            self._stopping = True
            while cancel_futures and self._queue:
                self._queue.pop()[0].cancel()
            self._has_work.notify_all()
            if wait:
                self._ended.wait_for(self._is_over)

    def _is_over(self) -> bool:
        return self._stopping and not (self._started or self._stalled)

    def _start_thread_if_needed(self) -> None:
        if self._started < min(self.threads, self.load):
            threading.Thread(target=self._serve, name="task", daemon=True).start()
            self._started += 1

    def _serve(self) -> None:
        database = self._take_database() if self._keeps else _new_database()
        thread = _local.thread = _Thread(self, database)
        while queued := self._next(thread):
            future, task = queued
            self._acquire_connection(thread)
            try:
                if future.set_running_or_notify_cancel():
                    future.set_result(task())
            except BaseException as error:
                future.set_exception(error)
            self._release_connection(thread)
        _disconnect(thread.database)

    def _next(self, thread: _Thread) -> tuple[Future[Any], Callable[[], Any]] | None:
        """Waits for the thread's next task. Returns None if the thread should exit."""
        with self._lock:
            if thread in self._running:
                self._running.remove(thread)
                self._busy -= 1
            if thread.stalled:
                self._stalled -= 1
            else:
                self._has_work.wait_for(lambda: self._queue or self._stopping)
                if self._queue:
                    self._running.add(thread)
                    self._busy += 1
                    return self._queue.popleft()
                self._started -= 1
            if self._is_over():
                self._close_spares(math.inf)
            self._ended.notify_all()
            return None

    def _watch(self) -> None:
        with self._lock:
            while not self._ended.wait_for(self._is_over, _WATCH_EVERY_S):
                now = time.monotonic()
                for thread in list(self._running):
                    overdue = thread.stalls_at is not None and thread.stalls_at <= now
                    if overdue and self._stalled < self._max_stalled:
                        self._replace(thread)
                self._close_spares(now)

    def _replace(self, thread: _Thread) -> None:
        # It cannot be using its connection: it needs the lock to leave `_waiting`.
        self._give_up_database(thread)
        thread.stalled = True
        self._running.remove(thread)
        self._started, self._busy = self._started - 1, self._busy - 1
        self._stalled += 1
        self._start_thread_if_needed()

    def _acquire_connection(self, thread: _Thread) -> None:
        if thread.stalled or not self._keeps:
            thread.sharing = self._shared.acquire()
            thread.database = self._take_database()
        connections[DEFAULT_DB_ALIAS] = thread.database

    def _release_connection(self, thread: _Thread) -> None:
        # Its own may pass to another thread now, so a stray query must not reach it.
        connections[DEFAULT_DB_ALIAS] = _new_database()
        if thread.sharing:
            with self._lock:
                self._give_up_database(thread)
            thread.sharing = False
            self._shared.release()

    def _take_database(self) -> BaseDatabaseWrapper:
        with self._lock:
            return self._spare.pop()[1] if self._spare else _new_database()

    def _give_up_database(self, thread: _Thread) -> None:
        database, thread.database = thread.database, _new_database()
        if database.errors_occurred:
            _disconnect(database)
        elif database.connection is not None:
            self._spare.append((time.monotonic() + SPARE_FOR_S, database))

    def _close_spares(self, expired_by: float) -> None:
        while self._spare and self._spare[0][0] <= expired_by:
            _disconnect(self._spare.popleft()[1])

    @contextmanager
    def _waiting(self, thread: _Thread, patience_s: float) -> Iterator[None]:
        self._release_connection(thread)
        thread.stalls_at = time.monotonic() + patience_s
        try:
            yield
        finally:
            with self._lock:
                thread.stalls_at = None
            self._acquire_connection(thread)


@contextmanager
def waiting_for_host(expected_s: float = 0) -> Iterator[None]:
    """Wrap each call that may hang, and do not use the database inside. A no-op outside a pool."""
    thread: _Thread | None = getattr(_local, "thread", None)
    if thread is None or thread.stalls_at is not None or thread.database.in_atomic_block:
        yield
        return
    with thread.pool._waiting(thread, expected_s + STALLED_AFTER_S):
        yield


def current() -> ThreadPool | None:
    """The calling thread's pool, or None if it has none or is stalled."""
    thread: _Thread | None = getattr(_local, "thread", None)
    return thread.pool if thread and not thread.stalled else None
