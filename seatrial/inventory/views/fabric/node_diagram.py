"""Lays out a node's diagram: NVLink, GPUs, PCIe switches, adapters and their far ends."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from seatrial.core import page_urls
from seatrial.core.actors import Actor
from seatrial.inventory.fabric import layout, port_names
from seatrial.inventory.fabric.layout import Seat
from seatrial.inventory.models import Device
from seatrial.inventory.selectors import fabric_links
from seatrial.inventory.selectors.node_hardware import NodeHardware
from seatrial.inventory.views.fabric.link_display import Shown

ROW, BOX = 30, 24
# The left edge and the width of each column.
NVLINK, GPU, HUB, NIC, FAR = (2, 26), (98, 132), (264, 80), (378, 104), (512, 0)


class Box(NamedTuple):
    x: int
    y: int
    width: int
    text: str
    tone: str = ""
    title: str = ""
    url: str = ""


class Wire(NamedTuple):
    path: str
    tone: str = ""


class Label(NamedTuple):
    x: int
    y: int
    text: str
    tone: str = ""
    url: str = ""


class Band(NamedTuple):
    y: int
    height: int
    title: str


@dataclass
class Part:
    seat: Seat
    device: Device | None = None
    links: list[Shown] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return max(len(self.links), 1)


@dataclass
class Diagram:
    bands: list[Band] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)
    wires: list[Wire] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    # The top and the height of the bar that NVLinks lead to, and what to call it.
    bar: Band | None = None
    height: int = 0


def draw(actor: Actor, hardware: NodeHardware) -> Diagram | None:
    parts = _parts(actor, hardware)
    if not any(part.links or part.seat.group or part.seat.numa_node is not None for part in parts):
        return None
    diagram, y = Diagram(), 1
    gpus: list[tuple[Part, int]] = []
    for numa_node, inside in groupby(parts, lambda part: part.seat.numa_node):
        top, members = y, list(inside)
        y += 26
        for group, together in groupby(members, lambda part: part.seat.group):
            hub = "PCIe switch" if group else "" if numa_node is None else "CPU"
            y = _draw_group(diagram, list(together), hub, y, gpus) + 4
        cpus = next((f" · CPUs {part.seat.cpus}" for part in members if part.seat.cpus), "")
        title = "NUMA node not known" if numa_node is None else f"NUMA node {numa_node}{cpus}"
        diagram.bands.append(Band(top, y - top, title[:60]))
        y += 10
    _draw_nvlinks(diagram, gpus)
    diagram.height = y - 8
    return diagram


def _parts(actor: Actor, hardware: NodeHardware) -> list[Part]:
    """Merge the inventory's devices with the stored layout, since either may list more."""
    node = hardware.node
    seats = layout.seats_of(getattr(node, "layout", None))
    by_place = {seat.slot or seat.label: seat for seat in seats}
    parts = []
    for device in hardware.devices:
        if device.kind == Device.Kind.MIG or device.state == Device.State.REMOVED:
            continue
        seat = by_place.pop(device.slot, None) or by_place.pop(device.label, None)
        seat = (seat or Seat(device.kind, ""))._replace(label=device.label, slot=device.slot)
        parts.append(Part(seat, device))
    parts += [Part(seat) for seat in by_place.values() if not seat.slot]
    by_label: dict[str, list[Shown]] = defaultdict(list)
    for link in fabric_links.links_to_draw(actor, hardware.ports):
        shown = Shown.of(link, node)
        by_label[shown.near.port.partition("/")[0]].append(shown)
    # A missing GPU's label may have passed to the next one.
    for part in sorted(
        parts, key=lambda part: bool(part.device and part.device.state != "present")
    ):
        links = by_label.pop(part.seat.label, [])
        part.links = [each for each in links if _is_of(each, part.device)]
        by_label[part.seat.label] = [each for each in links if each not in part.links]
    parts += [
        Part(Seat(Device.Kind.NIC, name), None, each) for name, each in by_label.items() if each
    ]
    return sorted(parts, key=_order)


def _is_of(shown: Shown, device: Device | None) -> bool:
    owners = {end.device_id for end in shown.link.ends} - {None}
    return device is None or not owners or device.pk in owners


def _order(part: Part) -> tuple[object, ...]:
    seat = part.seat
    numa_node = (seat.numa_node is None, seat.numa_node or 0)
    return numa_node, not seat.group, port_names.natural(seat.group), port_names.natural(seat.label)


