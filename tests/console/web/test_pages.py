import html
import re

import pytest

from seatrial.changes.models import Change
from seatrial.changes.services import planning
from seatrial.core import first_run
from seatrial.core.actors import Actor
from seatrial.core.models import Role, User
from seatrial.core.permissions import Permission
from seatrial.inventory.services import holds
from tests.world import GOOD, PASSWORD

MARKUP = "<script>alert(1)</script>"


def words(answer):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", answer.text)).split())


def form_values(answer):
    form = answer.context["form"]
    return {field.name: field.value() for field in form if field.value() is not None}


def test_the_first_administrator_needs_the_printed_key(db, client):
    fields = {"username": "root", "password": PASSWORD, "again": PASSWORD}
    assert "no administrator yet" in words(client.get("/", follow=True))
    assert client.post("/setup/?key=guess", fields).status_code == 404

    link = f"/setup/?key={first_run.key()}"
    assert "passwords differ" in words(client.post(link, fields | {"again": "other"}))
    assert "No nodes yet" in words(client.post(link, fields, follow=True))

    client.post(link, fields | {"username": "second"})
    assert [user.username for user in User.objects.all()] == ["root"]
    assert Actor.of(User.objects.get()).can(Permission.ADMINISTER, None)


def test_a_plan_with_no_rollback_is_not_submitted_and_nothing_typed_is_lost(world, signed_in):
    world.fleet("gpu[1-2]")
    client = signed_in(world.operator)
    typed = form_values(client.get("/changes/new/")) | {
        "title": "New driver",
        "targets-pool": "main",
        "procedure": "simulated-driver",
        "parameters-driver_version": GOOD,
        "window-start": "2999-01-01T22:00",
        "window-end": "2999-01-02T06:00",
        "window-timezone": "Europe/Oslo",
        "intent": "submit",
    }

    refused = client.post("/changes/new/", typed)
    assert "There is no rollback plan" in words(refused)
    assert form_values(refused)["parameters-driver_version"] == GOOD
    assert not Change.objects.exists()

    typed["rollback-scope"] = "all"
    assert "gpu[1-2]" in words(client.post("/changes/new/", typed | {"intent": "check"}))
    assert not Change.objects.exists()

    client.post("/changes/new/", typed)
    change = Change.objects.get()
    assert (change.state, change.submitted.window.starts_at.hour) == ("in_review", 21)


def test_saving_the_form_untouched_keeps_the_plan(world, signed_in):
    world.fleet("gpu[1-2]")
    window = {"start": "2999-01-01 22:00", "end": "2999-01-02 06:00", "timezone": "Asia/Tokyo"}
    plan = world.plan("gpu[1-2]", window=window, limits={"max_out": 3, "held_nodes": "wait"})
    change, client = planning.create(world.operator, plan), signed_in(world.operator)
    path = f"/changes/{change.pk}/edit/"

    answer = client.post(path, form_values(client.get(path)) | {"intent": "save"})

    change.refresh_from_db()
    assert (answer.status_code, change.plan) == (302, plan)


def test_an_answer_goes_to_the_revision_that_was_read(world, signed_in):
    world.fleet("gpu[1-2]", team=world.team)
    change, client = world.submitted("gpu1"), signed_in(world.approver)
    page = client.get(f"/changes/{change.pk}/")
    assert "Vision 1 2 gpu1" in words(page)
    planning.edit(world.operator, change, world.plan("gpu[1-2]"))
    planning.submit(world.operator, change)

    answer = client.post(
        f"/changes/{change.pk}/answer/", {"answer": "approve", "revision": 1}, follow=True
    )

    assert "The plan has changed since you read it" in words(answer)
    assert world.work(change) == "in_review"


def test_the_buttons_steer_a_rollout(world, signed_in):
    world.fleet("gpu[1-3]", gpus=1)
    change, client = world.approved("gpu[1-3]"), signed_in(world.operator)

    def press(button, **fields):
        assert client.post(f"/changes/{change.pk}/{button}/", fields).status_code == 302
        return world.work(change)

    world.work_until(change, "gpu1", "applying")
    assert press("pause") == "paused"
    unit = change.units.get(name="gpu3")
    assert "Leave gpu3 as it is" in words(client.get(f"/changes/{change.pk}/?node=gpu3"))
    press(f"units/{unit.pk}/decide", decision="skip", reason="In use for a demo")
    assert press("resume") == "completed"
    assert "Skipped by operator: In use for a demo" in words(client.get(f"/changes/{change.pk}/"))
    assert press("roll-back") == "completed"
    assert press("roll-back", reason="Jobs crash") == "rolled_back"


