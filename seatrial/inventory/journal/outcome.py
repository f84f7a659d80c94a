"""What a withdrawal did, or would do, in words."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from seatrial.core.text import count
from seatrial.inventory.formats import hostlist
from seatrial.inventory.formats import tables as layout
from seatrial.inventory.formats.snapshot import COMPONENTS
from seatrial.inventory.journal import tables
from seatrial.inventory.journal.tables import Table, Values
from seatrial.inventory.models import Asset, Device, Fault, NodeLayout, SchedulerState, Version

SEEN_SINCE = "seen or changed since"
IN_A_LATER_IMPORT = "a later import says the same"


class Fate(StrEnum):
    REMOVED = "removed"
    RESTORED = "restored"
    RELEASED = "released"
    CLOSED = "closed"
    KEPT = "kept"


class Group(NamedTuple):
    """Things of one kind that have one fate."""

    fate: Fate
    kind: str
    why: str
    items: list[str]

    @property
    def summary(self) -> str:
        words = count(len(self.items), self.kind).replace("switchs", "switches")
        return f"{words}: {self.why}" if self.why else words

    @property
    def lines(self) -> list[str]:
        are_hosts = self.kind == "node" and self.fate != Fate.RESTORED
        return [hostlist.fold(self.items)] if are_hosts else self.items


@dataclass
class Outcome:
    notes: list[str] = field(default_factory=list)
    # A step that is undone later has the last word on a row.
    _fates: dict[object, tuple[Fate, str, str, str]] = field(default_factory=dict)

    def add(self, fate: Fate, kind: str, row: Any, why: str = "", *, detail: str = "") -> None:
        if not kind:
            return
        if isinstance(row, Asset | Device):
            kind = str(row.get_kind_display()) if isinstance(row, Device) else row.kind
        name = _name(row)
        if detail:
            subject = name.removesuffix(f" {row.running}") if isinstance(row, Version) else name
            name = f"{subject}: {detail}"
        self._fates[kind, row._meta.label, row.pk] = fate, kind, why, name

    def restored(self, table: Table, row: Any, now: Values, values: Values) -> None:
        words = [
            f"{_label(name)} {_shown(table, name, now[name])} → {_shown(table, name, values[name])}"
            for name in table.fields
            if name in values and not (name.endswith("_at") and table is not tables.ALLOCATIONS)
            if table is tables.CABLING or not isinstance(now[name] or values[name], list | dict)
        ]
        if table is tables.FAULTS:
            words = ["open again"] if "resolved_at" in values else ["as it was read before"]
        if words or table in (tables.DEVICES, tables.LAYOUTS):
            self.add(Fate.RESTORED, table.noun, row, detail=", ".join(words))

    def note(self, words: str) -> None:
        if words not in self.notes:
            self.notes.append(words)

    @property
    def groups(self) -> list[Group]:
        found = defaultdict(list)
        for fate, kind, why, name in self._fates.values():
            found[fate, kind, why].append(name)
        groups = [Group(*key, sorted(items)) for key, items in found.items()]
        return sorted(groups, key=lambda x: (list(Fate).index(x.fate), x.kind != "node", x.kind))

    @property
    def summary(self) -> str:
        by_fate = defaultdict(list)
        for group in self.groups:
            by_fate[group.fate].append(group.summary.partition(":")[0])
        return " ".join(f"{fate.capitalize()} {', '.join(each)}." for fate, each in by_fate.items())


def _name(row: Any) -> str:
    match row:
        case Device():
            return f"{row.asset} {row} ({row.uid})"
        case Version(device=Device() as device):
            return f"{row.asset} {device} {row}"
        case Version() | Fault() | SchedulerState():
            return f"{row.asset} {row}"
        case NodeLayout():
            return str(row.asset)
    return str(row)


def _label(name: str) -> str:
    return COMPONENTS.get(name) or layout.label(name.removesuffix("_id"))


def _shown(table: Table, name: str, value: Any) -> str:
    if value in (None, ""):
        return "none"
    if table is tables.CABLING:
        return f"{len(value):,}"
    if name.endswith("_id"):
        model: Any = table.field(name).related_model
        return str(model._base_manager.filter(pk=value).first())
    if name.endswith("_at"):
        return f"{datetime.fromisoformat(value):%Y-%m-%d %H:%M %Z}"
    return layout.cell(name, value)
