"""The fields that choose a plan's nodes, with menus from the inventory, and what they match."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from django import forms

from seatrial.changes.formats.plan import Targets
from seatrial.changes.preflight import targets
from seatrial.core.errors import Invalid
from seatrial.core.forms.base import hosts_field
from seatrial.core.forms.widgets import OpenSelect
from seatrial.core.models import Cluster
from seatrial.inventory.formats import hostlist, versions
from seatrial.inventory.models import Allocation, Asset, Version

Choices = list[tuple[str, Any]]

_EMPTY = "{} (has no nodes)"
# A plan file may give a team in any case, part of a model's name, or any range of drivers.
_AS_WRITTEN = "{} (as written)"


class Matches(NamedTuple):
    nodes: int = 0
    gpus: int = 0
    hosts: str = ""
    problem: str = ""


def fields() -> dict[str, forms.Field]:
    return {
        "targets-hosts": hosts_field(
            required=False, help_text="A node must match everything that is filled in here."
        ),
        "targets-exclude": forms.CharField(label="Except these nodes", required=False),
        "targets-pool": menu("In the pool"),
        "targets-rack": menu("In the rack"),
        "targets-team": menu("Of the team", _AS_WRITTEN),
        "targets-gpu_model": menu("With the GPU model", _AS_WRITTEN),
        "targets-driver": menu("Running the driver", _AS_WRITTEN),
    }


def menu(label: str, unlisted: str = _EMPTY, **options: Any) -> forms.CharField:
    widget = OpenSelect(unlisted=unlisted)
    return forms.CharField(label=label, required=False, widget=widget, **options)


def choices(cluster: Cluster) -> dict[str, Choices]:
    """By field, the values that some node of the cluster has."""
    nodes = Asset.objects.nodes().filter(cluster=cluster)
    rows = nodes.order_by().values_list("pool__name", "rack__name", "gpu_model").distinct()
    pools, racks, models = (_options(row[column] for row in rows) for column in range(3))
    allocated = Allocation.objects.current().filter(asset__in=nodes).order_by()
    drivers = Version.objects.fitted().filter(asset__in=nodes, component="driver").order_by()
    offered = {
        "targets-pool": pools,
        "targets-rack": racks,
        "targets-team": _options(allocated.values_list("team__name", flat=True).distinct()),
        "targets-gpu_model": models,
        "targets-driver": _drivers(drivers.values_list("running", flat=True).distinct()),
    }
    return {name: [("", "Any"), *options] for name, options in offered.items()} | {
        "staging_pool": [("", "None"), *pools]
    }


def matches(cluster: Cluster, values: Mapping[str, Any]) -> Matches | None:
    """What a form's values pick, as pre-flight would. None until they ask for something."""
    given = {key: (values.get(f"targets-{key}") or "").strip() for key in Targets.model_fields}
    if not any(value for key, value in given.items() if key != "exclude"):
        return None
    try:
        nodes = targets.matching(cluster, Targets.from_data(given))
    except Invalid as error:
        return Matches(problem=str(error))
    gpus = dict(nodes.values_list("name", "gpu_count"))
    return Matches(len(gpus), sum(gpus.values()), hostlist.fold(gpus))


def _options(values: Iterable[str | None]) -> Choices:
    return [(value, value) for value in sorted(set(filter(None, values)))]


def _drivers(running: Iterable[str]) -> Choices:
    known = (each for each in running if each[:1].isdigit())
    in_use = sorted(known, key=lambda each: versions.sort_key(each, "driver"))
    branches = list(dict.fromkeys(each.partition(".")[0] for each in in_use))
    groups = {
        "A version": [(each, each) for each in in_use],
        "A branch": [(each, f"Any {each}") for each in branches],
        "A bound": [(f"<{each}", f"Older than {each}") for each in [*branches[1:], *in_use[1:]]],
    }
    return [(title, options) for title, options in groups.items() if options]
