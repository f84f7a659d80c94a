"""Reapplies, after a restore, the refusals that were made after the backup was taken.

A refusal is any decision that restricts: a revoked token, a hold, a cancelled change. The audit log
says what was done later. The replaced rows give the values that it leaves out, such as a password's
hash. Nothing that was allowed later is carried over.
"""

from dataclasses import dataclass
from datetime import datetime

from seatrial.console.backup.refusals import (
    access,
    audit_log,
    bundles,
    holds,
    limits,
    nodes,
    site_file,
    teams,
    work,
)
from seatrial.core.site_config import FILE_NAME


@dataclass(frozen=True)
class Carried:
    lines: list[str]
    # Whether the replaced console had a record of everything that happened after the backup.
    complete: bool
    # Files in the data directory that the backup's copies must not replace.
    kept_files: tuple[str, ...] = ()


class ReplacedConsole:
    """The refusals of the console that a restore replaces.

    Create it before the tables are dropped, and call `carry_refusals` in the same transaction once
    they are restored. Both times the schema must be this version's.
    """

    def __init__(self) -> None:
        audit_log.copy_to_temporary_table()
        self._accounts, self._holds = access.Accounts.read(), holds.read()
        self._freezes, self._requests = work.read_freezes(), work.read_closed_requests()
        self._bundles, self._retired = bundles.read_deleted(), nodes.read_retired()
        self._limits, self._shares = limits.Limits.read(), teams.Shares.read()

    def carry_refusals(self, backed_up_at: datetime, backed_up_site_file: bytes) -> Carried:
        if (later := audit_log.restore_later_entries(backed_up_at)) is None:
            return Carried([], complete=False)
        lines = [
            *access.carry(self._accounts, later),
            *holds.carry(self._holds),
            *work.carry_changes(later),
            *work.carry_freezes(self._freezes, later),
            *work.carry_closed_requests(self._requests),
            *bundles.carry(self._bundles),
            *limits.carry(self._limits, later),
            *teams.carry(self._shares, later),
            *nodes.carry_retirements(self._retired),
        ]
        if why_kept := site_file.carry(backed_up_site_file):
            lines.append(why_kept)
        if later.number:
            lines.append(f"The audit log keeps its later entries ({later.number:,}).")
        return Carried(lines, later.complete, (FILE_NAME,) if why_kept else ())
