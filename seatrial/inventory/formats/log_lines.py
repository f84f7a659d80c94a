"""What dmesg, the journal and syslog put before a message: its time and its host."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple

from seatrial.inventory.formats import months, time_zones

PCI = r"[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}(?:\.[0-7])?"
_NAME = r"[^\s:\[\]<>]{1,16}"  # of a month or a day, in any language
_MONTH = rf"(?:de |Thg )?({_NAME}) {{1,5}}"
_CLOCK = r"(\d\d):(\d\d):(\d\d)(?:[.,]\d{1,9})?"
_DATE, _OFFSET = r"\d{4}-\d\d-\d\d", r"[-+]\d\d(?::?\d\d)?"
_ISO = re.compile(rf"{_DATE}[T ]{_CLOCK}(?:Z| ?{_OFFSET}| UTC)?")
_FULL = re.compile(rf"{_NAME} ({_DATE} {_CLOCK}) ([A-Z]{{3,5}}|{_OFFSET})")  # -o short-full
_UNIX = re.compile(r"\d{10}\.\d{6}")
_CTIME = re.compile(rf"({_NAME}) {{1,4}}{_MONTH}(\d\d?) {_CLOCK} (\d{{4}})\b")  # dmesg -T
_YEAR_FIRST = re.compile(rf"{_MONTH}(\d\d?) (\d{{4}}) {_CLOCK}")  # Fabric Manager
_YEARLESS = re.compile(rf"{_MONTH}(\d\d?) {_CLOCK}")  # syslog, and the journal by default
_MINUTE = re.compile(rf"({_NAME}) {{0,4}}(\d\d) (\d\d):(\d\d)(?!:)")  # dmesg -H


def _ungrouped(*patterns: re.Pattern[str]) -> str:
    return "|".join(re.sub(r"\((?!\?)", "(?:", each.pattern) for each in patterns)


_TIME = _ungrouped(_ISO, _FULL, _UNIX, _CTIME, _YEAR_FIRST, _YEARLESS, _MINUTE)
_UPTIME = r"\[ {0,9}(\d{1,9}\.\d{6})\]"
# Indentation or quoting, grep's file name and line number, and the priority.
_LEAD = (
    r"[ \t>\"]{0,40}+(?:[\w./~-]{1,200}+: ?){0,2}?"
    r"(?:<\d{1,3}>(?:1 )?|\w{1,6} {0,4}:\w{1,6} {0,4}: )?"
)
_PROGRAMS = r"(?:kernel|nv-fabricmanager|nvidia-fabricmanager[\w.-]{0,20}|systemd)"
_HOST = rf" {{1,4}}(\w[\w.-]{{0,252}}) {{1,4}}(?:\w{{1,8}}\.\w{{1,8}} )?{_PROGRAMS}[:\[ ]"
_STAMP = re.compile(rf"{_LEAD}(?:\[? ?({_TIME})|{_UPTIME})(?:{_HOST})?")
_SINCE_BOOT = re.compile(rf"{_UPTIME} |^\d{{1,3}},\d{{1,12}},(\d{{1,16}}),")
_CONTINUED = re.compile(r"\s{1,200}+NVRM: |\[ {0,9}\+\d{1,9}\.\d{6}\] ")
MARK = (
    rf"^{_LEAD}(?:{_UPTIME} |\[ ?(?:{_ungrouped(_CTIME, _MINUTE)})\] "
    rf"|(?:{_TIME}) [\w.-]{{1,253}} kernel: )"
    rf"|^\d{{1,3}},\d{{1,12}},\d{{1,16}},[-c+][;,]|^{_DATE}T[\d:]{{8}},\d{{6}}{_OFFSET} "
)


class Stamp(NamedTuple):
    host: str | None = None
    printed_time: str | None = None
    uptime_s: float | None = None


class Time(NamedTuple):
    at: datetime
    local: bool = False  # it names no zone
    doubtful_month: str = ""  # a name that is another month in another language


def stamp(line: str) -> Stamp:
    printed, _, host = found.groups() if (found := _STAMP.match(line)) else (None, None, None)
    up = _SINCE_BOOT.search(line[:400])
    uptime_s = None if not up else float(up[1]) if up[1] else int(up[2]) / 1e6
    # A node is `localhost` until it has been given its name.
    return Stamp(None if not host or host.startswith("localhost") else host, printed, uptime_s)


def continues(line: str) -> bool:
    """Whether a line shares the previous line's timestamp, as in a long message or `dmesg -H`."""
    return _CONTINUED.match(line) is not None


def from_json(line: str) -> str:
    """A record of `journalctl -o json`, as `-o short-unix` would print it."""
    with suppress(ValueError, KeyError, TypeError, RecursionError, OverflowError):
        record = json.loads(line)
        seconds = int(record["__REALTIME_TIMESTAMP"]) / 1e6
        program = record.get("SYSLOG_IDENTIFIER", "kernel")
        return f"{seconds:.6f} {record['_HOSTNAME']} {program}: {record['MESSAGE']}"
    return line


def time_of(printed: str | None, zone: tzinfo, saved_at: datetime | None = None) -> Time | None:
    """Parses a log's timestamp.

    One without a year gets the latest year that `saved_at` allows, and is None without `saved_at`.
    """
    try:
        found = _read(printed, zone, saved_at) if printed else None
    except (ValueError, OverflowError):
        return None
    return found if found and 1970 < found.at.year < 9999 else None


def _read(printed: str, zone: tzinfo, saved_at: datetime | None) -> Time | None:
    if _UNIX.fullmatch(printed):
        return Time(datetime.fromtimestamp(float(printed), UTC))
    if found := _FULL.fullmatch(printed):
        if own := time_zones.fixed(found[5].replace(":", "")):
            return Time(datetime.fromisoformat(found[1]).replace(tzinfo=own))
        printed = found[1]
    if _ISO.fullmatch(printed):
        at = datetime.fromisoformat(re.sub(r" (?=[-+])", "", printed.replace(" UTC", "Z")))
        return Time(at) if at.tzinfo else Time(at.replace(tzinfo=zone), local=True)
    if found := _CTIME.fullmatch(printed):
        weekday, name, day, *clock, year = found.groups()
        month = months.number_on(weekday, name, int(day), int(year))
        return _local(int(year), month, [day, *clock], zone)
    if found := _YEAR_FIRST.fullmatch(printed):
        name, day, year, *clock = found.groups()
        return _local(int(year), months.number(name), [day, *clock], zone)
    if not (saved_at and (found := _YEARLESS.fullmatch(printed) or _MINUTE.fullmatch(printed))):
        return None
    name, *rest = found.groups()
    # Four years back always finds a 29 February.
    for candidate in range(saved_at.year + 1, saved_at.year - 5, -1):
        with suppress(ValueError):
            time = _local(candidate, months.number(name), rest, zone)
            if time and time.at < saved_at + timedelta(days=1):
                return time._replace(doubtful_month=name if months.is_ambiguous(name) else "")
    return None


def _local(year: int, month: int | None, rest: list[str], zone: tzinfo) -> Time | None:
    day, hour, minute, second = map(int, [*rest, "0"][:4])
    if not month:
        return None
    return Time(datetime(year, month, day, hour, minute, second, tzinfo=zone), local=True)
