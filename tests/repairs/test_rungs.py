"""What a rung does around its reset, reboot or power cycle, on simulated hosts."""

from datetime import timedelta

import pytest

from seatrial.inventory.connectors.simulated.machine import SimulatedGpu
from seatrial.inventory.connectors.simulated.tuning import Tuning
from seatrial.repairs import services
from seatrial.repairs.models import Repair, RepairPolicy
from tests.changes.lab import SUITE
from tests.repairs.workshop import tried

pytestmark = pytest.mark.slow

AROUND = ("prepare", "restore")
BY_HAND = Tuning(peer_memory_at_boot=False)
MINUTES = timedelta(minutes=11)


def add_hook(shop, silence="simctl service stop health-check-$SEATRIAL_CHANGE", **more):
    steps = {
        "silence": [{"name": "Pause", "run": silence}],
        "restore": [{"name": "Resume", "run": "simctl service start health-check"}],
    }
    shop.add_to_library("hooks", {"version": 1, "name": "own", "simulated": True} | steps | more)


def steps(attempt):
    return list(attempt.steps.order_by("position").values_list("name", "status"))


def test_peer_memory_that_was_loaded_by_hand_is_loaded_after_each_boot(shop):
    shop.ready(tuning=BY_HAND)
    shop.xid(79, present=False, mended_by="power-cycle")
    shop.settle()
    repair = shop.settle(later=MINUTES)
    assert tried(repair) == [("reboot", "failed"), ("power_cycle", "passed")]
    assert shop.machine("gpu1").tuning.peer_memory


def test_peer_memory_is_loaded_after_the_vendors_own_boot(shop):
    shop.add_to_library("suites", SUITE | {"name": "quick"})
    shop.ready("gpu[1-4]", tuning=BY_HAND)
    slot = shop.machine("gpu1").gpus[0].slot
    shop.alter_gpu("gpu1", remap_failed=True)
    shop.discover("gpu1")
    repair = shop.settle()
    shop.lose_power("gpu1")
    shop.alter("gpu1", gpus=[SimulatedGpu.made_from("spare", slot)])
    shop.discover("gpu1")

    services.bring_back(shop.operator, repair)

    assert shop.settle().state == "back_in_service"
    assert shop.machine("gpu1").tuning.peer_memory


def test_a_mig_node_on_the_operators_driver_is_not_rebooted(shop):
    shop.ready(operator_has_driver=True)
    shop.xid(79, mig_mib=[20480, 20480])
    repair = shop.settle()
    assert (repair.state, tried(repair)) == ("waiting", [("reboot", "stopped")])
    assert "loads the driver too late" in repair.attempts.get().detail
    assert shop.done_to() == ["collect"]

    shop.alter("gpu1", operator_has_driver=False)
    services.allow(shop.operator, repair)
    shop.until("verifying")
    assert shop.done_to() == ["collect", "reboot"]
    assert shop.machine("gpu1").gpus[0].mig_mib == [20480, 20480]


def test_a_sites_hook_is_silenced_for_each_rung_and_restored_however_it_ends(shop):
    add_hook(shop)
    shop.ready(tuning=Tuning(peer_memory=False))
    shop.xid(119)
    shop.at("/reset", after=lambda: shop.wipe("gpu1"))

    repair = shop.settle()

    assert tried(repair) == [("reset", "failed"), ("reboot", "passed")]
    assert shop.done_to(also=AROUND)[1:] == [
        *("prepare", "reset", "restore"),
        *("prepare", "reboot", "restore"),
    ]
    assert steps(repair.attempts.first()) == [
        ("Pause", "succeeded"),
        ("Reset the GPUs", "lost"),
        ("Resume", "succeeded"),
    ]
    assert repair.attempts.first().steps.get(name="Pause").last_line.endswith(repair.reference)


def test_a_hook_that_cannot_be_silenced_or_read_costs_no_rung(shop):
    add_hook(shop, silence="simctl fail no")
    shop.ready(tuning=Tuning(peer_memory=False))
    shop.xid(119)
    repair = shop.settle()
    assert (repair.state, repair.next_rung) == ("waiting", "reset")
    assert shop.done_to(also=AROUND) == ["collect", "prepare", "restore"]

    add_hook(shop, clusters="not a list")
    services.allow(shop.operator, repair)
    assert "The hook own cannot be read" in shop.settle().note


def test_a_step_that_puts_nothing_back_asks_a_person_and_climbs_no_higher(shop):
    add_hook(shop, restore=[{"name": "Resume", "run": "simctl fail no"}])
    shop.ready()
    shop.xid(79)
    repair = shop.settle()
    assert (repair.next_rung, tried(repair)) == ("verify", [("reboot", "inconclusive")])
    assert "“Resume” did not succeed" in repair.note


def silenced_by_a_reboot(shop):
    shop.xid(79)
    shop.at("/reboot", after=lambda: shop.alter("gpu1", reachable=False))
    shop.settle()
    for _ in range(8):
        repair = shop.settle(later=MINUTES)
        if repair.state not in Repair.WORKING:
            return repair
    raise AssertionError(repair.activity)


def test_a_node_that_a_rung_silenced_has_its_power_cycled_unasked_and_then_its_hook_restored(shop):
    add_hook(shop)
    shop.ready(tuning=Tuning(peer_memory=False))
    repair = silenced_by_a_reboot(shop)
    assert tried(repair) == [("reboot", "failed"), ("power_cycle", "passed")]
    assert (repair.attempts.last().unseen, repair.attempts.last().allowed_by) == (True, "")
    assert shop.done_to(also=AROUND) == ["collect", "prepare", "reboot", "power_cycle", "restore"]


def test_that_it_was_empty_before_a_rung_does_not_outlast_a_freeze(shop):
    shop.ready()
    shop.xid(119, wrong_results=True, mended_by="reboot")
    repair = shop.sweep()
    while not repair.unseen:
        repair = shop.turn(later=timedelta(seconds=1))
    shop.freeze_for(timedelta(hours=1))
    shop.settle()
    shop.alter("gpu1", reachable=False)

    shop.settle(later=timedelta(hours=2))
    repair = shop.settle(later=MINUTES)

    assert (repair.state, repair.unseen) == ("waiting", True)
    assert shop.done_to() == ["collect", "reset"]


def test_a_simulated_node_needs_a_way_to_its_power_as_a_real_one_does(shop):
    shop.ready()
    RepairPolicy.objects.update(power_control="none")
    shop.xid(79, wrong_results=True)
    assert tried(shop.settle()) == [("reboot", "failed"), ("power_cycle", "passed_over")]
