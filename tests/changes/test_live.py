"""A turn stays with a running check while the worker has room, and hears each line at once."""

from itertools import count
from types import SimpleNamespace

import pytest
from celery.worker import state

from seatrial.changes import step_runner
from seatrial.changes.engine import phases
from seatrial.changes.models import Sample
from seatrial.core import streams, thread_pool, workers


@pytest.fixture
def pool(monkeypatch):
    monkeypatch.setattr(workers, "may_go_on", lambda: False)
    monkeypatch.setattr(step_runner, "BRIEF_S", 0.001)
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


def test_a_turn_shows_what_it_does_and_stays_to_the_end(lab, target):
    answers = count()

    def follow(call, *_):
        journal = call()
        return journal.model_copy(update={"status": "running"}) if next(answers) < 3 else journal

    lab.intercept("follow", follow)
    lab.monkeypatch.setattr(workers, "may_pause", lambda: False)
    turn(target)

    assert (Sample.objects.count(), target.signal) == (7, "ok")
    assert str(streams.read(target.change.stream, 0)).count("Running") == 1


@pytest.mark.parametrize(("load", "should_stop"), [(8, None), (1, 0)])
def test_it_leaves_when_the_worker_is_busy_or_stopping(lab, target, pool, load, should_stop):
    lab.alter("gpu1", pace=100)
    pool.load = load
    lab.monkeypatch.setattr(state, "should_stop", should_stop)

    turn(target)

    assert (target.signal, target.leased_until) == ("", None)
    assert target.activity.startswith("Running")


@pytest.mark.parametrize(("load", "waits"), [(10, True), (11, False)])
def test_a_worker_with_no_queue_waits_briefly_for_a_script_but_never_for_a_reboot(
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
