"""Follows work that a console does, by polling its API, and waits for the console if it is away."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from seatrial.console.cli.base import note

if TYPE_CHECKING:
    from seatrial.console.cli.client import Client, Row

POLL_S = 1
# How long a console may be away, as for a restart or an upgrade.
PATIENCE_S = 900
# Streams only say when to look: one that a restore has cut short would say nothing.
_LOOK_AGAIN_S = 30


class Update(NamedTuple):
    row: "Row"
    # New entries of its streams. They are read after the row, so are never behind it.
    entries: "list[Row]"


def pause() -> None:
    time.sleep(POLL_S)


def get_patiently(api: "Client", path: str, deadline: float | None = None, **query: Any) -> Any:
    """`deadline`, by the monotonic clock, ends the wait for the console sooner."""
    from seatrial.console.cli.client import Unavailable

    give_up_at = None
    while True:
        try:
            answer = api.get(path, **query)
        except Unavailable as error:
            if give_up_at is None:
                give_up_at = min(time.monotonic() + PATIENCE_S, deadline or float("inf"))
                note(f"{error} Trying again.")
            if time.monotonic() >= give_up_at:
                raise
            pause()
        else:
            if give_up_at is not None:
                note("The console is back.")
            return answer


def follow(
    api: "Client",
    path: str,
    timeout_s: float | None = None,
    is_news: "Callable[[Row], bool]" = lambda entry: entry["kind"] == "state",
) -> Iterator[Update]:
    """Yields each entry of a row's streams once. The row is read again after one that `is_news`."""
    deadline = None if timeout_s is None else time.monotonic() + timeout_s
    cursors: dict[str, int] = {}
    row: Row = {}
    read_at, is_stale = 0.0, True
    while True:
        is_last = deadline is not None and time.monotonic() >= deadline
        if is_stale or is_last or time.monotonic() >= read_at + _LOOK_AGAIN_S:
            read_at, row = time.monotonic(), get_patiently(api, path, deadline)
        entries = []
        for key in row["streams"] if "streams" in row else [row["stream"]]:
            read = partial(get_patiently, api, f"streams/{key}/", deadline)
            while new := read(cursor=cursors.get(key, 0))["entries"]:
                entries += new
                cursors[key] = new[-1]["sequence"]
        yield Update(row, sorted(entries, key=lambda entry: entry["at"]))
        if is_last:
            return
        is_stale = any(map(is_news, entries))
        pause()


def hosts_read(api: "Client", discovery: "Row") -> "Iterator[Row]":
    """Yields each host of a discovery as the console reads it."""
    from seatrial.console.cli.progress import progress_bar

    left = {host["name"] for host in discovery["hosts"]}
    with progress_bar("Reading", len(left)) as show:
        for row, entries in follow(api, f"discoveries/{discovery['id']}/"):
            for host in row["hosts"]:
                if host["name"] in left and host["state"] != "waiting":
                    left.remove(host["name"])
                    yield host
            if not left:
                return
            show(len(left), _last_activity(entries))


def nodes_measured(api: "Client", run: "Row") -> "Iterator[tuple[Row, float | None]]":
    """Yields each subject of a run as it finishes, with its smallest detectable drop."""
    from seatrial.console.cli.progress import progress_bar

    left = {each["node"] for each in run["participants"] if each["part"] == "subject"}
    with progress_bar(f"RUN-{run['id']}", len(left)) as show:
        for row, entries in follow(api, f"runs/{run['id']}/"):
            detectable = {each["node"]: each["detectable_pct"] for each in row["verdicts"]}
            for each in row["participants"]:
                if each["node"] in left and (each["part"], each["state"]) == ("subject", "done"):
                    left.remove(each["node"])
                    yield each, detectable.get(each["node"])
            if not left:
                return
            show(len(left), _last_activity(entries))


def _last_activity(entries: "list[Row]") -> str:
    return next(filter(None, (each["data"].get("activity") for each in reversed(entries))), "")
