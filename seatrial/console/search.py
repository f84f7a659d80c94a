"""The global search: nodes and switches, serials, UUIDs and GUIDs, versions and changes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from urllib.parse import urlencode

from django.db.models import Count, F, Q
from django.urls import reverse

from seatrial.changes.models import Change
from seatrial.core.actors import Actor
from seatrial.core.errors import Invalid
from seatrial.core.filters.base import MAX_SEARCH_LENGTH
from seatrial.core.text import count, printable
from seatrial.inventory.formats import hostlist
from seatrial.inventory.formats.snapshot import COMPONENTS
from seatrial.inventory.models import Alias, Asset, Device, Port, Transport, Version

LIMIT = 20  # of each kind
# Shorter text matches nearly every UUID.
_MIN_PARTIAL_ID_LENGTH = 4
# Shorter text could as well be a name or a version.
_MIN_WHOLE_ID_LENGTH = 10


@dataclass(frozen=True)
class Hit:
    kind: str
    id: int | None
    title: str
    detail: str
    url: str
    exact: bool = False
    simulated: bool = False


@dataclass(frozen=True)
class Group:
    title: str
    hits: list[Hit]
    has_more: bool


def find(actor: Actor, text: str) -> list[Group]:
    text = " ".join(printable(text).split()).strip("\"'")
    if len(text) > MAX_SEARCH_LENGTH:
        raise Invalid(f"A search is at most {MAX_SEARCH_LENGTH} characters long.")
    if hits := list(_exact_device_matches(actor, text)):
        return [Group("Devices", hits[:LIMIT], len(hits) > LIMIT)]
    finders = {
        "Nodes and switches": _assets,
        "Devices": _devices,
        "Versions": _versions,
        "Changes": _changes,
    }
    groups = []
    for title, finder in finders.items():
        if text and (hits := list(islice(finder(actor, text), LIMIT + 1))):
            groups.append(Group(title, hits[:LIMIT], len(hits) > LIMIT))
    return groups


def _as_guid(text: str) -> str:
    """`A088:C203:00AA:0001`, `0xa088c20300aa0001` and `S-a088c20300aa0001` are one GUID."""
    digits = re.sub(r"^(0x|[sh]-)|:", "", text.lower())
    return digits if re.fullmatch(r"[0-9a-f]{12,16}", digits) else text


def _assets(actor: Actor, text: str) -> Iterator[Hit]:
    guid, matching = _as_guid(text), Q(name__icontains=text)
    if re.search(r"[\[,]", text) and (names := hostlist.expand_if_list(text)):
        matching = Q(name__in=names)
    aliases = dict(Alias.objects.filter(matching).values_list("asset", "name"))
    matching |= Q(pk__in=aliases)
    if len(text) >= _MIN_PARTIAL_ID_LENGTH:
        ports = Port.objects.filter(guid__icontains=guid, device=None).values("asset")
        matching |= Q(switch__uid__icontains=guid) | Q(switch__uid__iexact=text) | Q(pk__in=ports)
    visible = Asset.all_objects.visible_to(actor).exclude(kind=Asset.Kind.BMC)
    visible = visible.select_related("pool", "rack")
    exact = list(visible.filter(Q(name__iexact=text) | Q(switch__uid__iexact=f"0x{guid}")))
    for asset in dict.fromkeys([*exact, *visible.filter(matching)[: LIMIT + 1]]):
        gpus = asset.gpu_count and f"{asset.gpu_count} × {asset.gpu_model or 'GPU'}"
        facts = [gpus, asset.pool and f"pool {asset.pool}", asset.rack and f"rack {asset.rack}"]
        facts += [
            asset.retired_at and "retired",
            asset.pk in aliases and f"was {aliases[asset.pk]}",
        ]
        detail = ", ".join(str(each) for each in facts if each) or asset.get_kind_display()
        yield Hit(
            asset.kind,
            asset.pk,
            asset.name,
            detail,
            _page_of(asset),
            asset in exact,
            asset.simulated,
        )


def _page_of(asset: Asset) -> str:
    return reverse(asset.kind, args=[asset.pk])


def _exact_device_matches(actor: Actor, text: str) -> Iterator[Hit]:
    """Looks up a whole serial or UUID in an index, which spares a scan of every row."""
    if len(text) >= _MIN_WHOLE_ID_LENGTH:
        uids = [text, f"GPU-{text[4:].lower()}"] if text.upper().startswith("GPU-") else [text]
        yield from _device_hits(actor, text, Q(serial__in=[text, text.upper()]) | Q(uid__in=uids))


def _devices(actor: Actor, text: str) -> Iterator[Hit]:
    if len(text) < _MIN_PARTIAL_ID_LENGTH:
        return
    guid = _as_guid(text)
    ports = Port.objects.filter(guid__icontains=guid).values("device")
    matching = (
        Q(serial__icontains=text)
        | Q(uid__icontains=text)
        | Q(uid__icontains=guid)
        | Q(pk__in=ports)
    )
    yield from _device_hits(actor, text, matching)


def _device_hits(actor: Actor, text: str, matching: Q) -> Iterator[Hit]:
    found = Device.objects.visible_to(actor).filter(matching).exclude(kind=Device.Kind.MIG)
    for device in found.select_related("asset")[: LIMIT + 1]:
        is_gpu, names = device.kind == Device.Kind.GPU, [device.serial, device.uid]
        state = "" if device.state == Device.State.PRESENT else f" ({device.state})"
        yield Hit(
            device.kind,
            device.pk,
            f"{device} of {device.asset}{state}",
            ", ".join(filter(None, [device.model, *names])),
            reverse("gpu", args=[device.pk]) if is_gpu else _page_of(device.asset),
            exact=bool({text.lower(), f"0x{_as_guid(text)}"} & {name.lower() for name in names}),
            simulated=device.asset.simulated,
        )


def _versions(actor: Actor, text: str) -> Iterator[Hit]:
    rows = Version.objects.visible_to(actor).fitted().filter(component__in=COMPONENTS)
    waiting = rows.exclude(running=F("installed"))
    for aspect, among, words in (
        ("running", rows, "Running"),
        ("installed", waiting, "Installed, not running,"),
    ):
        counted = (
            among.filter(**{f"{aspect}__icontains": text})
            .values_list("component", aspect, "asset__kind")
            .annotate(
                number=Count("asset", distinct=True),
                simulated=Count("asset", filter=Q(asset__transport=Transport.SIMULATED)),
            )
        )
        for component, version, kind, number, simulated in counted.order_by("-number", "component")[
            : LIMIT + 1
        ]:
            is_node, url = kind == Asset.Kind.NODE, reverse("drift")
            if is_node and aspect == "running":
                url = f"{reverse('nodes')}?{urlencode({component: version})}"
            where = count(number, "node") if is_node else f"{number:,} of the switches"
            title = f"{COMPONENTS[component]} {version}"
            yield Hit("version", None, title, f"{words} on {where}", url, simulated=bool(simulated))


def _changes(actor: Actor, text: str) -> Iterator[Hit]:
    reference = re.fullmatch(r"chg[- ]?([0-9]{1,9})", text.lower())
    matching = (
        Q(pk=reference[1]) if reference else Q(*(Q(title__icontains=word) for word in text.split()))
    )
    for change in Change.objects.visible_to(actor).filter(matching)[: LIMIT + 1]:
        yield Hit(
            "change",
            change.pk,
            f"{change.reference} {change.title}",
            change.get_state_display(),
            reverse("change", args=[change.pk]),
            exact=bool(reference),
            simulated=change.simulated,
        )
