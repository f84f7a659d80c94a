"""What people see of a repair, and do to it, in the pages and the API."""

import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from seatrial.core.models import AuditEntry
from seatrial.inventory.connectors.simulated.machine import SimulatedGpu
from seatrial.inventory.faults import automatic_holds
from seatrial.inventory.models import Fault, HoldPolicy, Pool
from seatrial.inventory.services import holds
from seatrial.repairs import services
from seatrial.repairs.models import Repair, RepairPolicy
from tests.changes.lab import SUITE
from tests.console.web.page_forms import form_on, forms_on
from tests.console.web.test_pages import MARKUP, words


@pytest.fixture
def waiting(shop):
    shop.ready(alone_up_to="collect", team=shop.team)
    shop.xid(119, slowed_by=0.2, mended_by="reboot")
    return shop.settle()


def the_button(answer):
    """The form that comes after the dialogs."""
    return [form for form in forms_on(answer) if form.route.startswith("repair-")][-1]


def test_other_pages_leave_the_next_step_to_the_repair(shop, waiting, signed_in):
    client = signed_in(shop.operator)
    node, fault = f"/nodes/{waiting.asset_id}/", f"/faults/{waiting.origin_id}/"
    assert "· its node is in repair" in words(client.get(node))
    assert "Next step:" not in words(client.get(fault))
    services.close(shop.operator, waiting, "Needed now")
    assert "· next: Reset" in words(client.get(node))
    assert "Next step: Reset" in words(client.get(fault))


def test_a_change_and_a_run_link_to_the_repairs_of_what_they_quarantined(shop, signed_in):
    shop.ready("gpu[1-2]", alone_up_to="collect")
    change = shop.approved("gpu1")
    shop.at("apply/2", after=lambda: shop.wipe("gpu1"), times=3)
    shop.work(change)
    shop.alter_gpu("gpu2", wrong_results=True)
    shop.start_run("gpu2")
    first, second, client = shop.sweep(), shop.sweep("gpu2"), signed_in(shop.viewer)
    for address, repair in (("changes", first), ("runs", second)):
        page = client.get(f"/{address}/{repair.origin_id}/").text
        assert re.findall(r'href="/repairs/(\d+)/"', page) == [str(repair.pk)]


def test_one_button_at_a_time_takes_the_node_back_to_service(shop, waiting, signed_in):
    client, address = signed_in(shop.operator), f"/repairs/{waiting.pk}/"
    for elsewhere in (f"/nodes/{waiting.asset_id}/", f"/faults/{waiting.origin_id}/", "/repairs/"):
        assert f'href="{address}"' in client.get(elsewhere).text
    first = client.get(address)
    assert "gpu1: Xid 119 Needs a decision Simulated" in words(first)
    assert "Next: Reset the GPU The cluster's policy leaves" in words(first)

    the_button(first).send(client)
    shop.settle()
    second = client.get(address)
    assert "Next: Reboot the node “Reset the GPU” did not mend it" in words(second)
    assert "allowed by operator" in words(second)

    holds.place(shop.operator, waiting.asset, "For the fans")
    the_button(second).send(client)
    assert shop.settle().state == "back_in_service"
    last = client.get(address)
    assert "Another hold keeps it out of service: For the fans" in words(last)
    assert [form.route for form in forms_on(last)] == ["sign-out"]


def test_a_page_that_has_gone_stale_allows_no_more_than_it_showed(shop, waiting, signed_in):
    client, address = signed_in(shop.operator), f"/repairs/{waiting.pk}/"
    stale = [the_button(client.get(address)) for _ in range(2)]
    Repair.objects.update(next_rung="power_cycle", unseen=True)

    stale[0].send(client)
    refused = words(client.get(address))
    assert "cannot show that it is empty" in refused
    assert "Cycle the power anyway" in refused
    assert Repair.objects.get().state == "waiting"

    Repair.objects.update(unseen=False)
    stale[1].send(client)
    assert Repair.objects.values_list("state", "next_rung").get() == ("repairing", "reset")


