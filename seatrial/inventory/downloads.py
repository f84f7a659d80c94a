"""Spreadsheets as downloads, for the pages and the API."""

from collections.abc import Iterator

from django.http import HttpResponse
from django.utils.http import content_disposition_header

from seatrial.core.actors import Actor
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.inventory.selectors.exposures import FleetExposure
from seatrial.inventory.services import spreadsheets
from seatrial.inventory.sheets import grid


def sheet(actor: Actor, cluster_name: str | None, name: str, file_format: str) -> HttpResponse:
    cluster = clusters.choose(actor, cluster_name, Permission.READ)
    content = spreadsheets.export(actor, cluster, name, file_format)
    disposition = content_disposition_header(True, f"{cluster}-{name}.{file_format}")
    return HttpResponse(
        content, spreadsheets.FORMATS[file_format], headers={"Content-Disposition": disposition}
    )


def exposures(actor: Actor, fleet: FleetExposure, state: str) -> HttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, "exposures.csv")}
    content = grid.to_csv(_exposure_rows(actor, fleet, state))
    return HttpResponse(content, spreadsheets.FORMATS["csv"], headers=headers)


def _exposure_rows(actor: Actor, fleet: FleetExposure, state: str) -> Iterator[tuple[str, ...]]:
    yield (
        *("Node", "Cluster", "Pool", "Teams", "Simulated", "Driver"),
        *("Bulletin", "State", "Score", "Fixed in", "CVEs", "Open CVEs"),
    )
    teams = fleet.teams(actor)
    for node, cohort, each in fleet.rows(state):
        yield (
            *(node.name, cohort.cluster, node.pool or "", ", ".join(teams.get(node.pk, []))),
            *("yes" if cohort.simulated else "no", cohort.driver, each.bulletin.bulletin_id),
            *(each.state, "" if each.score is None else str(each.score), each.fixed_in or ""),
            *(" ".join(each.cves), " ".join(each.open_cves)),
        )