def _draw_group(
    diagram: Diagram, parts: list[Part], hub: str, top: int, gpus: list[tuple[Part, int]]
) -> int:
    """Returns the y coordinate of the group's bottom edge."""
    left = [part for part in parts if part.seat.kind == Device.Kind.GPU]
    right = [part for part in parts if part.seat.kind != Device.Kind.GPU]
    height = ROW * max(len(left), sum(part.rows for part in right))
    middle = top + height // 2 - ROW // 2 + BOX // 2
    if hub:
        diagram.boxes.append(Box(HUB[0], middle - BOX // 2, HUB[1], hub, "hub"))
    y = top + (height - ROW * len(left)) // 2
    for part in left:
        diagram.boxes.append(_box(part, GPU, y))
        gpus.append((part, y + BOX // 2))
        if hub:
            diagram.wires.append(Wire(_curve(sum(GPU), y + BOX // 2, HUB[0], middle)))
        y += ROW
    y = top + (height - ROW * sum(part.rows for part in right)) // 2
    for part in right:
        diagram.boxes.append(_box(part, NIC, y))
        if hub:
            diagram.wires.append(Wire(_curve(sum(HUB), middle, NIC[0], y + BOX // 2)))
        for row, shown in enumerate(part.links):
            _draw_link(diagram, shown, y + BOX // 2, y + BOX // 2 + row * ROW)
        y += ROW * part.rows
    return top + height


def _box(part: Part, column: tuple[int, int], y: int) -> Box:
    device, seat = part.device, part.seat
    is_missing = device is not None and device.state == Device.State.MISSING
    text = f"{seat.label} missing" if is_missing else seat.label
    title = " ".join(filter(None, (seat.label, device.model if device else "", seat.slot)))
    url = page_urls.of("gpu", device.pk) if device and device.kind == Device.Kind.GPU else ""
    return Box(column[0], y, column[1], text[:16], "bad" if is_missing else "", title, url)


def _draw_link(diagram: Diagram, shown: Shown, start: int, y: int) -> None:
    diagram.wires.append(Wire(_curve(sum(NIC), start, FAR[0], y), shown.tone))
    url, far = page_urls.of("link", shown.link.pk), shown.far
    where = f"{far.name[:24]} {far.label[:14]}" if far else "Far end not known"
    facts = [shown.link.role, shown.rate if shown.tone == "good" else shown.word.lower()]
    diagram.labels.append(Label(FAR[0] + 6, y - 2, where, "", url))
    diagram.labels.append(Label(FAR[0] + 6, y + 10, " · ".join(filter(None, facts)), shown.tone))


def _draw_nvlinks(diagram: Diagram, gpus: list[tuple[Part, int]]) -> None:
    heights = {part.seat.slot: y for part, y in gpus if part.seat.slot}
    on_bar, peer_kinds = [], set()
    for part, y in gpus:
        shown = part.links[0] if part.links else None
        if not (shown or part.seat.nvlinks):
            continue
        lanes = (part.device.nvlinks if part.device else None) or []
        tone = shown.tone if shown else "neutral"
        bridged = {heights[each["peer"]] for each in lanes if each["peer"] in heights}
        for other in bridged:
            diagram.wires.append(Wire(f"M{GPU[0]} {y} C40 {y} 40 {other} {GPU[0]} {other}", tone))
        if not bridged:
            on_bar.append(y)
            peer_kinds |= {each["peer_kind"] for each in lanes if each["active"]}
            diagram.wires.append(Wire(f"M{sum(NVLINK)} {y} H{GPU[0]}", tone))
        words = f"×{shown.link.width if shown else part.seat.nvlinks}"
        if shown and tone != "good":
            narrow = f"{shown.link.width} of {shown.link.expected_width}"
            words = narrow if shown.word == "Narrow" else shown.word.partition(",")[0]
        url = page_urls.of("link", shown.link.pk) if shown else ""
        diagram.labels.append(Label(sum(NVLINK) + 6, y - 4, words, tone, url))
    if on_bar:
        title = "NVSwitch" if peer_kinds == {"switch"} else "NVLink"
        diagram.bar = Band(min(on_bar) - 38, max(on_bar) - min(on_bar) + 60, title)


def _curve(x: int, y: int, to_x: int, to_y: int) -> str:
    middle = (x + to_x) // 2
    return f"M{x} {y} C{middle} {y} {middle} {to_y} {to_x} {to_y}"
