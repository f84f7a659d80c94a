from datetime import UTC, date, datetime, timedelta

import pytest

from seatrial.changes import preflight
from seatrial.changes.formats.plan import Period
from seatrial.changes.services import windows


@pytest.fixture
def spans_of(lab):
    """Adds a window, and gives the times that a plan may use of it, as days and hours in UTC."""
    lab.clock.move_to(datetime(2031, 1, 10, 12, tzinfo=UTC))
    lab.fleet("gpu1")

    def spans(start, end, not_before, zone="UTC", occurrences=1, **terms):
        period = Period.from_data({"start": start, "end": end, "timezone": zone})
        windows.create(lab.operator, lab.cluster, "W", period, **terms)
        choice = {"name": "W", "not_before": not_before, "occurrences": occurrences}
        found = preflight.check(lab.cluster, lab.plan("gpu1", window=choice))
        return found.blockers or [f"{a:%m-%d %H:%M} to {b:%m-%d %H:%M}" for a, b in found.spans]

    return spans


YEARS = "2030-01-01 00:00", "2035-06-01 00:00"
NIGHT = "2031-01-01 22:00", "2031-01-02 06:00"


@pytest.mark.parametrize(
    ("given", "terms", "expected"),
    [
        ((*YEARS, "2031-01-11"), {}, ["01-11 00:00 to 06-01 00:00"]),
        ((*YEARS, "2031-01-11", "Asia/Tokyo"), {}, ["01-10 15:00 to 05-31 15:00"]),
        # Its clocks skip that midnight.
        ((*YEARS, "2031-09-07", "America/Santiago"), {}, ["09-07 04:00 to 06-01 04:00"]),
        ((*YEARS, "0001-01-01", "Asia/Tokyo"), {}, ["12-31 15:00 to 05-31 15:00"]),
        (
            (*NIGHT, "2031-01-12"),
            {"repeat": "daily", "occurrences": 2},
            ["01-12 00:00 to 01-12 06:00", "01-12 22:00 to 01-13 06:00"],
        ),
        (
            ("2031-01-01 20:00", "2031-01-02 00:01", "2031-01-12"),
            {"repeat": "daily"},
            ["01-12 20:00 to 01-13 00:01"],
        ),
        (
            (*NIGHT, "2031-01-14"),
            {"repeat": "daily", "until": date(2031, 1, 12)},
            ["The window “W” has no time left from 2031-01-14 on."],
        ),
        (
            (*NIGHT, "9999-12-31"),
            {"repeat": "daily"},
            ["The window “W” has no time left from 9999-12-31 on."],
        ),
    ],
)
def test_it_cuts_the_occurrence_that_is_open_as_its_day_begins(spans_of, given, terms, expected):
    assert spans_of(*given, **terms) == expected


def test_a_freeze_counts_only_where_it_falls_in_what_is_left(lab, spans_of):
    freeze = Period.from_data({"start": "2031-01-10 00:00", "end": "2031-01-12 12:00"})
    windows.create(lab.operator, lab.cluster, "F", freeze, kind="freeze")
    assert spans_of(*NIGHT, "2031-01-12", repeat="daily") == ["01-12 22:00 to 01-13 06:00"]


def test_the_change_waits_for_that_day_and_then_starts(lab, spans_of):
    spans_of(*YEARS, "2031-01-11")
    change = lab.approved("gpu1", window={"name": "W", "not_before": "2031-01-11"})
    assert lab.work(change) == "approved"
    assert change.waiting_for == "Its window opens Sat 2031-01-11 00:00 UTC"

    assert lab.work(change, later=timedelta(hours=12)) == "completed"
