"""The global search: hardware by name or ID, versions, groups, and work such as changes."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from urllib.parse import urlencode

from django.db.models import Count, F, Q, QuerySet
from django.db.models.functions import Length
from django.urls import reverse

from seatrial.capacity.models import Job
from seatrial.changes.models import Change
from seatrial.core import scoped_queries
from seatrial.core.actors import Actor
from seatrial.core.errors import Invalid
from seatrial.core.filters.base import MAX_SEARCH_LENGTH
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.core.services import people
from seatrial.core.text import count, printable
from seatrial.incidents.models import Incident
from seatrial.inventory.formats import hostlist
from seatrial.inventory.formats.snapshot import COMPONENTS
from seatrial.inventory.models import Alias, Asset, Device, Pool, Port, Rack, Transport, Version
from seatrial.repairs.models import Repair

LIMIT = 20  # of each kind
# Shorter text matches nearly every UUID.
_MIN_PARTIAL_ID_LENGTH = 4
# Shorter text could as well be a name or a version.
_MIN_WHOLE_ID_LENGTH = 10
# Shorter text is in the name or ID of nearly every job.
_MIN_PARTIAL_JOB_LENGTH = 3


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
    url: str = ""  # of the list that has the rest


def find(actor: Actor, text: str) -> list[Group]:
    text = " ".join(printable(text).split()).strip("\"'")
    if len(text) > MAX_SEARCH_LENGTH:
        raise Invalid(f"A search is at most {MAX_SEARCH_LENGTH} characters long.")
    if hits := list(_exact_device_matches(actor, text)):
        return [Group("Devices", hits[:LIMIT], len(hits) > LIMIT, _list_of("gpus", text))]
    finders: dict[str, tuple[Callable[[Actor, str], Iterator[Hit]], str]] = {
        "Nodes and switches": (_assets, "nodes"),
        "Racks": (partial(_groups, Rack), "pools"),
        "Pools": (partial(_groups, Pool), "pools"),
        "Teams": (_teams, "capacity"),
        "Devices": (_devices, "gpus"),
        "Versions": (_versions, "drift"),
        "Changes": (_changes, "changes"),
        "Repairs": (_repairs, "repairs"),
        "Incidents": (_incidents, "incidents"),
        "Jobs": (_jobs, "jobs"),
    }
    groups = []
    for title, (finder, route) in finders.items():
        if text and (hits := list(islice(finder(actor, text), LIMIT + 1))):
            url = _list_of("fabric" if hits[-1].kind == Asset.Kind.SWITCH else route, text)
            groups.append(Group(title, hits[:LIMIT], len(hits) > LIMIT, url))
    return groups


def _list_of(route: str, text: str) -> str:
    is_whole = route in ("pools", "capacity", "drift", "fabric")
    return reverse(route, query=None if is_whole else {"q": text})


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
        yield from _device_hits(text, _with_identity(actor, [text, text.upper()], uids))


@scoped_queries.rows
def _with_identity(actor: Actor, serials: list[str], uids: list[str]) -> QuerySet[Device]:
    return _first_devices(actor, Q(serial__in=serials) | Q(uid__in=uids))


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
    yield from _device_hits(text, _first_devices(actor, matching))


def _first_devices(actor: Actor, matching: Q) -> QuerySet[Device]:
    found = Device.objects.visible_to(actor).filter(matching).exclude(kind=Device.Kind.MIG)
    return found.select_related("asset")[: LIMIT + 1]


def _device_hits(text: str, devices: Iterable[Device]) -> Iterator[Hit]:
    for device in devices:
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
    reference = _number_after("chg", text)
    matching = Q(pk=reference) if reference else _has_words("title", text)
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


def _groups(model: type[Rack | Pool], actor: Actor, text: str) -> Iterator[Hit]:
    kind = model.__name__.lower()
    name = re.sub(rf"(?i)^{kind} ", "", text)
    found = model.objects.filter(actor.clusters_where(Permission.READ), name__icontains=name)
    sized = found.annotate(size=Count("assets", filter=Q(assets__retired_at=None)))
    for group in sized.select_related("cluster").order_by(Length("name"), "name")[: LIMIT + 1]:
        url = reverse("nodes", query={kind: group.name, "cluster": group.cluster.name})
        detail = f"{count(group.size, 'node')} in {group.cluster}"
        yield Hit(kind, group.pk, group.name, detail, url, group.name.lower() == name.lower())


def _teams(actor: Actor, text: str) -> Iterator[Hit]:
    for team in people.teams_visible_to(actor).filter(_has_words("name", text))[: LIMIT + 1]:
        url, exact = reverse("team-home", args=[team.pk]), team.name.lower() == text.lower()
        yield Hit("team", team.pk, team.name, team.description, url, exact)


def _repairs(actor: Actor, text: str) -> Iterator[Hit]:
    """A team's owners do not see tickets, so they find nothing by one."""
    reference = _number_after("rpr", text)
    by_ticket = actor.clusters_where(Permission.READ, "asset__cluster") & Q(ticket__icontains=text)
    matching = Q(pk=reference) if reference else _has_words("cause", text) | by_ticket
    found = Repair.objects.visible_to(actor).filter(matching).select_related("asset")
    for repair in found[: LIMIT + 1]:
        url, detail = reverse("repair", args=[repair.pk]), repair.get_state_display()
        title = f"{repair}, {repair.cause}"
        yield Hit("repair", repair.pk, title, detail, url, bool(reference), repair.asset.simulated)


def _incidents(actor: Actor, text: str) -> Iterator[Hit]:
    reference = _number_after("inc", text)
    matching = Q(pk=reference) if reference else _has_words("title", text)
    for each in Incident.objects.visible_to(actor).filter(matching)[: LIMIT + 1]:
        url, title = reverse("incident", args=[each.pk]), f"{each} {each.title}"
        detail = "Closed" if each.closed_at else "Open"
        yield Hit("incident", each.pk, title, detail, url, bool(reference), each.simulated)


def _jobs(actor: Actor, text: str) -> Iterator[Hit]:
    """A whole ID is looked up in an index, which begins with the cluster. The rest take a scan."""
    visible, key = Job.objects.visible_to(actor), re.sub(r"(?i)^job ", "", text)
    clusters = list(Cluster.objects.values_list("pk", flat=True))
    exact = list(visible.filter(cluster__in=clusters, key=key)[: LIMIT + 1])
    alike = visible.filter(Q(key__icontains=key) | Q(name__icontains=key) | Q(user=key))
    for job in exact or (alike[: LIMIT + 1] if len(key) >= _MIN_PARTIAL_JOB_LENGTH else []):
        facts = (job.get_state_display(), job.user, job.gpus and count(job.gpus, "GPU"))
        url, detail = reverse("job", args=[job.pk]), ", ".join(str(x) for x in facts if x)
        yield Hit("job", job.pk, str(job), detail, url, bool(exact), job.simulated)


def _number_after(prefix: str, text: str) -> str:
    """12, for CHG-12, chg12 and CHG 12."""
    found = re.fullmatch(rf"{prefix}[- ]?([0-9]{{1,9}})", text.lower())
    return found[1] if found else ""


def _has_words(field: str, text: str) -> Q:
    return Q(*(Q(**{f"{field}__icontains": word}) for word in text.split()))
