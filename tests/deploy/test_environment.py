import re
import runpy
from pathlib import Path

import pytest

from seatrial.console import settings as module

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("variable", "value"),
    [("SEATRIAL_HTTPS", "true"), ("SEATRIAL_REQUIRE_TOTP", "1"), ("SEATRIAL_LOG_LEVEL", "loud")],
)
def test_a_value_that_means_nothing_is_not_taken_for_off(variable, value, monkeypatch, tmp_path):
    monkeypatch.setenv("SEATRIAL_DATA_DIR", str(tmp_path))
    monkeypatch.setenv(variable, value)

    with pytest.raises(ValueError, match=f"{variable} must be"):
        runpy.run_path(module.__file__)


def test_the_manual_lists_every_variable_of_the_settings():
    read = set(re.findall(r'"(SEATRIAL_\w+|\w+_URL)"', Path(module.__file__).read_text()))
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs/running.md").read_text()))

    assert "SEATRIAL_HTTPS" in read
    assert read - listed == set()
