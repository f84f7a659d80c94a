"""Xid and SXid lines in the output of `dmesg` or `journalctl -k`, /dev/kmsg or syslog."""

import itertools
import re
from collections.abc import Iterable, Iterator
from datetime import datetime

from seatrial.core.text import count, some
from seatrial.inventory.formats.base import CTIME, Output, Text, is_prompt, moment, only, parser
from seatrial.inventory.formats.snapshot import Count, PciAddress, Reported, normalise_pci

_CTIME = r"\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4}"
_ISO = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[-+]\d\d:?\d\d)?"
_SYSLOG = rf"(?:\w{{3}} [ \d]\d \d\d:\d\d:\d\d(?:\.\d{{1,6}})?|{_ISO}) ([\w.-]{{1,253}}) kernel: "
MARK = (
    r"NVRM: |SXid \(|^(?:<\d{1,3}>|\w{1,6} {0,4}:\w{1,6} {0,4}: )?\[ {0,9}\d{1,9}\.\d{6}\] "
    rf"|^\[{_CTIME}\] |^\d{{1,3}},\d{{1,12}},\d{{1,16}},[-c+][;,]|^{_SYSLOG}"
    r"|^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d,\d{6}[-+]\d\d:?\d\d "
)
_PCI = r"[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}(?:\.[0-7])?"
_XID = re.compile(rf"\b(S?)Xid \((?:PCI:)?({_PCI})?[^)]{{0,60}}\): (\d{{1,6}})\b,? ?(.*)")
_GPU_AT = re.compile(rf"NVRM: GPU at (?:PCI:)?({_PCI}): (GPU-[\w-]{{1,60}})")
_TIME = re.compile(rf"(?:\w{{1,6}} {{0,4}}:\w{{1,6}} {{0,4}}: )?\[?({_CTIME}|{_ISO})")
_YEARLESS = re.compile(r"(\w{3} [ \d]\d \d\d:\d\d:\d\d)[. ]")
_UPTIME = re.compile(r"\[ {0,9}(\d{1,9}\.\d{6})\] |^\d{1,3},\d{1,12},(\d{1,16}),")


class Event(Reported):
    line: Count
    xid: Count | None = None
    sxid: Count | None = None
    pci_bus_id: PciAddress | None = None
    uuid: Text | None = None
    pid: Count | None = None
    process: Text | None = None
    at: datetime | None = None  # None where the log counts from boot, or leaves out the year
    printed_time: Text | None = None
    uptime_s: float | None = None
    message: Text


class KernelLog(Output):
    events: list[Event]
    uptime_s: float | None = None  # at its last line

    def summary(self) -> str:
        codes = [
            f"Xid {each.xid}" if each.sxid is None else f"SXid {each.sxid}" for each in self.events
        ]
        if not codes:
            return "No Xid or SXid"
        return f"{count(len(codes), 'line')}: {some(list(dict.fromkeys(codes)))}"


@parser
def parse(text: str) -> KernelLog:
    # A log that has been through a chat or a ticket has no-break spaces.
    text = text.replace("\xa0", " ")
    lines = list(itertools.dropwhile(_is_command, text.split("\n")))
    return KernelLog(
        host=only(re.findall(f"^{_SYSLOG}", text, re.MULTILINE)),
        taken_at=next(filter(None, map(_time, reversed(lines[-100:]))), None),
        events=list(events_in(lines)),
        uptime_s=next(filter(None, map(_uptime, reversed(lines[-100:]))), None),
    )


def events_in(lines: Iterable[str]) -> Iterator[Event]:
    uuids: dict[str, str] = {}
    for at, line in enumerate(lines, 1):
        if "GPU at " in line and (found := _GPU_AT.search(line)):
            uuids[normalise_pci(found[1])] = found[2]
        elif "Xid (" in line and (found := _XID.search(line)):
            pid = re.match(r"pid='?(\d{1,9})\b", found[4])
            process = re.match(r"pid=[^,]{1,20}, name=([^,<]{1,64}),", found[4])
            address = normalise_pci(found[2]) if found[2] else None
            printed = _TIME.match(line) or _YEARLESS.match(line)
            fields = {
                "line": at,
                "sxid" if found[1] else "xid": found[3],
                "pci_bus_id": address,
                "uuid": uuids.get(address or ""),
                "pid": pid and pid[1],
                "process": process and process[1],
                "at": _time(line),
                "printed_time": printed and printed[1],
                "uptime_s": _uptime(line),
                "message": re.sub(r"^pid=[^,]{1,20}, (name=[^,]{1,64}, )?", "", found[4]),
            }
            yield Event.model_validate(fields)


def _is_command(line: str) -> bool:
    return is_prompt(line) or line.startswith("# ")


def _time(line: str) -> datetime | None:
    found = _TIME.match(line)
    return moment(found[1], CTIME) if found else None


def _uptime(line: str) -> float | None:
    if not (found := _UPTIME.search(line[:400])):
        return None
    return float(found[1]) if found[1] else int(found[2]) / 1e6
