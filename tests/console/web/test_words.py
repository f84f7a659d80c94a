from datetime import timedelta

import pytest
from django.utils import timezone

from seatrial.core.templatetags import ui


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(-90, "1\xa0minute ago"), (-30, "just now"), (2, "just now"), (45, "in under a minute")],
)
def test_a_moment_that_is_still_to_come_does_not_read_as_past(seconds, words):
    assert f">{words}<" in ui.ago(timezone.now() + timedelta(seconds=seconds))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("gpu[001-004,007],login1", "{gpu[001-004,}{007],}{login1}"),
        ("6.8.0-79-generic, 570.172.08", "{6.8.0-79-generic,} 570.172.08"),
        ("1,024 nodes of this-machine", "1,024 nodes of this-machine"),
        ("<b>1-2</b> <i>", "{&lt;b&gt;1-2&lt;/b&gt;} &lt;i&gt;"),
    ],
)
def test_a_line_may_break_between_hosts_and_not_inside_a_number(text, shown):
    spans = shown.replace("{", '<span class="unbroken">').replace("}", "</span>")
    assert ui.unbroken(text) == spans
