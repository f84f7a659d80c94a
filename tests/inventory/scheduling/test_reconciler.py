"""A scheduler follows the holds, whatever else writes to it and wherever the console dies."""

from datetime import timedelta

import pytest

from seatrial.core.leases import LEASE
from seatrial.core.models import AuditEntry
from seatrial.inventory.corrections import renaming, retiring
from seatrial.inventory.models import Asset, Drain, Hold, Reconciler
from seatrial.inventory.scheduling import reconciler, scheduler_state
from seatrial.inventory.services import holds, sources
from seatrial.notifications.models import Notice
from tests.inventory.scheduling.memory import Node

MARKER = "seatrial: held by operator"
TOO_FEW = "gres/gpu count reported lower than configured (1 < 2)"


class Crash(BaseException):
    pass


@pytest.fixture
def hold(site, memory):
    placed = holds.place(site.operator, site.node("gpu1"), "Private words")
    site.settle(rounds=1)
    assert memory.drained() == {"gpu1": MARKER}
    return placed


def release(site, hold):
    holds.release(site.operator, hold, "Done")
    site.settle(rounds=2)


def test_it_is_out_until_the_last_hold_goes(site, memory, hold):
    holds.place_own(hold.asset, Hold.Kind.QUARANTINE, "Slow")
    release(site, hold)
    assert memory.drained() == {"gpu1": "seatrial: quarantine"}
    release(site, Hold.objects.active().get())
    assert (memory.drained(), site.node("gpu1").status) == ({}, "in_service")
    assert len(memory.writes) == 3
    assert not Drain.objects.exists()


@pytest.mark.parametrize("theirs", ["NHC: check_ib failed", f"{MARKER}, and a bad fan"])
def test_a_reason_that_replaced_its_own_stays(site, memory, hold, theirs):
    memory.drain("gpu1", theirs)
    site.settle(rounds=1)
    assert scheduler_state.foreign_drains(site.cluster.pk) == {
        hold.asset_id: f"Slurm has it drained: {theirs}"
    }
    release(site, hold)
    assert memory.drained() == {"gpu1": theirs}


def test_it_reads_again_just_before_it_resumes(site, memory, hold):
    reads = []

    def second_read(*words):
        reads.append(words)
        if len(reads) == 2:
            memory.drain("gpu1", "bad fan")

    memory.before = second_read
    release(site, hold)
    assert memory.drained() == {"gpu1": "bad fan"}


def test_a_node_that_someone_set_down_is_drained_in_their_words_and_left(site, memory):
    memory.nodes["gpu1"].down, memory.nodes["gpu1"].reason = True, "psu"
    hold = holds.place(site.operator, site.node("gpu1"), "Repair")
    site.settle(rounds=1)
    release(site, hold)
    assert (memory.drained(), memory.nodes["gpu1"].down) == ({"gpu1": "psu"}, True)


def test_a_resume_from_outside_is_undone_and_recorded_once(site, memory, hold):
    memory.resume("gpu1")
    site.settle()
    assert memory.drained() == {"gpu1": MARKER}
    assert hold.asset.events.filter(summary__contains="from outside Seatrial").count() == 1


# The third call is the write, and the fourth reads it back.
@pytest.mark.parametrize("call", [3, 4])
@pytest.mark.parametrize("held_again", [False, True])
def test_a_crash_on_either_side_of_a_resume_ends_right(site, memory, hold, call, held_again):
    calls = []

    def die(*words):
        calls.append(words)
        if len(calls) == call:
            raise Crash

    memory.before = die
    with pytest.raises(Crash):
        release(site, hold)
    if held_again:
        holds.place(site.operator, hold.asset, "Again")
    site.work(later=LEASE + timedelta(seconds=1))
    assert memory.drained() == ({"gpu1": MARKER} if held_again else {})
    assert not AuditEntry.objects.filter(action="scheduler.outside_resume").exists()


def test_a_drain_whose_answer_was_lost_is_still_its_own(site, memory):
    def die_after_the_write(*words):
        if "State=DRAIN" in words:
            memory.drain("gpu1", MARKER)
            memory.mend()
            raise Crash

    memory.before = die_after_the_write
    hold = holds.place(site.operator, site.node("gpu1"), "Repair")
    with pytest.raises(Crash):
        site.settle()
    holds.release(site.operator, hold)
    site.work(later=LEASE + timedelta(seconds=1))
    assert memory.drained() == {}


def test_a_node_that_is_refused_does_not_hold_up_the_rest(site, memory, monkeypatch):
    monkeypatch.setattr(reconciler, "WRITES_IN_A_TURN", 1)
    memory.fail("NodeName=gpu1")
    for name in memory.nodes:
        holds.place(site.operator, site.node(name), "Repair")
    site.settle(rounds=1)
    assert list(memory.drained()) == ["gpu2", "gpu3"]
    assert "Unable to contact" in Drain.objects.get(name="gpu1").error


def test_a_node_with_a_fault_does_not_wait_behind_a_wave(site, memory):
    def fault_meanwhile(*words):
        if "State=DRAIN" in words and not site.node("gpu3").holds.exists():
            holds.place_own(site.node("gpu3"), Hold.Kind.FAULT, "Xid 79")

    memory.before = fault_meanwhile
    for name in ("gpu1", "gpu2"):
        holds.place_for_work(site.node(name), Hold.Kind.RUN, 1, "A run")
    site.settle(rounds=1)
    drains = AuditEntry.objects.filter(action="scheduler.drain").order_by("pk")
    assert [each.subject for each in drains] == ["gpu1", "gpu3", "gpu2"]


