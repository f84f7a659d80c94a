"""Each of the engine's promises, in a repair that tries to break it."""

import gzip
from datetime import timedelta

import pytest
from django.db import IntegrityError, transaction
from django.utils import timezone

from seatrial.changes.models import Baseline
from seatrial.core import audit, leases
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Forbidden
from seatrial.inventory import restore_differences
from seatrial.inventory.models import Hold, Source
from seatrial.inventory.services import holds, sources
from seatrial.repairs import services, states
from seatrial.repairs.models import Repair
from tests.changes.lab import JOB, SUITE
from tests.changes.procedures.real_nodes import real_fleet
from tests.repairs.workshop import tried

pytestmark = pytest.mark.slow

MINUTE, HOUR = timedelta(minutes=1), timedelta(hours=1)


class Crash(BaseException):
    pass


def crash():
    raise Crash


def restore(shop):
    shop.clock.move_to(timezone.now() + MINUTE)
    audit.record(Actor.shell(), restore_differences.ACTION, shop.cluster, "Restored a backup")


def test_no_job_is_killed_even_one_that_starts_at_the_last_moment(shop):
    shop.ready()
    shop.alter("gpu1", processes=JOB)
    shop.xid(79)
    repair = shop.settle()
    assert (repair.state, shop.held()) == ("draining", [("gpu1", "fault")])
    assert "train.py" in repair.activity

    shop.alter("gpu1", processes=[])
    shop.clock.move_to(timezone.now() + MINUTE)
    shop.until("repairing")
    shop.alter("gpu1", processes=JOB)
    shop.settle()
    assert shop.done_to() == ["collect"]

    shop.alter("gpu1", processes=[])
    assert shop.settle(later=MINUTE).state == "back_in_service"


def test_only_a_person_who_was_told_can_end_a_process_that_never_leaves(shop):
    shop.ready()
    shop.alter("gpu1", processes=JOB)
    shop.xid(79)
    shop.settle()
    shop.settle(later=5 * HOUR)
    repair = shop.settle(later=5 * HOUR)
    assert (repair.state, shop.done_to()) == ("waiting", ["collect"])

    with pytest.raises(Conflict, match="Confirm"):
        services.allow(shop.operator, repair)
    services.allow(shop.operator, repair, unseen=True)
    assert shop.settle().state == "back_in_service"
    assert "may end whatever runs on it" in shop.audited("repair.allow")[0][1]


def test_a_process_that_is_stuck_on_the_gpu_does_not_keep_the_evidence_from_being_saved(shop):
    shop.ready()
    shop.alter("gpu1", processes=JOB)
    shop.xid(79)
    assert not shop.settle().bug_reports.exists()
    report = shop.settle(later=5 * HOUR).bug_reports.get()
    assert b"): 79" in gzip.decompress(report.content())
    assert (len(shop.machine("gpu1").processes), shop.done_to()) == (1, ["collect"])


def test_where_the_scheduler_is_only_read_the_repair_says_that_jobs_may_still_come(shop):
    real_fleet(shop, "gpu1", scheduler_daemons=["slurmd"])
    sources.add(shop.admin, shop.cluster, "slurm")
    Source.objects.update(due_at=None)
    services.open_repair(shop.operator, shop.node("gpu1"), "It hangs")
    repair = shop.settle()
    assert (repair.state, repair.drained_at, shop.done_to()) == ("waiting", None, [])
    assert repair.note.startswith("It may still be getting jobs. Seatrial may only read Slurm")
    with pytest.raises(Conflict, match="may only read Slurm"):
        services.allow(shop.operator, repair, "reboot")


def test_what_it_waited_for_is_not_shown_in_its_next_state(shop):
    shop.ready()
    shop.alter("gpu1", processes=JOB)
    shop.xid(79)
    repair = shop.settle()
    assert "train.py" in repair.activity
    states.move(repair, Repair.State.COLLECTING)
    assert Repair.objects.get().activity == ""


def test_a_silent_node_has_its_power_cycled_only_on_a_persons_word(shop):
    shop.ready()
    shop.xid(119)
    shop.alter("gpu1", reachable=False)
    shop.settle()
    repair = shop.settle(later=11 * MINUTE)
    assert (repair.state, repair.next_rung, repair.unseen) == ("waiting", "power_cycle", True)
    assert tried(repair) == [("reset", "passed_over"), ("reboot", "passed_over")]


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_step_runs_once_whenever_its_worker_dies(shop, moment):
    shop.ready()
    shop.xid(119, wrong_results=True, mended_by="reboot")
    for step in ("/collect", "/reset", "/reboot"):
        shop.at(step, **{moment: crash})
    for _ in range(3):
        with pytest.raises(Crash):
            shop.settle()
        leases.expire_all()
    repair = shop.settle()
    assert (repair.state, shop.done_to()) == ("back_in_service", ["collect", "reset", "reboot"])
    assert len(repair.bug_reports.get().content()) == repair.bug_reports.get().size


def test_a_step_that_is_lost_is_not_repeated(shop):
    shop.ready()
    shop.xid(119)
    shop.at("/reset", after=lambda: shop.wipe("gpu1"))
    assert tried(shop.settle()) == [("reset", "failed"), ("reboot", "passed")]
    assert shop.done_to() == ["collect", "reset", "reboot"]


