"""A driver with its fabric manager or IMEX, then NIC firmware, on busy H100 and GB200 nodes."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from seatrial.inventory.connectors.simulated.host import SimulatedHost
from tests.console.browser import mixed_site, press
from tests.console.browser.mixed_site import BUSY, FIRMWARE, H100S, TRAYS
from tests.world import GOOD, OLD

pytestmark = pytest.mark.slow


def test_a_week_of_changes_on_a_live_cluster(tmp_path, tab_of):
    with mixed_site.served(tmp_path / "data") as console:
        admin, operator, approver, owner = (
            tab_of(console, name) for name in ("admin", "operator", "approver", "owner")
        )
        add_a_nightly_window(operator)
        plan_the_driver(operator)
        approve(approver, operator.url)
        roll_out_and_defer_the_busy_node(operator)
        ask_owners_too(admin)
        flash_the_nics(operator, approver, owner)

        with SimulatedHost(console.data_dir / "simulated" / BUSY).state() as busy:
            assert (busy.machine.driver, len(busy.machine.processes)) == (OLD, 1)
        with SimulatedHost(console.data_dir / "simulated" / "tray2").state() as tray:
            assert tray.machine.snapshot().running("imex") == GOOD
        with SimulatedHost(console.data_dir / "simulated" / "h2").state() as node:
            assert (node.machine.driver, node.machine.nic_firmware) == (GOOD, FIRMWARE)
        operator.goto("/notices/?event=back_in_service")
        expect(operator.locator("tbody")).to_contain_text(f"Passed: {TRAYS}")


def add_a_nightly_window(operator):
    start = datetime.now(UTC) - timedelta(hours=1)
    operator.goto("/windows/new/")
    operator.get_by_label("Name", exact=True).fill("Nightly")
    operator.get_by_label("From").fill(f"{start:%Y-%m-%dT%H:%M}")
    operator.get_by_label("Until").fill(f"{start + timedelta(hours=8):%Y-%m-%dT%H:%M}")
    operator.get_by_label("Repeat", exact=True).select_option("daily")
    press(operator, "Add")
    expect(operator.get_by_role("row", name="Nightly")).to_contain_text("Open")


def begin_plan(operator, title, hosts, procedure):
    operator.goto("/changes/new/")
    operator.get_by_label("Title").fill(title)
    operator.get_by_label("Nodes", exact=True).fill(hosts)
    operator.get_by_label("Procedure", exact=True).select_option(procedure)
    operator.get_by_label("When a node fails").select_option("failed")
    operator.get_by_label("Suite").select_option("tiny")
    operator.get_by_label("Shared window").select_option("Nightly")
    operator.get_by_label("Occurrences it may use").fill("7")


def plan_the_driver(operator):
    begin_plan(operator, "Driver", f"{H100S},tray1", "simulated-driver")
    operator.get_by_label("Driver version").fill("565.57.01")
    operator.get_by_label("Pause for a person").select_option("canary")
    press(operator, "Check the plan")
    problems = operator.locator("main")
    expect(problems).to_contain_text("nvl1 must change as a whole: add tray2")
    expect(problems).to_contain_text("NVIDIA GB200 needs driver 570.133.20 or newer")

    operator.get_by_label("Nodes", exact=True).fill(f"{H100S},{TRAYS}")
    operator.get_by_label("Driver version").fill(GOOD)
    press(operator, "Submit for review")
    expect(operator.get_by_role("row", name="Canary")).to_contain_text(f"h1,{TRAYS}")
    expect(operator.locator("#rehearsal")).to_contain_text("5 passed")
    expect(operator.locator("h1")).to_contain_text("In review")


def approve(tab, url):
    tab.goto(url)
    press(tab, "Approve")
    expect(tab.locator("h1")).to_be_visible()


def roll_out_and_defer_the_busy_node(operator):
    expect(operator.locator("#live")).to_contain_text("the plan has a gate here")
    expect(operator.locator(".unit", has_text="Passed")).to_have_count(3)
    press(operator, "Resume")
    expect(operator.locator("#live")).to_contain_text("train.py")
    url = operator.url
    press(operator, "Defer 1 node to a new change")
    expect(operator.locator("h1")).to_contain_text("deferred from CHG-1")
    operator.goto(url)
    expect(operator.locator("h1")).to_contain_text("Completed")


def ask_owners_too(admin):
    admin.goto("/policy/")
    admin.get_by_label("Must agree to high risk").check()
    press(admin, "Save")
    expect(admin.get_by_role("status")).to_contain_text("Saved")


def flash_the_nics(operator, approver, owner):
    begin_plan(operator, "Adapters", "h[1-2]", "simulated-nic")
    operator.get_by_label("Firmware", exact=True).fill(FIRMWARE)
    press(operator, "Submit for review")
    expect(operator.locator("h1")).to_contain_text("In review")
    approve(approver, operator.url)
    expect(approver.locator("main")).to_contain_text("An owner of Vision")
    approve(owner, operator.url)
    expect(owner.locator("h1")).to_contain_text("Completed")
