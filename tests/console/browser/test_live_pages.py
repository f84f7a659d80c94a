"""A page that has been open all along equals one that is loaded now, and loses nothing of yours."""

import time

import pytest
from playwright.sync_api import expect

from seatrial.inventory.connectors.simulated.host import SimulatedHost
from tests.console.browser import press
from tests.console.browser.mixed_site import BUSY, plan, served
from tests.rigs.console import PATIENCE

pytestmark = pytest.mark.slow

# All of the page's markup, less what tells one load from another: the clock, tokens, streams'
# cursors, the IDs that a script gives, what is drawn in charts, and what was said or opened.
MARKUP = r"""async (ofReload) => {
    const page = ofReload
        ? new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html")
        : document;
    const main = page.querySelector("main").cloneNode(true);
    const own = "time, [data-kept], [data-chart], [data-connection], [name=csrfmiddlewaretoken]";
    for (const each of main.querySelectorAll(own)) each.replaceWith(`<${each.localName}>`);
    for (const each of main.querySelectorAll("table, td, th")) {
        each.classList.remove("stacked", "blank", "lead");
        each.className = [...each.classList].join(" ");
    }
    const ignored = "id open maxlength data-limit data-label aria-disabled data-follow".split(" ");
    const lines = [page.title];
    for (const each of [main, ...main.querySelectorAll("*")]) {
        const kept = [...each.attributes].filter(({ name }) => !ignored.includes(name));
        const text = [...each.childNodes].map((child) => child.nodeValue ?? "|").join("");
        const attributes = kept.map(({ name, value }) => `${name}=${value}`).sort();
        lines.push([each.localName, ...attributes, text].join(" "));
    }
    return lines;
}"""


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    with served(tmp_path_factory.mktemp("live") / "data") as running:
        yield running


def assert_shows(says, *tabs):
    """Each tab comes to equal a reload. The first says this, so the step has had its effect."""
    expect(tabs[0].locator("main")).to_contain_text(says)
    for tab in tabs:
        deadline = time.monotonic() + PATIENCE
        while (live := tab.evaluate(MARKUP, False)) != (loaded := tab.evaluate(MARKUP, True)):
            assert time.monotonic() < deadline or live == loaded
            tab.wait_for_timeout(700)
        assert tab.evaluate("window.wasNeverReloaded")


def api_of(console, username):
    client = console.signed_in(username)
    client.base_url = f"{console.url}/api/v1/"
    return client


def open_tab(tab_of, console, username, path):
    tab = tab_of(console, username)
    tab.goto(path)
    expect(tab.locator("main a[id*='/']").first).to_be_attached()  # live.js has started
    tab.evaluate("window.wasNeverReloaded = true")
    return tab


def test_through_a_changes_life(console, tab_of):
    api, admin, owner = (api_of(console, name) for name in ("operator", "admin", "owner"))
    for risk in ("low", "medium", "high"):
        admin.post("/policies/", json={"risk": risk, "approvers": 1, "owners_must_agree": True})
    # The busy node keeps the change running for as long as the test needs.
    given = plan(f"h1,{BUSY}")
    path = f"/changes/{api.post('/changes/', json=given).json()['id']}/"
    operator, approver = tabs = [
        open_tab(tab_of, console, name, path) for name in ("operator", "approver")
    ]

    api.post(f"{path}submit/").raise_for_status()
    assert_shows("2 passed", *tabs)

    review = approver.locator('[name="comment"]')
    approver.get_by_text("As YAML").click()
    review.fill("Fine by me")
    review.evaluate("box => box.setSelectionRange(5, 7)")
    api.post(f"{path}comment/", json={"text": "Rack 4 is hot"}).raise_for_status()
    owner.post(f"{path}approve/", json={"revision": 1, "comment": "Go"}).raise_for_status()
    assert_shows("It still needs 1 more approver", *tabs)
    expect(approver.locator(".news")).to_contain_text("operator commented: Rack 4 is hot")
    expect(review).to_be_focused()
    assert review.evaluate("box => box.value.slice(box.selectionStart, box.selectionEnd)") == "by"
    assert approver.locator("details[open]").count() == 1

    approver.set_viewport_size({"width": 390, "height": 844})
    approver.evaluate("scrollTo(0, 0)")
    press(approver, "Dismiss")
    expect(approver.get_by_role("button", name="Approve", exact=True)).to_be_in_viewport()

    pause = operator.get_by_role("button", name="Pause", exact=True)
    press(approver, "Approve")
    expect(pause).to_be_visible()
    approver.close()
    for key in ("Tab", "Enter", "Tab", "Tab"):  # the skip link, the crumb, Pause
        operator.keyboard.press(key)
    expect(pause).to_be_focused()
    operator.locator("#history li").last.select_text()
    selected = operator.evaluate("getSelection().toString()")
    pause.focus()
    scrolled = operator.evaluate("scrollTo(0, 40), scrollY")
    api.post(f"{path}comment/", json={"text": "Watching it"}).raise_for_status()
    assert_shows("Watching it", operator)
    assert_shows("train.py", operator)
    expect(pause).to_be_focused()
    assert operator.evaluate("[getSelection().toString(), scrollY]") == [selected, scrolled]

    home = open_tab(tab_of, console, "owner", "/")
    run_id = api.get(f"{path}targets/").json()["results"][0]["run"]
    run = open_tab(tab_of, console, "viewer", f"/runs/{run_id}/")
    operator.keyboard.press("Enter")
    operator.keyboard.type("Lunch")
    api.post(f"{path}pause/").raise_for_status()
    expect(operator.locator("h1")).to_contain_text("Paused")
    expect(operator.locator("#pause textarea")).to_be_focused()
    expect(operator.locator("#pause textarea")).to_have_value("Lunch")
    operator.keyboard.press("Escape")
    assert_shows("Paused by operator", operator)

    with SimulatedHost(console.data_dir / "simulated" / BUSY).state() as busy:
        busy.machine.processes = []
    api.post(f"{path}resume/")  # it may have ended in its pause
    assert_shows("Completed: 2 passed", operator)
    assert operator.get_by_text("Expected course").count() == 0

    api.post(f"{path}roll-back/", json={"reason": "A bug"}).raise_for_status()
    assert_shows("Rolled back by order", operator, run)

    api.post("/holds/", json={"node": "h2", "reason": "New fans"}).raise_for_status()
    assert_shows("New fans", home)


def test_through_a_repairs_life(console, tab_of):
    api = api_of(console, "operator")
    opened = api.post("/repairs/", json={"node": "tray1", "reason": "It is slow"})
    path = f"/repairs/{opened.raise_for_status().json()['id']}/"
    repair, dashboard = (open_tab(tab_of, console, "operator", each) for each in (path, "/"))

    api.post(f"{path}set-ticket/", json={"ticket": "CASE-7"}).raise_for_status()
    assert_shows("CASE-7", repair)
    api.post(f"{path}close/", json={"reason": "Mended"}).raise_for_status()
    assert_shows("Why it was out of service", repair, dashboard)
