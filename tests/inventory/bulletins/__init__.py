"""Made-up bulletins, which say that they are NVIDIA's so that they count for real nodes too."""

import json
from datetime import UTC, datetime

from django.utils import timezone

from seatrial.console.demo.bulletin import document
from seatrial.inventory.ingest import record_versions
from seatrial.inventory.models import Asset
from seatrial.inventory.services.file_imports import import_files

RELEASED = datetime(2020, 1, 1, tzinfo=UTC)
A, B, C = "CVE-0000-0001", "CVE-0000-0002", "CVE-0000-0003"


def bulletin(name, flaws, revision="1.0.0", released=RELEASED):
    made = document(name, flaws, released)
    made["document"]["publisher"] = {"name": "NVIDIA", "namespace": "https://vendor.example"}
    made["document"]["tracking"]["version"] = revision
    return made


def bring(world, *documents, actor=None, cluster=None, **options):
    """Returns what came of each."""
    files = [(f"{n}.json", json.dumps(each).encode) for n, each in enumerate(documents)]
    results = import_files(actor or world.operator, cluster or world.cluster, files, **options)
    assert not [each.problems for each in results if each.problems]
    return [each.parts[0] for each in results]


def running(world, driver, name, cluster=None, **fields):
    """A real node, with no host behind it."""
    node, _ = Asset.objects.get_or_create(
        cluster=cluster or world.cluster, name=name, defaults={"gpu_count": 8, **fields}
    )
    record_versions(node, {"driver": driver}, at=timezone.now())
    return node
