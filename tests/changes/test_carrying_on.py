"""In a worker, one turn takes a node through phase after phase, and keeps the same promises."""

from collections import Counter
from contextlib import suppress
from datetime import timedelta
from functools import partial
from itertools import count

import pytest
from django.db import transaction
from django.utils import timezone

from seatrial.changes import host_session
from seatrial.changes.engine import phases, rollout
from seatrial.changes.models import RestorePause, WaveVerdict
from seatrial.changes.services import rollout_controls
from seatrial.changes.verification import check_runner, runs
from seatrial.core import leases, streams, workers
from tests.changes.lab import APPLY, FAIL, JOB, MINUTE, ROLLBACK, SUITE
from tests.changes.test_promise_2_once import Fuse, Killed
from tests.world import SLOW


@pytest.fixture(autouse=True)
def _in_a_worker(monkeypatch):
    monkeypatch.setattr(workers, "may_go_on", lambda: True)
    monkeypatch.setattr(host_session, "A_MOMENT", 10 * MINUTE)
    monkeypatch.setattr(check_runner, "LONG_TURN", MINUTE)


def turn(change, name="gpu1"):
    phases.work_on_target(change.targets.get(asset__name=name).pk)
    return change.targets.get(asset__name=name)


def count_calls(lab):
    calls = Counter()
    for verb in ("snapshot", "usage", "start", "follow"):
        lab.intercept(verb, lambda call, *_, verb=verb: calls.update([verb]) or call())
    return calls


def test_one_turn_goes_from_draining_to_the_verdict_and_shows_each_phase(lab):
    change = lab.begun("gpu1", "draining")

    target = turn(change)

    assert (target.unit.phase, target.signal, lab.steps("gpu1")) == ("verifying", "ok", APPLY)
    shown = [each["data"].get("status") for each in streams.read(change.stream, 0)]
    assert list(filter(None, shown)) == [
        *("draining", "recording", "baselining", "applying", "confirming", "verifying")
    ]
    assert lab.work(change) == "completed"


def test_a_host_is_read_before_each_disruptive_step_and_asked_nothing_twice(lab):
    step = {"run": "simctl service stop exporter"}
    lab.procedure(
        apply=[step | {"name": name} for name in "ABC"],
        rollback=[step | {"name": "Undo"}],
        **{"restore": [], "components": {}, "parameters": {}, "shares_reboot": False},
    )
    change = lab.begun("gpu1", "draining", parameters={})
    calls = count_calls(lab)

    assert lab.work(change) == "completed"
    # Its usage to drain and before each step. Its versions before, after and at the end.
    calls["snapshot"] -= calls["usage"]  # a simulated host answers one from the other
    assert calls == {"usage": 4, "snapshot": 3, "start": 5, "follow": 5}


def test_a_snapshot_that_is_no_longer_fresh_is_taken_again(lab):
    change = lab.begun("gpu1", "draining")
    carry_on = rollout.carry_on

    def stall(lease):
        lab.clock.move_to(timezone.now() + host_session.A_MOMENT + timedelta(seconds=1))
        lab.alter("gpu1", processes=JOB)
        return carry_on(lease)

    lab.monkeypatch.setattr(rollout, "carry_on", stall)

    assert "train.py" in turn(change).activity
    assert lab.history("gpu1") == []


@pytest.mark.parametrize("last", ["/before/", *APPLY[:2], "rollback/1"])
def test_a_job_that_slips_in_stops_the_very_next_step(lab, last):
    change = lab.begun("gpu1", "draining", SLOW)
    lab.at(last, after=lambda: lab.alter("gpu1", processes=JOB))

    assert lab.work(change) == "running"
    assert last in lab.history("gpu1")[-1]
    lab.alter("gpu1", processes=[])
    assert lab.work(change, later=MINUTE) == "rolled_back"
    assert lab.steps("gpu1") == APPLY + ROLLBACK