@pytest.mark.slow
def test_a_part_is_replaced_from_the_repairs_page(shop, signed_in):
    shop.add_to_library("suites", SUITE | {"name": "quick"})
    shop.ready("gpu[1-3]")
    old = shop.machine("gpu1").gpus[0]
    shop.xid(64, remap_failed=True)
    client, address = signed_in(shop.operator), f"/repairs/{shop.settle().pk}/"
    assert "The row-remapping failure flag is set." in words(client.get(address))
    assert "Open a ticket" in words(client.get("/repairs/"))

    form_on(client.get(f"{address}ticket/"), "repair-ticket").send(
        client, ticket=MARKUP, note=MARKUP
    )
    for shown in (client.get(address), client.get("/repairs/")):
        assert MARKUP in words(shown)
        assert MARKUP not in shown.text

    new = SimulatedGpu.made_from("spare", old.slot)
    shop.alter("gpu1", gpus=[new])
    shop.discover("gpu1")
    shop.settle()
    page = client.get(address)
    assert f"{new.serial} has replaced {old.serial}" in words(page)
    the_button(page).send(client)
    assert shop.settle().state == "back_in_service"


def test_an_operator_opens_a_repair_from_the_node_and_closes_it_with_a_reason(shop, signed_in):
    [node] = shop.fleet("gpu1")
    client = signed_in(shop.operator)
    opened = form_on(client.get(f"/nodes/{node.pk}/"), "node-repair").send(client, reason="Slow")
    assert "node-repair" not in [form.route for form in forms_on(client.get(f"/nodes/{node.pk}/"))]
    shop.settle()

    form_on(client.get(opened.url), "repair-close").send(client, reason="")
    page = client.get(opened.url)
    assert "Give a reason" in words(page)
    form_on(page, "repair-close").send(client, reason="It was the job")
    assert (Repair.objects.get().state, shop.held()) == ("closed", [])


def test_another_step_says_what_else_it_would_change(shop, waiting, signed_in):
    waiting.asset.versions.filter(component="kernel").update(installed="7.0.1")
    page = words(signed_in(shop.operator).get(f"/repairs/{waiting.pk}/"))
    assert "Reboot the node It would start the installed kernel, 7.0.1." in page


def test_a_closed_repair_names_the_acceptance_hold_that_outlasts_it(shop, signed_in):
    nodes = shop.fleet("gpu[1-2]")
    Pool.objects.update(acceptance_suite="tiny")
    still_open, closed = (
        services.open_repair(shop.operator, shop.node(node.name), "Slow") for node in nodes
    )
    Repair.objects.update(state="waiting")
    services.close(shop.operator, closed, "It was the job")
    client, outlasts = signed_in(shop.viewer), "Another hold keeps it out of service"

    assert outlasts in words(client.get(f"/repairs/{closed.pk}/"))
    assert outlasts not in words(client.get(f"/repairs/{still_open.pk}/"))
    listed = client.get("/repairs/").context["listing"].table.paginated_rows
    assert [row.record for row in listed] == [still_open, closed]
    node_page = signed_in(shop.operator).get(f"/nodes/{still_open.asset_id}/").text
    assert "/repairs/?node=gpu1&amp;open=true" in node_page


def test_an_owner_gets_the_cause_and_no_ones_words(shop, waiting, signed_in):
    services.set_ticket(shop.operator, waiting, ticket="CASE-77", note="Private")
    owner, viewer, address = signed_in(shop.owner), signed_in(shop.viewer), f"repairs/{waiting.pk}/"

    page = words(owner.get(f"/{address}"))
    assert "Xid 119" in page
    assert "until an operator decides" in page
    assert [word for word in ("CASE-77", "Private", "bundle", "Log") if word in page] == []
    shown = owner.read(address)
    assert (shown["ticket"], shown["bug_reports"], shown["streams"]) == (None, [], [waiting.stream])
    assert [each.read("repairs/", q="case-77")["count"] for each in (owner, viewer)] == [0, 1]
    assert [form.route for form in forms_on(viewer.get(f"/{address}"))] == ["sign-out"]


