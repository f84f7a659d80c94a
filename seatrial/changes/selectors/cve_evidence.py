"""What a change did to its nodes' CVEs, by the drivers that they ran before and after it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from seatrial.changes.models import Change, Target
from seatrial.changes.unit_transitions import Result
from seatrial.inventory.bulletins.exposure import Exposure
from seatrial.inventory.bulletins.in_force import Bulletins
from seatrial.inventory.formats.csaf import Flaw
from seatrial.inventory.models import Event

_RESULTS = ("closed", "opened", "still_open", "unknown")
_KEPT_THE_CHANGE = (Result.PASSED, Result.WAIVED, Result.KEPT)


def of(change: Change, targets: list[Target]) -> list[dict[str, Any]]:
    """A row for each CVE and result. A node that went back, or has not finished, closed nothing."""
    if not (bulletins := Bulletins.stored()):
        return []
    rows: dict[tuple[int, str, str], dict[str, Any]] = {}
    for drivers, names in _moves(change, targets).items():
        before, after = (bulletins.against(change.cluster_id, change.simulated, x) for x in drivers)
        for old, new in zip(before, after, strict=True):
            for flaw, result in _results(old, new):
                blank = {
                    "cve": flaw.cve,
                    "bulletin": old.bulletin.bulletin_id,
                    "simulated": old.bulletin.simulated,
                    "score": flaw.score,
                    "result": result,
                    "nodes": [],
                }
                key = _RESULTS.index(result), flaw.cve, old.bulletin.bulletin_id
                rows.setdefault(key, blank)["nodes"].extend(names)
    return [rows[key] for key in sorted(rows)]


def _moves(change: Change, targets: list[Target]) -> dict[tuple[str, str], list[str]]:
    """The nodes that went from one driver to another."""
    # A procedure that does not name the driver, such as a node image's, may still change it.
    events = Event.objects.of_running_driver().filter(cause_kind="change", cause_id=change.pk)
    seen: dict[int, list[str]] = defaultdict(list)
    for pk, data in events.order_by("at", "pk").values_list("asset", "data"):
        seen[pk] += [data["before"], data["after"]]
    moves = defaultdict(list)
    for target in targets:
        drivers = seen.get(target.asset_id, [""])
        before = target.before.get("driver") or drivers[0]
        after = target.after.get("driver") or drivers[-1]
        if target.unit.status in _KEPT_THE_CHANGE and before != after:
            moves[before, after].append(target.asset.name)
    return moves


def _results(old: Exposure, new: Exposure) -> Iterator[tuple[Flaw, str]]:
    for flaw in old.open_flaws:
        if flaw.cve not in new.open_cves:
            yield flaw, "closed" if new.is_free_of(flaw.cve) else "unknown"
    for flaw in new.open_flaws:
        was_safe = old.on_branch and flaw.cve not in old.open_cves
        yield flaw, "opened" if was_safe else "still_open"
