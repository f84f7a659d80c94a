"""Opens pages in a browser at a desk's width and a phone's, and lists what is wrong with them."""

import os
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import Error

from tests.paths import ROOT
from tests.rigs.console import PATIENCE

AXE = ROOT / "tests/vendor/axe-core/axe.min.js"
CHECKS = Path(__file__).with_name("checks.js")
# A link in a drawing has no `href` property that is text.
_LINKS = """[...document.querySelectorAll("a[href]")]
    .map(a => new URL(a.getAttribute("href"), location)).join(" ")"""


class Screen(NamedTuple):
    width: int
    theme: str
    axe_rules: tuple[str, ...] | None  # None for all of them


DESK = Screen(1280, "light", None)
# Only these rules can find more in another theme or at another width.
PHONE = Screen(390, "dark", ("color-contrast", "link-in-text-block", "scrollable-region-focusable"))


class Inspector:
    def __init__(self, browser, url):
        self.browser, self.url = browser, url
        self.problems = defaultdict(list)  # each with the places where it was seen
        self._judged = {DESK: "", PHONE: ""}  # the shapes of markup that axe has seen
        self._place = ""

    def new_tab(self, cookies=()):
        tab = self.browser.new_page(base_url=self.url)
        tab.set_default_timeout(PATIENCE * 1000)
        tab.context.add_cookies(
            [{"name": each.name, "value": each.value, "url": self.url} for each in cookies]
        )
        # In a function, so that only a page with new markup pays for starting axe.
        tab.add_init_script(f"window.loadAxe = () => {{{AXE.read_text()}\n}};{CHECKS.read_text()}")
        tab.on("pageerror", lambda error: self.report(f"script error: {error}"))
        tab.on("console", self._heard)
        self._show(tab, DESK)
        return tab

    def report(self, problem, screen=None):
        self.problems[problem].append(self._place + (f" at {screen.width}" if screen else ""))

    def open(self, tab, role, address, *, is_first=True):
        """Returns the status, and the addresses that the page links to."""
        self._place = f"{role} {address}"
        # The first page of its route gets the time to fetch and draw its charts.
        until = "networkidle" if is_first else "load"
        try:
            status = tab.goto(address, wait_until=until).status
        except Error as error:
            if "Download is starting" not in error.message:
                raise
            return 200, []
        if status >= 500:
            self.report(f"server error: {status}")
        self.inspect(tab)
        return status, tab.evaluate(_LINKS).split()

    def inspect(self, tab):
        # The tab starts as the last page left it, which saves a resize.
        as_it_is = DESK if tab.viewport_size["width"] == DESK.width else PHONE
        for screen in (as_it_is, PHONE if as_it_is == DESK else DESK):
            if screen != as_it_is:
                self._show(tab, screen)
            given = [self._judged[screen], screen.axe_rules]
            found, self._judged[screen] = tab.evaluate("given => checks(...given)", given)
            for problem in dict.fromkeys(found):
                self.report(problem, screen)
            if folder := os.environ.get("SEATRIAL_TEST_SCREENSHOTS"):
                name = re.sub(r"\W+", "-", f"{self._place} {screen.width}")
                tab.screenshot(path=Path(folder) / f"{name[-120:]}.png", full_page=True)

    def summary(self):
        return [
            f"{problem}\n    {places[0]}" + f", and {len(places) - 1} more" * (len(places) > 1)
            for problem, places in self.problems.items()
        ]

    def _show(self, tab, screen):
        tab.set_viewport_size({"width": screen.width, "height": 800})
        tab.emulate_media(color_scheme=screen.theme)

    def _heard(self, message):
        # Chromium logs a page's own 403 or 404 too. The caller knows whether that is wrong.
        is_refusal = message.text.startswith("Failed to load") and self._place.endswith(
            " " + message.location["url"].removeprefix(self.url)
        )
        if message.type == "error" and not is_refusal:
            self.report(f"console error: {message.text}")