def test_a_node_is_in_one_change_or_one_repair_at_a_time(shop):
    shop.ready()
    change = shop.approved("gpu1", limits={"held_nodes": "include"})
    shop.stop_at(change, "gpu1", "applying")
    services.open_repair(shop.operator, shop.node("gpu1"), "Slow")
    assert shop.settle().activity.startswith(f"Held by {change.reference}")
    assert (shop.work(change), shop.done_to()) == ("completed", [])
    shop.clock.move_to(timezone.now() + MINUTE)
    repair = shop.until("collecting")
    with pytest.raises(IntegrityError), transaction.atomic():
        holds.place_for_work(repair.asset, Hold.Kind.CHANGE, change.pk, "Again")


def test_a_freeze_holds_up_a_rung_that_a_person_allowed_too(shop):
    shop.ready(alone_up_to="collect")
    shop.freeze_for(2 * HOUR)
    shop.xid(119)
    services.allow(shop.operator, shop.settle())
    assert "The freeze “Launch”" in shop.settle().note
    assert (shop.done_to(), shop.held()) == (["collect"], [("gpu1", "fault")])
    services.allow(shop.operator, shop.settle(later=3 * HOUR))
    assert shop.settle().state == "back_in_service"


def test_a_tripped_breaker_stops_the_repairs_that_are_open(shop):
    shop.ready("gpu[1-4]")
    shop.xid(119)
    shop.sweep()
    for name in ("gpu2", "gpu3", "gpu4"):
        shop.xid(119, name)
    repair = shop.settle()
    assert (repair.state, shop.done_to()) == ("waiting", ["collect"])
    assert "breaker" in repair.note
    assert shop.held() == [("gpu1", "fault")]


@pytest.mark.parametrize("second_thought", ["policy", "release", "resume"])
def test_leave_is_checked_again_just_before_the_step(shop, second_thought):
    shop.ready()
    shop.xid(119)
    repair = shop.until("repairing")
    if second_thought == "policy":
        with pytest.raises(Forbidden):
            services.set_policy(shop.operator, shop.cluster, alone_up_to="collect")
        services.set_policy(shop.admin, shop.cluster, alone_up_to="collect")
    elif second_thought == "release":
        services.close(shop.operator, repair, "Needed now")
    else:
        Hold.objects.filter(kind="repair").update(breached=True)
    repair = shop.settle()
    assert repair.state == ("closed" if second_thought == "release" else "waiting")
    assert (tried(repair), shop.done_to()) == ([("reset", "stopped")], ["collect"])


def test_no_policy_lets_a_reboot_start_another_driver(shop):
    shop.ready()
    shop.alter("gpu1", driver_installed="580.95.05")
    shop.xid(79)
    repair = shop.settle()
    assert (repair.state, shop.done_to()) == ("waiting", ["collect"])
    assert "the installed driver, 580.95.05" in repair.note


def test_with_nothing_to_compare_with_it_never_passes_even_at_the_second_try(shop):
    shop.add_to_library("suites", SUITE | {"name": "quick"})
    shop.ready()
    Baseline.objects.all().delete()
    shop.xid(119, slowed_by=0.1)
    services.bring_back(shop.operator, shop.settle())
    repair = shop.settle()
    assert tried(repair) == [("reset", "inconclusive"), ("verify", "inconclusive")]
    assert (repair.state, shop.held()) == ("waiting", [("gpu1", "fault")])


def test_a_persons_hold_stops_the_ladder_and_outlasts_the_repair(shop):
    shop.ready()
    holds.place(shop.operator, shop.node("gpu1"), "Mine")
    shop.xid(119)
    repair = shop.settle()
    assert (repair.state, shop.done_to()) == ("waiting", ["collect"])
    services.allow(shop.operator, repair)
    assert (shop.settle().state, shop.held()) == ("back_in_service", [("gpu1", "person")])


def test_a_fault_in_a_pool_that_other_work_has_filled_is_held_once_there_is_room(shop):
    shop.ready("gpu[1-2]")
    shop.limit_pool(1)
    holds.place_for_work(shop.node("gpu2"), Hold.Kind.RUN, 1, "A check")
    shop.xid(119)
    assert shop.sweep() is None
    holds.release_for_work(shop.node("gpu2"), Hold.Kind.RUN, 1)
    assert shop.sweep().state == "draining"


def test_many_nodes_that_fail_one_run_are_not_reset_alone(shop):
    shop.ready("gpu[1-4]")
    for number in range(1, 5):
        shop.alter_gpu(f"gpu{number}", wrong_results=True)
    shop.start_run("gpu[1-4]")
    assert (shop.settle().state, shop.done_to()) == ("waiting", ["collect"])


@pytest.mark.parametrize("state", [None, "collecting", "repairing", "verifying"])
def test_a_restore_starts_no_work(shop, state):
    shop.ready()
    shop.xid(119)
    if state:
        shop.until(state)
    before = shop.history("gpu1")
    restore(shop)
    repair = shop.settle()
    assert (repair.state, shop.history("gpu1")) == ("waiting", before)
    assert shop.held() == [("gpu1", "fault")]

    services.allow(shop.operator, repair)
    assert shop.settle().state == "back_in_service"