@pytest.mark.slow
def test_the_api_steers_a_repair(shop, waiting, with_token):
    api, address = with_token(shop.operator), f"repairs/{waiting.pk}/"
    [listed] = api.read("repairs/", needs_a_person="true", cause="Xid 119", pool="main")["results"]
    assert (listed["reference"], listed["next_rung"]) == (f"RPR-{waiting.pk}", "reset")
    assert api.read("repairs/", open="false")["count"] == 0
    assert api.read("repairs/", q=listed["reference"].lower())["count"] == 1

    api.call("post", f"{address}allow/", {}, expect=400)
    assert api.call("post", f"{address}allow/", {"rung": "vendor"})["state"] == "awaiting_part"
    api.call("post", f"{address}set-ticket/", {"ticket": "CASE-1", "note": "Sent"})
    ticketed = api.call("post", f"{address}set-ticket/", {"ticket": "CASE-2"})
    assert (ticketed["ticket"], ticketed["vendor_note"]) == ("CASE-2", "Sent")

    shop.alter_gpu("gpu1", slowed_by=0)
    api.call("post", f"{address}bring-back/")
    shop.settle()
    ended = api.read(address)
    assert (ended["state"], ended["faults"]) == ("back_in_service", [Fault.objects.get().pk])
    assert [(each["rung"], each["outcome"]) for each in ended["attempts"]] == [("vendor", "passed")]
    api.call("post", f"{address}close/", {"reason": "Late"}, expect=409)

    again = api.call("post", "repairs/", {"node": "gpu1", "reason": "Slow"}, expect=201)
    assert (again["origin"], again["summary"]) == ("person", "Slow")


def test_the_lists_queries_do_not_grow_with_the_repairs(shop, signed_in):
    client, counts = signed_in(shop.operator), []
    for hosts in ("a[1-2]", "b[1-4]"):
        for node in shop.fleet(hosts):
            services.open_repair(shop.operator, node, "Slow")
        client.get("/")
        with CaptureQueriesContext(connection) as queries:
            for address in ("/repairs/", "/api/v1/repairs/", "/repairs/report/"):
                assert client.get(address).status_code == 200
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_a_cluster_that_never_chose_is_asked_until_it_has(shop, signed_in):
    HoldPolicy.objects.create(cluster=shop.cluster, unasked=True)
    client = signed_in(shop.operator)
    for address in ("/faults/", "/repairs/"):
        assert "Should a critical fault take its node out" in words(client.get(address))

    page = client.get(f"/faults/holds/{shop.cluster.pk}/")
    assert [form.route for form in forms_on(page)] == ["sign-out", "hold-policy"]
    form_on(page, "hold-policy").send(client)

    assert automatic_holds.policy_of(shop.cluster).enabled
    assert "Repairs ask before any reset" in words(client.get("/repairs/"))


def test_an_administrator_allows_more_on_the_record(shop, signed_in, data_dir):
    client, address = signed_in(shop.admin), f"/faults/holds/{shop.cluster.pk}/"
    credential = '[credentials.bmc]\nusername = "power"\nsecret_env = "BMC"\n'
    (data_dir / "seatrial.toml").write_text(f"{credential}sent_to = []")
    broken = client.get(address)
    assert "[credentials.bmc]: sent_to" in words(broken)
    assert form_on(broken, "repair-policy").fields["alone_up_to"] == "collect"
    (data_dir / "seatrial.toml").write_text(f'{credential}send_to = ["*-bmc"]')
    typed = {"alone_up_to": "power_cycle", "power_control": "ipmi", "credential": "bmc"}

    refused = form_on(client.get(address), "repair-policy").send(client, **typed)
    assert refused.context["repair_form"].errors
    assert not RepairPolicy.objects.exists()
    form_on(refused, "repair-policy").send(client, bmc_address="{name}-bmc")

    assert RepairPolicy.objects.values(*typed).get() == typed
    entry = AuditEntry.objects.get(action="repair_policy.set")
    assert f"{entry.summary} admin" in words(signed_in(shop.viewer).get(address))
