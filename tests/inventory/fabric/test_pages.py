import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from seatrial.console.demo import fleet
from seatrial.console.demo.layout import Layout
from seatrial.inventory.models import Asset, Link, PlannedLink
from seatrial.inventory.selectors.node_hardware import NodeHardware
from seatrial.inventory.services import allocations, cabling_plan
from seatrial.inventory.views.fabric import fabric_map, node_diagram
from tests.inventory.formats import SAMPLES


@pytest.fixture
def visit(client, world):
    def get(actor, path, **query):
        client.force_login(actor.user)
        answer = client.get(path, query, follow=True)
        assert answer.status_code == 200
        return answer

    return get


def test_the_list_filters_and_marks_what_its_filters_match(site, visit, client):
    site.fat_tree().plug("gpu1 mlx5_0", 1, "leaf0", 1, width=1)
    site.read()

    def found(**query):
        return visit(site.world.operator, "/api/v1/links/", **query).json()["count"]

    assert [found(finding=each) for each in ("narrow", "slow", "any", "none")] == [1, 0, 1, 9]
    assert (found(switch="leaf1"), found(q="gpu2 leaf1")) == (5, 1)
    page = visit(site.world.operator, "/fabric/links/", finding="narrow").text
    assert "1 of 4 lanes" in page
    assert 'class="pager"' in page

    assert client.post("/fabric/links/role/?finding=typo", {"role": "storage"}).status_code == 400
    client.post("/fabric/links/role/?switch=leaf1", {"role": "storage"})
    assert Link.objects.filter(chosen_role="storage").count() == 5


def test_an_owner_sees_a_cable_to_another_teams_node_but_not_whose_it_is(site, visit):
    world = site.world
    for name in ("mine", "zebra"):
        Asset.objects.create(cluster=world.cluster, name=name)
    allocations.grant(world.admin, world.cluster, world.team, hosts="mine")
    site.plug("zebra mlx5_0", 1, "leaf0", 1)
    site.read()
    site.plug("zebra mlx5_1", 1, "mine mlx5_1", 1)
    site.read()
    link, node = site.link("mine", "mlx5_1").pk, world.node("mine").pk

    for path in ("/fabric/links/", f"/fabric/links/{link}/", f"/nodes/{node}/", "/api/v1/links/"):
        assert "zebra" in visit(world.viewer, path).text
        text = visit(world.owner, path).text
        assert "Another host" in text
        assert "zebra" not in text
    assert "zebra" not in visit(world.owner, "/timeline/").text
    counts = [
        visit(world.owner, "/api/v1/links/", q=q).json()["count"] for q in ("", "zeb", "mine")
    ]
    assert counts == [1, 0, 1]


def test_the_diagram_has_each_gpu_and_adapter_under_its_switch(site):
    site.fleet("gpu1", gpus=8)
    site.fat_tree(nodes=1).read()
    gpus = site.world.machine("gpu1").model_dump()["gpus"]
    gpus[7]["present"] = False
    site.read_node("gpu1", gpus=gpus)

    drawn = node_diagram.draw(site.world.viewer, NodeHardware(site.world.node("gpu1")))

    assert [band.title[:11] for band in drawn.bands] == ["NUMA node 0", "NUMA node 1"]
    assert [box.text for box in drawn.boxes][-4:] == [
        *("PCIe switch", "GPU 6", "GPU 7 missing", "mlx5_3")
    ]
    assert {"leaf0 port 1", "leaf1 port 1", "×18", "Down"} <= {label.text for label in drawn.labels}
    assert drawn.bar.title == "NVSwitch"


def test_a_topology_matrix_alone_draws_a_node(site, visit):
    site.bring(SAMPLES["nvidia-smi-topo.txt"], node="gpu1")

    page = visit(site.world.viewer, f"/nodes/{site.world.node('gpu1').pk}/").text

    assert "NUMA node 0" in page
    assert "NVLink</text>" in page


def test_a_large_map_has_no_overlap_and_costs_no_more_queries(site, visit):
    def queries():
        with CaptureQueriesContext(connection) as made:
            visit(site.world.viewer, "/fabric/")
        return len(made)

    site.fat_tree().read()
    queries()  # the first sign-in takes more
    few = queries()
    site.fat_tree(nodes=3, rails=39).read()
    spine = Asset.objects.get(name="spine")

    (network,) = fabric_map.draw(site.world.viewer, focus=str(spine.pk))

    assert network.is_large
    assert len({(tile.x, tile.y) for tile in network.tiles}) == 40
    assert {tile.emphasis for tile in network.tiles} == {"chosen", "near"}
    assert queries() == few


def test_the_plan_is_set_through_the_api(site, client):
    site.fat_tree().read()
    client.force_login(site.world.operator.user)
    cable = {"a_name": "gpu1", "a_port": "mlx5_0", "b_name": "leaf0", "b_port": "1"}

    client.post("/api/v1/planned-links/replace/", {"cables": [cable]}, "application/json")
    assert cabling_plan.cables(site.world.cluster) == [cabling_plan.Cable(**cable)]
    assert client.get("/api/v1/links/totals/").json()["not_as_planned"] == 4

    client.post("/api/v1/planned-links/adopt/")
    assert PlannedLink.objects.filter(status="as_planned").count() == 10


def test_a_planned_cable_leads_to_the_links_of_its_ends(site, visit):
    site.fat_tree().read()
    operator = site.world.operator
    cabling_plan.replace(
        operator, site.world.cluster, [cabling_plan.Cable("gpu1", "mlx5_0", "leaf0", "1")]
    )

    page = visit(operator, "/fabric/plan/").text

    assert all(f'href="/fabric/links/?q={name}"' in page for name in ("gpu1", "leaf0"))


def test_the_dashboard_counts_no_switch_among_the_nodes_that_run_a_version(world, visit):
    for kind, component in (("node", "driver"), ("switch", "switch_firmware")):
        running = json.dumps([[component, f"{kind}-1.0"]])
        Asset.objects.create(cluster=world.cluster, name=kind, kind=kind, running_versions=running)

    page = visit(world.viewer, "/").text

    assert "node-1.0" in page
    assert "switch-1.0" not in page


def test_the_demo_has_its_planted_faults_and_no_others(site):
    fleet.build(site.world.operator, site.world.cluster, Layout(8), lambda words: None)

    assert sorted(site.findings()) == [
        ("gpu003 mlx5_3", "errors"),
        ("gpu004 mlx5_0", "not_as_planned"),
        ("gpu004 mlx5_0", "wrong_rail"),
        ("gpu004 mlx5_1", "not_as_planned"),
        ("gpu004 mlx5_1", "wrong_rail"),
        ("gpu006 mlx5_1", "narrow"),
        ("gpu006 mlx5_2", "flapping"),
        ("gpu008 GPU 5", "narrow"),
        ("leaf02 34", "slow"),
        ("leaf04 35", "down"),
    ]
    assert all(link.simulated for link in Link.objects.all())
