"""What a person has typed outlasts whatever others do to the page, and a click counts once."""

from datetime import timedelta

import pytest
from playwright.sync_api import expect

from tests.console.browser import mixed_site, press

pytestmark = pytest.mark.slow

PLAN = mixed_site.plan("h1", starts_in=timedelta(days=1))


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    with mixed_site.served(tmp_path_factory.mktemp("typing") / "data") as running:
        yield running


@pytest.fixture(scope="module")
def api(console):
    return console.api("operator")


@pytest.fixture
def change(api):
    """The path of a change in review, which is the same under /api/v1."""
    path = f"/changes/{api.post('/changes/', json=PLAN).json()['id']}/"
    api.post(f"{path}submit/").raise_for_status()
    return path


def await_scripts(tab):
    """They take the limit off the side bar's search box, and put drafts back in the same turn."""
    expect(tab.locator(".find input")).to_have_attribute("data-limit", "200")


def test_a_review_and_a_comment_outlast_an_edit_and_an_approval(console, api, change, tab_of):
    tab = tab_of(console, "approver")
    tab.goto(change)
    await_scripts(tab)
    review, remark = tab.locator('[name="comment"]'), tab.get_by_label("Your remark")
    remark.fill("Who is on call?")
    review.fill("Rack 4\nis too hot")

    api.put(change, json=PLAN | {"title": "Another driver"}).raise_for_status()
    expect(tab.locator(".news")).to_contain_text("operator: Edited the plan")
    expect(tab.locator(".unsent p")).to_have_text("Rack 4\nis too hot")
    expect(remark).to_have_value("Who is on call?")

    api.post(f"{change}submit/").raise_for_status()
    expect(tab.locator(".news")).to_contain_text("operator: Submitted revision 2")
    expect(review).to_have_value("Rack 4\nis too hot")
    expect(tab.locator(".unsent")).to_have_count(0)

    press(tab, "Add a comment")
    expect(tab.get_by_text("Added your comment.")).to_be_visible()
    await_scripts(tab)
    assert (remark.input_value(), review.input_value()) == ("", "Rack 4\nis too hot")

    console.signed_in("approver").post(f"/api/v1{change}approve/", json={"revision": 2})
    expect(tab.get_by_text("You approved revision 2")).to_be_visible()
    expect(tab.locator(".unsent p")).to_have_text("Rack 4\nis too hot")
    press(tab, "Discard")
    tab.reload()
    await_scripts(tab)
    expect(tab.locator(".unsent, .news")).to_have_count(0)


def test_a_revision_that_replaces_the_one_on_the_page_is_not_approved_unread(
    console, api, change, tab_of
):
    tab = tab_of(console, "approver")
    tab.goto(change)
    await_scripts(tab)
    api.put(change, json=PLAN | {"title": "Another driver"}).raise_for_status()
    api.post(f"{change}submit/").raise_for_status()
    expect(tab.locator("#answer")).to_contain_text("Your review of revision 2")
    tab.wait_for_timeout(2500)  # other news holds the buttons for two seconds

    tab.get_by_role("button", name="Approve", exact=True).click(force=True)

    expect(tab.get_by_role("button", name="I have read revision 2")).to_be_focused()
    assert api.get(change).json()["state"] == "in_review"
    tab.keyboard.press("Enter")
    press(tab, "Approve")
    expect(tab.get_by_text("You approved revision 2")).to_be_visible()


def test_an_open_dialog_outlasts_a_refresh_and_a_refusal(console, api, change, tab_of):
    tab = tab_of(console, "operator")
    tab.goto(change)
    await_scripts(tab)
    press(tab, "Cancel")
    reason = tab.locator("#cancel textarea")
    reason.fill("The vendor withdrew it")

    api.put(change, json=PLAN).raise_for_status()
    expect(tab.locator(".news")).to_contain_text("Edited the plan")
    expect(reason).to_be_focused()
    expect(reason).to_have_value("The vendor withdrew it")

    api.post(f"{change}cancel/").raise_for_status()
    press(tab, "Cancel it")
    expect(tab.get_by_text("cannot be cancelled")).to_be_visible()
    expect(tab.locator(".unsent p")).to_have_text("The vendor withdrew it")


def test_a_click_outlasts_a_refresh_between_its_press_and_release(console, api, change, tab_of):
    tab = tab_of(console, "operator")
    tab.goto(change)
    await_scripts(tab)
    tab.get_by_role("button", name="Cancel", exact=True).hover()
    # The page's clock stands still, so that no press is too long, however slow the machine.
    tab.evaluate("() => { const now = performance.now(); performance.now = () => now; }")
    tab.mouse.down()
    # This would put a new button beside it, and so move it.
    with tab.expect_response(lambda answer: "live-refresh" in answer.request.headers):
        api.put(change, json=PLAN).raise_for_status()
    tab.mouse.up()
    assert tab.locator("#cancel").is_visible()


def test_pasted_text_past_a_limit_is_kept_and_named(console, change, tab_of):
    tab = tab_of(console, "approver")
    tab.goto(change)
    await_scripts(tab)
    review = tab.locator('[name="comment"]')
    review.focus()
    tab.keyboard.insert_text("x" * 2001)

    press(tab, "Approve")

    expect(review).to_have_value("x" * 2001)
    expect(tab.locator(".too-long")).to_have_text("This has 2,001 characters, and may have 2,000.")
    review.press("Backspace")
    press(tab, "Approve")
    expect(tab.locator("#comments")).to_contain_text("x" * 2000)
    await_scripts(tab)
    assert tab.locator(".unsent").count() == 0


