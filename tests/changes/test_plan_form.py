"""The plan form's menus, the nodes that it matches, and where it shows what is wrong."""

import re
from datetime import UTC, datetime

import pytest
from django.utils.html import strip_tags

from seatrial.changes.models import Change
from seatrial.changes.services import planning
from seatrial.core.services import clusters
from seatrial.inventory.corrections import retiring
from tests.console.web.page_forms import form_on
from tests.world import GOOD

VALID = {
    "title": "New",
    "targets-hosts": "gpu1",
    "procedure": "simulated-driver",
    "parameters-driver_version": GOOD,
    "rollback-scope": "failed",
    "window-start": "2999-01-01T22:00",
    "window-end": "2999-01-02T06:00",
    "intent": "check",
}


@pytest.fixture
def client(lab, signed_in):
    lab.fleet("gpu[1-2]", rack="r1", team=lab.team, driver="570.86.15")
    lab.fleet("gpu3", rack="r2", pool="spare", driver="580.65.06")
    return signed_in(lab.operator)


def options(page, name):
    menu = re.search(rf'<select name="{name}".*?</select>', page.text, re.S)[0]
    return re.findall(r'<option value="(.+?)"', menu.replace('value=""', "").replace("&lt;", "<"))


def matched(client, **targets):
    query = {f"targets-{key}": value for key, value in targets.items()}
    return " ".join(strip_tags(client.get("/changes/matches/", query).text).split())


def test_the_menus_have_what_the_clusters_nodes_have(lab, client):
    lab.fleet("far1", cluster=clusters.create(lab.admin, "west"), pool="far", rack="w1")
    page = client.get("/changes/new/")

    assert options(page, "targets-pool") == options(page, "staging_pool") == ["main", "spare"]
    assert options(page, "targets-rack") == ["r1", "r2"]
    assert options(page, "targets-team") == ["Vision"]
    assert options(page, "targets-gpu_model") == [lab.node("gpu1").gpu_model]
    drivers = ["570.86.15", "580.65.06", "570", "580", "<580", "<580.65.06"]
    assert options(page, "targets-driver") == drivers
    assert options(client.get("/changes/new/?cluster=west"), "targets-pool") == ["far"]


def test_the_matching_nodes_are_listed_and_counted(lab, client):
    gpus = lab.node("gpu1").gpu_count
    assert matched(client).startswith("Name some nodes")
    assert matched(client, team="Vision") == f"2 nodes match, with {2 * gpus} GPUs: gpu[1-2]"
    assert re.match("1 node matches.*: gpu2$", matched(client, driver="<580", exclude="gpu1"))
    assert matched(client, pool="spare", rack="r1") == "No node matches."
    assert matched(client, hosts="gpu9") == "No node matches. Not in the inventory of main: gpu9."
    assert "2 nodes match" in client.get("/changes/new/?targets-rack=r1").text


def test_a_retired_node_is_neither_offered_nor_matched(lab, client):
    retiring.retire(lab.operator, [lab.node("gpu3")], "Sold")
    page = client.get("/changes/new/")
    assert (options(page, "targets-rack"), options(page, "targets-pool")) == (["r1"], ["main"])
    assert options(page, "targets-driver") == ["570.86.15", "570"]
    assert matched(client, rack="r2") == "No node matches."


def test_a_draft_keeps_values_that_no_menu_has(lab, client):
    targets = {"pool": "gone", "rack": "r9", "team": "vision", "gpu_model": "H1", "driver": ">1"}
    plan = lab.plan("", targets=targets, staging_pool="old", window="Deleted")
    change = planning.create(lab.operator, plan)
    page = client.get(f"/changes/{change.pk}/edit/")
    assert "selected>gone (has no nodes)" in page.text

    assert form_on(page, "change-edit").send(client, intent="save").status_code == 302

    change.refresh_from_db()
    assert change.plan == plan


@pytest.mark.parametrize(
    ("typed", "field", "words"),
    [
        ({"targets-hosts": ""}, "targets-hosts", "Name some nodes, or choose a pool"),
        ({"targets-exclude": "gpu9"}, "targets-exclude", "Not in the inventory"),
        ({"controls": "gpu1"}, "controls", "A control must stay untouched"),
        ({"waves-size": 10_001}, "waves-size", "It should be less than or equal to 10000."),
        ({"rollback-scope": ""}, "rollback-scope", "There is no rollback plan"),
        ({"rollback-scope": "", "rollback-recovery": "RMA"}, "rollback-scope", "Choose this too"),
        ({"parameters-driver_version": ""}, "parameters-driver_version", "Give a value."),
        ({"staging_pool": "gone"}, "staging_pool", "There is no such pool."),
        ({"window-end": ""}, "window-end", "Give its end too."),
        ({"window-end": "2999-01-01T21:00"}, "window-end", "It must end after it starts."),
        ({"window-name": "Nightly"}, "window-name", "Choose a shared window or give times"),
        ({"window-not_before": "2999-01-03"}, "window-not_before", "The window has no time left"),
    ],
)
def test_what_is_wrong_is_beside_its_field_and_names_no_key(client, typed, field, words):
    answer = form_on(client.get("/changes/new/"), "change-new").send(client, **VALID | typed)

    errors = answer.context["form"].errors
    assert list(errors) == [field]
    assert errors[field][0].startswith(words)
    assert not re.search(r"\b(window|targets|staging_pool|parameters\.\w+): ", answer.text)
    kept = form_on(answer, "change-new").fields
    assert {name: kept[name] for name in typed} == {k: str(v) for k, v in typed.items()}


def test_a_period_may_begin_at_a_time_that_happens_twice(client):
    period = {"window-start": "2999-10-27T02:30", "window-end": "2999-10-27T09:00"}
    typed = VALID | period | {"window-timezone": "Europe/Oslo", "intent": "save"}
    asked = form_on(client.get("/changes/new/"), "change-new").send(client, **typed)
    assert "happens twice" in asked.context["form"].errors["window-start"][0]

    form_on(asked, "change-new").send(client, intent="save", **{"window-start_fold": "1"})
    page = client.get(f"/changes/{Change.objects.get().pk}/edit/")
    assert form_on(page, "change-edit").send(client, intent="save").status_code == 302

    start = Change.objects.get().plan.window.period().starts_at
    assert start == datetime(2999, 10, 27, 1, 30, tzinfo=UTC)


def test_an_edit_keeps_the_zone_that_it_was_opened_in(lab, client):
    change = planning.create(lab.operator, lab.plan("gpu1", window=None))
    client.cookies["time_zone"] = "Asia/Tokyo"
    form = form_on(client.get(f"/changes/{change.pk}/edit/"), "change-edit")
    client.cookies["time_zone"] = "Europe/Oslo"

    assert form.send(client, **VALID | {"intent": "save"}).status_code == 302

    change.refresh_from_db()
    assert change.plan.window.period().starts_at == datetime(2999, 1, 1, 13, tzinfo=UTC)
