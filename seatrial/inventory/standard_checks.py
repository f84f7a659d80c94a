"""Whether a value can be a pool's standard. Nodes are compared with it letter for letter."""

import re
from collections import defaultdict

from seatrial.inventory import releases
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Device, Pool, Version

_DRIVER = (r"\d{3,4}\.\d{1,3}(\.\d{1,3})?", "580.95.05")
# The pattern of each component's versions, and an example.
_FORMS = {
    "driver": _DRIVER,
    "fabric_manager": _DRIVER,
    "imex": _DRIVER,
    "cuda": (r"\d{1,2}\.\d{1,2}(\.\d{1,3})?", "13.0"),
    "container_toolkit": (r"\d+\.\d+[\w.+~-]*", "1.17.8"),
    "kernel": (r"\d+\.\d+[\w.+~-]*", "6.8.0-79-generic"),
    "vbios": (r"(?i)[0-9a-f]{2}(\.[0-9a-f]{1,2}){2,5}", "96.00.CF.00.01"),
    "os": (r"[^<>=*]*\d[^<>=*]*", "Ubuntu 24.04.3 LTS"),
    "image": (r"[^<>=*]+", "rocky9-gpu"),  # a name, which need not have a number
}
# Makers spell firmware in many ways.
_ANY_OTHER = (r"[^<>=*]*\d[^<>=*]*", "1.2.3")
MAX_LENGTH = 120


def why_not(pool: Pool, component: str, standard: str) -> str:
    """Empty if it can. A standard may list several versions, with commas between."""
    if len(standard) > MAX_LENGTH:
        return f"A standard has at most {MAX_LENGTH} characters."
    pattern, example = _FORMS.get(component, _ANY_OTHER)
    known = Version.objects.filter(asset__cluster=pool.cluster_id, component=component)
    for version in (each.strip() for each in standard.split(",")):
        # However odd it looks, what a node reports is a version.
        if not re.fullmatch(pattern, version, re.ASCII) and not (
            version and known.filter(running=version).exists()
        ):
            return f"“{version}” is not a version. Give all of it, as nodes report it: {example}."
        if component == "driver" and (why := _why_gpus_cannot_run(pool, version)):
            return why
    return ""


def _why_gpus_cannot_run(pool: Pool, driver: str) -> str:
    nodes = defaultdict(set)
    gpus = Device.objects.gpus().fitted().filter(asset__pool=pool).order_by()
    # A node that only a scheduler has described has a model, and no devices.
    for model, name in [
        *gpus.values_list("model", "asset__name").distinct(),
        *pool.assets.values_list("gpu_model", "name"),
    ]:
        nodes[model].add(name)
    known = releases.load()
    for model, names in sorted(nodes.items()):
        rules = known.rules_for(model)
        if why := rules and rules.why_unsupported(model, driver):
            return f"The GPUs of {hostlist.fold(names)} cannot run {driver}. {why}."
    return ""
