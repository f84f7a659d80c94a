"""Every page of the demo, for every role, at 1280 px in light and at 390 px in dark.

SEATRIAL_TEST_SCREENSHOTS names a folder in which to save a picture of each.
"""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from seatrial.console.demo.layout import GOOD, Layout
from seatrial.inventory.connectors.simulated.host import SimulatedHost
from tests.console.browser.every_page import used_demo
from tests.console.browser.every_page.crawler import Crawler, page_routes
from tests.console.browser.every_page.inspector import Inspector
from tests.paths import ROOT
from tests.rigs.console import PATIENCE, Console, eventually

pytestmark = pytest.mark.slow

SAMPLES = ROOT / "tests/inventory/formats/samples"
# No link leads to these: the results of forms, a refusal, and a wrong address.
UNLINKED = [
    "/search/?q=gpu00",
    "/history/compare/?left=gpu001&right=gpu006",
    "/runs/compare/?first=3&second=4",
    "/nodes/retire/?hosts=gpu[001-006]",
    "/people/",
    "/no-such-page/",
]


@pytest.fixture
def console(tmp_path):
    with Console(tmp_path / "data") as console:
        seeding = [sys.executable, "-m", used_demo.__name__]
        subprocess.run(seeding, env=console.env, cwd=ROOT, check=True)
        console.demo(nodes=used_demo.NODES)
        operator = console.signed_in("operator")
        report = {"file": ("nvidia-smi-xml.xml", (SAMPLES / "nvidia-smi-xml.xml").read_bytes())}
        operator.post("/api/v1/reports/", files=report, data={"node": "b200"}).raise_for_status()
        start_a_slow_rollout(console)
        yield console


def start_a_slow_rollout(console):
    for name in Layout(used_demo.NODES).h100:
        with SimulatedHost(console.data_dir / "simulated" / name).state() as state:
            state.machine.pace = 1000
    approver = console.signed_in("approver")
    [change] = approver.get("/api/v1/changes/", params={"q": GOOD}).json()["results"]
    address = f"/api/v1/changes/{change['id']}/"
    approver.post(f"{address}approve/", json={"revision": 1}).raise_for_status()
    eventually(lambda: approver.get(address).json()["state"] == "running", "the rollout to start")


@pytest.mark.timeout(1800)
def test_every_page_for_every_role(console, browser):
    inspector = Inspector(browser, console.url)
    crawler = Crawler(inspector, page_routes())
    for role in console.passwords:
        tab = inspector.new_tab(console.signed_in(role).cookies.jar)
        crawler.crawl(tab, role, UNLINKED if role == "operator" else ())
        tab.close()
    found = all_problems(console, crawler)
    assert not found, found

    # Here, since a console of its own would take longer than this.
    break_a_page_and_add_a_route(console, browser)


def all_problems(console, crawler):
    unopened = [
        f"never opened: {route}. Link to it, or give it a row in used_demo.py."
        for route in sorted(crawler.unopened)
    ]
    log = console.server.stderr
    traceback = [f"server traceback:\n{log}"] if "Traceback" in log else []
    return "\n".join([*crawler.inspector.summary(), *unopened, *traceback])


def break_a_page_and_add_a_route(console, browser):
    inspector = Inspector(browser, console.url)
    tab = inspector.new_tab(console.signed_in("admin").cookies.jar)
    with closing(sqlite3.connect(console.data_dir / "seatrial.sqlite3", PATIENCE)) as database:
        database.execute("DROP TABLE core_token")
    crawler = Crawler(inspector, ["tokens/", "unlinked/<int:pk>/"])
    crawler.crawl(tab, "admin")
    found = all_problems(console, crawler)
    assert "server error: 500" in found
    assert "no such table: core_token" in found
    assert "never opened: unlinked/<int:pk>/" in found
