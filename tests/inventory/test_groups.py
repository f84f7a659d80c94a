"""Renaming and removing racks and pools, and checking a pool's standard."""

import pytest

from seatrial.changes.services import planning
from seatrial.core.errors import Conflict, Invalid
from seatrial.core.models import AuditEntry
from seatrial.inventory.models import Asset, Pool, Rack, Standard, Version
from seatrial.inventory.services import allocations, groups, nodes
from seatrial.inventory.services.file_imports import import_files


@pytest.fixture
def pool(world):
    world.fleet("gpu[1-2]", rack="7")
    return Pool.objects.get()


def set_standard(world, pool, **standards):
    nodes.configure_pool(world.admin, pool, max_out=None, standards=standards)


def test_a_rename_keeps_the_nodes_and_reaches_the_plans(world, pool):
    change = planning.create(world.operator, world.plan("", targets={"pool": "main", "rack": "7"}))
    groups.rename(world.operator, pool, " training ")
    groups.rename(world.operator, Rack.objects.get(), "A7")
    change.refresh_from_db()
    assert (change.plan.targets.pool, change.plan.targets.rack) == ("training", "A7")
    planning.submit(world.operator, change)
    assert change.targets.count() == 2
    summary = AuditEntry.objects.get(action="pool.rename").summary
    assert summary == "Renamed the pool main to training"


def test_a_rename_is_refused_for_a_taken_name_or_a_submitted_staging_pool(world, pool):
    world.fleet("try1", pool="Staging")
    with pytest.raises(Conflict, match="already a pool named Staging"):
        groups.rename(world.operator, pool, "staging")
    change = planning.create(world.operator, world.plan("gpu1", staging_pool="Staging"))
    planning.submit(world.operator, change)
    with pytest.raises(Conflict, match=f"{change.reference} was submitted with Staging"):
        groups.rename(world.operator, Pool.objects.get(name="Staging"), "canary")


def test_a_removal_names_everything_that_uses_it(world, pool, signed_in):
    allocations.grant(world.admin, world.cluster, world.team, pool="main", gpu_quota=2)
    change = planning.create(world.operator, world.plan("", targets={"pool": "main"}))
    page = signed_in(world.operator).get(f"/pools/{pool.pk}/remove/").text
    with pytest.raises(Conflict) as refusal:
        groups.remove(world.operator, pool)
    for words in ("2 nodes: gpu[1-2]", change.reference, "quotas of Vision"):
        assert words in str(refusal.value)
        assert words in page


def test_a_discovery_and_a_retired_node_do_not_keep_a_rack(world, pool, with_token):
    nodes.organise(world.operator, world.cluster, "gpu1", rack="8")
    Asset.objects.filter(name="gpu2").update(retired_at=world.node("gpu2").observed_at)
    rack = Rack.objects.get(name="7")
    assert with_token(world.operator).delete(f"/api/v1/racks/{rack.pk}/").status_code == 204
    assert list(Rack.objects.values_list("name", flat=True)) == ["8"]


@pytest.mark.parametrize(
    ("standards", "cause"),
    [
        ({"driver": "banana"}, "“banana” is not a version"),
        ({"driver": "580"}, "Give all of it"),
        ({"driver": "580.95.05, 470.256.02"}, r"gpu\[1-2\] cannot run 470.256.02. .* needs driver"),
        ({"kernel": "latest"}, "kernel: “latest” is not a version"),
        ({"nic_firmware": ">=28.39"}, "is not a version"),
    ],
)
def test_a_standard_that_no_node_could_meet_is_refused(world, pool, standards, cause):
    with pytest.raises(Invalid, match=cause):
        set_standard(world, pool, **standards)
    assert not Standard.objects.exists()


def test_a_driver_that_has_dropped_the_gpus_is_refused(world, pool):
    Asset.objects.filter(name="gpu2").update(gpu_model="Tesla V100-SXM2-32GB")
    with pytest.raises(Invalid, match=r"gpu2 cannot run 595\.45\.04\. R580 is the last branch"):
        set_standard(world, pool, driver="595.45.04")


def test_what_nodes_report_is_a_version_and_an_old_standard_stops_no_edit(world, pool):
    Version.objects.filter(component="os").update(running="Arch Linux")
    Standard.objects.create(pool=pool, component="driver", desired="banana")
    set_standard(world, pool, driver="banana", os="Arch Linux", image="gpu-prod")
    assert Standard.objects.count() == 3


def test_the_page_the_api_and_a_sheet_all_check(world, pool, signed_in, with_token):
    page = signed_in(world.admin).post(f"/pools/{pool.pk}/", {"driver": "banana"})
    assert "is not a version" in page.text
    body = {"max_out": None, "standards": {"driver": "banana"}}
    with_token(world.admin).call("put", f"pools/{pool.pk}/", body, expect=400)
    sheet = [("s.csv", lambda: b"Pool,Driver\nmain,banana")]
    [result] = import_files(world.person("both", "admin", "operator"), world.cluster, sheet)
    assert result.problems[0].startswith("Row 2, column B (Driver): “banana” is not a version")
    assert not Standard.objects.exists()
