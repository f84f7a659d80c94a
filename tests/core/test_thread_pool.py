import threading

import pytest
from django.db import connection, transaction

from seatrial.core import thread_pool
from seatrial.core.thread_pool import ThreadPool, waiting_for_host

LONG_S = 60


@pytest.fixture
def answer(monkeypatch):
    """Set when the hanging hosts answer."""
    monkeypatch.setattr(thread_pool, "STALLED_AFTER_S", 0)
    event = threading.Event()
    yield event
    event.set()


def hang(answer):
    with waiting_for_host():
        assert answer.wait(LONG_S)
    return thread_pool.current()


def test_hanging_hosts_leave_every_place_free_and_their_tasks_still_finish(answer):
    with ThreadPool(2, max_stalled=8) as pool:
        hanging = [pool.submit(hang, answer) for _ in range(5)]
        both = threading.Barrier(2, timeout=LONG_S)

        assert {each.result() for each in [pool.submit(both.wait) for _ in range(2)]} == {0, 1}
        assert not any(each.done() for each in hanging)
        answer.set()

    assert [each.result() for each in hanging] == [None] * 5
    assert pool.load == 0


def test_past_the_limit_a_hanging_host_keeps_its_place(answer):
    with ThreadPool(1, max_stalled=1) as pool:
        first, second = pool.submit(hang, answer), pool.submit(hang, answer)
        last = pool.submit(int)

        with pytest.raises(TimeoutError):
            last.result(0.5)
        answer.set()

    assert (first.result(), last.result(), second.exception()) == (None, 0, None)


def test_a_task_that_fails_does_not_cost_a_thread():
    with ThreadPool(1, max_stalled=1) as pool:
        failed, next_one = pool.submit(int, "x"), pool.submit(int, "7")

    assert (type(failed.exception()), next_one.result()) == (ValueError, 7)


@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_stalled_thread_gives_up_its_connection_but_never_a_transaction(
    transactional_db, answer, monkeypatch, in_transaction
):
    closed = threading.Event()
    monkeypatch.setattr(thread_pool, "SPARE_FOR_S", 0)
    monkeypatch.setattr(type(transaction.get_connection()), "close", lambda _: closed.set())

    def task():
        connection.ensure_connection()
        with transaction.atomic() if in_transaction else threading.Lock(), waiting_for_host():
            return closed.wait(0.5 if in_transaction else LONG_S)

    with ThreadPool(1, max_stalled=1) as pool:
        assert pool.submit(task).result() != in_transaction


@pytest.mark.parametrize("fails", [False, True])
def test_shared_connections_serve_many_tasks_and_close_with_the_pool(
    transactional_db, monkeypatch, fails
):
    opened, closed, queued = [], [], threading.Event()
    monkeypatch.setattr(thread_pool, "SPARE_FOR_S", LONG_S)
    wrapper, close = type(transaction.get_connection()), type(transaction.get_connection()).close
    monkeypatch.setattr(wrapper, "close", lambda db: (closed.append(db.connection), close(db)))

    def use_database():
        connection.ensure_connection()
        connection.errors_occurred = fails
        opened.append(connection.connection)

    def task():
        use_database()
        with waiting_for_host():
            assert queued.wait(LONG_S)
        use_database()

    with ThreadPool(1, max_stalled=0, keep_connections=False) as pool:
        tasks = [pool.submit(task) for _ in range(3)]
        queued.set()

    assert [each.exception() for each in tasks] == [None] * 3
    assert len(set(opened)) == (6 if fails else 1)
    assert set(opened) <= set(closed)


def test_a_stalled_threads_connection_goes_to_the_thread_that_takes_its_place(
    transactional_db, answer, monkeypatch
):
    monkeypatch.setattr(thread_pool, "SPARE_FOR_S", LONG_S)

    def connected():
        connection.ensure_connection()
        return connection.connection

    def stalls():
        before = connected()
        with waiting_for_host():
            assert answer.wait(LONG_S)
            assert connection.connection is None
        return before, connected()

    with ThreadPool(1, max_stalled=1) as pool:
        stalled, taken_over = pool.submit(stalls), pool.submit(connected).result()
        answer.set()
        before, after = stalled.result()

    assert taken_over is before
    assert after is not before
