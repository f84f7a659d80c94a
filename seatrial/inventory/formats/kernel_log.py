"""What a node's log says of its GPUs: `dmesg`, `journalctl`, /dev/kmsg or syslog.

Syslog holds Fabric Manager's lines beside the kernel's, so its own log is read here too.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, Self

from seatrial.core.text import count, some
from seatrial.inventory.formats import fabric_manager, log_lines
from seatrial.inventory.formats.base import Output, Text, is_prompt, parser
from seatrial.inventory.formats.host_names import same_host, short_name
from seatrial.inventory.formats.log_lines import PCI, Stamp
from seatrial.inventory.formats.snapshot import Count, PciAddress, Reported, Xid, normalise_pci

MARK = rf"NVRM: |SXid \(|{log_lines.MARK}"
_XID = re.compile(rf"\b(S?)Xid \((?:PCI:)?({PCI})?[^)]{{0,60}}\): (\d{{1,6}})\b,? ?(.*)")
_GPU_AT = re.compile(rf"NVRM: GPU at (?:PCI:)?({PCI}): (GPU-[\w-]{{1,60}})")
# The probe picks its lines by the same words: see `seatrial.probe.kernel_log`.
_DEAD = {
    "off_bus": re.compile(
        r"NVRM: .{0,200}(?:fallen off the bus|GPU is lost).*"
        rf"|nvidia {PCI}: (?:.{{0,80}} inaccessible|not ready .{{0,60}} giving up).*"
    ),
    "start_failed": re.compile(
        r"NVRM: .{0,60}(?:RmInitAdapter failed|rm_init_adapter failed|BAR\d is 0M).*"
        rf"|nvidia: probe of {PCI} failed.*|nvidia {PCI}: probe with driver nvidia failed.*"
    ),
}
# The driver names a GPU on one line, and says two lines later what is wrong with it.
_SUBJECT = re.compile(rf"NVRM: The NVIDIA GPU ({PCI})")
# The driver rejects virtual functions on purpose, and the kernel logs that as a failed probe.
_VIRTUAL = re.compile(rf"NVRM: \w+ probe for VF ({PCI})")
_BY_HOST = ("events", "dead_gpus", "gpus", "fabric_manager_starts", "fabric_manager_errors")


class Entry(Reported):
    line: Count
    host: Text | None = None
    at: datetime | None = None  # None where the log counts from boot, or leaves out the year
    printed_time: Text | None = None
    uptime_s: float | None = None


class Event(Entry):
    xid: Count | None = None
    sxid: Count | None = None
    pci_bus_id: PciAddress | None = None
    uuid: Text | None = None
    pid: Count | None = None
    process: Text | None = None
    message: Text


class DeadGpu(Entry):
    """The driver has given up on a GPU, and logged no Xid on this line."""

    kind: Literal["off_bus", "start_failed"]
    pci_bus_id: PciAddress | None = None
    uuid: Text | None = None
    message: Text


class ManagerError(Entry):
    message: Text


class ManagerStart(Entry):
    version: Text | None = None
    ready: bool = False  # it has configured the switches


class NamedGpu(Reported):
    host: Text | None = None
    pci_bus_id: PciAddress
    uuid: Text


class KernelLog(Output):
    events: list[Event]
    dead_gpus: list[DeadGpu] = []
    gpus: list[NamedGpu] = []
    fabric_manager_version: Text | None = None
    fabric_manager_starts: list[ManagerStart] = []
    fabric_manager_errors: list[ManagerError] = []
    named_hosts: list[Text] = []  # if there are several
    local_time: bool = False  # whether `taken_at` names no zone
    zone_name: Text | None = None  # by the date of the bug report that holds it
    uptime_s: float | None = None  # at its last line

    def summary(self) -> str:
        return "; ".join(self.findings()) or "No Xid or SXid"

    def findings(self) -> Iterator[str]:
        codes = [
            f"Xid {each.xid}" if each.sxid is None else f"SXid {each.sxid}" for each in self.events
        ]
        if codes:
            yield f"{count(len(codes), 'line')}: {some(list(dict.fromkeys(codes)))}"
        with_xid_79 = {(each.host, each.pci_bus_id) for each in self.events if each.xid == 79}
        if dead := {(each.host, each.pci_bus_id) for each in self.dead_gpus} - with_xid_79:
            yield f"{count(len(dead), 'GPU')} off the bus or not starting"
        if self.fabric_manager_errors:
            yield f"{count(len(self.fabric_manager_errors), 'error')} from Fabric Manager"

    def prints_local_time(self) -> bool:
        return self.local_time

    def by_host(self) -> list[Self]:
        """Splits the log into one for each host that has entries about its GPUs."""
        lists: dict[str | None, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for name in _BY_HOST:
            for each in getattr(self, name):
                lists[each.host][name].append(each)
        logs = []
        for host, own in lists.items():
            entries = (each for name in _BY_HOST if name != "gpus" for each in own[name])
            whole: dict[str, Any] = {
                "host": host,
                "named_hosts": [],
                "uptime_s": max((each.uptime_s or 0 for each in entries), default=None),
                "fabric_manager_version": _version(own["fabric_manager_starts"]),
            }
            logs.append(self.model_copy(update={name: own[name] for name in _BY_HOST} | whole))
        return logs


@parser
def parse(text: str) -> KernelLog:
    return KernelLog.model_validate(fields_of(text))


def fields_of(text: str) -> dict[str, Any]:
    # A log that has been through a chat or a ticket has no-break spaces.
    lines = list(itertools.dropwhile(_is_command, text.replace("\xa0", " ").split("\n")))
    if '"__REALTIME_TIMESTAMP"' in text:
        lines = [log_lines.from_json(line) for line in lines]
    found = _Reader(lines)
    hosts = list(dict.fromkeys(found.hosts.values()))
    ending = [log_lines.stamp(line) for line in reversed(lines[-100:])]
    # Files that were joined, as by `grep NVRM syslog*`, need not end with their latest line.
    entries: list[Entry] = [*found.events, *found.dead_gpus, *found.errors, *found.starts]
    printed = {each.printed_time for each in entries} | {each.printed_time for each in ending}
    last = max(filter(None, (log_lines.time_of(each, UTC) for each in printed)), default=None)
    return {
        "host": hosts[0] if len(hosts) == 1 else None,
        "named_hosts": hosts if len(hosts) > 1 else [],
        "taken_at": last and last.at.astimezone(UTC),
        "local_time": bool(last and last.local),
        "uptime_s": next(filter(None, (each.uptime_s for each in ending)), None),
        "events": found.events,
        "dead_gpus": found.dead_gpus,
        "gpus": list(found.gpus),
        "fabric_manager_version": _version(found.starts) if len(hosts) < 2 else None,
        "fabric_manager_starts": found.starts,
        "fabric_manager_errors": found.errors,
    }


def in_records(records: Sequence[Xid]) -> list[tuple[Xid, Event | DeadGpu]]:
    """Parses the log records that the probe sends, and pairs each entry with its record."""
    found = _Reader([record.message for record in records])
    entries: list[Event | DeadGpu] = [*found.events, *found.dead_gpus]
    return [(records[each.line - 1], each) for each in sorted(entries, key=lambda x: x.line)]


class _Reader:
    """Parses the lines in one pass. State that carries between lines is kept for each host."""

    def __init__(self, lines: list[str]) -> None:
        self.events: list[Event] = []
        self.dead_gpus: list[DeadGpu] = []
        self.errors: list[ManagerError] = []
        self.starts: list[ManagerStart] = []
        self.gpus: dict[NamedGpu, None] = {}
        self.hosts: dict[str, str] = {}  # maps each spelling of a host to the first one seen
        self._by_short_name: dict[str, list[str]] = defaultdict(list)
        self._uuids: dict[tuple[str | None, str | None], str] = {}
        self._subjects: dict[str | None, str] = {}
        self._virtual: set[tuple[str | None, str | None]] = set()
        self._stamp, stamped = Stamp(), ""
        for self._number, line in enumerate(lines, 1):
            stamped = stamped if log_lines.continues(line) else line
            if "NVRM: " in line or "Xid (" in line or "nvidia" in line:
                self._take_stamp(stamped)
                if self._parse_kernel_line(line):
                    continue
            elif " kernel" in line and _before_kernel(line) not in self.hosts:
                self._take_stamp(line)
            if said := fabric_manager.message_in(line):
                self._take_stamp(line)
                self._add_manager_message(said)

    def _take_stamp(self, line: str) -> None:
        self._stamp = log_lines.stamp(line)
        if (name := self._stamp.host) and name not in self.hosts:
            alike = self._by_short_name[short_name(name)]
            first = next((each for each in alike[:9] if same_host(each, name)), name)
            self.hosts[name] = first
            alike.append(first)
        self._stamp = self._stamp._replace(host=self.hosts.get(name or ""))

    def _entry(self, **fields: Any) -> dict[str, Any]:
        at = _as_utc(self._stamp.printed_time)
        return {"line": self._number, "at": at, **self._stamp._asdict(), **fields}

    def _place(self, printed: str | None) -> dict[str, str | None]:
        address = normalise_pci(printed) if printed else None
        return {"pci_bus_id": address, "uuid": self._uuids.get((self._stamp.host, address))}

    def _parse_kernel_line(self, line: str) -> bool:
        """Parses a kernel line. Returns whether it was an Xid or a dead GPU."""
        host = self._stamp.host
        if found := _XID.search(line):
            pid = re.match(r"pid='?(\d{1,9})\b", found[4])
            process = re.match(r"pid=[^,]{1,20}, name=([^,<]{1,64}),", found[4])
            fields = self._entry(
                **self._place(found[2]),
                **{"sxid" if found[1] else "xid": found[3]},
                pid=pid and pid[1],
                process=process and process[1],
                message=re.sub(r"^pid=[^,]{1,20}, (name=[^,]{1,64}, )?", "", found[4]),
            )
            self.events.append(Event.model_validate(fields))
            return True
        if found := _GPU_AT.search(line):
            self._uuids[host, normalise_pci(found[1])] = found[2]
            self.gpus[NamedGpu(host=host, pci_bus_id=found[1], uuid=found[2])] = None
        elif found := _VIRTUAL.search(line):
            self._virtual.add((host, normalise_pci(found[1])))
        elif found := _SUBJECT.search(line):
            self._subjects[host] = found[1]
        for kind, pattern in _DEAD.items():
            if found := pattern.search(line):
                self._add_dead_gpu(kind, found[0])
                return True
        return False

    def _add_dead_gpu(self, kind: str, message: str) -> None:
        named = re.search(PCI, message)
        address = named[0] if named else None
        if "not responding to commands" in message:
            address = self._subjects.pop(self._stamp.host, address)
            message = "GPU has fallen off the bus and is not responding to commands."
        place = self._place(address)
        if (self._stamp.host, place["pci_bus_id"]) not in self._virtual:
            fields = self._entry(**place, kind=kind, message=message.removeprefix("NVRM: "))
            self.dead_gpus.append(DeadGpu.model_validate(fields))

    def _add_manager_message(self, said: fabric_manager.Message) -> None:
        if said.version or said.ready:
            fields = self._entry(version=said.version, ready=said.ready)
            self.starts.append(ManagerStart.model_validate(fields))
        if said.sxid:
            fields = self._entry(**self._place(said.switch), sxid=said.sxid, message=said.text)
            self.events.append(Event.model_validate(fields))
        elif said.is_error:
            self.errors.append(ManagerError.model_validate(self._entry(message=said.text)))


def _before_kernel(line: str) -> str:
    """A cheap guess at a line's host, so that most lines of a long log need no full parse."""
    return line.partition(" kernel")[0].rpartition(" ")[2]


def _version(starts: list[ManagerStart]) -> str | None:
    return next((each.version for each in reversed(starts) if each.version), None)


def _is_command(line: str) -> bool:
    return is_prompt(line) or line.startswith("# ")


def _as_utc(printed: str | None) -> datetime | None:
    time = log_lines.time_of(printed, UTC)
    return time.at.astimezone(UTC) if time else None
