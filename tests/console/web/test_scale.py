"""What keeps pages as quick on a large fleet as on a small one. `make bench` has the times."""

import re
from collections import Counter
from datetime import timedelta
from itertools import combinations, product
from unittest.mock import patch

import pytest
from django.db import connection
from django.db.models.sql.compiler import SQLCompiler
from django.utils import timezone

from seatrial.inventory.api.nodes import GpuSerializer
from seatrial.inventory.ingest import record_versions
from seatrial.inventory.models import Asset, Device, Hold, SchedulerState, Version
from seatrial.inventory.models.assets import Status
from seatrial.inventory.selectors import hardware
from seatrial.inventory.selectors.fleet_totals import FleetTotals
from seatrial.inventory.services import holds, nodes
from seatrial.inventory.views import rack_map
from tests.world import GOOD, OLD


def queries(client, path):
    made = []

    def note(execute, sql, *rest):
        made.append(sql)
        return execute(sql, *rest)

    with connection.execute_wrapper(note):
        assert client.get(path, follow=True).status_code == 200
    return made


@pytest.fixture
def viewer(world, signed_in):
    return signed_in(world.viewer)


def test_no_list_reads_the_fleets_version_rows_and_no_serial_is_sought_by_scanning(world, viewer):
    world.fleet("gpu1")
    gpu = Device.objects.gpus().first()
    for path in ("/", "/gpus/", f"/gpus/?vbios={gpu.vbios}", "/api/v1/gpus/", "/api/v1/versions/"):
        assert not [sql for sql in queries(viewer, path) if "inventory_version" in sql], path
    assert gpu.serial in viewer.get("/gpus/", {"vbios": gpu.vbios}).text
    for identity in (gpu.serial, gpu.uid.upper()):
        assert viewer.get("/search/", {"q": identity}).url == f"/gpus/{gpu.pk}/"
        assert not [sql for sql in queries(viewer, f"/search/?q={identity}") if "LIKE" in sql]


def test_the_census_follows_the_version_rows(world):
    def agrees():
        rows = Version.objects.fitted().exclude(running="")
        stored = sorted(row[1:] for row in set(rows.values_list("asset", "component", "running")))
        in_use = FleetTotals.of(world.viewer).versions_in_use()
        counted = [(name, x.version) for name in in_use for x in in_use[name] for _ in range(x[1])]
        return sorted(counted) == stored

    world.fleet("a", gpus=1, vbios="old", team=world.team)
    b, c = world.fleet("b,c", gpus=1, driver=GOOD)
    assert agrees()
    assert FleetTotals.of(world.owner).running("driver") == [OLD]

    record_versions(b, {"bmc_firmware": "1.2"}, at=timezone.now())
    assert agrees()

    world.alter("b", gpus=world.machine("a").gpus)
    world.discover("b")
    assert agrees()
    assert "old" not in FleetTotals.of(world.viewer).running("vbios")

    world.alter("c", gpus=[])
    world.discover("c")
    nodes.retire_device(world.operator, c.devices.get(kind="gpu"), "Sent back")
    assert agrees()


def test_the_list_of_gpus_says_what_their_serializer_would(world, viewer):
    world.fleet("gpu1")
    Device.objects.gpus().filter(index=0).update(serial="", vbios="")
    expected = GpuSerializer(hardware.gpus(world.viewer), many=True).data
    assert viewer.read("gpus/")["results"] == expected
    assert (expected[0]["serial"], expected[0]["simulated"]) == (None, True)


def test_of_too_many_racks_the_troubled_ones_are_shown(world, viewer, monkeypatch):
    for name in "abc":
        (node,) = world.fleet(name, rack=f"rack-{name}", gpus=1)
    holds.place(world.operator, node, "Fan")
    assert "rack-b</option>" in viewer.get("/nodes/").text
    monkeypatch.setattr(rack_map, "MAX_NODE_TILES", 2)
    monkeypatch.setattr(rack_map, "MAX_RACK_TILES", 2)
    monkeypatch.setattr(hardware, "MAX_RACKS_IN_MENU", 2)

    page = viewer.get("/").text
    assert re.findall(r">(rack-\w)<", page) == ["rack-a", "rack-c"]
    assert all(words in page for words in ("1 of 1 held", "2 in service", "And 1 more rack,"))
    assert "</option>" not in "".join(re.findall(r"rack-.{10}", viewer.get("/nodes/").text))
    assert "rack-b</option>" in viewer.get("/nodes/?rack=rack-b").text


def test_a_list_fetches_one_page_of_rows_and_past_its_end_the_last(world, viewer, monkeypatch):
    world.fleet("gpu[1-3]", gpus=1)
    monkeypatch.setattr("seatrial.core.views.lists.PAGE_SIZE", 2)
    for path in ("/nodes/", "/gpus/"):
        in_order = [
            sql
            for sql in queries(viewer, path)
            if re.search(r'ORDER BY "inventory_(asset|device)"', sql)
        ]
        assert [sql.rpartition("LIMIT ")[2] for sql in in_order] == ["2"]
        assert "3–3 of 3" in viewer.get(path, {"page": 9}).text