def test_lists_search_filter_and_sort(world, signed_in):
    world.fleet("gpu[1-2]", pool="a")
    (held,) = world.fleet("gpu3", pool="b")
    holds.place(world.operator, held, "Fan")
    client = signed_in(world.viewer)

    def names(path="/nodes/", **query):
        return list(dict.fromkeys(re.findall(r">(gpu\d)<", client.get(path, query).text)))

    assert names(sort="-name") == ["gpu3", "gpu2", "gpu1"]
    assert names(pool="a") == names(q="gpu[1-2]") == ["gpu1", "gpu2"]
    assert names(status="held") == names("/gpus/", q=held.devices.gpus()[0].serial) == ["gpu3"]
    assert names(page="99", sort="nonsense") == ["gpu1", "gpu2", "gpu3"]
    assert "Status: Select a valid choice" in words(client.get("/nodes/", {"status": "odd"}))


@pytest.mark.parametrize(
    "path", ["nodes", "gpus", "holds", "timeline", "allocations", "changes", "runs", "audit"]
)
def test_every_column_that_offers_to_sort_does(world, signed_in, path):
    (node,) = world.fleet("gpu1", team=world.team, gpus=1)
    world.work(world.approved("gpu1") if path in ("changes", "runs") else None)
    holds.place(world.operator, node, "Fan")
    client = signed_in(world.operator)

    orders = re.findall(r'href="(\?sort=[^"]+)"', client.get(f"/{path}/").text)

    assert {client.get(f"/{path}/{order}").status_code for order in orders} == {200}


def test_text_from_people_and_nodes_stays_text(world, signed_in):
    world.team.name = MARKUP
    world.team.save()
    (node,) = world.fleet("gpu1", team=world.team, rack=MARKUP, pool=MARKUP, kernel=MARKUP, gpus=1)
    change = world.approved("gpu1", title=MARKUP, description=MARKUP)
    world.work()
    holds.place(world.operator, node, MARKUP)
    client = signed_in(world.person("both", Role.ADMIN, Role.OPERATOR))

    for path in (
        *("", "nodes/", f"nodes/{node.pk}/", "holds/", "timeline/", "allocations/", "pools/"),
        *("changes/", f"changes/{change.pk}/", f"runs/{change.runs.get().pk}/", "audit/", "teams/"),
    ):
        text = client.get(f"/{path}").text
        assert MARKUP not in text, path
        assert html.escape(MARKUP) in text, path


def test_people_are_found_by_name_role_and_state(world, signed_in, monkeypatch):
    User.objects.bulk_create(User(username=f"left{n}", is_active=False) for n in range(60))
    monkeypatch.setattr(
        "seatrial.core.services.lockouts.addresses", lambda: {"approver": ["127.0.0.1"]}
    )
    admin = signed_in(world.admin)

    def found(**query):
        return words(admin.get("/people/", query))

    assert "approver Locked out Approver – Password never 1–1 of 1" in found(role="approver")
    assert "1–50 of 60" in found(state="deactivated")
    assert "1–1 of 1" in found(q="left59")


def test_an_administrator_manages_people_teams_and_tokens(world, signed_in, client):
    admin = signed_in(world.admin)

    admin.post("/teams/new/", {"name": "Robotics"})
    team = admin.read("teams/")["results"][0]["id"]
    person = {"username": "lead", "password": PASSWORD, "role": "team_owner"}
    assert "A team owner needs a team" in words(admin.post("/people/new/", person))
    admin.post("/people/new/", person | {"team": team})
    lead = User.objects.get(username="lead")
    secret = admin.post("/tokens/", {"name": "Reports", "user": lead.pk}).context["secret"]

    headers = {"Authorization": f"Bearer {secret}"}
    assert client.get("/api/v1/teams/", headers=headers).json()["results"][0]["name"] == "Robotics"
    assert secret not in admin.get("/tokens/").text
    admin.post(f"/people/{lead.pk}/update/", {"active": "no"})
    assert client.get("/api/v1/teams/", headers=headers).status_code == 401
    assert "Deactivated lead" in words(admin.get("/audit/", {"q": "lead"}))


def test_discovery_shows_its_progress(world, signed_in):
    world.fleet("gpu[1-2]")
    world.alter("gpu2", reachable=False)
    client = signed_in(world.operator)

    path = client.post("/discover/", {"hosts": "gpu[1-2]"})["Location"]
    assert "Reading: 0 of 2 hosts" in words(client.get(path))
    world.work()

    assert "Finished: 2 of 2 hosts 1 read 1 failed" in words(client.get(path))
    assert "is not a host name" in words(client.post("/discover/", {"hosts": "-oProxyCommand"}))
