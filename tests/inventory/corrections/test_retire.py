from datetime import timedelta

import pytest
from django.utils import timezone

from seatrial.changes.services import planning, rollout_controls
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict
from seatrial.core.services import clusters
from seatrial.incidents import services as incidents
from seatrial.inventory.corrections import retiring
from seatrial.inventory.faults.from_logs import observe_xids
from seatrial.inventory.formats.snapshot import Xid
from seatrial.inventory.models import Asset, Fault
from seatrial.inventory.services import holds
from seatrial.monitoring.models import Alert, AlertNode
from seatrial.repairs import services as repairs
from seatrial.repairs import states
from seatrial.repairs.models import Repair
from tests.world import GOOD, OLD

ODD_DRIVER = "535.183.01"
# Every page and list that says what the fleet is now.
CURRENT = [
    *("/", "/nodes/", "/gpus/", "/holds/", "/drift/", "/configuration/", "/pools/", "/metrics"),
    *("/faults/?open=true", "/fabric/links/", "/attention/", "/spreadsheets/racks.csv"),
    *("/spreadsheets/allocations.csv", "/api/v1/alerts/?open=true"),
    "/api/v1/allocations/?ended=false",
    *(f"/api/v1/{each}/" for each in ("nodes", "gpus", "nics", "versions", "drift", "holds")),
    *(f"/api/v1/{each}/" for each in ("links", "configuration", "host-settings", "layouts")),
    "/api/v1/failing-nodes/",
]


def break_gpu(node):
    xid = Xid(number=1, age_s=0, message="NVRM: Xid (PCI:0000:18:00): 48, pid=7, DBE")
    return observe_xids(node, [xid], at=timezone.now(), boot_id="1")[0]


def test_it_leaves_every_list_of_the_present_and_keeps_its_history(world, api, signed_in):
    world.fleet("gpu1")
    [node] = world.fleet("goner1", team=world.team, driver=ODD_DRIVER)
    holds.place(world.operator, node, "A fan")
    now = break_gpu(node).at
    alert = Alert.objects.create(
        cluster=world.cluster, rule="silent", simulated=True, opened_at=now
    )
    AlertNode.objects.create(alert=alert, asset=node, gpus=[], since=now)
    incident = incidents.open_incident(world.operator, title="Slow", nodes=[node])
    client = signed_in(world.operator)

    def showing_it():
        answers = {path: (api if path == "/metrics" else client).get(path) for path in CURRENT}
        assert {path for path, each in answers.items() if each.status_code != 200} == set()
        texts = {path: each.getvalue().decode() for path, each in answers.items()}
        return {path for path, text in texts.items() if "goner" in text or ODD_DRIVER in text}

    assert len(showing_it()) > 15
    retired = api.call("post", f"nodes/{node.pk}/retire/", {"reason": "Sold"})
    assert (retired["status"], retired["retired_reason"]) == ("retired", "Sold")
    assert showing_it() == set()
    assert 'seatrial_gpus{cluster="main"' in (metrics := api.get("/metrics").content.decode())
    assert 'state="present"} 2.0' in metrics
    for query in ({"status": "retired"}, {"retired": "true"}):
        assert [each["name"] for each in api.read("nodes/", **query)["results"]] == ["goner1"]
    assert api.read("nodes/", retired="")["count"] == 2
    assert "goner1" in str(api.read("search/", q="goner"))
    assert api.read(f"incidents/{incident.pk}/")["nodes"] == ["goner1"]
    assert api.read("events/", node="goner1")["count"] > 3
    page = client.get(f"/nodes/{node.pk}/").content.decode()
    assert all(each in page for each in ("Sold", "GPU 1", ODD_DRIVER, "Bring back"))


def test_it_comes_back_with_its_holds_faults_and_the_gpus_that_it_still_has(world, site, api):
    node = site.node("gpu1")
    holds.place(world.operator, node, "A fan")
    fault = break_gpu(node)
    retiring.retire(world.operator, [node], "Spare parts")
    taken = site.snapshot("gpu2").gpus[:1] + site.snapshot("gpu1").gpus[1:]
    sent = site.snapshot("gpu2").model_copy(update={"gpus": taken}).model_dump(mode="json")
    api.call("post", "snapshots/", {"nodes": [{"name": "gpu2", "snapshot": sent}]})
    back = api.call("post", f"nodes/{node.pk}/bring-back/")
    assert (back["status"], back["impairment"]) == ("held", "1 GPU missing")
    assert node.holds.active().get(reason="A fan").placed_by == world.operator.user
    assert fault in Fault.objects.open()
    assert node.devices.gpus().fitted().get().placements.filter(until=None).exists()
    api.call("post", f"nodes/{node.pk}/bring-back/", expect=409)


