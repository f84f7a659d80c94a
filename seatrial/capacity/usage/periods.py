"""Divides a range of days into a report's periods. Does no I/O."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo

from seatrial.core.errors import Invalid

STEPS = {"day": "By day", "week": "By week", "month": "By month", "whole": "As one period"}
MAX_DAYS = 731
_YEARS = range(2000, 2100)


def step_for(first_day: date, last_day: date) -> str:
    days = (last_day - first_day).days
    return "day" if days < 62 else "week" if days < 183 else "month"


def edges(
    first_day: date, last_day: date, step: str, zone: tzinfo, now: datetime
) -> list[datetime]:
    """Returns each period's start, then the last one's end. Weeks start on Monday."""
    if first_day.year not in _YEARS or last_day.year not in _YEARS:
        raise Invalid(f"Choose days from {_YEARS[0]} to {_YEARS[-1]}.", field="first_day")
    if last_day < first_day:
        raise Invalid("The last day is before the first.", field="last_day")
    if (length := (last_day - first_day).days + 1) > MAX_DAYS:
        raise Invalid("A report covers at most two years.", field="first_day")
    between = (first_day + timedelta(days=number) for number in range(1, length))
    days = [first_day, *(day for day in between if _begins(day, step)), last_day + timedelta(1)]
    moments = [datetime.combine(day, time(), zone).astimezone(UTC) for day in days]
    if moments[0] >= now:
        raise Invalid("The first day has yet to come.", field="first_day")
    return [*(moment for moment in moments[:-1] if moment < now), min(moments[-1], now)]


def _begins(day: date, step: str) -> bool:
    return {"day": True, "week": day.weekday() == 0, "month": day.day == 1, "whole": False}[step]
