"""What has become of a row since an import wrote it, and how to take the import out of that.

A row's entries, of all imports, form a chain in which each `after` is the next one's `before`.
Where the chain is broken, a person or a live source has written in between.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from seatrial.inventory.journal.tables import Table, Values
from seatrial.inventory.models import JournalEntry

_TIMES_OF_READING = {
    "observed_at",
    "report_changed_at",
    "running_at",
    "installed_at",
    "reported_at",
}


@dataclass
class History:
    table: Table
    entry: JournalEntry
    later: list[JournalEntry]
    row: Any
    now: Values
    # What `unlink` did to the later entries.
    altered: list[JournalEntry] = field(default_factory=list)

    @property
    def heir(self) -> JournalEntry | None:
        """The next import that had this row too."""
        return next((each for each in self.later if each.seen), None)

    @property
    def witnessed(self) -> bool:
        """Whether something other than an import has seen the row since."""
        chain = [self.entry, *self.later]
        return any(is_broken(self.table, name, chain, self.now) for name in self.table.witnesses)

    @property
    def differs(self) -> bool:
        """Whether the import did more than confirm the row."""
        before, after = self.entry.before, self.entry.after
        news = {name for name in after if before.get(name) != after[name]}
        return self.entry.added or bool(news - _TIMES_OF_READING)

    def unlink(self) -> Values:
        """Joins the later entries to what was there before. Returns the values to put back."""
        table, entry, heir = self.table, self.entry, self.heir
        after, put_back = values_after(table, entry), {}
        for name, value in after.items():
            before = self._blank(name, value) if entry.added else entry.before[name]
            if following := next((each for each in self.later if name in each.before), None):
                if following.before[name] == value != before:
                    following.before[name] = before
                    self.altered.append(following)
            elif self.now[name] == value != before:
                put_back[name] = before
        if entry.added and heir:
            blank = {name: self._blank(name, value) for name, value in after.items()}
            heir.added, heir.before, heir.after = True, {}, blank | heir.after
            self.altered.append(heir)
        return put_back

    def _blank(self, name: str, value: object) -> object:
        """What a field of an added row is without this import. One that needs a value keeps it."""
        about = self.table.field(name)
        is_optional = about.null or about.blank or about.has_default()
        return self.table.defaults[name] if is_optional else value


def values_after(table: Table, entry: JournalEntry) -> Values:
    values: Values = table.defaults | entry.after if entry.added else entry.after
    return {name: value for name, value in values.items() if name in table.defaults}


def is_broken(
    table: Table,
    name: str,
    chain: Sequence[JournalEntry],
    now: Values,
    since: datetime | None = None,
) -> bool:
    """Whether a field has had a value that no entry explains.

    If the field is a time, the first value counts too when it is later than `since`.
    """
    expected: list[object] = []  # empty until an entry has said

    def is_strange(value: Any) -> bool:
        if expected:
            return bool(value != expected[0])
        return bool(since and value and datetime.fromisoformat(value) > since)

    for entry in chain:
        if name in (after := values_after(table, entry)):
            if name in entry.before and is_strange(entry.before[name]):
                return True
            expected = [after[name]]
    return is_strange(now[name])
