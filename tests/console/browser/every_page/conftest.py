import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture
def browser(program):
    """Chromium without its window, whose toolbar would be drawn anew at each load and resize."""
    shell = program("chromium-headless-shell")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shell, args=["--disable-gpu"])
