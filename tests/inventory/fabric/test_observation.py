"""Believing what the fabric and its nodes say, in whatever order they say it."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from seatrial.core.errors import Invalid
from seatrial.inventory.corrections import retiring
from seatrial.inventory.fabric import link_roles, port_names
from seatrial.inventory.history import states
from seatrial.inventory.ingest import IngestResult, ingest
from seatrial.inventory.models import Asset, Link, Port, Switch
from seatrial.inventory.selectors import hardware
from seatrial.inventory.services import discovery
from tests.inventory.formats import SAMPLES


def writes(queries):
    return [each["sql"].split()[:2] for each in queries if each["sql"].startswith(("I", "U", "D"))]


def test_a_cable_that_disappears_is_down_and_is_the_same_link_when_it_returns(site):
    site.fat_tree().read()
    link, cable = site.link("leaf0", "2"), site.cables.pop(("leaf0", 2))
    site.read()

    assert list(site.findings()) == [("gpu2 mlx5_0", "down")]

    site.cables["leaf0", 2] = cable
    site.read()

    assert (site.link("leaf0", "2"), site.findings()) == (link, {})
    assert site.timeline("leaf0") == [
        "port 2 to gpu2 mlx5_0: up → down",
        "port 2 to gpu2 mlx5_0: down → up",
    ]


def test_an_unchanged_report_only_dates_its_switches(site):
    site.fat_tree().read()

    with CaptureQueriesContext(connection) as queries:
        site.read()

    assert writes(queries) == [["UPDATE", '"inventory_asset"']]


def test_a_partial_view_and_another_subnet_leave_the_rest_alone(site):
    site.fat_tree().read()
    site.cables = {("leaf0", 1): site.cables["leaf0", 1]}
    site.read(site.view(whole=False))
    site.cables = {("store", 1): ("nas1 mlx5_0", 1, 4, "HDR")}
    site.read()

    assert site.states() == ["up"] * 11


def test_an_older_report_overwrites_nothing_even_where_the_newer_changed_nothing(site):
    site.fat_tree().read()
    site.read()
    between = timezone.now() - timedelta(seconds=30)
    del site.cables["leaf0", 1]
    site.plug("gpu2 mlx5_0", 1, "leaf0", 2, speed="HDR")
    site.plug("gpu9 mlx5_0", 1, "leaf0", 9)

    assert site.read(at=between).outdated
    assert (site.states(), site.findings(), site.timeline("leaf0")) == (["up"] * 10, {}, [])


def test_a_moved_cable_is_a_new_link(site):
    site.fat_tree().read()
    site.cables["leaf0", 9] = site.cables.pop(("leaf0", 2))
    site.read()

    assert site.states() == ["removed"] + ["up"] * 10
    assert site.timeline("leaf0") == [
        "port 9 to gpu2 mlx5_0: connected",
        "port 2 to gpu2 mlx5_0: recabled",
    ]


def test_the_links_of_a_switch_that_vanishes_are_not_taken_to_be_up(site):
    whole = dict(site.fat_tree().cables)
    site.read()
    site.cables = {end: cable for end, cable in whole.items() if end[0] != "leaf1"}
    site.read()

    assert site.states() == ["down"] + ["unknown"] * 4 + ["up"] * 5
    assert Asset.objects.get(name="leaf1").unreachable

    site.cables = whole
    site.read()

    assert site.states() == ["up"] * 10
    assert not Asset.objects.get(name="leaf1").unreachable


def test_a_replaced_switch_keeps_its_name_and_links_but_a_namesake_does_not(site):
    site.fat_tree().read()
    site.guids["leaf0"] = "0x00000000000000ff"
    site.read()

    assert (Switch.objects.count(), site.states()) == (3, ["up"] * 10)
    assert site.timeline("leaf0")[0].startswith("Replaced: GUID")

    site.guids["leaf0"], site.cables = "0x00000000000000fe", {}
    site.plug("nas1 mlx5_0", 1, "leaf0", 1)
    site.read()

    assert site.link("nas1", "mlx5_0").b.owner_name == "leaf0-00000000000000fe"


@pytest.mark.parametrize("node_first", [True, False])
def test_an_adapter_is_matched_by_guid_whichever_is_seen_first(site, node_first):
    site.fleet("gpu1")
    site.guids["MT4129 ConnectX7   Mellanox Technologies"] = site.guids["gpu1 mlx5_2"]
    site.plug("MT4129 ConnectX7   Mellanox Technologies", 1, "leaf0", 1)
    if not node_first:
        Link.objects.all().delete()
        Port.objects.all().delete()
        Asset.objects.update(report_digest="")
    site.read()
    site.read_node("gpu1")

    link = site.link("leaf0", "1")
    assert (link.a.asset.name, link.a.device.label) == ("gpu1", "mlx5_2")
    assert Link.objects.filter(medium="infiniband").count() == 4


def test_an_adapter_is_matched_by_description_to_a_real_node_that_comes_later(site):
    site.world.fleet("gpu2")
    site.fat_tree().read()
    node = Asset.objects.create(cluster=site.world.cluster, name="GPU1")
    link_roles.sweep()

    assert site.link("leaf0", "1").a.asset == node
    assert site.link("leaf0", "2").a.asset is None


def test_the_node_and_the_fabric_each_correct_the_other_if_newer(site):
    site.fleet("gpu[1-4]")
    site.fat_tree().read()
    earlier = site.view()
    site.read_node("gpu1", ports_down=[0])
    site.read(earlier, at=timezone.now() - timedelta(seconds=1))

    assert site.link("leaf0", "1").state == "down"
    assert site.timeline("leaf0") == ["port 1 to gpu1 mlx5_0: up → down"]

    del site.cables["leaf0", 2]
    site.read()
    assert (site.link("leaf0", "1").state, site.link("leaf0", "2").state) == ("up", "down")

    site.read_node("gpu2")  # the very same report as its last
    assert site.link("leaf0", "2").state == "up"


def test_counters_do_not_make_a_report_look_changed(site):
    (node,) = site.world.fleet("gpu1")
    site.world.alter("gpu1", wiring={"ports": {"mlx5_0": {"counters": {"symbol_error": 3}}}})

    snapshot = site.world.machine("gpu1").snapshot()

    assert ingest(node, snapshot, at=timezone.now()) is IngestResult.UNCHANGED
    assert site.link("gpu1", "mlx5_0").a.counters == {"symbol_error": 3}


def test_lldp_gives_ethernet_switches_and_shows_recabling(site):
    def to(port):
        return {"management": {"chassis": "02:aa", "name": "tor1.example", "port": port}}

    site.world.fleet("gpu1", wiring=to("swp1"))
    site.world.fleet("gpu2", wiring=to("swp2"))
    site.read_node("gpu1", wiring=to("swp9"))
    link_roles.sweep()

    link = site.link("gpu1", "eno1")
    assert (str(link), link.role) == ("gpu1 eno1 to tor1 swp9", "management")
    assert [(str(each), each.asset.simulated) for each in Switch.objects.all()] == [("tor1", True)]
    assert site.timeline("gpu1") == ["eno1: recabled from tor1 swp1 to tor1 swp9"]


def test_a_switch_is_not_a_node(site):
    site.fat_tree().read()

    assert not hardware.nodes(site.world.viewer)
    with pytest.raises(Invalid, match="leaf0 is a switch"):
        discovery.discover(site.world.operator, site.world.cluster, "leaf0")


@pytest.mark.parametrize("name", ["ibstat.txt", "nvidia-smi-nvlink.txt", "nvidia-smi-topo.txt"])
def test_a_nodes_file_changes_it_once_and_an_older_one_never(site, name):
    text = SAMPLES[name]

    assert site.bring(text, node="gpu1").changes[1:]
    assert not site.bring(text, node="gpu1").changes
    assert Link.objects.exists() or Asset.objects.get().layout.seats
    if name != "nvidia-smi-nvlink.txt":  # there, the date of an undated file is only a guess
        older = site.bring(text, node="gpu1", taken_at=timezone.now() - timedelta(days=1))
        assert older.outcome == "outdated"


@pytest.mark.parametrize(
    ("description", "as_adapter", "as_switch"),
    [
        ("GPU1.example HCA-2", ("gpu1.example", "HCA-2"), ""),
        ("gpu1 ibp24s0", ("gpu1", "ibp24s0"), ""),
        ("localhost mlx5_0", ("", ""), ""),
        ("Quantum Mellanox Technologies", ("", ""), ""),
        ("MF0;leaf-1:MQM9700/U1", ("", ""), "leaf-1"),
        ("MF0;core:MCS8500/L01/U1", ("", ""), "core-L01"),
    ],
)
def test_descriptions_give_names(description, as_adapter, as_switch):
    assert (port_names.of_adapter(description), port_names.of_switch(description)) == (
        as_adapter,
        as_switch,
    )


def test_a_real_leaf_and_spine_fabric(site, corpus):
    site.bring((corpus / "ibnetdiscover/ndr-leaf-spine.txt").read_text())

    tiers = {
        (str(switch).rstrip("0123456789"), switch.tier_name) for switch in Switch.objects.all()
    }
    assert tiers == {("leaf", "Leaf"), ("spine", "Spine")}
    assert not Port.objects.filter(number=65).exists()  # SHARP's engine is no cable
    assert [kind for _, kind in site.findings()] == ["wrong_rail"] * 2  # one node's, swapped


def test_links_are_compared_between_nodes_and_between_times(site):
    def differing(*names, **times):
        lines = states.compare(site.world.viewer, *names, **times).lines
        return {each.label: (each.left, each.right) for each in lines if each.differs}

    site.fleet("gpu[1-2]", gpus=1)
    site.fat_tree(nodes=2).read()
    before = timezone.now()
    site.plug("gpu1 mlx5_0", 1, "leaf0", 1, width=2)
    site.cables["leaf1", 9] = site.cables.pop(("leaf1", 1))
    site.read()

    assert differing("gpu1", "gpu2") == {"mlx5_0": ("200 Gbit/s (2x)", "400 Gbit/s (4x)")}
    assert differing("gpu1", left_at=before) == {
        "mlx5_0": ("400 Gbit/s (4x)", "200 Gbit/s (2x)"),
        "mlx5_1 leads to": ("leaf1 port 1", "leaf1 port 9"),
    }


def test_a_retired_nodes_cable_is_a_sign_of_life_and_no_link(site, world):
    site.fleet("gpu1")
    site.fat_tree(nodes=1, rails=1).read()
    [node] = retiring.retire(world.operator, list(Asset.objects.nodes()), "Sold")
    site.read()

    assert Asset.all_objects.get(pk=node.pk).reported_again_by == "its adapter is up in the fabric"
    assert not Link.objects.at(node).current().exists()
