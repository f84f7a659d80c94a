"""Reconstructs a node's state at a past time, and compares two nodes or times.

No copy of the past is kept. The timeline has every difference with its earlier value, so a past
state is the present one with the later differences undone.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from django.db.models import Q

from seatrial.core import time_zones
from seatrial.core.actors import Actor
from seatrial.core.errors import Invalid, about
from seatrial.inventory.formats import settings
from seatrial.inventory.formats.snapshot import COMPONENTS
from seatrial.inventory.models import Asset, Device, Event, Link, Placement, Version

VERSIONS, HARDWARE, LINKS, SETTINGS = SECTIONS = ("Versions", "Hardware", "Links", "Settings")
# No two nodes have the same serials or cables, so those are compared only within one.
_IDENTITY, _CABLING = "Identity", "Cabling"
_OWN = {_IDENTITY: HARDWARE, _CABLING: LINKS}
_AFTER_EVERYTHING = datetime(9000, 1, 1, tzinfo=UTC)

Key = tuple[str, str]  # section and label


@dataclass(frozen=True)
class Line:
    section: str
    label: str
    left: str
    right: str

    @property
    def differs(self) -> bool:
        return self.left != self.right


class Side(NamedTuple):
    node: Asset
    at: datetime | None  # None for now


@dataclass(frozen=True)
class Comparison:
    sides: tuple[Side, Side]
    lines: list[Line]

    @property
    def is_one_sided(self) -> bool:
        return self.sides[0] == self.sides[1]


def compare(
    actor: Actor,
    left: str,
    right: str = "",
    left_at: datetime | None = None,
    right_at: datetime | None = None,
) -> Comparison:
    """Nodes are given as `name` or `cluster/name`. An empty value was not known, or not there."""
    sides = _side(actor, "left", left, left_at), _side(actor, "right", right or left, right_at)
    return Comparison(sides, _lines(*sides))


def _side(actor: Actor, field: str, name: str, at: datetime | None) -> Side:
    with about(field):
        node = _node(actor, name)
    with about(f"{field}_at"):
        _require_known(node, at)
    return Side(node, at)


def _require_known(node: Asset, at: datetime | None) -> None:
    if at and (first := node.events.filter(kind=Event.Kind.DISCOVERED).last()) and at < first.at:
        raise Invalid(f"{node} was first seen on {time_zones.in_words(first.at)}.")


def _node(actor: Actor, text: str) -> Asset:
    cluster, _, name = text.strip().rpartition("/")
    nodes = Asset.objects.nodes().visible_to(actor).filter(name=name)
    found = list(nodes.filter(cluster__name=cluster) if cluster else nodes)
    if not found:
        raise Invalid(f"There is no node “{text[:80]}”.")
    if len(found) > 1:
        raise Invalid(f"Several clusters have a {name}. Write it like {found[0].cluster}/{name}.")
    return found[0]


def _lines(left: Side, right: Side) -> list[Line]:
    here, there = state(*left), state(*right)
    lines = [
        Line(_OWN.get(section, section), label, here.get(key, ""), there.get(key, ""))
        for key in {**here, **there}
        for section, label in [key]
        if section not in _OWN or left.node == right.node
    ]
    return sorted(lines, key=lambda line: SECTIONS.index(line.section))


def state(node: Asset, at: datetime | None = None) -> dict[Key, str]:
    _require_known(node, at)
    placements = _placements(node, at)
    at = at or _AFTER_EVERYTHING
    values: dict[Key, list[str]] = defaultdict(list)
    for key, value in (
        *_versions(node, placements, at),
        *_hardware(placements, at),
        *_links(node, at),
        *_settings(node, at),
    ):
        if value:
            values[key].append(value)
    return {key: _summed(found) for key, found in values.items()}


def _placements(node: Asset, at: datetime | None) -> list[Placement]:
    """Includes an unsaved placement for each device in no known slot, such as from `ibstat`."""
    moment = at or _AFTER_EVERYTHING
    fitted = node.placements.filter(Q(until=None) | Q(until__gt=moment), since__lte=moment)
    placements = list(fitted.select_related("device").order_by("device__kind", "slot"))
    unplaced = node.devices.fitted().exclude(pk__in=[each.device_id for each in placements])
    if at:
        # Only its versions say since when it has been known.
        unplaced = unplaced.filter(versions__first_read_at__lte=at).distinct()
        unplaced = unplaced.exclude(placements__since__lte=at)
    return placements + [Placement(device=device, slot=device.slot) for device in unplaced]


def _summed(values: list[str]) -> str:
    """The one value if all devices agree, or else each value with its count."""
    if len(set(values)) == 1:
        return values[0]
    return ", ".join(f"{value} (×{values.count(value)})" for value in sorted(set(values)))


def _versions(node: Asset, placements: list[Placement], at: datetime) -> Iterator[tuple[Key, str]]:
    subjects = Q(asset=node, device=None) | Q(device__in=[each.device_id for each in placements])
    # Newest first, so the earliest event after that time overwrites the others.
    undone = {
        (event.device_id, event.data.get("component"), event.data.get("aspect")): event.data[
            "before"
        ]
        for event in Event.objects.filter(subjects, kind=Event.Kind.VERSION, at__gt=at)
        if "before" in event.data
    }
    rows = Version.objects.filter(subjects, first_read_at__lte=at, component__in=COMPONENTS)
    for row in sorted(rows, key=lambda row: list(COMPONENTS).index(row.component)):
        running = undone.get((row.device_id, row.component, "running"), row.running)
        installed = undone.get((row.device_id, row.component, "installed"), row.installed)
        waiting = f" ({installed} installed)" if installed not in ("", running) else ""
        yield (VERSIONS, row.label), f"{running}{waiting}".strip()


def _hardware(placements: list[Placement], at: datetime) -> Iterator[tuple[Key, str]]:
    devices = [each.device_id for each in placements]
    later = Event.objects.filter(device__in=devices, kind=Event.Kind.DEVICE, at__gt=at)
    undone = {
        (event.device_id, event.data.get("field")): event.data.get("before") for event in later
    }
    present = []
    for placement in placements:
        device = placement.device
        for name in ("state", "ecc_enabled", "mig_enabled"):
            setattr(device, name, undone.get((device.pk, name), getattr(device, name)))
        kind, is_missing = device.get_kind_display(), device.state == Device.State.MISSING
        present += [] if is_missing else [kind]
        if device.kind == Device.Kind.MIG:
            continue
        yield (HARDWARE, f"{kind} model"), device.model
        for label, is_on in (("ECC", device.ecc_enabled), ("MIG", device.mig_enabled)):
            yield (HARDWARE, label), "" if is_on is None else "on" if is_on else "off"
        identity = device.serial or device.uid
        yield (
            (_IDENTITY, f"{kind} at {placement.slot}" if placement.slot else device.label),
            f"{identity} (missing)" if is_missing else identity,
        )
    for kind in dict.fromkeys(present):
        yield (HARDWARE, f"{kind}s present"), str(present.count(kind))


def _links(node: Asset, at: datetime) -> Iterator[tuple[Key, str]]:
    for link in Link.objects.at(node).select_related("a", "b__asset"):
        past = [words for since, words in link.history if since <= at.timestamp()]
        if past and past[-1]:
            near = next(end for end in link.ends if end.asset_id == node.pk)
            yield (LINKS, near.label), past[-1]
            # Only switches are named: the viewer may not be allowed to see another node.
            if link.b and link.b.on_switch:
                yield (_CABLING, f"{near.label} leads to"), f"{link.b.owner_name} {link.b.label}"


def _settings(node: Asset, at: datetime) -> Iterator[tuple[Key, str]]:
    rows = node.settings.filter(first_read_at__lte=at).exclude(name__in=settings.OF_JOBS)
    values = {(row.name, row.subject): row.value for row in rows}
    for event in node.events.filter(kind=Event.Kind.SETTING, at__gt=at):
        values[event.data["name"], event.data["subject"]] = event.data["before"]
    order = {name: position for position, name in enumerate(settings.SETTINGS)}
    for name, subject in sorted(values, key=lambda key: (order.get(key[0], 0), key[1])):
        label = settings.label(name, "" if name in settings.OF_DEVICES else subject)
        yield (SETTINGS, label), values[name, subject]
