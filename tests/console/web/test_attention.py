import re
from datetime import timedelta
from html import escape

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from seatrial.capacity.services import capacity_requests
from seatrial.changes.engine import rollout
from seatrial.changes.models import Change
from seatrial.changes.services import approval, policy, rollout_controls
from seatrial.console.attention import KINDS, AttentionList
from seatrial.core.actors import Actor
from seatrial.core.attention import Severity
from seatrial.core.models import Role
from seatrial.core.services import clusters, people
from seatrial.inventory.faults import automatic_holds
from seatrial.inventory.models import HoldPolicy, Source
from seatrial.inventory.services import sources
from tests.changes.conftest import lab  # noqa: F401
from tests.console.web.test_pages import MARKUP, words
from tests.inventory.bulletins import bring, bulletin


@pytest.fixture
def world(lab):  # noqa: F811
    return lab


def items(actor, kind=""):
    return [entry.item for entry in AttentionList(actor, kind)[:]]


def kinds(actor):
    return [entry.kind.name for entry in AttentionList(actor)[:]]


def ask(world, cluster="main", reason="Training"):
    return capacity_requests.ask(Actor.shell(), world.team, cluster=cluster, gpus=8, reason=reason)


def one_of_each(world, name):
    """In a new cluster. The states are set by hand, and later tests reach them by the engine."""
    cluster, now = clusters.create(Actor.shell(), name), timezone.now()
    node, other, third = world.fleet(f"{name},{name}[2-3]", cluster=cluster)

    def change(**fields):
        made = world.submitted(name, cluster=name)
        Change.objects.filter(pk=made.pk).update(**{"needs_approval": False} | fields)
        return made

    ask(world, name)
    change(needs_approval=True)
    change(state="completed", needs_review=True, ended_at=now)
    change(state="approved", waiting_for=rollout.BLOCKED, waiting_since=now)
    change(state="paused").units.update(phase="undecided", deadline=now + timedelta(hours=1))
    source = sources.add(world.admin, cluster, "slurm")
    Source.objects.filter(pk=source.pk).update(error="No answer", failing_since=now)
    HoldPolicy.objects.update_or_create(
        cluster=cluster, defaults={"enabled": True, "tripped_at": now, "unasked": True}
    )
    node.repairs.create(state="waiting", next_rung="reboot")
    other.repairs.create(state="awaiting_part", next_rung="vendor", ticket="RMA-1")
    third.repairs.create(state="draining", state_since=now - timedelta(days=2))
    node.faults.create(severity="critical", at=now, last_at=now, hold_decision="Not held")
    bring(world, bulletin("1", {"CVE-0000-0001": (7.8, ["570.195.03"])}), cluster=cluster)
    cluster.assets.create(name="sold", retired_at=now, reported_again_at=now)
    for twin in ("twin", "TWIN"):
        cluster.assets.create(name=twin)
    return cluster


def test_the_kinds_are_in_order_of_severity():
    ranks = [list(Severity).index(kind.severity) for kind in KINDS]
    assert ranks == sorted(ranks)
    assert len({kind.name for kind in KINDS}) == len(KINDS)


def test_each_role_has_what_it_may_act_on_and_only_in_its_clusters(world, signed_in):
    east = one_of_each(world, "east")
    everyone = (Role.OPERATOR, Role.APPROVER, Role.ADMIN)
    elsewhere = world.person("elsewhere", *everyone, cluster=world.cluster)
    people.grant_role(Actor.shell(), elsewhere.user, Role.VIEWER)
    there = world.person("there", *everyone, cluster=east)

    assert kinds(world.operator) == [
        *("breaker", "decision", "unheld", "repair", "paused", "blocked", "slow-repair"),
        *("source", "exposure", "holds", "retired", "twins", "capacity", "vendor"),
    ]
    assert kinds(world.approver) == ["approval", "review"]
    assert kinds(world.admin) == ["source", "capacity"]
    assert kinds(world.viewer) == kinds(world.owner) == kinds(Actor.of(elsewhere.user)) == []
    assert kinds(there) == [kind.name for kind in KINDS]
    client = signed_in(there)
    assert {client.get(item.url).status_code for item in items(there)} == {200}


def test_more_items_take_no_more_queries(world, signed_in):
    client = signed_in(world.person("all", Role.OPERATOR, Role.APPROVER))

    def queries():
        with CaptureQueriesContext(connection) as made:
            found = client.read("attention/")["results"]
        return len(found), len(made)

    one_of_each(world, "east")
    few, few_queries = queries()
    one_of_each(world, "west")
    assert queries() == (2 * few, few_queries)


def test_a_change_is_listed_for_whoever_has_its_next_step(world):
    world.fleet("gpu[1-2]")
    change = world.submitted("gpu[1-2]", title="New driver")
    named = f"{change.reference} “New driver”"
    assert [item.sentence for item in items(world.approver)] == [
        f"{named} waits for your approval."
    ]
    people.grant_role(Actor.shell(), world.operator.user, Role.APPROVER)
    assert kinds(Actor.of(world.operator.user)) == []

    approval.approve(world.approver, change, revision=1)
    world.stop_at(change, "gpu1", "verifying")
    assert kinds(world.approver) == kinds(world.operator) == []

    world.alter_gpu("gpu1", throttled=True)
    world.work()
    world.clock.move_to(timezone.now() + timedelta(minutes=5), tick=False)
    rollout_controls.pause(world.operator, change, "Lunch")
    decision, paused = items(world.operator)
    unit = change.units.get(name="gpu1")
    assert decision.sentence == f"gpu1 is inconclusive in {named}, and stays out of service."
    assert (decision.since, decision.deadline) == (unit.since, unit.deadline)
    assert decision.url == f"/changes/{change.pk}/?node=gpu1"
    assert (paused.detail, paused.since) == ("Paused by operator: Lunch", timezone.now())

    rollout_controls.decide(world.operator, unit, "retry")
    rollout_controls.resume(world.operator, change)
    assert kinds(world.operator) == []


