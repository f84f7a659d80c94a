from functools import reduce
from operator import getitem

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from pydantic import ValidationError

from seatrial.core.actors import Actor
from seatrial.core.models import AuditEntry, Role
from seatrial.core.services import clusters
from seatrial.inventory.connectors.simulated.machine import Machine
from seatrial.inventory.connectors.simulated.wiring import SimulatedPort, Wiring
from seatrial.inventory.formats.snapshot import Neighbour, Snapshot
from seatrial.inventory.ingest import ingest
from seatrial.inventory.ingest.pushed import Pushed
from seatrial.inventory.ingest.report import FLEETING, GPU_READINGS
from seatrial.inventory.models import (
    Asset,
    Device,
    Event,
    Fault,
    Link,
    NodeLayout,
    Placement,
    Pool,
    Port,
    Setting,
    Version,
)
from seatrial.inventory.services import nodes
from tests.world import GOOD


def machines(*names):
    return [Machine.hgx(name, gpus=2) for name in names]


def entry(machine, **more):
    snapshot = machine.snapshot().model_dump(mode="json")
    return {"name": machine.name, "snapshot": snapshot, **more}


@pytest.fixture
def send(world, with_token):
    api = with_token(world.operator)

    def outcomes(*entries, **more):
        answer = api.call("post", "snapshots/", {"nodes": entries, **more})
        return [each["outcome"] for each in answer["results"]]

    return outcomes


def inventory():
    """Every stored value, with each related row named rather than numbered."""
    numbers = ("id", "cause_id")  # PostgreSQL does not roll these back
    return {
        model: sorted(
            [
                str(getattr(row, each.name))
                for each in model._meta.fields
                if each.name not in numbers
            ]
            for row in model.objects.all()
        )
        for model in (Asset, Device, Placement, Port, Link, Version, Setting, NodeLayout, Event)
    }


def test_a_batch_stores_what_reading_each_node_would(world, send):
    fleet, at = machines("a", "b", "c"), timezone.now()
    for number, machine in enumerate(fleet):
        machine.wiring = Wiring(management=Neighbour(chassis="02:01", port=f"swp{number}"))
    fleet[0].gpus[0].mig_mib = [20_000, 20_000]
    fleet[1].gpus[1].remap_failed = True
    snapshots = [machine.snapshot() for machine in fleet]
    with transaction.atomic():
        for each in snapshots:
            ingest(Asset.objects.create(cluster=world.cluster, name=each.hostname), each, at=at)
        one_by_one = inventory()
        transaction.set_rollback(True)

    entries = [{"name": x.hostname, "snapshot": x.model_dump(mode="json")} for x in snapshots]
    assert send(*entries, taken_at=at.isoformat()) == ["new"] * 3

    assert inventory() == one_by_one
    assert all(one_by_one.values())
    assert Device.objects.filter(kind="mig", parent__asset__name="a").count() == 2
    assert [fault.asset.name for fault in Fault.objects.all()] == ["b"]


def test_each_node_has_its_own_outcome_and_only_news_is_audited(world, send):
    same, upgraded, erring, late = machines("a", "b", "c", "d")
    send(entry(same, rack="A1"), entry(upgraded), entry(erring))
    upgraded.driver = GOOD
    erring.wiring.ports["mlx5_0"] = SimulatedPort(counters={"link_downed": 9})
    again = [entry(same, rack="A2"), entry(upgraded), entry(erring), entry(late, pool="p")]

    assert send(*again) == ["unchanged", "changed", "unchanged", "new"]
    assert (str(world.node("a").rack), str(world.node("d").pool)) == ("A2", "p")
    assert Link.objects.filter(a__asset__name="c").exclude(troubles={}).count() == 1

    before = timezone.now()
    assert send(*again) == ["unchanged"] * 4
    assert Asset.objects.filter(observed_at__gte=before).count() == 4
    assert send(entry(same, rack="A9"), taken_at="2020-01-01T00:00Z") == ["outdated"]
    assert str(world.node("a").rack) == "A2"
    lines = AuditEntry.objects.filter(action="snapshots.receive").order_by("pk")
    assert [(x.actor, x.data["new"], x.data["changed"]) for x in lines] == [
        ("operator", "a,b,c", ""),
        ("operator", "d", "b"),
    ]