def test_an_outage_is_shown_and_made_up_for(site, memory, hold):
    memory.fail()
    release(site, hold)
    assert "Unable to contact" in Reconciler.objects.get().activity
    assert site.node("gpu1").status == "drained"
    memory.mend()
    site.settle(rounds=1)
    assert (memory.drained(), Reconciler.objects.get().activity) == ({}, "")


def test_it_writes_only_while_the_switch_is_on(site, memory):
    sources.edit(site.admin, site.source, settings={})
    holds.place(site.operator, site.node("gpu1"), "Repair")
    site.settle()
    assert memory.writes == []
    sources.edit(site.admin, site.source, settings={"drain": True})
    site.work()
    assert memory.drained() == {"gpu1": MARKER}


@pytest.mark.parametrize("seen_invalid", [True, False])
def test_a_hold_survives_an_invalid_registration(site, memory, hold, seen_invalid):
    memory.register("gpu1", TOO_FEW)
    if seen_invalid:
        site.settle()
        assert memory.drained() == {"gpu1": TOO_FEW}
        assert scheduler_state.foreign_drains(site.cluster.pk) == {}
    memory.register("gpu1")
    site.settle(rounds=1)
    assert memory.drained() == {"gpu1": MARKER}
    release(site, hold)
    assert memory.drained() == {}


def test_a_node_released_while_invalid_is_resumed_once_it_registers(site, memory, hold):
    memory.register("gpu1", TOO_FEW)
    release(site, hold)
    assert memory.drained() == {"gpu1": TOO_FEW}
    assert "restart its slurmd" in Drain.objects.get().trouble
    memory.register("gpu1")
    site.settle(rounds=2)
    assert (memory.drained(), Drain.objects.exists()) == ({}, False)


@pytest.mark.parametrize("theirs", ["bad fan", f"{TOO_FEW}, ask Bo", TOO_FEW])
@pytest.mark.parametrize("overwritten", [True, False])
def test_a_drain_of_an_invalid_node_is_theirs(site, memory, hold, theirs, overwritten):
    memory.register("gpu1", TOO_FEW)
    site.settle(rounds=1)
    memory.drain("gpu1", theirs)
    if overwritten:  # before Seatrial has seen their reason
        memory.register("gpu1", TOO_FEW)
    site.settle(rounds=1)
    memory.register("gpu1")
    release(site, hold)
    assert memory.drained() == {"gpu1": TOO_FEW if overwritten else theirs}


@pytest.mark.parametrize("seen", [True, False])
def test_an_invalid_registration_does_not_make_their_drain_ours(site, memory, hold, seen):
    memory.drain("gpu1", "bad fan")
    if seen:
        site.settle(rounds=1)
    memory.register("gpu1", TOO_FEW)
    site.work(later=timedelta(seconds=16) if seen else timedelta(minutes=3))
    memory.register("gpu1")
    release(site, hold)
    assert memory.drained() == {"gpu1": TOO_FEW}


@pytest.mark.parametrize("kind", [Hold.Kind.PERSON, Hold.Kind.QUARANTINE])
def test_operators_hear_of_outside_resumes_once_an_hour(site, memory, kind):
    for name in ("gpu1", "gpu2"):
        holds.place_own(site.node(name), kind, "Bad riser")
    site.settle(rounds=1)

    def resume(later):
        memory.resume("gpu1")
        memory.resume("gpu2")
        site.work(later=later)
        assert list(memory.drained()) == ["gpu1", "gpu2"]
        return Notice.objects.filter(event="outside_resume", team=None)

    notice = resume(timedelta(minutes=1)).get()
    assert notice.subject == "Resumed from outside: gpu[1-2]"
    assert "Bad riser" in notice.body
    assert resume(timedelta(minutes=1)).count() == 1
    assert resume(timedelta(hours=1)).count() == 2


def test_a_release_is_no_outside_resume(site, memory, hold):
    memory.resume("gpu1")
    release(site, hold)
    assert not Notice.objects.exists()
    assert not AuditEntry.objects.filter(action="scheduler.outside_resume").exists()


def test_a_retired_node_stays_drained_and_is_followed_again_once_it_is_back(site, memory, hold):
    retiring.retire(site.operator, [hold.asset], "Scrapped")
    site.poll()
    site.settle(rounds=2)
    assert (memory.drained(), site.held()) == ({"gpu1": MARKER}, [])
    retiring.bring_back(site.operator, [hold.asset])
    site.poll()
    site.settle(rounds=1)
    release(site, Hold.objects.active().get())
    assert memory.drained() == {}


def test_a_renamed_node_is_drained_and_resumed_under_the_schedulers_name(site, memory, hold):
    renaming.rename(site.operator, hold.asset, "a1")
    site.poll()
    release(site, hold)
    assert (memory.drained(), site.node("a1").status) == ({}, "in_service")
    holds.place(site.operator, site.node("a1"), "Again")
    site.settle(rounds=1)
    assert memory.drained() == {"gpu1": MARKER}


def test_a_held_node_that_slurm_renames_too_is_drained_under_its_new_name(site, memory, hold):
    renaming.rename(site.operator, hold.asset, "a1")
    del memory.nodes["gpu1"]
    memory.nodes["a1"] = Node()
    site.poll()
    site.settle(rounds=2)
    assert memory.drained() == {"a1": MARKER}


def test_a_release_does_not_resume_the_machine_that_has_taken_the_old_name(site, memory, hold):
    renaming.rename(site.operator, hold.asset, "spare1")
    holds.place(site.operator, Asset.objects.create(cluster=site.cluster, name="gpu1"), "New")
    site.poll()
    site.settle(rounds=1)
    assert [drain.asset.name for drain in Drain.objects.all()] == ["gpu1"]
    release(site, hold)
    assert memory.drained() == {"gpu1": MARKER}
