"""Withdrawing spreadsheets."""

import pytest

from seatrial.core.errors import Forbidden
from seatrial.inventory.models import Allocation, Asset, Pool, Rack
from seatrial.inventory.services import allocations, groups, nodes, withdrawals

FIRST = [
    "Team,Description\nRobotics,Arms\nVision,Sees",
    "Pool,Max out\nmain,3",
    "Node,Rack,Pool\ngpu[1-3],A1,main",
    "Pool,Driver\nmain,580.95.05",
    "Team,Nodes,From,Until\nRobotics,gpu1,2026-03-01,2026-06-01",
    "A device,A port,B device,B port\ngpu1,mlx5_0,leaf1,1",
]
SECOND = [
    "Team,Description\nRobotics,Legs",
    "Pool,Max out\nmain,-\nspare,1",
    "Node,Rack,Pool,NVLink domain\ngpu[2-4],B2,spare,nvl1",
    "Pool,Driver,Kernel\nmain,-,6.8.0-79-generic",
    "Team,Nodes,From,Until\nRobotics,gpu1,2026-03-01,2026-04-01",
    "A device,A port,B device,B port\ngpu2,mlx5_0,leaf1,1",
]


def places():
    return list(Asset.objects.values_list("name", "rack__name"))


@pytest.mark.slow
def test_each_sheet_puts_back_what_was_there(files):
    layers = [(text, files.everything(), files.bring(text)) for text in FIRST + SECOND]
    for text, before, imported in reversed(layers):
        assert files.everything() != before, text
        files.withdraw(imported)
        assert files.everything() == before, text


def test_the_corrected_sheet_keeps_all_but_the_typo(files):
    before = files.everything()
    typo = files.bring("Node,Rack\ngpu1,A1\ngpu22,A11")
    right = files.bring("Node,Rack\ngpu1,A1\ngpu2,A1")
    fates = files.withdraw(typo)
    assert (fates["removed", "node"], fates["removed", "rack"]) == (["gpu22"], ["A11"])
    assert places() == [("gpu1", "A1"), ("gpu2", "A1")]
    files.withdraw(right)
    assert files.everything() == before


def test_what_a_person_has_changed_since_stays(files, world):
    world.fleet("sim[1-2]", rack="A1")
    imported = files.bring("Node,Rack\nsim[1-2],B2")
    nodes.organise(world.operator, world.cluster, "sim2", rack="C3")
    assert files.withdraw(imported)["restored", "node"] == ["sim1: Rack B2 → A1"]
    assert places() == [("sim1", "A1"), ("sim2", "C3")]
    assert list(Rack.objects.values_list("name", flat=True)) == ["A1", "C3"]


def test_a_rack_that_has_been_removed_is_not_gone_back_to(files, world):
    world.fleet("sim1", rack="A1")
    imported = files.bring("Node,Rack\nsim1,B2")
    groups.remove(world.operator, Rack.objects.get(name="A1"))
    files.withdraw(imported)
    assert places() == [("sim1", None)]


def test_a_move_to_a_pool_takes_its_acceptance_hold_along(files, world):
    world.fleet("sim1")
    pool = Pool(cluster=world.cluster, name="strict")
    nodes.configure_pool(world.admin, pool, max_out=None, standards={}, acceptance_suite="quick")
    imported = files.bring("Node,Pool\nsim1,strict")
    assert world.held() == [("sim1", "acceptance")]
    files.withdraw(imported)
    assert (world.held(), world.node("sim1").pool.name) == ([], "main")


def test_an_end_is_not_moved_into_another_team_s_time(files, world):
    for text in FIRST:
        files.bring(text)
    shortened = files.bring(SECOND[4])
    ends_at = Allocation.objects.get().ends_at
    allocations.grant(world.admin, world.cluster, world.team, hosts="gpu1", starts_at=ends_at)
    files.withdraw(shortened)
    assert Allocation.objects.first().ends_at == ends_at
    assert "cannot be put back. Vision already has gpu1" in files.notes[0]


def test_it_takes_the_rights_that_importing_took(files, world):
    teams, limits, racks, standards = map(files.bring, FIRST[:4])
    for imported in (teams, limits, standards):
        with pytest.raises(Forbidden):
            withdrawals.withdraw(world.operator, imported)
        withdrawals.withdraw(world.admin, imported, dry_run=True)
    with pytest.raises(Forbidden):
        withdrawals.withdraw(world.admin, racks)
    withdrawals.withdraw(world.operator, racks)
