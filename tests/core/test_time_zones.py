from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from django import forms
from django.utils import timezone

from seatrial.core import time_zones
from seatrial.core.forms.base import moment_field

OSLO, SEATTLE = ZoneInfo("Europe/Oslo"), ZoneInfo("America/Los_Angeles")
NOON = datetime(2031, 1, 15, 12, tzinfo=UTC)


class Timed(forms.Form):
    at = moment_field()


@pytest.mark.parametrize(
    ("moment", "zone", "words"),
    [
        (NOON, "UTC", "2031-01-15 12:00 UTC"),
        (NOON, "America/Los_Angeles", "2031-01-15 04:00 PST"),
        (NOON, "Asia/Dubai", "2031-01-15 16:00 UTC+04"),
        (datetime.max.replace(tzinfo=UTC), "Asia/Tokyo", "9999-12-31 23:59 UTC"),
    ],
)
def test_a_time_names_its_zone(moment, zone, words):
    assert time_zones.in_words(moment, ZoneInfo(zone)) == words


@pytest.mark.parametrize("name", ["", "Mars/Olympus", "../../etc/passwd", "Europe", "localtime"])
def test_what_is_no_zone_gives_way_to_the_next(name):
    assert time_zones.first_known(name, "Europe/Oslo") == OSLO


@pytest.mark.parametrize(
    ("stated", "own"),
    [
        ("2031-01-15 12:00 UTC", "Wed 2031-01-15 04:00 PST"),
        ("2031-01-15 06:00 Europe/Oslo", "Tue 2031-01-14 21:00 PST"),
        ("2031-10-26 02:30 CEST", "Sat 2031-10-25 17:30 PDT"),
        ("2031-10-26 02:30 CET", "Sat 2031-10-25 18:30 PDT"),
        (
            "Sun 2031-03-09 08:00 to Sun 2031-03-09 12:00 UTC",
            "Sun 2031-03-09 00:00 PST to Sun 2031-03-09 05:00 PDT",
        ),
    ],
)
def test_a_stated_time_gets_the_readers_own_beside_it(settings, stated, own):
    settings.TIME_ZONE = "Europe/Oslo"
    assert time_zones.with_local_times(f"By {stated}.", SEATTLE) == f"By {stated} ({own})."


@pytest.mark.parametrize(
    "text",
    [
        "2031-01-15 12:00 America/Vancouver",
        "2031-10-26 02:30 Europe/Oslo",
        "2031-01-15 12:00 IST",
        "2031-01-15 12:00 GPU fell off",
        "2031-13-45 12:00 UTC",
    ],
)
def test_a_time_that_is_the_readers_own_or_is_in_doubt_is_left_alone(text):
    assert time_zones.with_local_times(text, SEATTLE) == text


def test_a_time_is_read_and_shown_again_in_the_zone_that_its_form_showed():
    with timezone.override(SEATTLE):
        form = Timed({"at": "2031-01-15T13:00", "at_zone": "Europe/Oslo"})
        assert form.is_valid()
        assert form.cleaned_data["at"] == NOON
        assert 'value="2031-01-15T13:00"' in str(form["at"])
        assert "<small>Europe/Oslo</small>" in str(form["at"])


def test_a_link_with_an_offset_fills_the_field_in_the_readers_zone():
    with timezone.override(SEATTLE):
        for form in Timed(initial={"at": NOON}), Timed({"at": NOON.isoformat()}):
            assert 'value="2031-01-15T04:00"' in str(form["at"])
            assert "<small>America/Los_Angeles</small>" in str(form["at"])


@pytest.mark.parametrize(
    ("typed", "error"),
    [
        ("2031-03-30T02:30", "The clocks skip 02:30 on that day in Europe/Oslo."),
        ("2031-10-26T02:30", "02:30 happens twice on that day in Europe/Oslo."),
        ("9999-12-31T23:59", "That year is out of range."),
        ("soon", "Enter a date and a time."),
    ],
)
def test_what_is_not_one_instant_is_refused_and_kept(typed, error):
    form = Timed({"at": typed, "at_zone": "Europe/Oslo"})
    assert form.errors["at"][0].startswith(error)
    assert f'value="{typed}"' in str(form["at"])
    assert ('name="at_fold"' in str(form["at"])) == ("twice" in error)
    assert "selected" not in str(form["at"])


@pytest.mark.parametrize(("fold", "words"), [(0, "first, in CEST"), (1, "second, in CET")])
def test_either_of_a_time_that_happens_twice_can_be_shown_and_sent(fold, words):
    moment = datetime(2031, 10, 26, fold, 30, tzinfo=UTC)
    with timezone.override(OSLO):
        assert f'"{fold}" selected>The {words}' in str(Timed(initial={"at": moment})["at"])
        form = Timed({"at": "2031-10-26T02:30", "at_fold": str(fold)})
        assert form.is_valid()
    assert form.cleaned_data["at"] == moment
