import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from seatrial.core.errors import Invalid
from seatrial.inventory import identity
from seatrial.inventory.corrections import renaming, retiring
from seatrial.inventory.models import Asset, Placement, Transport
from seatrial.inventory.services import nodes, snapshots


def test_case_and_domain_make_no_second_node_on_any_path(world, site):
    for name in ("gpu7", "GPU7", "gpu7.example.com"):
        assert site.smi(name, "a", "b").parts[0].node == "gpu7"
    site.slurm(**{"Gpu7.example.com": "IDLE"})
    assert not site.bring("node,rack\nGPU7.EXAMPLE.COM,a1\n").problems
    [node] = Asset.objects.all()
    assert (node.rack.name, node.scheduler_states.get().name) == ("a1", "Gpu7.example.com")
    assert (Placement.objects.count(), node.impairment) == (2, "")
    assert nodes.named(world.cluster, "GPU7,gpu7.example.com") == [node]
    assert site.node("gpu8") == site.node("GPU8.example.com", "gpu8")


def test_hardware_finds_its_node_under_any_name(site):
    site.smi("gpu7", "a", "b")
    [part] = site.smi("10.0.0.7", "a", "b").parts
    assert "10.0.0.7 is the machine that is known as gpu7." in part.notes
    assert site.node("gpu8") == site.node("other", "gpu8")
    assert site.names() == ["gpu7", "gpu8"]


@pytest.mark.parametrize("first", ["gpu7", "gpu7.east"])
def test_two_machines_with_one_short_name_stay_two(site, first):
    site.smi(first, "a", "b")
    site.smi("gpu7.west", "c", "d")
    assert site.names() == [first, "gpu7.west"]
    assert site.smi("GPU7", "c", "d").parts[0].node == "gpu7.west"
    assert Placement.objects.count() == 4


def test_a_name_that_fits_two_is_not_guessed(world, site):
    site.smi("gpu7.east", "a", "b")
    site.smi("gpu7.west", "c", "d")
    with pytest.raises(Invalid, match=r"gpu7 could be gpu7\.east or gpu7\.west"):
        nodes.named(world.cluster, "gpu7")
    assert "several nodes could have: gpu7" in site.slurm(gpu7="IDLE").notes[0]
    assert len(site.names()) == 2


def test_new_gpus_under_a_name_that_it_has_used_are_replacements(site):
    site.smi("gpu7", "a", "b")
    site.smi("gpu7.example.com", "a", "b")
    site.smi("gpu7.example.com", "c", "d")
    assert site.names() == ["gpu7"]


@pytest.mark.parametrize(
    ("before", "after"), [("ab", "ac"), ("a", "a"), ("abcd", "ab"), ("00", "00"), ("ff", "ff")]
)
def test_some_gpus_or_placeholders_do_not_make_one_machine(site, before, after):
    def report(uuids):
        gpus = site.snapshot("x", gpus=len(uuids)).gpus
        named = (f"GPU-{each * 8}" + each * n * (each in "0f") for n, each in enumerate(uuids))
        return [
            gpu.model_copy(update={"uuid": uuid}) for gpu, uuid in zip(gpus, named, strict=True)
        ]

    for name, uuids in (("gpu1", before), ("gpu2", after)):
        sent = site.snapshot(name, nics=None).model_copy(update={"gpus": report(uuids)})
        snapshots.receive(site.world.operator, site.world.cluster, [snapshots.Sent(name, sent)])
    assert site.names() == ["gpu1", "gpu2"]


def test_a_whole_board_may_move_to_another_machine(site):
    site.node("gpu1")
    # To one that is known, and to a new one whose adapters show that it is another.
    site.smi("gpu2", "a", "b")
    assert site.smi("gpu3", "c", "d").parts[0].node == "gpu3"
    assert site.smi("gpu3", "a", "b").parts[0].node == "gpu3"
    moved = site.snapshot("gpu4").model_copy(update={"gpus": site.snapshot("gpu1").gpus})
    snapshots.receive(site.world.operator, site.world.cluster, [snapshots.Sent("gpu4", moved)])
    assert site.names() == ["gpu1", "gpu2", "gpu3", "gpu4"]


def test_clones_of_one_image_stay_apart(site):
    for name in ("gpu1", "gpu2", "ubuntu"):
        site.node(name, hostname="ubuntu", epoch="same")
    assert site.names() == ["gpu1", "gpu2", "ubuntu"]


def test_discovery_finds_an_imported_node_and_keeps_the_name_that_answered(world, site):
    node = site.node("GPU7", "gpu7.example.com")
    world.fleet("gpu7.example.com")
    node.refresh_from_db()
    assert (site.names(), node.address) == (["GPU7"], "gpu7.example.com")
    assert node.transport == Transport.SIMULATED
    assert world.discover("GPU7").hosts.get().state == "read"


def test_the_queries_do_not_grow_with_the_names(world, site):
    def queries(number):
        names = [f"n{number}-{each}" for each in range(number)]
        Asset.objects.bulk_create(Asset(cluster=world.cluster, name=name) for name in names)
        asked = {f"{name}.example.com": identity.Hardware.of([f"GPU-{name}"]) for name in names}
        with CaptureQueriesContext(connection) as captured:
            found, _ = identity.NodeFinder(world.cluster, asked, asked).match()
        assert [node.name for node in found.values()] == names
        return len(captured)

    assert queries(2) == queries(50) >= queries(1001)


@pytest.mark.parametrize("is_listed", [False, True])
def test_one_card_does_not_join_two_machines_with_one_short_name(site, is_listed):
    site.smi("gpu7.east", "a", "b", "c", "d")
    if is_listed:
        site.bring("node,rack\ngpu7.west,a1\n")
    assert site.smi("gpu7.west", "a", "e", "1", "2").parts[0].node == "gpu7.west"


def test_one_machine_may_have_two_domains(site):
    site.smi("gpu7.ib", "a", "b")
    assert site.smi("gpu7.mgmt", "a", "b").parts[0].node == "gpu7.ib"


def test_two_known_nodes_may_swap_their_gpus(site):
    for name, uuids in (("g.east", "ab"), ("g.west", "cd"), ("g.east", "cd"), ("g.west", "ab")):
        assert site.smi(name, *uuids).parts[0].node == name
    assert [node.impairment for node in Asset.objects.all()] == ["", ""]


def test_a_retired_twin_does_not_swallow_the_reports_of_the_record_in_use(world, site):
    node, twin = site.node("gpu7"), site.twin("gpu7.example.com", "gpu7")
    retiring.retire(world.operator, [twin], "A duplicate")
    assert site.send("gpu7") == (node, "changed")


def test_a_node_that_can_be_reached_takes_its_gpus_back_from_a_twin(world, site):
    [node] = world.fleet("gpu7")
    site.twin("GPU7", "gpu7")
    host = world.discover("gpu7").hosts.get()
    assert (host.state, host.asset, node.devices.gpus().fitted().count()) == ("read", node, 2)


def test_a_renamed_node_with_a_new_board_is_known_by_its_adapters(world, site):
    node = renaming.rename(world.operator, site.node("gpu1"), "a1")
    assert site.node("gpu1", "a-new-board", nics=site.snapshot("gpu1").nics) == node
