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
from seatrial.inventory.selectors.exposures import Cohort, FleetExposure
from seatrial.notifications import services as outbox
from seatrial.notifications.models import Notice

_BULLETINS_DESCRIBED = 10
# More nodes with the same CVEs wait for this, or a rollout would make a notice of every wave.
_SAME_CVES_EVERY = timedelta(hours=1)


def sweep() -> None:
    """Periodic, so that a folder of bulletins or a newly discovered rack makes one notice."""
    cohorts = defaultdict(list)
    for cohort in FleetExposure(Asset.objects.nodes()).cohorts:
        cohorts[cohort.cluster_id].append(cohort)
    told = dict(ExposureRecord.objects.values_list("cluster", "nodes"))
    for cluster_id in sorted(cohorts.keys() | told.keys()):
        stored = told.get(cluster_id, {})
        if _by_cves(cohorts[cluster_id], _by_node(stored)) != stored:
            _update(cluster_id, cohorts[cluster_id])


def _cves(exposures: Iterable[Exposure]) -> list[str]:
    return exposure.cves_of(exposure.open_flaws(exposures))


def _by_node(by_cves: dict[str, list[int]]) -> dict[int, str]:
    return {pk: cves for cves, pks in by_cves.items() for pk in pks}


def _by_cves(cohorts: list[Cohort], told: dict[int, str]) -> dict[str, list[int]]:
    """A node whose driver is not known, as while it boots, keeps what was told of it."""
    nodes = defaultdict(list)
    for cohort in cohorts:
        cves = "\n".join(_cves(cohort.exposed_to))
        for node in cohort.nodes:
            nodes[cves if cohort.driver else told.get(node.pk, "")].append(node.pk)
    return {cves: sorted(pks) for cves, pks in nodes.items() if cves}


@transaction.atomic
def _update(cluster_id: int, cohorts: list[Cohort]) -> None:
    record, _ = ExposureRecord.objects.select_for_update().get_or_create(cluster_id=cluster_id)
    told, now = _by_node(record.nodes), timezone.now()
    news: dict[bool, list[tuple[Exposure, list[str]]]] = defaultdict(list)
    for cohort in cohorts:
        alike = defaultdict(list)
        for node in cohort.nodes:
            alike[told.get(node.pk, "")].append(node.name)
        for cves, names in alike.items():
            for each in cohort.exposed_to:
                if not set(cves.split("\n")).issuperset(each.open_cves):
                    news[cohort.simulated].append((each, names))
    if news:
        named = {*record.cves, *_cves(each for found in news.values() for each, _ in found)}
        too_soon = record.told_at and now < record.told_at + _SAME_CVES_EVERY
        if too_soon and named == set(record.cves):
            return
        for simulated, found in news.items():
            _write(record, simulated, found)
        record.cves, record.told_at = sorted(named), now
    record.nodes = _by_cves(cohorts, told)
    record.save()


def _write(record: ExposureRecord, simulated: bool, news: list[tuple[Exposure, list[str]]]) -> None:
    by_bulletin = defaultdict(list)
    for each, _ in news:
        by_bulletin[each.bulletin.bulletin_id].append(each)
    nodes = {node: 0 for _, names in news for node in names}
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
