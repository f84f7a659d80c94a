"""Times in words, each with its zone.

A page is in its reader's zone. Whatever is stored or decided is in the site's, so that it does not
depend on who asked.
"""

import re
from datetime import UTC, date, datetime, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from django.utils import timezone

MINUTES, SECONDS = "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S"

_AREA = re.compile(
    r"UTC|(Africa|America|Antarctica|Asia|Atlantic|Australia|Europe|Indian|Pacific)/.+"
)
_CLOCK = r"\d{4}-\d\d-\d\d \d\d:\d\d"
# As `site_time` writes a time, and a window its period.
_STATED = re.compile(
    rf"(?P<start>{_CLOCK})(?: to \w{{3}} (?P<end>{_CLOCK}))? "
    r"(?P<zone>[A-Z]\w+(?:/[\w+-]+)+|[A-Z][A-Za-z]{2,4}(?:[+-]\d{2,4})?)\b"
)


@cache
def _names() -> set[str]:
    return available_timezones() - {"localtime", "Factory"}


def named(name: str) -> ZoneInfo | None:
    return ZoneInfo(name) if name in _names() else None


def choices() -> list[tuple[str, str]]:
    """For a menu, without the old spellings such as US/Pacific."""
    names = sorted(filter(_AREA.fullmatch, _names()), key=lambda name: (name != "UTC", name))
    return [(name, name) for name in names]


def first_known(*names: str) -> ZoneInfo:
    """The first of these that is a zone, or else the site's."""
    return next(filter(None, map(named, names)), timezone.get_default_timezone())


def local(moment: datetime, zone: tzinfo | None = None) -> datetime:
    try:
        return timezone.localtime(moment, zone)
    except OverflowError:  # a script may write "for ever" as the last day of 9999
        return moment


def abbreviation(moment: datetime) -> str:
    """Such as CET. Some zones have only an offset, such as UTC+04."""
    name = moment.tzname() or ""
    return f"UTC{name}" if name.startswith(("+", "-")) else name


def in_words(moment: datetime, zone: tzinfo | None = None, pattern: str = MINUTES) -> str:
    """By default in the zone of the page's reader."""
    moment = local(moment, zone)
    return f"{moment:{pattern}} {abbreviation(moment)}"


def site_time(moment: datetime) -> str:
    """For text that is stored or sent. `with_local_times` can add a reader's own time to it."""
    return in_words(moment, timezone.get_default_timezone())


def site_date(moment: datetime | None = None) -> date:
    return timezone.localdate(moment, timezone.get_default_timezone())


def is_repeated(moment: datetime) -> bool:
    """Whether the clocks of its zone show this time twice, as they go back."""
    return moment.replace(fold=0).timestamp() < moment.replace(fold=1).timestamp()


def is_skipped(moment: datetime) -> bool:
    """Whether the clocks of its zone jump over this time."""
    return moment.replace(fold=0).timestamp() > moment.replace(fold=1).timestamp()


def with_local_times(text: str, zone: tzinfo) -> str:
    """After each time that the text gives in another zone, adds the reader's own in brackets."""

    def restate(found: re.Match[str]) -> str:
        stated = [_stated(each, found["zone"]) for each in found.group("start", "end") if each]
        moments = [each for each in stated if each]
        if moments != stated or all(
            local(each, zone).utcoffset() == each.utcoffset() for each in moments
        ):
            return found[0]
        own = " to ".join(in_words(each, zone, f"%a {MINUTES}") for each in moments)
        return f"{found[0]} ({own})"

    return _STATED.sub(restate, text)


def _stated(clock: str, name: str) -> datetime | None:
    """None unless it is one instant, beyond doubt."""
    try:
        wall = datetime.fromisoformat(clock)
    except ValueError:
        return None
    if name == "UTC":
        return wall.replace(tzinfo=UTC)
    if "/" in name and (zone := named(name)):
        moment = wall.replace(tzinfo=zone)
        return None if is_repeated(moment) or is_skipped(moment) else moment
    site = timezone.get_default_timezone()
    both = (wall.replace(tzinfo=site, fold=fold) for fold in (0, 1))
    fitting = {each.timestamp(): each for each in both if abbreviation(each) == name}
    return fitting.popitem()[1] if len(fitting) == 1 else None
