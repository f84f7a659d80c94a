"""The nodes that a sheet's cells name."""

import re

from seatrial.core.errors import Invalid
from seatrial.core.models import Cluster
from seatrial.inventory.formats import hostlist
from seatrial.inventory.identity import Ambiguous, NodeFinder
from seatrial.inventory.models import Asset
from seatrial.inventory.sheets.base import CellError, Row
from seatrial.inventory.sheets.grid import MAX_ROWS

HEADINGS = "node, nodes, node name, host, hosts, host name, server, machine"


class Hosts:
    def __init__(self, cluster: Cluster) -> None:
        self._finder, self._named = NodeFinder(cluster), 0

    def add(self, asset: Asset) -> None:
        self._finder.add(asset)

    def names_in(self, row: Row, key: str) -> list[str]:
        text = row.name(key, needed=True)
        # A host list may have spaces for commas, but here that is more likely a remark.
        if re.search(r"[^,;\s] +[^,;\s]", text):
            raise row.error(key, "is not a node, or a list like gpu[001-016],gpu020.")
        if self._named > MAX_ROWS:
            raise CellError(
                key, f"The sheet names more than {MAX_ROWS:,} nodes, which is the limit."
            )
        try:
            names = hostlist.expand(text)
        except Invalid as error:
            raise CellError(key, str(error)) from None
        self._named += len(names)
        return names

    def find(self, name: str, key: str) -> Asset | None:
        try:
            found = self._finder.find(name)
        except Ambiguous as error:
            raise CellError(key, str(error)) from None
        if found and found.kind != Asset.Kind.NODE:
            raise CellError(key, f"{name} is a {found.kind}, not a node.")
        if found and found.retired_at:
            raise CellError(key, f"{name} is retired. Bring it back, or take it off the sheet.")
        return found
