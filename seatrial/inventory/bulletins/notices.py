"""Tells a cluster's staff of new exposures: from a new bulletin, a revision, or a node's driver."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta

from django.db import transaction
from django.urls import reverse
from django.utils import timezone
from django.utils.http import urlencode

from seatrial.core.text import count, some
from seatrial.inventory.bulletins import exposure
from seatrial.inventory.bulletins.exposure import Exposure
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Asset, ExposureRecord
from seatrial.inventory.selectors.exposures import DriverUse, by_driver
from seatrial.notifications import services as outbox
from seatrial.notifications.models import Notice

_BULLETINS_DESCRIBED = 10
# More nodes with the same CVEs wait for this, or a rollout would make a notice of every wave.
_SAME_CVES_EVERY = timedelta(hours=1)


def sweep() -> None:
    """Periodic, so that a folder of bulletins or a newly discovered rack makes one notice."""
    uses = defaultdict(list)
    for use in by_driver(Asset.objects.nodes()):
        uses[use.cluster_id].append(use)
    told = dict(ExposureRecord.objects.values_list("cluster", "nodes"))
    for cluster_id in sorted(uses.keys() | told.keys()):
        stored = told.get(cluster_id, {})
        if _by_cves(uses[cluster_id], _by_node(stored)) != stored:
            _update(cluster_id, uses[cluster_id])


def _cves(exposures: Iterable[Exposure]) -> list[str]:
    return exposure.cves_of(exposure.open_flaws(exposures))


def _by_node(by_cves: dict[str, list[int]]) -> dict[int, str]:
    return {pk: cves for cves, pks in by_cves.items() for pk in pks}


def _by_cves(uses: list[DriverUse], told: dict[int, str]) -> dict[str, list[int]]:
    """A node whose driver is not known, as while it boots, keeps what was told of it."""
    nodes = defaultdict(list)
    for use in uses:
        cves = "\n".join(_cves(use.exposed_to))
        for pk in use.node_ids:
            nodes[cves if use.driver else told.get(pk, "")].append(pk)
    return {cves: sorted(pks) for cves, pks in nodes.items() if cves}


@transaction.atomic
def _update(cluster_id: int, uses: list[DriverUse]) -> None:
    record, _ = ExposureRecord.objects.select_for_update().get_or_create(cluster_id=cluster_id)
    told, now = _by_node(record.nodes), timezone.now()
    news: dict[bool, list[tuple[Exposure, list[int]]]] = defaultdict(list)
    for use in uses:
        alike = defaultdict(list)
        for pk in use.node_ids:
            alike[told.get(pk, "")].append(pk)
        for cves, pks in alike.items():
            for each in use.exposed_to:
                if not set(cves.split("\n")).issuperset(each.open_cves):
                    news[use.simulated].append((each, pks))
    if news:
        named = {*record.cves, *_cves(each for found in news.values() for each, _ in found)}
        too_soon = record.told_at and now < record.told_at + _SAME_CVES_EVERY
        if too_soon and named == set(record.cves):
            return
        for simulated, found in news.items():
            _write(record, simulated, found)
        record.cves, record.told_at = sorted(named), now
    record.nodes = _by_cves(uses, told)
    record.save()


def _write(record: ExposureRecord, simulated: bool, news: list[tuple[Exposure, list[int]]]) -> None:
    by_bulletin = defaultdict(list)
    for each, _ in news:
        by_bulletin[each.bulletin.bulletin_id].append(each)
    exposed = Asset.all_objects.filter(pk__in={pk for _, pks in news for pk in pks})
    nodes = dict.fromkeys(exposed.values_list("name", flat=True), 0)
    paragraphs = [_describe(each) for each in list(by_bulletin.values())[:_BULLETINS_DESCRIBED]]
    if rest := len(by_bulletin) - len(paragraphs):
        paragraphs.append(f"And {count(rest, 'more bulletin')}.")
    paragraphs.append(f"Exposed: {hostlist.fold(nodes)}")
    outbox.write(
        record.cluster_id,
        Notice.Event.EXPOSED,
        f"{'[Simulated] ' * simulated}{count(len(nodes), 'node')} in {record.cluster} newly "
        f"exposed to {exposure.name_bulletins(each for each, _ in news)}",
        "\n\n".join(paragraphs),
        f"{reverse('exposures')}?{urlencode({'cluster': record.cluster.name})}",
        nodes=nodes,
    )


def _describe(exposures: list[Exposure]) -> str:
    """One bulletin, for the drivers that it exposes."""
    bulletin, flaws = exposures[0].bulletin, exposure.open_flaws(exposures)
    fixes = ", ".join(sorted({each.fixed_in for each in exposures if each.fixed_in}))
    return (
        f"{bulletin.bulletin_id}, {bulletin.title}: {exposure.describe_flaws(flaws)}. "
        f"{f'Fixed in {fixes}' if fixes else 'No version has every fix yet'}.\n"
        f"{some(_cves(exposures), 30)}"
    )
