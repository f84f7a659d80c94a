"""The reads of the fabric that pages and the API share, scoped to the viewer."""

from collections import Counter
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef, QuerySet, Value
from django.utils import timezone

from seatrial.core import scoped_queries
from seatrial.core.actors import Actor
from seatrial.core.permissions import Permission
from seatrial.inventory.fabric import findings
from seatrial.inventory.models import Asset, Link, Port, Switch
from seatrial.inventory.models.fabric import port_in_words

_OF_AN_END = ("device", "name", "guid", "host", "asset__name", "asset__kind")
_DRAWN = (
    *(field.name for field in Link._meta.fields if field.name != "history"),
    *(f"{end}__{name}" for end in "ab" for name in _OF_AN_END),
)


class End(NamedTuple):
    name: str
    port: str
    asset: Asset | None  # None if it is unknown, or if the viewer may not open it
    guid: str = ""

    @property
    def label(self) -> str:
        return port_in_words(self.port)


def links(actor: Actor) -> QuerySet[Any]:
    """Those that have not been removed, ready for `ends` and `findings_of`."""
    troubled = findings.flag(findings.any_of())
    rows: QuerySet[Any] = _described(actor).annotate(troubled=troubled)
    return rows.select_related("cluster")


def _described(actor: Actor, now: datetime | None = None) -> Any:
    rows = findings.annotate(Link.objects.visible_to(actor).current(), now)
    rows = rows.select_related("a__asset", "b__asset")
    if not actor.ownerships:
        return rows.annotate(readable=Value(True), a_nameable=Value(True), b_nameable=Value(True))
    nameable = Port.objects.nameable_to(actor)
    return rows.annotate(
        readable=findings.flag(actor.clusters_where(Permission.READ)),
        a_nameable=Exists(nameable.filter(pk=OuterRef("a"))),
        b_nameable=Exists(nameable.filter(pk=OuterRef("b"))),
    )


def ends(link: Any) -> tuple[End, End | None]:
    """The ends of a link from `links`. A team owner sees switches, but no other team's node."""

    def end(port: Port, nameable: bool) -> End:
        if not (link.readable or nameable):
            return End("Another host", "", None)
        may_open = link.readable or not port.on_switch
        return End(port.owner_name, port.name, port.asset if may_open else None, port.guid)

    return end(link.a, link.a_nameable), end(link.b, link.b_nameable) if link.b else None


def counters(link: Any) -> dict[str, int]:
    """Of the node's end, or of both ends together between two switches."""
    if link.a.on_switch:
        total: Counter[str] = Counter()
        for end in link.ends:
            total.update(end.counters or {})
        return dict(total)
    return (link.a.counters or {}) if link.readable or link.a_nameable else {}


def findings_of(link: Any) -> list[findings.LinkProblem]:
    return findings.of(link, with_plan=link.readable)


def links_at(actor: Actor, asset: Asset) -> list[Link]:
    return list(links(actor).at(asset))  # type: ignore[attr-defined]


def links_to_draw(actor: Actor, ports: list[Port]) -> list[Link]:
    """Those at the ports, with only as much of each end as `ends` reads."""
    return _drawn(actor, [port.pk for port in ports], timezone.now())


@scoped_queries.rows
def _drawn(actor: Actor, ports: list[int], now: datetime) -> QuerySet[Link]:
    rows: QuerySet[Link] = _described(actor, now).ending_at(ports)
    return rows.only(*_DRAWN)


def switches(actor: Actor) -> QuerySet[Switch]:
    return Switch.objects.visible_to(actor).select_related("asset__cluster")
