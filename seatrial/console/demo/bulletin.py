"""The demo's security bulletin. It is made up, says so, and counts for simulated nodes alone."""

import json
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone

from seatrial.console.demo.layout import CURRENT, GOOD, PATCHED, SLOW
from seatrial.core.actors import Actor
from seatrial.core.models import Cluster
from seatrial.inventory.formats import csaf
from seatrial.inventory.services.file_imports import import_files

# By CVE: its score, and the version that fixes it on each branch. No real CVE has the year 0.
Flaws = Mapping[str, tuple[float, list[str]]]
_FLAWS: Flaws = {
    "CVE-0000-0001": (7.8, [PATCHED, GOOD, SLOW]),
    "CVE-0000-0002": (5.5, [CURRENT, GOOD]),
}


def plant(operator: Actor, cluster: Cluster) -> None:
    made_up = document("DEMO-1", _FLAWS, timezone.now() - timedelta(days=3))
    import_files(operator, cluster, [("made-up-bulletin.json", json.dumps(made_up).encode)])


def document(name: str, flaws: Flaws, released: datetime) -> dict[str, Any]:
    """CSAF, laid out as NVIDIA lays it out."""
    versions = sorted({version for _, fixes in flaws.values() for version in fixes})
    date = released.isoformat(timespec="seconds")
    return {
        "document": {
            "category": "csaf_security_advisory",
            "csaf_version": "2.0",
            "title": "Made-up bulletin on the GPU display driver",
            "publisher": {
                "category": "other",
                "name": "Seatrial's demo",
                "namespace": csaf.SIMULATED_PUBLISHER,
            },
            "tracking": {
                "id": name,
                "version": "1",
                "status": "final",
                "initial_release_date": date,
                "current_release_date": date,
                "revision_history": [{"date": date, "number": "1", "summary": "Made up"}],
            },
        },
        "product_tree": {"branches": [_products(version) for version in versions]},
        "vulnerabilities": [
            {
                "cve": cve,
                "product_status": {"fixed": fixes, "known_affected": [f"<{x}" for x in fixes]},
                "scores": [{"cvss_v3": {"baseScore": score}, "products": [f"<{x}" for x in fixes]}],
            }
            for cve, (score, fixes) in flaws.items()
        ],
    }


def _products(version: str) -> dict[str, Any]:
    names = {version: version, f"<{version}": f"All driver versions prior to {version}"}
    return {
        "category": "architecture",
        "name": f"Linux(R{version.partition('.')[0]})",
        "branches": [
            {
                "category": "product_version",
                "name": "Tesla",
                "product": {"name": x, "product_id": k},
            }
            for k, x in names.items()
        ],
    }