def test_a_new_node_may_hold_a_gpu_that_was_in_another(world, send):
    old, new = machines("a", "b")
    send(entry(old))
    new.gpus[0] = old.gpus[0]
    send(entry(new))
    assert Device.objects.get(uid=old.gpus[0].uuid).asset.name == "b"
    assert "turned up in another node" in world.node("a").impairment


def test_a_new_node_waits_for_its_pools_acceptance_suite(world, send):
    pool = nodes.group_named(Pool, world.cluster, "p")
    nodes.configure_pool(world.admin, pool, max_out=None, standards={}, acceptance_suite="quick")
    send(entry(*machines("a"), pool="p"))
    assert world.held() == [("a", "acceptance")]


def test_what_is_wrong_is_named_and_nothing_is_stored(world, with_token):
    world.fleet("sim1")
    good, other = (entry(each) for each in machines("a", "b"))
    broken = other | {"snapshot": {"gpus": [{"pci_bus_id": "nowhere"}]}}
    for bad, status, words in (
        (broken, 400, "nodes: 1: snapshot: gpus.0.pci_bus_id: 'nowhere' is not a PCI address"),
        (other | {"snapshot": {"kind": "Node"}}, 400, "not what `seatrial snapshot --json`"),
        (other | {"name": "-oProxy"}, 400, "is not a host name"),
        (other | {"rack": "r" * 64}, 400, "at most 63"),
        (other | {"name": "a"}, 400, "A node can be given only once: a"),
        (good | {"name": "b"}, 400, "A GPU can be given only once"),
        (other | {"name": "sim1"}, 409, "sim1 is simulated"),
    ):
        body = {"nodes": [good, bad]}
        answer = with_token(world.operator).call("post", "snapshots/", body, expect=status)
        assert words in answer["detail"]
    assert [node.name for node in Asset.objects.nodes()] == ["sim1"]


def test_an_operator_cannot_take_a_gpu_from_a_cluster_that_is_not_theirs(world, send, with_token):
    ours = entry(*machines("a"))
    send(ours)
    elsewhere = clusters.create(Actor.shell(), "elsewhere")
    stranger = with_token(world.person("stranger", Role.OPERATOR, cluster=elsewhere))
    stranger.call("post", "snapshots/", {"nodes": [ours]}, expect=403)
    assert not elsewhere.assets.exists()


def test_repeats_cost_no_query_a_node_and_new_nodes_few(send):
    def queries(entries):
        with CaptureQueriesContext(connection) as made:
            send(*entries)
        return len(made)

    few, many = ([entry(each) for each in machines(*names)] for names in ("a", "bcde"))
    queries([entry(*machines("first"))])
    # Three each, and the statements into which SQLite cuts a long insert.
    assert queries(many) - queries(few) <= 3 * 6
    assert queries(many) == queries(few)


def test_a_repeat_is_not_validated_whole_although_its_readings_differ(world, send, monkeypatch):
    sent = entry(*machines("a"))
    send(sent)
    sent["snapshot"]["gpus"][0]["temperature_c"] = 71.5
    sent["snapshot"]["gpu_processes"] = [{"pid": 7}]
    validated, validate = [], Snapshot.model_validate
    monkeypatch.setattr(Snapshot, "model_validate", lambda x: validated.append(x) or validate(x))

    assert send(sent) == ["unchanged"]
    assert ["nics" in each for each in validated] == [False]

    # What it recognises is a document. Whether the node still matches is for the database to say.
    Version.objects.filter(component="driver").update(running="1.0")
    Asset.objects.update(report_digest="")
    assert send(sent) == ["changed"]
    assert Version.objects.get(component="driver").running == sent["snapshot"]["driver_version"]


@pytest.mark.parametrize(
    "place",
    [
        *([name] for name in FLEETING),
        *(["gpus", 1, name] for name in sorted(GPU_READINGS)),
        ["port_readings", 1, "counters"],
    ],
)
def test_a_repeat_with_a_bad_reading_is_refused_as_a_first_report_would_be(place):
    document = entry(*machines("a"))["snapshot"]
    Pushed.parse(document)
    reduce(getitem, place[:-1], document)[place[-1]] = [[]]
    with pytest.raises(ValidationError) as refusal:
        Pushed.parse(document)
    assert list(refusal.value.errors()[0]["loc"][: len(place)]) == place
