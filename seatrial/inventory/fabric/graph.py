"""Links in memory, so that a report is compared first and only its differences are written."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from typing import Any, Self

from django.db import models
from django.db.models import Q

from seatrial.core import bulk_writes
from seatrial.core.services import clusters
from seatrial.inventory.fabric import link_errors
from seatrial.inventory.faults import from_readings
from seatrial.inventory.journal import recording as journal
from seatrial.inventory.journal import tables
from seatrial.inventory.models import Asset, Event, Hold, Link, Port, Switch
from seatrial.inventory.models.fabric import Medium

UP, DOWN, UNKNOWN, REMOVED = Link.State.UP, Link.State.DOWN, Link.State.UNKNOWN, Link.State.REMOVED
_CONDITIONS_KEPT = 100


def lock(cluster_id: int) -> dict[int, Asset]:
    """Lock the cluster and all its assets, since a node's report writes links under its lock."""
    clusters.lock(cluster_id)
    assets = Asset.all_objects.filter(cluster=cluster_id).select_for_update(no_key=True)
    return {asset.pk: asset for asset in assets.order_by("pk")}


class Graph:
    def __init__(self, cluster_id: int, at: datetime, links: Iterable[Link]) -> None:
        self.cluster_id, self.at = cluster_id, at
        self.assets: dict[int, Asset] = {}
        self.ports: list[Port] = []
        self.switches: dict[int, Switch] = {}
        self.events: list[Event] = []
        # Assets that get no link events: they get them from their own ports, or are new.
        self.quiet: set[int] = set()
        self._links = list(links)
        self._flapped: list[Link] = []
        self._by_port = {end.pk: link for link in self._links for end in link.ends}
        self._dirty: dict[type[models.Model], dict[int, Any]] = defaultdict(dict)

    @classmethod
    def of_cluster(cls, cluster_id: int, at: datetime) -> Self:
        """Locks the fabric until the transaction ends."""
        assets = lock(cluster_id)
        rows = Link.objects.filter(cluster=cluster_id)
        # Links first: a node that is discovered meanwhile has no lock to wait for.
        links = list(rows.current())
        here = Q(asset__cluster=cluster_id) | Q(pk__in=rows.values("a"))
        found = Port.objects.filter(here | Q(pk__in=rows.values("b"))).order_by("pk")
        ports = {port.pk: port for port in found}
        for port in ports.values():
            if port.asset_id in assets:
                port.asset = assets[port.asset_id]
        for link in links:
            link.a, link.b = ports[link.a_id], ports[link.b_id] if link.b_id else None
        graph = cls(cluster_id, at, links)
        graph.assets, graph.ports = assets, list(ports.values())
        for switch in Switch.objects.filter(asset__cluster=cluster_id):
            switch.asset, graph.switches[switch.pk] = assets[switch.pk], switch
        return graph

    @classmethod
    def of_node(cls, node: Asset, at: datetime) -> Self:
        """The caller holds the node's lock."""
        ports = {port.pk: port for port in node.ports.select_related("device")}
        rows = Link.objects.current().filter(Q(a__in=ports) | Q(b__in=ports))
        links = list(rows.select_related("b__asset"))
        for link in links:
            link.a = ports.get(link.a_id) or link.a
        graph = cls(node.cluster_id, at, links)
        graph.assets, graph.ports = {node.pk: node}, list(ports.values())
        return graph

    @property
    def links(self) -> list[Link]:
        return [link for link in self._links if link.state != REMOVED]

    @property
    def needs_review(self) -> bool:
        return bool(self._dirty or self.events) or not all(link.reviewed for link in self._links)

    def link_at(self, port: Port) -> Link | None:
        link = self._by_port.get(port.pk)
        return link if link and link.state != REMOVED else None

    def set(self, row: models.Model, **values: object) -> bool:
        """Returns whether anything differed."""
        differing = [name for name, value in values.items() if getattr(row, name) != value]
        for name in differing:
            setattr(row, name, values[name])
        if differing and row.pk:
            self._dirty[type(row)][row.pk] = row
        return bool(differing)

    def connect(self, a: Port, b: Port | None, medium: str, *, is_news: bool = True) -> Link:
        """The link between two ports, in place of any other that either had."""
        link = self.link_at(a)
        if link and (b is None or b in link.ends):
            return link
        if link and link.b is None and b:
            self.set(link, b=b, reviewed=False)
            taken = [self.link_at(b)]
        else:
            taken = [link, self.link_at(b) if b else None]
            link = Link(cluster_id=self.cluster_id, a=a, b=b, medium=medium, changed_at=self.at)
            self._links.append(link)
            if is_news:
                self.note(link, "connected")
        for other in filter(None, taken):
            self.remove(other, "recabled" if other.b else "")
        self._by_port |= {end.pk: link for end in link.ends}
        return link

    def remove(self, link: Link, words: str) -> None:
        if self.set(link, state=REMOVED):
            self.set(link, changed_at=self.at, reviewed=False)
            if words:
                self.note(link, words)

    def observe(
        self, link: Link, *, up: bool, rate: float | None = None, width: int | None = None
    ) -> None:
        """Record a link's state, rate and width.

        A link that is down keeps its last rate and width, since tools then print stale values.
        """
        if up and link.pk:
            journal.saw(tables.LINKS, link.pk)
        if up and (link.state, link.rate_gbit_s, link.width) == (UP, rate, width):
            return
        earlier, was = link.state, describe_rate(link)
        changed = self.set(link, state=UP if up else DOWN)
        if changed and (earlier, up) != (UNKNOWN, True):
            self.note(link, f"{earlier} → {link.state}")
        if (earlier, up) == (UP, False):
            self.count(link, link_errors.SEEN_DOWN, 1)
        if up:
            if rate is None and width and link.rate_gbit_s and link.width:
                rate = link.rate_gbit_s / link.width * width
            if width is None and rate in (None, link.rate_gbit_s):
                width = link.width
            slower_or_faster = rate and link.rate_gbit_s and rate != link.rate_gbit_s
            changed |= self.set(link, rate_gbit_s=rate or link.rate_gbit_s, width=width)
            self.could_run_at(link, rate, width)
            if slower_or_faster:
                self.note(link, f"{was} → {describe_rate(link)}")
        if changed:
            self.set(link, changed_at=self.at, reviewed=False)

    def could_run_at(self, link: Link, rate: float | None, width: int | None) -> None:
        rate = max(rate or 0, link.best_gbit_s or 0) or None
        width = max(width or 0, link.best_width or 0) or None
        self.set(link, best_gbit_s=rate, best_width=width)

    def count(self, link: Link, kind: str, amount: int) -> None:
        """Add drops or errors to a link's tally, unless either end is in a change.

        A change that reboots a node drops its links, and that is not a fault in them.
        """
        if any(end.asset_id in self._changes for end in link.ends):
            return
        tally = link_errors.add(link.troubles, kind, amount, self.at)
        flapping, erring = link_errors.flapping_until(tally), link_errors.errors_until(tally)
        for words, before, after in (
            ("is flapping", link.flapping_until, flapping),
            ("is gathering errors", link.errors_until, erring),
        ):
            if after and after > self.at and not (before and before > self.at):
                self.note(link, words, always=True)
        self.set(link, troubles=tally, flapping_until=flapping, errors_until=erring)
        if kind != link_errors.ERRORS and flapping and flapping > self.at:
            self._flapped.append(link)

    def note(self, link: Link, words: str, *, always: bool = False) -> None:
        for end in link.ends:
            if end.asset is None or (end.asset.pk in self.quiet and not always):
                continue
            subject = end.label
            if far := link.b if end is link.a else link.a:
                nameable = end.on_switch or far.on_switch
                subject += f" to {far.owner_name} {far.label}" if nameable else " to another host"
            causes = (self._changes.get(each.asset_id) for each in link.ends)
            cause_kind, cause_id = next(filter(None, causes), ("", None))
            event = self.tell(end.asset, f"{subject}: {words}")
            event.device_id, event.cause_kind, event.cause_id = end.device_id, cause_kind, cause_id

    def tell(self, asset: Asset, summary: str, kind: str = Event.Kind.LINK) -> Event:
        self.events.append(Event(asset=asset, at=self.at, kind=kind, summary=summary))
        return self.events[-1]

    def invalidate_node_digests(self) -> None:
        """Clear the digest of each node whose link changed, so its next report is read in full."""
        changed = (link for link in self._dirty[Link].values() if link.changed_at == self.at)
        for node in {end.asset for link in changed for end in link.ends if end.device_id}:
            if node:
                self.set(node, report_digest="")

    def save(self) -> None:
        for link in self._links:
            words = _condition(link)
            if not link.history or link.history[-1][1] != words:
                latest = [link.changed_at.timestamp(), words]
                self.set(link, history=[*link.history, latest][-_CONDITIONS_KEPT:])
        for rows in self._dirty.values():
            bulk_writes.update(rows.values())
        self._dirty.clear()
        bulk_writes.insert(link for link in self._links if link.pk is None)
        bulk_writes.insert(event for event in self.events if event.pk is None)
        while self._flapped:
            from_readings.link_flapping(self._flapped.pop(), self.at)

    @cached_property
    def _changes(self) -> dict[int | None, tuple[str, int | None]]:
        """The change that each asset is in, if any."""
        holds = Hold.objects.active().filter(kind=Hold.Kind.CHANGE, asset__cluster=self.cluster_id)
        rows = holds.values_list("asset", "cause_kind", "cause_id")
        return {asset: (kind, cause) for asset, kind, cause in rows}


def _condition(link: Link) -> str:
    return describe_rate(link) if link.state == UP else "" if link.state == REMOVED else link.state


def describe_rate(link: Link) -> str:
    if link.medium == Medium.NVLINK:
        return f"{link.width} NVLinks"
    rate = f"{link.rate_gbit_s:g} Gbit/s" if link.rate_gbit_s else "unknown rate"
    return f"{rate} ({link.width}x)" if link.width else rate
