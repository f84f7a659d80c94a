import re
from statistics import median

import pytest
from playwright.sync_api import expect

from seatrial.console.demo.layout import GOOD, OWNED_TEAM, SLOW, Layout
from seatrial.inventory.connectors.simulated.host import SimulatedHost
from tests.console.browser import press
from tests.rigs.console import Console, eventually

pytestmark = pytest.mark.slow

LAYOUT = Layout(6)
BRISK = 0.1
# Where a canvas has strong red, from 0 to 1 across it. The shading is too faint to count.
RED_PLACES = """canvas => {
    const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const places = [];
    for (let at = 0; at < data.length; at += 4)
        if (data[at + 3] > 100 && data[at] - data[at + 1] > 60) places.push(at / 4 % width / width);
    return places;
}"""


def test_the_demo_as_operator_approver_and_team_owner(tmp_path, tab_of):
    with Console(tmp_path / "data").demo(nodes=LAYOUT.size) as console:
        for name in LAYOUT.names:
            with SimulatedHost(console.data_dir / "simulated" / name).state() as state:
                state.machine.pace = BRISK
        operator, approver, owner = (
            tab_of(console, name) for name in ("operator", "approver", "owner")
        )
        write_a_plan(operator)
        reject_it(approver, operator)
        watch_the_slow_driver_roll_back(approver)
        read_the_verdict(approver)
        follow_the_good_driver(approver, owner)
        look_at_the_charts(owner)
        see_a_repair_through(operator)
        benchmark_this_machine(operator)


def write_a_plan(operator):
    operator.get_by_role("link", name="New change").click()
    operator.get_by_label("Title").fill("One more driver")
    operator.get_by_label("Nodes", exact=True).fill("gpu001")
    operator.get_by_label("Procedure", exact=True).select_option("simulated-driver")
    operator.get_by_label("Driver version").fill(GOOD)
    operator.get_by_label("Shared window").select_option("Any time (demo)")
    press(operator, "Submit for review")
    expect(operator.get_by_role("alert").first).to_contain_text("There is no rollback plan")
    operator.get_by_label("When a node fails").select_option("failed")
    press(operator, "Submit for review")
    expect(operator.locator("h1")).to_contain_text("In review")


def reject_it(approver, operator):
    approver.goto(operator.url)
    expect(approver.get_by_role("cell", name=OWNED_TEAM).first).to_be_visible()
    approver.get_by_label("Comment").fill("CHG-2 covers it")
    press(approver, "Reject")
    expect(operator.locator("#live")).to_contain_text("Rejected by approver: CHG-2 covers it")


def approve(approver, driver):
    approver.goto("/")
    item = approver.locator("#attention li", has_text=driver).first
    item.get_by_role("link", name="Review").click()
    press(approver, "Approve")


def watch_the_slow_driver_roll_back(approver):
    def shown():
        # Whole runs of 8 GPUs and 7 repeats: before, after, to confirm, and after the rollback.
        whole = re.compile(f"^({'|'.join(str(runs * 8 * 7) for runs in range(4, 9))})$")
        expect(approver.locator("#charts .card").first).to_have_attribute("data-count", whole)
        expect(approver.locator("#log div").last).to_contain_text("Rolled back.")
        return approver.locator("#log div").all_text_contents()

    approve(approver, SLOW)
    expect(approver.locator("#log")).to_contain_text("Install the driver")
    approver.reload()
    expect(approver.locator("h1")).to_contain_text("Rolled back")
    expect(approver.locator("#verdicts")).to_contain_text("slower")
    expect(approver.locator(".unit")).to_contain_text(["Rolled back", "Not started"])
    live = shown()
    see_the_drop(approver)
    approver.reload()
    assert shown() == live


def see_the_drop(tab):
    canvas = tab.locator(".plot:has(.bad) verdict-plot canvas").first
    red = eventually(lambda: canvas.evaluate(RED_PLACES), "the failed samples to be drawn")
    assert median(red) < 0.5


def read_the_verdict(approver):
    approver.get_by_role("link", name="Candidate causes").first.click()
    expect(approver.get_by_role("heading", name="Candidate causes")).to_be_visible()
    expect(approver.get_by_role("img", name="slower").first).to_be_visible()
    see_the_drop(approver)


def follow_the_good_driver(approver, owner):
    ours = [name for name in LAYOUT.allocations[OWNED_TEAM] if name in LAYOUT.h100]
    assert ours != LAYOUT.h100
    owner.get_by_role("link", name=GOOD).first.click()
    approve(approver, GOOD)
    expect(owner.locator("h1")).to_contain_text("Completed")
    expect(owner.locator(".unit")).to_have_text([f"{name}Passed" for name in ours])
    expect(owner.locator("#charts canvas").first).to_be_visible()
    expect(owner.locator("#log")).to_be_hidden()
    owner.get_by_role("link", name="Fleet", exact=True).click()
    expect(owner.locator("tbody td:first-child a")).to_have_text(LAYOUT.allocations[OWNED_TEAM])


def look_at_the_charts(owner):
    for links, tag, words in [
        (["Benchmarks", "Trends"], "trend-chart", r"^(CHG|RUN)-\d+: \d"),
        (["Capacity", "Usage"], "usage-chart", "Used by jobs: "),
        (["Dashboard"], "usage-chart", "Used by jobs: "),
    ]:
        for name in links:
            owner.get_by_role("navigation").get_by_role("link", name=name, exact=True).click()
        owner.wait_for_load_state()
        plot = owner.locator(f"{tag} .u-over").first
        plot.hover()
        expect(plot).to_have_attribute("title", re.compile(words))


def see_a_repair_through(operator):
    """With no reload, from the node's drain to the end of its repair. It lacks its pool's OFED."""
    operator.goto("/nodes/")
    operator.get_by_role("link", name=LAYOUT.h100[0], exact=True).click()
    operator.get_by_role("button", name="Repair", exact=True).click()
    operator.locator("dialog[open]").get_by_label("Reason").fill("Jobs keep dying")
    press(operator, "Open the repair")
    expect(operator.get_by_role("log")).to_contain_text("Resetting the GPUs")
    expect(operator.locator("h1")).to_contain_text("Needs a decision")
    expect(operator.locator(".next-step")).to_contain_text("Unlike its pool, it has OFED")
    press(operator, "Close without proof")
    operator.locator("dialog[open]").get_by_label("Reason").fill("It is as fast as it was")
    press(operator, "Close and release")
    expect(operator.locator("h1")).to_contain_text("Closed without proof")


def benchmark_this_machine(operator):
    operator.goto("/")
    operator.get_by_role("link", name="this-machine").first.click()
    press(operator, "Benchmark")
    expect(operator.locator("#charts .card").first).to_contain_text("Mop/s")
    expect(operator.locator("h1")).not_to_contain_text("Simulated")
    press(operator, "Cancel")
    expect(operator.locator("h1")).to_contain_text("Cancelled")
