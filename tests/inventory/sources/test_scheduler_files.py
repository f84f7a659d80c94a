import json
from datetime import timedelta

from django.utils import timezone

from seatrial.inventory.capacity import Capacity
from seatrial.inventory.models import Asset, SchedulerState, Transport
from seatrial.inventory.services import nodes, sources
from seatrial.inventory.services.file_imports import import_files


def store(world, text, **options):
    [result] = import_files(world.operator, world.cluster, [("f", text.encode)], **options)
    assert not result.problems
    return result.parts[0]


def slurm(**states):
    return "".join(f"NodeName={name} Gres=gpu:8 State={state}\n" for name, state in states.items())


def kubernetes(name, driver):
    labels = {"nvidia.com/cuda.driver-version.full": driver, "nvidia.com/gpu.count": "8"}
    return json.dumps({"kind": "Node", "metadata": {"name": name, "labels": labels}})


def test_a_drained_node_uses_up_its_pools_limit(world, add):
    store(world, slurm(gpu1="IDLE+DRAIN", gpu2="IDLE"))
    _, other = nodes.organise(world.operator, world.cluster, "gpu[1-2]", pool="main")
    nodes.configure_pool(world.admin, other.pool, max_out=1, standards={})
    assert "has 1 node out" in Capacity.read(world.cluster.pk).why_not([other])
    sources.remove(world.admin, add("slurm"))
    assert Capacity.read(world.cluster.pk).why_not([other]) is None


def test_an_older_file_overwrites_nothing_and_a_partial_one_forgets_nothing(world):
    store(world, slurm(gpu1="DOWN", gpu2="IDLE"))
    yesterday = timezone.now() - timedelta(days=1)
    assert store(world, slurm(gpu1="IDLE"), taken_at=yesterday).outcome == "outdated"
    assert [each.word for each in SchedulerState.objects.order_by("name")] == ["down", "idle"]


def test_old_news_looks_old(world, client):
    earlier = timezone.now() - timedelta(hours=2)
    store(world, slurm(gpu1="DOWN", gpu2="IDLE"), taken_at=earlier)
    store(world, slurm(gpu3="IDLE"))
    assert [world.node(f"gpu{n}").status for n in (1, 2, 3)] == ["down", "stale", "in_service"]
    client.force_login(world.viewer.user)
    pk = world.node("gpu1").pk
    assert "Stale</span> read" in client.get(f"/nodes/{pk}/").text
    assert client.get(f"/api/v1/nodes/{pk}/").json()["scheduler_states"][0]["stale"]


def test_labels_give_versions_only_where_the_probe_does_not(world):
    Asset.objects.create(cluster=world.cluster, name="probed", transport=Transport.SSH)
    for driver in ("570.1", "580.2"):
        store(world, kubernetes("probed.example.com", driver))
        part = store(world, kubernetes("other", driver))
    assert part.changes == ["~ other: Driver running: 570.1 → 580.2"]
    assert not world.node("probed").versions.exists()
    assert world.node("probed").scheduler_states.get().name == "probed.example.com"


def test_a_poll_of_many_nodes_takes_few_queries(world, django_assert_max_num_queries):
    text = slurm(**{f"gpu{n}": "IDLE OS=Linux 6.8.0" for n in range(60)})
    for _ in range(2):
        with django_assert_max_num_queries(55):  # fewer than one for each node
            store(world, text)


def test_a_real_scheduler_says_nothing_of_a_simulated_node(world):
    world.fleet("gpu1")
    assert "cannot be a real node's: gpu1" in store(world, slurm(gpu1="DOWN")).notes[0]
    assert world.node("gpu1").status == "in_service"