def test_a_lapsed_approval_goes_to_an_approver_and_then_back_to_the_operator(world):
    world.fleet("gpu[1-2]")
    change, second = world.approved("gpu[1-2]"), world.person("second", Role.APPROVER)
    world.stop_at(change, "gpu1", "applying")
    people.revoke_role(Actor.shell(), world.approver.user.grants.get())
    assert world.work(change) == "paused"
    assert (kinds(second), kinds(world.operator)) == (["approval"], [])

    approval.approve(second, change, revision=1)
    assert (kinds(second), kinds(world.operator)) == ([], ["paused"])


def test_a_blocked_change_says_why(world):
    world.fleet("gpu1")
    world.approved("gpu1")
    world.alter("gpu1", kernel_installed="6.8.0-99-generic")
    world.discover("gpu1")
    world.work()

    (item,) = items(world.operator)
    assert item.sentence.endswith("is approved, but cannot start.")
    assert "gpu1" in item.detail


def test_an_owner_has_their_approvals_on_their_home_with_emergencies_first(world, signed_in):
    world.fleet("gpu[1-2]", team=world.team)
    for risk in policy.of(world.cluster):
        policy.configure(world.admin, world.cluster, risk, approvers=1, owners_must_agree=True)
    world.submitted("gpu1", title="Routine")
    world.submitted("gpu2", title="Urgent", emergency="A hole in the driver")

    assert ["Urgent" in item.sentence for item in items(world.approver)] == [True, False]
    home = words(signed_in(world.owner).get("/"))
    assert "Needs attention 1 Approval" in home
    assert "“Routine” needs your agreement, as an owner" in home


def test_a_source_is_listed_once_it_is_stale_and_a_viewer_is_still_told(world, signed_in):
    sources.add(world.admin, world.cluster, "slurm")
    assert kinds(world.operator) == []
    world.clock.move_to(timezone.now() + timedelta(days=1))

    for person, listed in ((world.operator, True), (world.viewer, False)):
        page = words(signed_in(person).get("/"))
        assert (page.count("slurm is stale"), "Needs attention" in page) == (1, listed)


def test_a_breaker_is_listed_until_it_is_reset(world):
    tripped = {"enabled": True, "tripped_at": timezone.now(), "tripped_because": "Too many."}
    HoldPolicy.objects.update_or_create(cluster=world.cluster, defaults=tripped)
    assert [item.detail for item in items(world.operator)] == ["Too many."]

    automatic_holds.reset_breaker(world.operator, world.cluster, "It was the cooling")
    assert kinds(world.operator) == []


def test_a_list_that_is_cut_short_says_so_and_leads_to_the_rest(world, signed_in, monkeypatch):
    monkeypatch.setattr("seatrial.core.views.lists.PAGE_SIZE", 5)
    client = signed_in(world.operator)
    assert "Needs attention Nothing waits for you." in words(client.get("/"))
    asked = [ask(world, reason=MARKUP).pk for _ in range(7)]
    HoldPolicy.objects.update_or_create(
        cluster=world.cluster, defaults={"enabled": True, "tripped_at": timezone.now()}
    )

    def shown(path, **query):
        page = client.get(path, query).text
        assert MARKUP not in page
        assert escape(MARKUP) in page
        return [int(pk) for pk in re.findall(r'id="step-capacity-(\d+)"', page)]

    assert shown("/") == asked[:5]
    assert "Not shown: Capacity 2 See all 8" in words(client.get("/"))
    assert (shown("/attention/"), shown("/attention/", page=2)) == (asked[:4], asked[4:])
    assert shown("/attention/", kind="capacity", page=99) == asked[5:]
    assert "Nothing of this kind" in words(client.get("/attention/?kind=paused"))
    assert "There is no such kind" in words(client.get("/attention/?kind=odd"))
    page = client.read("attention/", limit=2, offset=2)
    assert (page["count"], [each["id"] for each in page["results"]]) == (8, asked[1:3])


def test_the_api_gives_each_item_whole(world, with_token):
    asked, api = ask(world), with_token(world.admin)

    (found,) = api.read("attention/", kind="capacity")["results"]

    assert found | {"since": None} == {
        "kind": "capacity",
        "id": asked.pk,
        "severity": "notice",
        "cluster": "main",
        "sentence": "Vision asks for 8 dedicated GPUs.",
        "detail": "Training",
        "since": None,
        "deadline": None,
        "next_step": "Answer",
        "url": f"/capacity-requests/{asked.pk}/",
        "simulated": False,
    }
    assert api.read("attention/", kind="source")["count"] == 0
    assert "not a valid choice" in api.call("get", "attention/?kind=odd", expect=400)["detail"]
