"""Fetches CSAF files from a web server. It follows no link that leads out of the given folder."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress

from seatrial.inventory.connectors.https import NotFound, Server
from seatrial.inventory.formats.csaf import COMPANION

MAX_FILES = 1000
_FIRST_YEAR = 2022  # of NVIDIA's repository
_NAME = r"\w[\w.+-]{0,200}"
_FILE = re.compile(rf"(?:{_NAME}/){{0,4}}{_NAME}\.json", re.ASCII)
_LINK = re.compile(rf"""href=["'](?:\./)?({_NAME}/?)["']""", re.ASCII | re.IGNORECASE)


def paths(server: Server, path: str, this_year: int) -> list[str]:
    """The bulletins at a path, which is that of one bulletin, of a folder, or of its index.txt."""
    if path.endswith(".json"):
        return [path]
    folder = path.removesuffix("index.txt").rstrip("/") + "/"
    names = (
        _in_index(server, folder)
        or list(_in_nvidias_indexes(server, folder, this_year))
        or list(_in_listing(server, folder))
    )
    wanted = [x for x in dict.fromkeys(names) if _FILE.fullmatch(x) and not COMPANION.search(x)]
    if not wanted:
        raise server.error(f"lists no bulletin in {folder[:100]}")
    if len(wanted) > MAX_FILES:
        raise server.error(f"lists more than {MAX_FILES:,} bulletins. Give one year's folder")
    return [folder + name for name in wanted]


def _text(server: Server, path: str) -> str:
    """Empty if there is no such file."""
    with suppress(NotFound):
        return server.fetch(path, accept="*/*").decode("utf-8-sig", "replace")
    return ""


def _in_index(server: Server, folder: str) -> list[str]:
    """The index that CSAF asks of a publisher."""
    return [line.removeprefix("./") for line in _text(server, f"{folder}index.txt").split()]


def _in_nvidias_indexes(server: Server, folder: str, this_year: int) -> Iterator[str]:
    """NVIDIA's repository has instead a table for each year, of CVEs and the products affected."""
    for year in range(_FIRST_YEAR, this_year + 1):
        lines = _text(server, f"{folder}{year}/CVE_index.csv").splitlines()
        for row in csv.DictReader(lines, delimiter=";", restval=""):
            if re.search(r"tesla|data ?cent|driver", row.get("Affected Product", ""), re.I):
                yield f"{year}/{row.get('Bulletin')}/{row.get('Bulletin')}.json"


def _in_listing(server: Server, folder: str, inner: str = "") -> Iterator[str]:
    """A web server's own list of a folder, down to `YEAR/ID/`."""
    for name in _LINK.findall(_text(server, folder + inner)):
        if not name.endswith("/"):
            yield inner + name
        elif inner.count("/") < 2:
            yield from _in_listing(server, folder, inner + name)