def test_the_picture_counts_every_status_as_the_list_does(world):
    fleet = world.fleet("gpu[1-7]", gpus=1, rack="A1")
    holds.place(world.operator, fleet[0], "Fan")
    facts = [{"unreachable": "x"}, {"impairment": "x"}, {"observed_at": None}]
    for node, fact in zip(fleet[1:], facts, strict=False):
        Asset.objects.filter(pk=node.pk).update(**fact)
    SchedulerState.objects.create(asset=fleet[4], down=True, observed_at=timezone.now())
    listed = Counter(node.status for node in hardware.nodes(world.viewer))
    assert rack_map.draw(world.viewer).tally == listed
    assert len(listed) == 6


@pytest.mark.parametrize("gpus", [1, 8])
def test_the_busiest_pages_make_few_queries(world, viewer, with_token, gpus):
    (node,) = world.fleet("gpu1", gpus=gpus)
    gpu = node.devices.gpus().first()
    assert len(queries(viewer, f"/nodes/{node.pk}/")) == 13
    assert len(queries(viewer, f"/search/?q={gpu.serial}")) == 11
    assert len(queries(viewer, f"/gpus/?vbios={gpu.vbios}")) == 6
    assert len(queries(viewer, "/nodes/")) == 10
    assert len(queries(with_token(world.viewer), "/api/v1/gpus/")) == 4


def test_the_busiest_pages_build_little_sql_after_the_first_time(world, viewer, with_token):
    """What is left is a list's count and page, which have its filters."""
    (node,) = world.fleet("gpu1", gpus=1)
    gpu = node.devices.gpus().get()

    def built(client, path):
        client.get(path, follow=True)
        as_sql = SQLCompiler.as_sql
        with patch.object(SQLCompiler, "as_sql", autospec=True, side_effect=as_sql) as building:
            assert client.get(path, follow=True).status_code == 200
        return building.call_count

    assert built(viewer, f"/nodes/{node.pk}/") == 1  # its pool's standards
    assert built(viewer, f"/search/?q={gpu.serial}") == 0
    assert built(viewer, f"/gpus/?vbios={gpu.vbios}") == 2
    assert built(viewer, "/nodes/") == 3  # and the menu of teams
    assert built(with_token(world.viewer), "/api/v1/gpus/") == 2


def test_the_list_of_nodes_sorts_and_filters_by_what_it_reads_for_each_page(world, viewer):
    world.fleet("a", gpus=1, driver=GOOD, team=world.team)
    (b,) = world.fleet("b", gpus=1, driver=OLD)
    holds.place(world.operator, b, "Fan")

    def rows(**query):
        body = viewer.get("/nodes/", query).text.partition("<tbody>")[2].partition("</tbody>")[0]
        return [re.sub(r"<[^>]*>", " ", row).split() for row in body.splitlines()]

    first, second = rows()
    assert {"a", "service", "Vision", GOOD} <= set(first)
    assert {"b", "Held", OLD} <= set(second)
    assert rows(sort="driver") == rows(sort="status") == rows(sort="-name") == [second, first]
    assert rows(sort=["driver", ""]) == [second, first]
    assert rows(status="held") == [second]


def test_an_id_too_large_for_the_database_is_not_found(viewer):
    for path in ("nodes", "gpus"):
        assert viewer.get(f"/{path}/{2**70}/").status_code == 404


def test_a_nodes_page_works_out_the_status_that_the_list_has(world):
    now, long_ago = timezone.now(), timezone.now() - timedelta(days=2)
    facts = [{"retired_at": now}, {"unreachable": "x"}, {"impairment": "x"}]
    facts += [{}, {"observed_at": None}, {"observed_at": long_ago}]
    kinds = [(), *combinations(Hold.Kind, 1), (Hold.Kind.CHANGE, Hold.Kind.QUARANTINE)]
    states = [None, {}, {"down": True, "drained": True}, {"drained": True}]
    states += [{"observed_at": long_ago}]
    expected = {}
    for number, (fact, held, state) in enumerate(product(facts, kinds, states)):
        values = {"observed_at": now} | fact
        node = Asset.objects.create(cluster=world.cluster, name=f"n{number}", **values)
        Hold.objects.bulk_create(Hold(asset=node, kind=kind) for kind in held)
        listed = [] if state is None else [{"observed_at": now} | state]
        rows = [SchedulerState.objects.create(asset=node, **each) for each in listed]
        expected[node.pk] = node.status_given(held, rows)
    assert dict(Asset.all_objects.with_status().values_list("pk", "status")) == expected
    assert set(expected.values()) == set(Status)
