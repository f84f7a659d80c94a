"""Keeps each asset's running versions in one column, by which totals are grouped."""

import json
from collections import defaultdict
from collections.abc import Collection

from seatrial.inventory.models import Asset, Version


def summarise_versions(assets: Collection[Asset]) -> None:
    """Refresh `running_versions`. Call this when a running version or a device has changed."""
    running = defaultdict(set)
    rows = Version.objects.filter(asset__in=assets).fitted().exclude(running="").order_by()
    for pk, component, version in rows.values_list("asset", "component", "running"):
        running[pk].add((component, version))
    outdated = defaultdict(list)
    for asset in assets:
        summary = json.dumps(sorted(running[asset.pk]), separators=(",", ":"))
        if summary != asset.running_versions:
            asset.running_versions = summary
            outdated[summary].append(asset.pk)
    for summary, pks in outdated.items():
        Asset.all_objects.filter(pk__in=pks).update(running_versions=summary)