@pytest.mark.parametrize("how", ["requestSubmit", "submit"])
def test_a_second_click_on_a_slow_link_creates_nothing(console, api, tab_of, how):
    """`submit` passes the page's own guard, which leaves the server's."""
    tab, before = tab_of(console, "owner"), api.get("/capacity-requests/").json()["count"]
    tab.goto("/capacity/teams/1/ask/")
    await_scripts(tab)
    tab.get_by_label("How many").fill("8")
    tab.get_by_label("What they are for").fill("Training")
    network = tab.context.new_cdp_session(tab)
    slow = {"offline": False, "latency": 1000, "downloadThroughput": -1, "uploadThroughput": -1}
    network.send("Network.enable")
    network.send("Network.emulateNetworkConditions", slow)

    twice = "(form, how) => { form[how](); setTimeout(() => form[how](), 400); }"
    tab.locator("main form").evaluate(twice, how)

    expect(tab.get_by_label("How many")).to_have_count(0)
    assert api.get("/capacity-requests/").json()["count"] == before + 1


def test_the_later_of_two_editors_sees_what_the_first_saved(console, api, change, tab_of):
    tab = tab_of(console, "operator")
    tab.goto(f"{change}edit/")
    tab.get_by_label("Title").fill("Mine")
    api.put(change, json=PLAN | {"title": "Theirs", "description": "After lunch"})

    press(tab, "Save as a draft")

    expect(tab.locator(".differences")).to_contain_text("Theirs")
    expect(tab.get_by_label("Title")).to_have_value("Mine")
    press(tab, "Save as a draft")
    expect(tab.get_by_text("Saved as a draft.")).to_be_visible()
    plan = api.get(change).json()["plan"]
    assert (plan["title"], plan["description"]) == ("Mine", "After lunch")


def test_parts_are_added_moved_and_removed_with_what_was_typed(console, api, change, tab_of):
    tab = tab_of(console, "operator")
    tab.goto(f"{change}edit/")
    tab.get_by_label("Title").fill("Mine")
    for number, procedure, version in ((2, "kernel", "6.8.0-90"), (3, "container-toolkit", "1.2")):
        tab.get_by_role("button", name="Add a procedure").click()
        tab.get_by_label(f"Part {number}", exact=True).select_option(procedure)
        tab.get_by_role("group", name=f"Part {number}").get_by_role("textbox").first.fill(version)

    tab.get_by_role("group", name="Part 2").get_by_role("button", name="Move up").click()
    expect(tab.get_by_label("Part 1", exact=True)).to_have_value("kernel")
    tab.get_by_role("group", name="Part 2").get_by_role("button", name="Remove").click()
    expect(tab.get_by_role("group", name="Part 3")).to_have_count(0)
    tab.get_by_label("Title").press("Enter")
    expect(tab.get_by_role("alert").first).to_be_visible()
    press(tab, "Save as a draft")

    expect(tab.locator("h1")).to_contain_text("Mine")
    kernel, toolkit = api.get(change).json()["plan"]["procedures"]
    assert (kernel["name"], kernel["parameters"]["release"]) == ("kernel", "6.8.0-90")
    assert (toolkit["name"], toolkit["parameters"]["version"]) == ("container-toolkit", "1.2")


def test_the_plan_form_lists_the_nodes_that_match_as_they_are_picked(console, tab_of):
    tab = tab_of(console, "operator")
    tab.goto("/changes/new/")
    matches = tab.get_by_role("region", name="Matching nodes")

    tab.get_by_label("In the pool").select_option("h100")
    expect(matches).to_contain_text("3 nodes match")
    tab.get_by_label("Except these nodes").fill("h3")
    expect(matches).to_contain_text("h[1-2]")
    expect(tab.get_by_label("Except these nodes")).to_be_focused()


def test_a_dialog_is_refused_beside_its_field_and_takes_the_browsers_zone(console, api, tab_of):
    tab = tab_of(console, "operator", timezone_id="Europe/Oslo")
    node = api.get("/nodes/?q=tray1").json()["results"][0]["id"]
    tab.goto(f"/nodes/{node}/")
    await_scripts(tab)
    dialog = tab.locator("#hold")
    tab.locator('[data-opens="hold"]').click()
    dialog.get_by_label("Reason").fill("A fan")
    dialog.locator('[name="expected_end"]').fill("2999-10-27T02:30")

    dialog.locator("button.primary").click()
    expect(dialog.get_by_role("alert")).to_contain_text("happens twice on that day in Europe/Oslo")
    expect(dialog.get_by_label("Reason")).to_have_value("A fan")
    expect(dialog.locator("select")).to_be_focused()
    dialog.locator("select").select_option("The second")
    dialog.locator("button.primary").click()

    expect(tab.locator("main")).to_contain_text("2999-10-27 02:30 CET")
    [hold] = api.get("/holds/?active=true").json()["results"]
    assert hold["expected_end"] == "2999-10-27T01:30:00Z"
