"""A turn stays with a running check while the worker has room, and hears each line at once."""

from types import SimpleNamespace

import pytest
from celery.worker import state

from seatrial.changes.engine import phases
from seatrial.changes.models import Sample
from seatrial.core import thread_pool


@pytest.fixture
def pool():
    return SimpleNamespace(threads=10, load=1)


@pytest.fixture
def target(lab, pool):
    target = lab.begun("gpu1", "baselining").targets.get()
    lab.alter("gpu1", pace=0.1)
    lab.monkeypatch.setattr(thread_pool, "current", lambda: pool)
    lab.monkeypatch.setattr(state, "should_stop", None)
    return target


def turn(target):
    phases.work_on_target(target.pk)
    target.refresh_from_db()


def test_a_turn_shows_what_it_does_and_then_stays_to_the_end(target):
    turn(target)
    assert (target.activity.startswith("Running"), target.signal) == (True, "")

    turn(target)
    assert (Sample.objects.count(), target.signal) == (7, "ok")


@pytest.mark.parametrize(("load", "should_stop"), [(8, None), (1, 0)])
def test_it_leaves_when_the_worker_is_busy_or_stopping(lab, target, pool, load, should_stop):
    lab.alter("gpu1", pace=100)
    turn(target)
    pool.load = load
    lab.monkeypatch.setattr(state, "should_stop", should_stop)

    turn(target)

    assert (target.signal, target.leased_until) == ("", None)


@pytest.mark.parametrize(("load", "waits"), [(1, True), (8, False)])
def test_a_worker_with_room_waits_briefly_for_a_script_but_never_for_a_reboot(
    lab, pool, load, waits
):
    target = lab.begun("gpu1", "applying").targets.get()
    pool.load, kinds, waited = load, [], {}
    lab.monkeypatch.setattr(thread_pool, "current", lambda: pool)
    lab.monkeypatch.setattr(state, "should_stop", None)

    def start(call, name, request):
        kinds.append(request.command.kind)
        return call()

    def follow(call, name, step_id, offset, generation, wait_s):
        if kinds:
            waited.setdefault(kinds[-1], wait_s > 0)
        return call()

    lab.intercept("start", start)
    lab.intercept("follow", follow)
    turn(target)

    assert waited == {"script": waits, "reboot": False}
