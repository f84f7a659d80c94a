import pytest
from playwright.sync_api import expect, sync_playwright

from tests.rigs.console import PATIENCE

_OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
_BLOCKED = "Content Security Policy"


@pytest.fixture
def tab_of(program):
    """Opens a signed-in tab on a console. A script's error or a blocked source fails the test."""
    chromium, errors = program("chromium"), []
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_OFFLINE)

        def open_tab(console, username, **options):
            tab = browser.new_page(
                base_url=console.url, viewport={"width": 1440, "height": 900}, **options
            )
            tab.set_default_timeout(PATIENCE * 1000)
            tab.on("pageerror", lambda error: errors.append(str(error)))
            tab.on("console", lambda said: _BLOCKED in said.text and errors.append(said.text))
            tab.on("response", lambda got: got.status >= 500 and errors.append(got.url))
            tab.goto("/")
            tab.get_by_label("Username").fill(username)
            tab.get_by_label("Password").fill(console.passwords[username])
            tab.get_by_role("button", name="Sign in").click()
            expect(tab.get_by_role("button", name="Sign out")).to_be_visible()
            return tab

        yield open_tab
    assert errors == []
