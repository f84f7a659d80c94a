"""Each kind of fault, put on a page of its own, must be reported."""

import pytest

from tests.console.browser.every_page.crawler import Crawler
from tests.console.browser.every_page.inspector import Inspector

pytestmark = pytest.mark.slow

# Playwright answers for it, so nothing is sent.
URL = "http://127.0.0.1:9999"
FAULTS = {
    "": "<p class='mono'>gpu[001-040]</p><table><tr><td>18 of 18</td></tr></table>",
    "overflow: the page is 508 px wide": "<div style='width: 500px; height: 9px'></div>",
    "overflow: “18 of 18” in td does not fit div": """
        <div tabindex="0" style="overflow-x: auto; width: 30px">
        <table><tr><td nowrap>18 of 18</td></tr></table></div>""",
    "overflow: “CHG-1” in p does not fit p": """
        <p style="width: 25px; overflow: hidden; text-overflow: ellipsis; white-space: nowrap">
        CHG-1</p>""",
    "overflow: “Two lines” in p does not fit p": """
        <p style="width: min-content; height: 20px; overflow: hidden">Two lines</p>""",
    "overflow: “Heading” in th does not fit th": """
        <table style="table-layout: fixed; width: 60px"><tr><th>Heading</th><th>B</th></table>""",
    "overflow: “Wide” in table.stacked is too wide": "<table class='stacked'><td>Wide</table>",
    "broken number: gpu[001-040]": "<p class='mono' style='width: min-content'>gpu[001-040]</p>",
    "console error: Oops": "<script>console.error('Oops')</script>",
    "script error: Oops": "<script>throw new Error('Oops')</script>",
    "console error: Failed to load": "<img src='/missing.png' alt=''>",
    "button-name:": "<button></button>",
    "label:": "<dialog><input></dialog>",
    "color-contrast: “In light”": "<p class='a' style='color: light-dark(#ccc, #ccc)'>In light</p>",
    "color-contrast: “In dark”": "<p class='b' style='color: light-dark(#333, #333)'>In dark</p>",
}
PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>A page</title>
<style>html { color-scheme: light dark; background: light-dark(#fff, #111); }</style><main>"""


def test_each_kind_of_fault_is_reported_and_a_sound_page_is_not(browser):
    inspector = Inspector(browser, URL)
    tab = inspector.new_tab()
    tab.route("**/*", lambda route: route.fulfill(status=404))
    for number, (expected, fault) in enumerate(FAULTS.items()):
        page = {"body": PAGE + fault, "content_type": "text/html"}
        tab.route(f"**/{number}", lambda route, _, page=page: route.fulfill(**page))
        inspector.problems.clear()
        inspector.open(tab, "anyone", f"/{number}", is_first=False)
        found = list(inspector.problems)
        assert any(each.startswith(expected) for each in found) if expected else not found, found


def test_a_link_to_nowhere_is_reported(browser):
    inspector = Inspector(browser, URL)
    tab = inspector.new_tab()
    page = {"body": PAGE + "<a href='/nowhere/'>On</a>", "content_type": "text/html"}
    tab.route("**/*", lambda route: route.fulfill(**page))
    tab.route("**/nowhere/", lambda route: route.fulfill(status=404, **page))
    Crawler(inspector, []).crawl(tab, "anyone")
    assert "dead link: /nowhere/ gives 404" in inspector.problems
