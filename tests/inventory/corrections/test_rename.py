import pytest

from seatrial.changes.models import Baseline
from seatrial.changes.services import rollout_controls
from seatrial.core.errors import Conflict
from seatrial.core.models import AuditEntry
from seatrial.inventory.connectors.simulated.machine import Machine
from seatrial.inventory.corrections import renaming, retiring
from seatrial.inventory.models import Asset, PlannedLink, Transport
from seatrial.inventory.sources import bmcs
from seatrial.repairs import services as repairs
from tests.world import GOOD, OLD


def test_everything_follows_the_node_and_its_old_name_finds_it(world, site, api):
    node = site.node("gpu07")
    site.slurm(gpu07="IDLE")
    cable = PlannedLink.objects.create(cluster=world.cluster, a_name="GPU07", b_name="leaf1")
    renamed = api.call("patch", f"nodes/{node.pk}/", {"name": "h100-7"})
    assert (renamed["name"], renamed["address"], renamed["aliases"]) == ("h100-7", "", ["gpu07"])
    for query in ({"q": "gpu07"}, {"q": "gpu[07-08]"}, {"node": "gpu07"}):
        assert [each["id"] for each in api.read("nodes/", **query)["results"]] == [node.pk]
    assert "h100-7" in str(api.read("search/", q="gpu07"))
    site.slurm(gpu07="DOWN")
    assert site.node("gpu07") == node
    cable.refresh_from_db()
    assert (site.names(), cable.a_name) == (["h100-7"], "h100-7")
    assert node.scheduler_states.get().down
    assert AuditEntry.objects.get(action="node.rename").summary == "Renamed from gpu07 to h100-7"


def test_another_machine_may_take_the_old_name(world, site):
    old = site.node("gpu7")
    renaming.rename(world.operator, old, "spare1")
    assert site.node("gpu7", "a-new-machine") != old
    assert site.names() == ["gpu7", "spare1"]


def test_a_name_that_would_lead_to_another_node_is_refused(world, site, api):
    one, two = site.node("gpu1"), site.node("gpu2")
    site.slurm(gpu1="IDLE")

    def refusal(name, status=409):
        return str(api.call("patch", f"nodes/{two.pk}/", {"name": name}, expect=status))

    assert "merge them" in refusal("GPU1")
    assert "not a host name" in refusal("-oProxyCommand=x", 400)
    site.node("gpu1.example.com", "gpu1")
    assert "gpu1 reports as" in refusal("gpu1.example.com")
    renaming.rename(world.operator, one, "a1")
    assert "what its scheduler calls it" in refusal("gpu1")


def test_it_is_reached_as_before_until_a_person_says_otherwise(world, site):
    node = site.node("gpu1")
    node.transport = Transport.SSH
    node.save()
    assert renaming.rename(world.operator, node, "a1").reached_as == "gpu1"
    assert renaming.rename(world.operator, node, "a2").reached_as == "gpu1"
    assert renaming.rename(world.operator, node, address="").reached_as == "a2"


@pytest.mark.slow
def test_a_change_ends_before_a_rename_and_can_be_rolled_back_after(world, signed_in):
    node, control = world.fleet("gpu[1-2]")
    change = world.approved("gpu1", controls="gpu2", limits={"max_out": 2})
    for each, why in ((node, "is in CHG"), (control, "is a control of CHG")):
        with pytest.raises(Conflict, match=why):
            renaming.rename(world.operator, each, "a1")
    assert (world.work(change), world.machine("gpu1").driver) == ("completed", GOOD)
    renaming.rename(world.operator, node, "a1")
    retiring.retire(world.operator, [control], "Sold")
    assert Baseline.objects.filter(asset__name="a1").exists()
    rollout_controls.roll_back(world.operator, change, "Not wanted")
    client = signed_in(world.operator)
    for path in ("", "evidence/", "revisions/"):
        assert client.get(f"/changes/{change.pk}/{path}").status_code == 200
    assert (world.work(change), world.machine("gpu1").driver) == ("rolled_back", OLD)


def test_an_open_repair_refuses_it(world):
    [node] = world.fleet("gpu1")
    repair = repairs.open_repair(world.operator, node, "A fan")
    with pytest.raises(Conflict, match=repair.reference):
        renaming.rename(world.operator, node, "a1")


@pytest.mark.parametrize("is_listed", [False, True])
def test_its_old_name_stops_leading_to_it_once_another_machine_answers(world, is_listed):
    [old] = world.fleet("gpu1")
    renaming.rename(world.operator, old, "spare1")
    if is_listed:
        Asset.objects.create(cluster=world.cluster, name="gpu1")
    with world.host("gpu1").state() as state:
        state.machine = Machine.hgx("a-new-machine", gpus=2)
    assert world.discover("gpu1").hosts.get().state == "read"
    assert [node.reached_as for node in Asset.objects.nodes()] == ["gpu1", "spare1"]


def test_an_ip_address_does_not_choose_the_bmc(world):
    node = Asset.objects.create(cluster=world.cluster, name="gpu7", address="10.0.0.7")
    assert bmcs.own_address(node, "{name}-bmc{number}") == "gpu7-bmc7"