def test_a_report_is_noted_and_revives_nothing(world, site, api):
    node = site.node("gpu1")
    site.smi("gpu2", "a", "b")
    retiring.retire(world.operator, list(Asset.objects.all()), "Sold")
    site.slurm(gpu1="DOWN")
    assert api.read("attention/", kind="retired")["count"] == 0
    assert "whose node is retired: gpu1" in site.slurm(gpu1="IDLE").notes[0]
    assert api.read(f"nodes/{node.pk}/")["reported_again_by"] == "Slurm has it in service"
    assert site.send("renamed-meanwhile", "gpu1") == (node, "retired")
    assert site.smi("GPU2", "a", "b").parts[0].outcome == "retired"
    assert "gpu2 is retired" in site.bring("node,rack\ngpu2,a1\n").problems[0]
    assert (site.names(), Asset.objects.count()) == (["gpu1", "gpu2"], 0)
    assert node.events.filter(summary__startswith="It reports again").count() == 1
    assert api.read("attention/", kind="retired")["count"] == 2
    world.clock.move_to(timezone.now() + timedelta(days=2))
    assert api.read("attention/", kind="retired")["count"] == 0


def test_discovery_says_that_it_is_retired(world):
    [node] = world.fleet("gpu1")
    retiring.retire(world.operator, [node], "Sold")
    assert "gpu1 is retired" in world.discover("gpu1").hosts.get().message
    assert Asset.all_objects.get().reported_again_at


@pytest.mark.slow
def test_an_open_change_refuses_all_and_later_work_leaves_it_out(world, api):
    world.fleet("gpu[1-3]")
    change = world.approved("gpu[1-2]")
    given = {"hosts": "gpu[2-3]", "reason": "Sold"}
    assert f"gpu2 is in {change.reference}" in str(
        api.call("post", "nodes/retire/", given, expect=409)
    )
    assert (Asset.objects.count(), world.work(change)) == (3, "completed")
    api.call("post", "nodes/retire/", given)
    rollout_controls.roll_back(world.operator, change, "Not wanted")
    world.work(change)
    assert [world.machine(name).driver for name in ("gpu1", "gpu2")] == [OLD, GOOD]
    later = planning.create(world.operator, world.plan("gpu[1-3]"))
    assert planning.submit(world.operator, later).layout == [[["gpu1"]]]
    assert "gpu2" in str(api.call("post", "holds/", {"node": "gpu2", "reason": "x"}, expect=400))


def test_a_repair_at_work_refuses_it_and_one_that_waits_is_closed(world):
    [node] = world.fleet("gpu1")
    repair = repairs.open_repair(world.operator, node, "A fan")
    states.move(repair, Repair.State.REPAIRING)
    with pytest.raises(Conflict, match="is working on gpu1"):
        retiring.retire(world.operator, [node], "Scrapped")
    states.await_part(world.operator, repair, "")
    retiring.retire(world.operator, [node], "Scrapped")
    world.work(later=timedelta(minutes=5))
    assert (Repair.objects.get().state, world.held()) == ("closed", [])


def test_a_hold_that_a_retirement_overtakes_is_refused(world, site):
    node = site.node("gpu1")
    retiring.retire(world.operator, [node], "Sold")
    with pytest.raises(Conflict, match="gpu1 is retired"):
        holds.place(world.operator, node, "A fan")


def test_it_may_join_another_cluster_and_then_cannot_be_in_both(world):
    [node] = world.fleet("gpu1")
    retiring.retire(world.operator, [node], "Moved")
    west = clusters.create(Actor.shell(), "west")
    assert world.discover("gpu1", cluster=west).hosts.get().state == "read"
    with pytest.raises(Conflict, match="in use as another node"):
        retiring.bring_back(world.operator, [node])