def test_a_change_that_is_called_off_during_the_turn_leaves_the_node_untouched(lab):
    change = lab.begun("gpu1", "draining")
    lab.at("/before/", after=lambda: rollout_controls.cancel(lab.operator, change, "Not today"))

    assert lab.work(change) == "cancelled"
    assert (lab.steps("gpu1"), lab.held()) == ([], [])


@pytest.mark.parametrize("of_a_change", [True, False])
def test_no_further_check_starts_after_a_long_one_that_was_called_off(lab, of_a_change):
    [check] = SUITE["checks"]
    lab.add_to_library("suites", SUITE | {"checks": [check, {"name": "cuda_memory_bandwidth"}]})
    if of_a_change:
        change = lab.begun("gpu1", "draining")
        cancel = partial(rollout_controls.cancel, lab.operator, change, "Not today")
    else:
        lab.fleet("gpu1")
        cancel = partial(
            runs.cancel, lab.operator, runs.start(lab.operator, lab.cluster, "gpu1", "tiny")
        )
    lab.at("/1/", before=cancel, after=lambda: lab.clock.move_to(timezone.now() + 2 * MINUTE))

    lab.work()

    assert (sum("/1/" in label for label in lab.history("gpu1")), lab.held()) == (1, [])


def test_a_failure_that_no_pass_has_seen_yet_keeps_the_next_node_untouched(lab):
    lab.procedure(apply=[FAIL])
    change = lab.begun("gpu[1-2]", "draining", waves={"canary": 2})
    assert turn(change).signal == "failed"

    assert turn(change, "gpu2").unit.phase == "baselining"

    lab.work()
    assert (lab.results(change), lab.steps("gpu2")) == (["rolled_back", "not_started"], [])


def test_a_restore_that_is_not_settled_ends_the_turn(lab):
    change = lab.begun("gpu1", "draining")
    lab.at("/before/", after=lambda: RestorePause.objects.create(change=change))

    assert (turn(change).unit.phase, lab.steps("gpu1")) == ("baselining", [])


def test_a_worker_that_has_lost_its_lease_moves_nothing(lab):
    change = lab.begun("gpu1", "draining")
    lab.intercept("snapshot", lambda call, _: change.targets.update(**leases.idle()) and call())

    target = turn(change)

    assert (target.unit.phase, target.signal) == ("draining", "")


def test_nodes_of_one_unit_still_wait_for_each_other(lab):
    lab.fleet("gpu[1-2]", domain="rack1")
    change = lab.approved("gpu[1-2]", waves={"canary": 2}, limits={"max_out": 2})
    lab.stop_at(change, "gpu1", "draining")

    target = turn(change)

    assert (target.unit.phase, target.signal) == ("draining", "ok")


def test_a_node_stays_held_for_its_wave_while_the_others_wait_for_a_worker(lab):
    change = lab.begun("gpu[1-2]", "draining", waves={"canary": 2})
    turn(change)
    rollout.advance(change.pk)
    assert lab.results(change) == ["awaiting", "draining"]

    assert lab.work(change) == "completed"
    assert WaveVerdict.objects.count() == 1


def test_a_node_is_not_held_for_its_wave_while_another_waits_for_a_job(lab):
    change = lab.begun("gpu[1-2]", "draining", waves={"canary": 2})
    lab.alter("gpu2", processes=JOB)

    lab.work()

    assert lab.results(change) == ["passed", "draining"]


@pytest.mark.slow
def test_a_worker_may_die_anywhere_in_such_a_turn(lab):
    change = lab.begun("gpu1", "draining")
    fuse, host_file = Fuse(lab), lab.host("gpu1").folder / "state.json"
    host_before = host_file.read_text()
    for chance in count(1):
        with transaction.atomic():
            fuse.left = chance
            with suppress(Killed):
                turn(change)
                break
            leases.expire_all()
            target = turn(change)
            assert (target.unit.phase, target.signal) == ("verifying", "ok"), chance
            assert lab.steps("gpu1") == APPLY, chance
            transaction.set_rollback(True)
        host_file.write_text(host_before)
    assert chance > 40
